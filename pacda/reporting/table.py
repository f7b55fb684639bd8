"""The figures of a results table, in no particular format."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from statistics import fmean, stdev
from typing import NotRequired, TypedDict

from pacda.experiment.records import PLAN_FILE, Record
from pacda.reporting import paired
from pacda.reporting.metrics import ERROR, Metric, value, why_missing
from pacda.reporting.results import Experiment
from pacda.selection.rules import BOUND, NONE, RULES

MARKS = {NONE: "", **{name: rule.mark or name for name, rule in RULES.items()}}
_TUNED = {**{MARKS[name]: f"by {rule.description}" for name, rule in RULES.items()}, BOUND: "for the lowest bound"}
LEFT_OUT = "Left out"
"""How the notes begin that name what a table does not show. They can be of any length."""
SMALLEST_SHOWN = 0.0005
"""A smaller standard deviation would be printed as 0.000."""
_FEWEST_FOR_SIGNIFICANCE = 6  # five tasks give at best p = 2/2⁵
_SCORED_ON = {
    "test": "on a separate test set from the target domain.",
    "target": "on the hidden labels of the target sample, which the learners saw unlabelled.",
}


@dataclass(frozen=True)
class View:
    """What a table is asked to show."""

    metric: Metric = ERROR
    columns: Sequence[str] = ()
    against: str | None = None
    published: bool = False
    tests: bool = True
    booktabs: bool = False


@dataclass(frozen=True)
class ResultColumn:
    """One algorithm's mean errors, or other metric, by task, and their standard deviations if there were repeats."""

    label: str
    mark: str
    errors: dict[str, float]
    deviations: dict[str, float] = field(default_factory=dict)
    average: float | None = None
    average_deviation: float | None = None

    def at(self, row: str | None) -> tuple[float | None, float | None]:
        """The figure and its standard deviation on a task, or for None on average."""
        if row is None:
            return self.average, self.average_deviation
        return self.errors.get(row), self.deviations.get(row)


@dataclass(frozen=True)
class ColumnGroup:
    """Columns from one origin. Ours and published ones are never ranked or tested against each other."""

    columns: list[ResultColumn]
    source: str | None = None
    view: View = View()

    @cached_property
    def tests(self) -> list[paired.Comparison]:
        loss = self.view.metric.loss
        losses = {each.label: {row: loss(figure) for row, figure in each.errors.items()} for each in self.columns}
        return paired.compare_columns(losses, self.view.against)

    @cached_property
    def differences(self) -> list[paired.MeanDifference]:
        figures = {column.label: column.errors for column in self.columns}
        return [paired.across_tasks(a, b, figures[a], figures[b]) for a, b, *_ in self.tests]


@dataclass(frozen=True)
class ResultTable:
    name: str
    rows: list[str]
    averaged: list[str]
    """The rows that every average is over."""
    scored_on: dict[str, str]
    ours: ColumnGroup
    published: ColumnGroup | None
    notes: list[str]
    experiment: Experiment
    view: View
    lacking: list[Record]
    """The finished records that have no value of the metric."""

    @cached_property
    def ranks(self) -> paired.Ranks | None:
        columns, loss = [column for column in self.ours.columns if column.errors], self.view.metric.loss
        if len(columns) < 2 or len(self.averaged) < 2:
            return None
        return paired.rank_columns({each.label: [loss(each.errors[row]) for row in self.averaged] for each in columns})

    @cached_property
    def samples(self) -> dict[tuple[str, str], paired.EntrySample]:
        shown = [(column.label, row) for column in self.ours.columns for row in column.errors]
        return {entry: paired.EntrySample.of(self.experiment.entries[entry], self.view.metric) for entry in shown}

    @cached_property
    def task_tests(self) -> list[paired.TaskTest]:
        return [
            paired.on_task(row, a, b, self.samples[a, row], self.samples[b, row])
            for a, b, *_ in self.ours.tests
            for row in self.rows
            if (a, row) in self.samples and (b, row) in self.samples
        ]

    @property
    def overall_scored_on(self) -> str | None:
        kinds = set(self.scored_on.values())
        return "mixed" if len(kinds) > 1 else next(iter(kinds), None)

    @property
    def average_label(self) -> str:
        whole = len(self.averaged) == len(self.rows)
        return "Average" if whole else f"Average ({len(self.averaged)} of {len(self.rows)} tasks)"


def make_table(name: str, experiment: Experiment, view: View) -> ResultTable:
    plan, lacking = experiment.plan, []
    complete: dict[str, dict[str, list[float]]] = {label: {} for label in plan.columns}
    for label in plan.columns:
        for row in plan.rows:
            records = experiment.entries.get((label, row), [])
            values = [value(record, view.metric) for record in records]
            lacking += [record for record, each in zip(records, values, strict=True) if each is None]
            if len(found := [each for each in values if each is not None]) == experiment.n_repeats(label):
                complete[label][row] = found
    started = [errors for errors in complete.values() if errors]
    averaged = [row for row in plan.rows if started and all(row in errors for errors in started)]
    columns = [_column(label, MARKS.get(rule, rule), complete[label], averaged) for label, rule in plan.columns.items()]
    ours = ColumnGroup(columns, view=view)
    scored_on = {record.task: record.scored_on for record in experiment.records}
    published = _published(plan.task, plan.rows, averaged) if view.published and view.metric == ERROR else None
    notes = _notes(experiment, ours, scored_on, lacking)
    if view.published:
        absent = "No figures are published for this task." if view.metric == ERROR else "Only errors are published."
        notes.append(published.source if published and published.source else absent)
    return ResultTable(name, plan.rows, averaged, scored_on, ours, published, notes, experiment, view, lacking)


