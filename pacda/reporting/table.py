"""A table of results in no particular format: its metric, its figures, its tests and its notes."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from pacda.evidence.score import MetricValue, balanced_error, error_rate, leads, mean_auc, mean_f1
from pacda.experiment.records import PLAN_FILE, Record, ScoredRows
from pacda.reporting import paired
from pacda.reporting.guarantees import bound_to_show, describe_bounds, guarantee, why_no_guarantee
from pacda.reporting.results import Experiment, is_redrawn
from pacda.selection import BOUND, NONE, ORACLE, rule_named

LEFT_OUT = "Left out"
"""How the notes begin that name what a table does not show. They can be of any length."""
_SMALLEST_SHOWN = 0.0005  # a smaller standard deviation would be printed as 0.000
FEWEST_FOR_SIGNIFICANCE = 6  # five tasks give at best p = 2/2⁵
_SCORED_ON = {
    "test": "on a separate test set from the target domain.",
    "target": "on the hidden labels of the target sample, which the learners saw unlabelled.",
}


class Metric(NamedTuple):
    name: str
    noun: str
    measure: Callable[[ScoredRows], MetricValue | None] = lambda rows: None
    higher_is_better: bool = False
    definition: str = ""

    @property
    def title(self) -> str:
        return "Error rates" if self is ERROR else self.noun[0].upper() + self.noun[1:]

    def value(self, record: Record, bound: str) -> float | None:
        """None if the record cannot give it, for the reason that `why_missing` states. `bound` says which one."""
        if self is ERROR or record.error is None:
            return record.error
        if self is GIBBS_RISK:
            return record.gibbs_risk
        if self is BOUND_VALUE:
            return stored.value if (stored := guarantee(record, bound)) else None
        return found.value if (rows := record.scored_rows()) and (found := self.measure(rows)) else None


def _f1(rows: ScoredRows) -> MetricValue:
    classes = np.union1d(rows.labels, rows.predictions)
    is_binary = classes.max() < 2 and (rows.scores is None or rows.scores.ndim == 1)
    return mean_f1(rows.labels, rows.predictions, [1] if is_binary else classes)


def _auc(rows: ScoredRows) -> MetricValue | None:
    if rows.scores is None:
        return None
    if rows.scores.ndim == 1:
        return mean_auc(rows.labels, leads(rows.scores), [1])
    return mean_auc(rows.labels, rows.scores, np.unique(rows.labels))


ERROR = Metric("error", "error", lambda rows: error_rate(rows.labels, rows.predictions))
GIBBS_RISK = Metric("gibbs_risk", "Gibbs risk", definition="It is the mean error of the posterior's voters.")
BOUND_VALUE = Metric("bound", "bound")
METRICS = {
    "error": ERROR,
    "balanced_error": Metric(
        "balanced_error",
        "balanced error",
        lambda rows: balanced_error(rows.labels, rows.predictions),
        definition="It is the mean of the classes' error rates.",
    ),
    "f1": Metric("f1", "F1", _f1, True, "It is the second of two classes' F1, or with more the macro F1."),
    "auc": Metric("auc", "AUC", _auc, True, "With over two classes, it is the mean one-against-rest AUC."),
    "gibbs_risk": GIBBS_RISK,
    "bound": BOUND_VALUE,
}


def three_places(value: float, is_bound: bool = False) -> str:
    """How every table and figure rounds: a bound up, so that it stays one, and a half up, whatever its float is."""
    return f"{math.ceil(value * 1000 - 1e-9) / 1000 if is_bound else value + 1e-12:.3f}"


def why_missing(record: Record, metric: Metric = ERROR, bound: str = "") -> str:
    """Why a finished record has no value of the metric."""
    if metric is BOUND_VALUE:
        return why_no_guarantee(record, bound)
    if metric is GIBBS_RISK:
        return "only a PAC-Bayesian learner on two classes has one, in records of version 3 or later"
    if record.scores is None:
        return (
            "the records give only the error: they are from before pacda kept predictions, or their config has "
            "keep_scores: false; run the config again, without that"
        )
    if record.scores.values is None:
        return "the model has no decision_function or predict_proba that gives a score for each class"
    return "the scored rows are all of one class"


@dataclass(frozen=True)
class View:
    """What a table is asked to show."""

    metric: Metric = ERROR
    columns: Sequence[str] = ()
    against: str | None = None
    published: bool = False
    tests: bool = True
    booktabs: bool = False
    tasks: Sequence[str] = ()
    bound: str | None = None
    """A bound's name, or a domain for its headline."""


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
        """The figure and its standard deviation on a task, or on average if `row` is None."""
        if row is None:
            return self.average, self.average_deviation
        return self.errors.get(row), self.deviations.get(row)

    def printed(self, row: str | None, is_bound: bool = False) -> str:
        figure, deviation = self.at(row)
        spread = f" ± {three_places(deviation)}" if deviation and deviation >= _SMALLEST_SHOWN else ""
        return "" if figure is None else three_places(figure, is_bound) + spread


