"""Several runs as one experiment, if they agree on data and scoring."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from pacda.core.errors import UserError
from pacda.experiment.records import Record
from pacda.reporting.measures import outputs
from pacda.reporting.results import Experiment, is_redrawn

_LISTS_OF_COLUMNS = ("drop", "text", "categorical", "names")


def join(runs: Mapping[str, Experiment]) -> Experiment:
    """The first run's rows and columns come first. A label that several runs have gains each run's name."""
    (first, head), *others = runs.items()
    rows = dict.fromkeys(head.plan.rows)
    for name, run in others:
        if rows.keys().isdisjoint(run.plan.rows):
            example = f"{', '.join(list(rows)[:1])} against {', '.join(run.plan.rows[:1])}"
            raise UserError(f"cannot join {first} and {name}: they have no task in common (such as {example})")
        rows |= dict.fromkeys(run.plan.rows)
    for a, b in combinations(runs, 2):
        if difference := next(_differences(runs[a], runs[b]), None):
            raise UserError(f"cannot join {a} and {b}: {difference}")

    uses = Counter(label for run in runs.values() for label in run.plan.columns)
    columns: dict[str, str] = {}
    records, origins = [], {}
    left_out: dict[str, list[str]] = {}
    for name, run in runs.items():
        for label, rule in run.plan.columns.items():
            new = label if uses[label] == 1 else f"{label} ({name})"
            while new in columns:
                new += "'"
            columns[new], origins[new] = rule, (name, run.plan.repeats)
            records += [each.model_copy(update={"algorithm": new}) for each in run.records if each.algorithm == label]
        for reason, files in run.left_out.items():
            left_out.setdefault(reason, []).extend(f"{name}/{file}" for file in files)
    sweep = {row: swept for run in runs.values() for row, swept in run.plan.sweep.items()}
    repeats = max(run.plan.repeats for run in runs.values())
    changes = {"name": " + ".join(runs), "rows": list(rows), "columns": columns, "repeats": repeats, "sweep": sweep}
    plan = head.plan.model_copy(update={**changes, "keys": [record.key for record in records]})
    return Experiment(plan, records, left_out, origins=origins)


def _differences(a: Experiment, b: Experiment) -> Iterator[str]:
    """It is the data that must agree. Settings, such as the seed, may differ where they leave the data alone."""
    ours, theirs = _witnesses(a), _witnesses(b)
    for row, repeat in (place for place in ours if place in theirs):
        mine, other = ours[row, repeat], theirs[row, repeat]
        # Columns that were given the same labels have the same inputs.
        pairs = [(mine[labels], other[labels]) for labels in mine if labels in other]
        one, two = pairs[0] if pairs else (next(iter(mine.values())), next(iter(other.values())))
        settings = "; ".join(_other_settings(one, two))
        cause = f" ({settings})" if settings else ""
        if one.scored_on != two.scored_on:
            yield (
                f"on {row}, scored_on is {one.scored_on} in the first and {two.scored_on} in the second. A public "
                "task is scored on its target sample with `scored_on: target`"
            )
        if one.n_scored != two.n_scored:
            yield f"on {row}, the first scores {one.n_scored} rows and the second {two.n_scored}{cause}"
        for role in one.checksums:
            if role != "inputs" and two.checksums.get(role, one.checksums[role]) != one.checksums[role]:
                yield f"on {row}, the data differ: the {role} files have different checksums{cause}"
        if any(x.checksums.get("inputs") != y.checksums.get("inputs") for x, y in pairs) or (settings and not pairs):
            yield f"on {row}, the data that the learners got differ{cause}"
        if (x := outputs(one)) and (y := outputs(two)) and not np.array_equal(x.labels, y.labels):
            yield f"on {row}, the labels that were scored on differ{cause}"
    if a.plan.repeats != b.plan.repeats and any(is_redrawn(each) for run in (a, b) for each in run.entries.values()):
        yield f"the first has {a.plan.repeats} repeats and the second {b.plan.repeats}, and each repeat draws new data"


def _witnesses(run: Experiment) -> dict[tuple[str, int], dict[str, Record]]:
    """For each row and repeat, one record for each kind of labels that its columns were given."""
    found: dict[tuple[str, int], dict[str, Record]] = {}
    for record in sorted(run.records, key=lambda record: record.scores is None):
        labels = str(record.config.get("algorithm", {}).get("labels", "source"))
        found.setdefault((record.task, record.repeat), {}).setdefault(labels, record)
    return found


def _other_settings(*records: Record) -> Iterator[str]:
    a, b = ({"seed": each.config.get("seed"), **each.config["task"]} for each in records)
    for key in a | b:
        x, y = a.get(key), b.get(key)
        # Other lists only pick the rows. A setting that is off is the same as one that an older record lacks.
        if x != y and (x or y) and (key in _LISTS_OF_COLUMNS or list not in (type(x), type(y))):
            yield f"{key} is {x} in the first and {y} in the second"