def _column(label: str, mark: str, repeats: dict[str, list[float]], averaged: list[str]) -> ResultColumn:
    errors = {row: fmean(values) for row, values in repeats.items()}
    deviations = {row: stdev(values) for row, values in repeats.items() if len(values) > 1}
    if not repeats or not averaged:
        return ResultColumn(label, mark, errors, deviations)
    averages = [fmean(repeat) for repeat in zip(*(repeats[row] for row in averaged), strict=True)]
    return ResultColumn(label, mark, errors, deviations, fmean(averages), stdev(averages) if deviations else None)


class _Publication(TypedDict):
    source: str
    note: NotRequired[str]
    errors: dict[str, dict[str, float]]


@cache
def published_figures() -> dict[str, _Publication]:
    """By the name of the task."""
    return json.loads(files(__package__).joinpath("published.json").read_text(encoding="utf-8"))


def _published(task: str, rows: list[str], averaged: list[str]) -> ColumnGroup | None:
    entry = published_figures().get(task)
    if entry is None or any(row not in errors for errors in entry["errors"].values() for row in rows):
        return None
    columns = []
    for label, errors in entry["errors"].items():
        whole = {*averaged, "average"} == set(errors)
        average = errors["average"] if whole else fmean(errors[row] for row in averaged) if averaged else None
        columns.append(ResultColumn(label, "published", {row: errors[row] for row in rows}, average=average))
    source = f"Published figures were scored on separate test sets. Source: {entry['source']}."
    return ColumnGroup(columns, f"{source} {entry['note']}" if "note" in entry else source)


def _repeats_note(experiment: Experiment, ours: ColumnGroup) -> str:
    repeated = [column for column in ours.columns if column.deviations]
    varied = [column for column in repeated if any(column.deviations.values())]
    counts = " or ".join(map(str, sorted({experiment.n_repeats(column.label) for column in varied})))
    parts = [f"Mean ± standard deviation over {counts} repeats."] if varied else []
    if any(each < SMALLEST_SHOWN for column in varied for each in column.deviations.values()):
        parts.append(f"A deviation under {SMALLEST_SHOWN} is not shown.")
    if constant := [column.label for column in repeated if column not in varied]:
        parts.append(f"Every repeat gave the same figures for {', '.join(constant)}.")
    if varied and (once := [each.label for each in ours.columns if experiment.n_repeats(each.label) == 1]):
        parts.append(f"Run once: {', '.join(once)}.")
    return " ".join(parts)


def _notes(experiment: Experiment, ours: ColumnGroup, scored_on: dict[str, str], lacking: list[Record]) -> list[str]:
    plan, kinds, metric = experiment.plan, set(scored_on.values()), ours.view.metric
    notes = [f"{metric.title} {_SCORED_ON[kind]}" for kind in kinds if len(kinds) == 1]
    if len(kinds) > 1:
        tested = ", ".join(row for row in plan.rows if scored_on.get(row) == "test")
        notes.append(
            f"{metric.title} on separate test sets for {tested}, and on the hidden labels of the target sample "
            "elsewhere. The average mixes the two."
        )
    notes += filter(None, [metric.definition, _repeats_note(experiment, ours)])
    if runs := dict.fromkeys(run for run, _ in experiment.origins.values()):
        notes.append(f"Joined from {' and '.join(runs)}, which agree on the data and scoring of the tasks they share.")
    for cause in dict.fromkeys(map(why_missing, lacking)):
        labels = dict.fromkeys(record.algorithm for record in lacking if why_missing(record) == cause)
        notes.append(f"No {metric.noun} for {', '.join(labels)}: {cause}.")
    marks = {column.mark for column in ours.columns}
    if meanings := [f"{mark}: tuned {how}." for mark, how in _TUNED.items() if mark in marks]:
        notes.append(" ".join(meanings))

    if taught := {record.algorithm for record in experiment.records if record.labels_given != "source"}:
        names = ", ".join(label for label in plan.columns if label in taught)
        notes.append(f"{names}: given some target labels, on rows that no column is scored on.")

    entries = len(plan.rows) * len(ours.columns)
    # An entry that only lacks the metric has its own note.
    shown = {(column.label, row) for column in ours.columns for row in column.errors}
    shown |= {(record.algorithm, record.task) for record in lacking}
    if gaps := entries - len(shown):
        notes.append(
            f"Partial run: {gaps} of {entries} entries are missing or unfinished. "
            "Averages are over the tasks that all columns with results share."
        )
    if failed := [record for record in experiment.records if record.failure]:
        first = failed[0]
        cause = str(first.failure).splitlines()[0]
        notes.append(f"Failed: {len(failed)}, the first being {first.algorithm} on {first.task} ({cause}).")
    if plan.repeats > 1:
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
    if ours.view.tests and any(test.n < _FEWEST_FOR_SIGNIFICANCE for test in ours.tests):
        notes.append(f"A test on fewer than {_FEWEST_FOR_SIGNIFICANCE} tasks cannot reach significance at 5%.")
    return notes