@dataclass(frozen=True)
class ColumnGroup:
    """Columns from one origin. Ours and published ones are never ranked or tested against each other."""

    columns: list[ResultColumn]
    view: View = View()
    source: str = ""

    @cached_property
    def tests(self) -> list[paired.ColumnTest]:
        figures = {column.label: column.errors for column in self.columns}
        return paired.compare_columns(figures, self.view.against, self.view.metric.higher_is_better)


class ResultTable:
    """An experiment as `view` asks to see it. An entry is shown only if every repeat has a value of the metric."""

    def __init__(self, name: str, experiment: Experiment, view: View) -> None:
        self.name, self.experiment, self.view, self.rows = name, experiment, view, experiment.plan.rows
        self.scored_on = {record.task: record.scored_on for record in experiment.records}
        self.bound = bound_to_show(experiment.records, view.bound)
        self.lacking: list[Record] = []
        """The finished records that have no value of the metric."""
        self._values = {label: dict(self._complete_entries(label)) for label in experiment.plan.columns}
        started = [values for values in self._values.values() if values]
        self.averaged = [row for row in self.rows if started and all(row in values for values in started)]
        """The rows that every average is over."""
        self.ours = ColumnGroup([self._column(*each) for each in experiment.plan.columns.items()], view)
        self.published = self._published() if view.published and view.metric is ERROR else None

    def _complete_entries(self, label: str) -> Iterator[tuple[str, list[float]]]:
        for row in self.rows:
            records = self.experiment.entries.get((label, row), [])
            values = [self.view.metric.value(record, self.bound) for record in records]
            self.lacking += [record for record, each in zip(records, values, strict=True) if each is None]
            if len(found := [each for each in values if each is not None]) == self.experiment.n_repeats(label):
                yield row, found

    def _column(self, label: str, rule: str) -> ResultColumn:
        repeats, mark = self._values[label], _mark(rule)
        errors = {row: fmean(values) for row, values in repeats.items()}
        deviations = {row: stdev(values) for row, values in repeats.items() if len(values) > 1}
        if not repeats or not self.averaged:
            return ResultColumn(label, mark, errors, deviations)
        averages = [fmean(repeat) for repeat in zip(*(repeats[row] for row in self.averaged), strict=True)]
        return ResultColumn(label, mark, errors, deviations, fmean(averages), stdev(averages) if deviations else None)

    def _published(self) -> ColumnGroup | None:
        entry, averaged = published_figures().get(self.experiment.plan.task), self.averaged
        if entry is None or any(row not in errors for errors in entry["errors"].values() for row in self.rows):
            return None
        columns = []
        for label, errors in entry["errors"].items():
            whole = {*averaged, "average"} == set(errors)
            average = errors["average"] if whole else fmean(errors[row] for row in averaged) if averaged else None
            columns.append(ResultColumn(label, "published", {row: errors[row] for row in self.rows}, average=average))
        source = f"Published figures were scored on separate test sets. Source: {entry['source']}."
        return ColumnGroup(columns, source=f"{source} {entry.get('note', '')}".rstrip())

    @cached_property
    def ranks(self) -> paired.Ranks | None:
        rivals = [each for each in self.ours.columns if each.errors and each.mark != ORACLE]
        figures = {each.label: [each.errors[row] for row in self.averaged] for each in rivals}
        enough = len(figures) > 1 and len(self.averaged) > 1
        return paired.rank_columns(figures, self.view.metric.higher_is_better) if enough else None

    @property
    def ranks_caption(self) -> str:
        # At best the tasks all give one order of the k columns, which has a chance of k!^(1 − n).
        can_tell = self.ranks and math.lgamma(len(self.ranks.means) + 1) * (self.ranks.n - 1) > math.log(20)
        test = self.ranks.friedman if self.ranks and can_tell else None
        verdict = f" Friedman's test: χ² = {test['statistic']:.2f}, p = {test['p_value']:.2g}." if test else ""
        without = ", without oracles" * (ORACLE in self.experiment.plan.columns.values())
        return (
            f"Mean ranks by {self.view.metric.noun} over {len(self.averaged)} tasks{without}; 1 is the best.{verdict}"
        )

    @cached_property
    def draws(self) -> dict[tuple[str, str], paired.EntryDraws]:
        """Of each entry that is shown, by column and row."""
        return {(label, row): self._draws(label, row) for label, rows in self._values.items() for row in rows}

    def _draws(self, label: str, row: str) -> paired.EntryDraws:
        repeats, values = self.experiment.entries[label, row], np.array(self._values[label][row])
        wrong = first.labels != first.predictions if (first := repeats[0].scored_rows()) else None
        if is_redrawn(repeats):
            return paired.EntryDraws(float(values.mean()), values, "repeats", wrong)
        # Repeats on the same rows are no new evidence about the domain, so each row counts once.
        measured = [self.view.metric.measure(rows) for rows in map(Record.scored_rows, repeats) if rows]
        influences = [each.influence for each in measured if each]
        draws = np.mean(influences, axis=0) if len(influences) == len(repeats) else None
        return paired.EntryDraws(float(values.mean()), draws, "rows", wrong)

    @cached_property
    def task_tests(self) -> list[paired.TaskTest]:
        return [
            paired.compare_on_task(row, a, b, self.draws[a, row], self.draws[b, row])
            for a, b, *_ in self.ours.tests
            for row in self.rows
            if (a, row) in self.draws and (b, row) in self.draws
        ]

    @property
    def overall_scored_on(self) -> str | None:
        kinds = set(self.scored_on.values())
        return "mixed" if len(kinds) > 1 else next(iter(kinds), None)

    @property
    def average_label(self) -> str:
        whole = len(self.averaged) == len(self.rows)
        return "Average" if whole else f"Average ({len(self.averaged)} of {len(self.rows)} tasks)"

    @property
    def bound_notes(self) -> list[str]:
        """The names and conditions that go wherever its figures go, if those are bounds."""
        return list(describe_bounds(self.experiment, self.bound)) if self.view.metric is BOUND_VALUE else []

    @cached_property
    def notes(self) -> list[str]:
        notes = [*_notes_on_figures(self), *_notes_on_gaps(self), _note_on_edges(self.experiment)]
        if self.view.tests and any(self.experiment.n_repeats(each) == 1 for t in self.ours.tests for each in t[:2]):
            notes.append(
                "With one repeat, a test within a task compares two fitted models and not two methods: another seed "
                "alone can give a significant difference."
            )
        if self.view.tests and any(test.n < FEWEST_FOR_SIGNIFICANCE for test in self.ours.tests):
            notes.append(
                f"Wilcoxon tests on under {FEWEST_FOR_SIGNIFICANCE} tasks cannot reach significance at 5%, "
                f"so only CSV and JSON have them."
            )
        if self.view.published and self.view.metric is not ERROR:
            notes.append("Only errors are published.")
        elif self.view.published:
            notes.append(self.published.source if self.published else "No figures are published for this task.")
        return list(filter(None, notes))


