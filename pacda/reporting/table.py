"""The figures of a results table, in no particular format."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from statistics import fmean, stdev

from pacda.experiment.records import PLAN_FILE
from pacda.reporting.results import Experiment
from pacda.reporting.wilcoxon import Comparison, compare_columns
from pacda.selection.rules import BOUND, NONE, RULES

MARKS = {NONE: "", **{name: rule.mark or name for name, rule in RULES.items()}}
_TUNED = {**{MARKS[name]: f"by {rule.description}" for name, rule in RULES.items()}, BOUND: "for the lowest bound"}
LEFT_OUT = "Left out"
"""How the notes begin that name what a table does not show. They can be of any length."""
_FEWEST_FOR_SIGNIFICANCE = 6  # five tasks give at best p = 2/2⁵
_SCORED_ON = {
    "test": "Error rates on a separate test set from the target domain.",
    "target": "Error rates on the hidden labels of the target sample, which the learners saw unlabelled.",
}


@dataclass(frozen=True)
class Column:
    """One algorithm's mean errors by task, and their standard deviations if there were repeats."""

    label: str
    mark: str
    errors: dict[str, float]
    deviations: dict[str, float] = field(default_factory=dict)
    average: float | None = None
    average_deviation: float | None = None


@dataclass(frozen=True)
class Columns:
    """Columns from one origin. Ours and published ones are never ranked or tested against each other."""

    columns: list[Column]
    source: str | None = None

    @cached_property
    def tests(self) -> list[Comparison]:
        return compare_columns({column.label: column.errors for column in self.columns})


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[str]
    averaged: list[str]
    """The rows that every average is over."""
    scored_on: dict[str, str]
    ours: Columns
    published: Columns | None
    notes: list[str]

    @property
    def overall_scored_on(self) -> str | None:
        kinds = set(self.scored_on.values())
        return "mixed" if len(kinds) > 1 else next(iter(kinds), None)

    @property
    def average_label(self) -> str:
        whole = len(self.averaged) == len(self.rows)
        return "Average" if whole else f"Average ({len(self.averaged)} of {len(self.rows)} tasks)"


def make_table(name: str, experiment: Experiment, with_published: bool = False) -> Table:
    plan = experiment.plan
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    for record in sorted(experiment.records, key=lambda record: record.repeat):
        if record.error is not None:
            found[record.algorithm, record.task].append(record.error)
    complete = {
        label: {row: found[label, row] for row in plan.rows if len(found[label, row]) == plan.repeats}
        for label in plan.columns
    }
    started = [errors for errors in complete.values() if errors]
    averaged = [row for row in plan.rows if started and all(row in errors for errors in started)]
    ours = Columns(
        [_column(label, MARKS.get(rule, rule), complete[label], averaged) for label, rule in plan.columns.items()]
    )
    scored_on = {record.task: record.scored_on for record in experiment.records}
    published = _published(plan.task, plan.rows, averaged) if with_published else None
    notes = _notes(experiment, ours, scored_on)
    if with_published:
        notes.append(published.source if published and published.source else "No figures are published for this task.")
    return Table(name, plan.rows, averaged, scored_on, ours, published, notes)


def _column(label: str, mark: str, repeats: dict[str, list[float]], averaged: list[str]) -> Column:
    errors = {row: fmean(values) for row, values in repeats.items()}
    deviations = {row: stdev(values) for row, values in repeats.items() if len(values) > 1}
    if not repeats or not averaged:
        return Column(label, mark, errors, deviations)
    averages = [fmean(repeat) for repeat in zip(*(repeats[row] for row in averaged), strict=True)]
    return Column(label, mark, errors, deviations, fmean(averages), stdev(averages) if deviations else None)


def _published(task: str, rows: list[str], averaged: list[str]) -> Columns | None:
    entry = json.loads(files(__package__).joinpath("published.json").read_text(encoding="utf-8")).get(task)
    if entry is None or any(row not in errors for errors in entry["errors"].values() for row in rows):
        return None
    columns = []
    for label, errors in entry["errors"].items():
        printed = errors.pop("average")
        average = printed if set(averaged) == set(errors) else fmean(map(errors.get, averaged)) if averaged else None
        columns.append(Column(label, "published", {row: errors[row] for row in rows}, average=average))
    source = f"Published figures were scored on separate test sets. Source: {entry['source']}."
    return Columns(columns, f"{source} {entry['note']}" if "note" in entry else source)


def _notes(experiment: Experiment, ours: Columns, scored_on: dict[str, str]) -> list[str]:
    plan, kinds = experiment.plan, set(scored_on.values())
    notes = [_SCORED_ON[kind] for kind in kinds if len(kinds) == 1]
    if len(kinds) > 1:
        tested = ", ".join(row for row in plan.rows if scored_on.get(row) == "test")
        notes.append(
            f"Error rates on separate test sets for {tested}, and on the hidden labels of the target sample "
            "elsewhere. The average mixes the two."
        )
    if plan.repeats > 1:
        notes.append(f"Mean ± standard deviation over {plan.repeats} repeats.")
    marks = {column.mark for column in ours.columns}
    if meanings := [f"{mark}: tuned {how}." for mark, how in _TUNED.items() if mark in marks]:
        notes.append(" ".join(meanings))

    if taught := {
        record.algorithm
        for record in experiment.records
        if record.config.get("algorithm", {}).get("labels", "source") != "source"
    }:
        names = ", ".join(label for label in plan.columns if label in taught)
        notes.append(f"{names}: given some target labels, on rows that no column is scored on.")

    entries = len(plan.rows) * len(ours.columns)
    if gaps := entries - sum(len(column.errors) for column in ours.columns):
        notes.append(
            f"Partial run: {gaps} of {entries} entries are missing or unfinished. "
            "Averages are over the tasks that all columns with results share."
        )
    if failed := [record for record in experiment.records if record.failure]:
        first = failed[0]
        cause = str(first.failure).splitlines()[0]
        notes.append(f"Failed: {len(failed)}, the first being {first.algorithm} on {first.task} ({cause}).")
    if plan.repeats > 1:
        shown = {(column.label, row) for column in ours.columns for row in column.errors}
        begun = dict.fromkeys((each.algorithm, each.task) for each in experiment.records if not each.failure)
        if unfinished := [f"{label} on {row}" for label, row in begun if (label, row) not in shown]:
            notes.append(f"{LEFT_OUT}, for lack of a repeat: {', '.join(unfinished)}.")
    notes += [
        f"{LEFT_OUT}: {len(names)} {reason}: {', '.join(names)}." for reason, names in experiment.left_out.items()
    ]
    if experiment.n_unplanned:
        notes.append(f"There is no {PLAN_FILE}, so this table joins records that agree on data, scoring and config.")
    if experiment.n_unplanned > 1:
        notes.append(f"The folder's other records differ in one of these. It makes {experiment.n_unplanned} tables.")
    for label in plan.columns:
        if len({record.versions.get("code") for record in experiment.records if record.algorithm == label}) > 1:
            notes.append(f"{label}'s records come from different versions of the code; finish the run to replace them.")
    if any(test.n < _FEWEST_FOR_SIGNIFICANCE for test in ours.tests):
        notes.append(f"A test on fewer than {_FEWEST_FOR_SIGNIFICANCE} tasks cannot reach significance at 5%.")
    return notes
