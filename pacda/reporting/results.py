"""The experiments in a folder of results, and which records and runs may share a table."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from pacda.core.errors import UserError
from pacda.experiment.records import PLAN_FILE, Plan, Record, read, read_folder, record_name
from pacda.reporting.metrics import outputs

_LISTS_OF_COLUMNS = ("drop", "text", "categorical", "names")


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    records: list[Record]
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The names of the folder's files that no table shows, by reason."""
    n_unplanned: int = 0
    """If the folder has no plan, the number of tables that its records were sorted into."""
    origins: dict[str, tuple[str, int]] = field(default_factory=dict)
    """If runs were joined, each column's run and its number of repeats."""

    @cached_property
    def entries(self) -> dict[tuple[str, str], list[Record]]:
        """The finished repeats, by column and row."""
        found: dict[tuple[str, str], list[Record]] = {}
        for record in sorted(self.records, key=lambda record: record.repeat):
            if record.error is not None:
                found.setdefault((record.algorithm, record.task), []).append(record)
        return found

    def n_repeats(self, label: str) -> int:
        return self.origins[label][1] if self.origins else self.plan.repeats


def is_redrawn(repeats: Sequence[Record]) -> bool:
    """Whether an entry's repeats had different data."""
    return len({record.checksums.get("inputs") for record in repeats}) > 1


def load_experiments(root: Path) -> dict[str, Experiment]:
    """Every experiment at or under `root`, by name, or by path where two have one name."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder; `pacda run CONFIG` writes results")
    visible = (
        path for path in root.rglob("*.json") if not any(part[0] == "." for part in path.relative_to(root).parts)
    )
    found = {folder: _load(folder) for folder in sorted({path.parent for path in visible})}
    names = [experiments[0].plan.name for experiments in found.values() if experiments]
    if not names:
        raise UserError(f"{root} holds no records; `pacda run CONFIG --out {root}` writes them")
    named = {}
    for folder, experiments in found.items():
        for number, experiment in enumerate(experiments, 1):
            name = experiments[0].plan.name
            name = name if names.count(name) == 1 else folder.relative_to(root).as_posix()
            name = f"{name} ({number})" if len(experiments) > 1 else name
            while name in named:  # a folder or an experiment may really be called that
                name += "'"
            named[name] = experiment
    return named


def _load(folder: Path) -> list[Experiment]:
    plan = read(folder / PLAN_FILE, Plan) if (folder / PLAN_FILE).is_file() else None
    listed = set(plan.keys if plan else ())
    records: dict[str, Record] = {}
    left_out: dict[str, list[str]] = {}
    # Of two files with one key, the one that has the record's standard name comes first.
    for path, found in sorted(read_folder(folder).items(), key=lambda item: not _has_own_name(*item)):
        if isinstance(found, UserError):
            if path.match("*.*[0-9].json"):  # named like a record, so not just the user's own file
                raise found
            reason = "files that cannot be read"
        elif plan and found.key not in listed:
            reason = f"records that {PLAN_FILE} does not list"
        elif records.setdefault(found.key, found) is not found:
            reason = "records that repeat another"
        else:
            continue
        left_out.setdefault(reason, []).append(path.name)
    if plan:
        return [Experiment(plan, [records[key] for key in plan.keys if key in records], left_out)]
    groups = _comparable_groups(list(records.values()))
    return [Experiment(_implied_plan(group), group, left_out, len(groups)) for group in groups]


def _has_own_name(path: Path, found: Record | UserError) -> bool:
    return isinstance(found, Record) and path.name == record_name(found)


def _implied_plan(records: list[Record]) -> Plan:
    return Plan(
        name=records[0].experiment,
        task=records[0].config["task"]["name"],
        rows=list(dict.fromkeys(record.task for record in records)),
        columns={record.algorithm: record.select for record in records},
        repeats=1 + max(record.repeat for record in records),
        keys=[record.key for record in records],
    )


def _comparable_groups(records: Sequence[Record]) -> list[list[Record]]:
    """Without a plan, put each record in the first group whose settings and data agree with its own."""
    groups: list[tuple[dict[Hashable, object], list[Record]]] = []
    # Sorted so that two runs that differ only in `scored_on` are not interleaved.
    for record in sorted(records, key=lambda record: record.scored_on):
        facts = _facts(record)
        for known, members in groups:
            if all(known.get(subject, value) == value for subject, value in facts.items()):
                known.update(facts)
                members.append(record)
                break
        else:
            groups.append((facts, [record]))
    return [members for _, members in groups]


def _file_checksums(record: Record) -> dict[str, str]:
    return {role: checksum for role, checksum in record.checksums.items() if role != "inputs"}


def _facts(record: Record) -> dict[Hashable, object]:
    """The settings and checksums that must agree within a table, a row and a column."""
    config, row = record.config, record.task
    entry = {"labels": "source", **record.entry}
    # A list only picks the rows. A setting that is off is the same as one that an older record lacks.
    task = {key: value for key, value in config["task"].items() if value and not isinstance(value, list)}
    return {
        "settings": (task, config.get("seed"), config.get("repeats")),
        ("data", row): (_file_checksums(record), record.scored_on),
        ("size", row, record.repeat): record.n_scored,
        # The rows that the learner got, which include any target labels that it was given.
        ("inputs", row, record.repeat, record.labels_given): record.checksums.get("inputs"),
        ("entry", row, record.repeat, record.algorithm): record.key,
        **{("column", record.algorithm, key): value for key, value in entry.items()},
    }


def join(runs: Mapping[str, Experiment]) -> Experiment:
    """Several runs as one experiment, if they agree on data and scoring.

    The first run's rows and columns come first. A label that several runs have gains each run's name.
    """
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
    ours, theirs = _representatives(a), _representatives(b)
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
        for role, checksum in _file_checksums(one).items():
            if two.checksums.get(role, checksum) != checksum:
                yield f"on {row}, the data differ: the {role} files have different checksums{cause}"
        if any(x.checksums.get("inputs") != y.checksums.get("inputs") for x, y in pairs) or (settings and not pairs):
            yield f"on {row}, the data that the learners got differ{cause}"
        if (x := outputs(one)) and (y := outputs(two)) and not np.array_equal(x.labels, y.labels):
            yield f"on {row}, the labels that were scored on differ{cause}"
    if a.plan.repeats != b.plan.repeats and any(is_redrawn(each) for run in (a, b) for each in run.entries.values()):
        yield f"the first has {a.plan.repeats} repeats and the second {b.plan.repeats}, and each repeat draws new data"


def _representatives(run: Experiment) -> dict[tuple[str, int], dict[str, Record]]:
    """For each row and repeat, one record for each kind of labels that its columns were given."""
    found: dict[tuple[str, int], dict[str, Record]] = {}
    for record in sorted(run.records, key=lambda record: record.scores is None):
        found.setdefault((record.task, record.repeat), {}).setdefault(record.labels_given, record)
    return found


def _other_settings(*records: Record) -> Iterator[str]:
    a, b = ({"seed": each.config.get("seed"), **each.config["task"]} for each in records)
    for key in a | b:
        x, y = a.get(key), b.get(key)
        # Other lists only pick the rows. A setting that is off is the same as one that an older record lacks.
        if x != y and (x or y) and (key in _LISTS_OF_COLUMNS or list not in (type(x), type(y))):
            yield f"{key} is {x} in the first and {y} in the second"