@cache
def published_figures() -> dict[str, dict[str, Any]]:
    """For each task that has any: its `errors` by column and row, their `source`, and perhaps a `note`."""
    return json.loads(files(__package__).joinpath("published.json").read_text(encoding="utf-8"))


def _notes_on_figures(table: ResultTable) -> Iterator[str]:
    """What the figures mean, and how they were obtained."""
    experiment, metric = table.experiment, table.view.metric
    if metric is BOUND_VALUE:
        yield "Bounds, rounded up. Each holds on its own, so a mean of them is only a summary."
        yield from table.bound_notes
    elif table.overall_scored_on == "mixed":
        tested = ", ".join(row for row in table.rows if table.scored_on.get(row) == "test")
        yield (
            f"{metric.title} on separate test sets for {tested}, and on the hidden labels of the target sample "
            "elsewhere. The average mixes the two."
        )
    elif table.overall_scored_on:
        yield f"{metric.title} {_SCORED_ON[table.overall_scored_on]}"
    yield "Higher is better. " * metric.higher_is_better + metric.definition
    yield " ".join(_notes_on_repeats(experiment, table.ours.columns))
    if runs := dict.fromkeys(run for run, _ in experiment.origins.values()):
        yield f"Joined from {' and '.join(runs)}, which agree on the data and scoring of the tasks they share."
    causes = [(why_missing(record, metric, table.bound), record.algorithm) for record in table.lacking]
    for cause in dict(causes):
        labels = dict.fromkeys(experiment.marked(label) for own, label in causes if own == cause)
        yield f"No {metric.noun} for {', '.join(labels)}: {cause}."
    rules = dict.fromkeys(experiment.plan.columns.values())
    yield " ".join(f"{_mark(rule)}: tuned {how}." for rule in rules if (how := _how_tuned(rule)))
    if taught := {record.algorithm for record in experiment.records if record.labels_given != "source"}:
        names = ", ".join(label for label in experiment.plan.columns if label in taught)
        yield f"{names}: given some target labels, on rows that no column is scored on."


def _mark(select: str) -> str:
    """What stands over a column for its way of choosing."""
    return "" if select == NONE else ((rule := rule_named(select)) and rule.mark) or select


def _how_tuned(select: str) -> str | None:
    others = {BOUND: "for the lowest bound", ORACLE: "on the labels that it is scored on, which no user could do"}
    return f"by {rule.description}" if (rule := rule_named(select)) else others.get(select)


def _note_on_edges(experiment: Experiment) -> str:
    """The choices that lie at an end of a numeric axis. With two values all do, and nothing lies beyond 0."""
    counts, n_searches = Counter[tuple[str, str, str]](), Counter[str]()
    for record in (record for record in experiment.records if record.selected):
        n_searches[record.algorithm] += 1
        for name, chosen in (record.selected or {}).items():
            values = record.entry.get("grid", {}).get(name, [])
            if all(type(value) in (int, float) for value in values) and len(set(values)) > 2 and chosen:
                ends = {min(values): "lowest", max(values): "highest"}
                counts.update([(record.algorithm, ends[chosen], name)] if chosen in ends else [])
    found = [
        f"{experiment.marked(label)}'s {end} {name} in {n} of {n_searches[label]}"
        for (label, end, name), n in counts.most_common()
    ]
    return f"Choices at a grid's edge, so a wider one might do better: {'; '.join(found)}." if found else ""


def _notes_on_repeats(experiment: Experiment, columns: list[ResultColumn]) -> Iterator[str]:
    varied = [column for column in columns if any(column.deviations.values())]
    if counts := sorted({experiment.n_repeats(column.label) for column in varied}):
        yield f"Mean ± standard deviation over {' or '.join(map(str, counts))} repeats."
    if any(each < _SMALLEST_SHOWN for column in varied for each in column.deviations.values()):
        yield f"A deviation under {_SMALLEST_SHOWN} is not shown."
    if constant := [column.label for column in columns if column.deviations and column not in varied]:
        yield f"Every repeat gave the same figures for {', '.join(constant)}."
    if varied and (once := [column.label for column in columns if experiment.n_repeats(column.label) == 1]):
        yield f"Run once: {', '.join(once)}."


def _notes_on_gaps(table: ResultTable) -> Iterator[str]:
    """What is missing from the table, or was left out of it."""
    experiment, n_entries = table.experiment, len(table.rows) * len(table.ours.columns)
    finished = {(column.label, row) for column in table.ours.columns for row in column.errors}
    finished |= {(record.algorithm, record.task) for record in table.lacking}  # these have their own note
    if n_gaps := n_entries - len(finished):
        yield (
            f"Partial run: {n_gaps} of {n_entries} entries are missing or unfinished. "
            "Averages are over the tasks that all columns with results share."
        )
    if failed := [record for record in experiment.records if record.failure]:
        first, cause = failed[0], str(failed[0].failure).splitlines()[0]
        yield f"Failed: {len(failed)}, the first being {first.algorithm} on {first.task} ({cause})."
    if unfinished := [f"{label} on {row}" for label, row in experiment.entries if (label, row) not in finished]:
        yield f"{LEFT_OUT}, for lack of a repeat: {', '.join(unfinished)}."
    for reason, names in experiment.left_out.items():
        yield f"{LEFT_OUT}: {len(names)} {reason}: {', '.join(names)}."
    if experiment.n_unplanned:
        yield f"There is no {PLAN_FILE}, so this table joins records that agree on data, scoring and config."
    if experiment.n_unplanned > 1:
        yield f"The folder's other records differ in one of these. It makes {experiment.n_unplanned} tables."
    for label in experiment.plan.columns:
        if len({record.versions.get("code") for record in experiment.records if record.algorithm == label}) > 1:
            yield f"{label}'s records come from different versions of the code; finish the run to replace them."
