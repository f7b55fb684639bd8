"""The experiments in folders of results, and the one rule for which records may share a table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

from pacda.core.errors import UserError
from pacda.experiment.records import PLAN_FILE, Plan, Record, read, read_folder, record_name
from pacda.selection import ORACLE

Facts = dict[tuple[object, ...], object]
"""What a record says of some subjects. Two records are comparable if they agree on every subject that they share."""
_LISTS_OF_COLUMNS = ("drop", "text", "categorical", "names")


@dataclass(frozen=True)
class Experiment:
    """The records that share a table, and the plan of its rows and columns."""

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

    def part(self, labels: Sequence[str], tasks: Sequence[str] = ()) -> "Experiment":
        """With only those of these columns and rows that it has, in this order. If none are named, all stay."""
        plan = self.plan
        columns = {label: plan.columns[label] for label in labels or plan.columns if label in plan.columns}
        rows = [row for row in dict.fromkeys(tasks or plan.rows) if row in plan.rows]
        records = [record for record in self.records if record.algorithm in columns and record.task in rows]
        return replace(self, plan=plan.model_copy(update={"columns": columns, "rows": rows}), records=records)

    def marked(self, label: str) -> str:
        """A column's name for places that do not show its rule. An oracle is never shown without that word."""
        is_unmarked = self.plan.columns.get(label) == ORACLE and ORACLE not in label.lower()
        return f"{label} (oracle)" if is_unmarked else label


def is_redrawn(repeats: Sequence[Record]) -> bool:
    """Whether an entry's repeats had different data."""
    return len({record.checksums.get("inputs") for record in repeats}) > 1


def load_experiments(*roots: Path) -> dict[str, Experiment]:
    """Every experiment at or under the `roots`, by name, or by path where two have one name."""
    found = {folder.resolve(): (folder, each) for root in roots for folder, each in _load_all(root).items()}.values()
    uses = Counter(experiments[0].plan.name for _, experiments in found)
    named = {}
    for folder, experiments in found:
        if uses[stem := experiments[0].plan.name] > 1:
            stem = (folder if roots[1:] else folder.relative_to(roots[0])).as_posix()
        for number, experiment in enumerate(experiments, 1):
            name = f"{stem} ({number})" if len(experiments) > 1 else stem
            while name in named:  # a folder or an experiment may really be called that
                name += "'"
            named[name] = experiment
    return named


def _load_all(root: Path) -> dict[Path, list[Experiment]]:
    """The experiments of each folder that has any, leaving out hidden folders."""
    if not root.is_dir():
        meant = Path("results", root.stem)  # as if the config's name had been given
        hint = f"did you mean {meant}?" if meant.is_dir() else "`pacda run CONFIG` writes one"
        raise UserError(f"{root} is not a folder of results; {hint}")
    files = (path for path in root.rglob("*.json") if not any(part[0] == "." for part in path.relative_to(root).parts))
    if not (found := {folder: each for folder in sorted({path.parent for path in files}) if (each := _load(folder))}):
        raise UserError(f"{root} holds no records; `pacda run CONFIG --out {root}` writes them")
    return found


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


def _data_facts(record: Record) -> Facts:
    """What was learned from and scored on. Each subject starts with the words that name a conflict over it."""
    row, repeat, scored, checksums = record.task, record.repeat, record.scored_rows(), dict(record.checksums)
    inputs, precision = checksums.pop("inputs", None), checksums.pop("precision", "float32")
    scoring = "scored_on is {0} in the first and {1} in the second; a public task can set `scored_on: target`"
    return {
        (scoring, row): record.scored_on,
        ("the first scores {0} rows and the second {1}", row, repeat): record.n_scored,
        **{("the {3} files have different checksums", row, role): checksum for role, checksum in checksums.items()},
        ("the encoder ran in {0} in the first and in {1} in the second; set PACDA_PRECISION", row): precision,
        # Inputs include any target labels, so only columns that were given the same labels have the same inputs.
        ("the data that the learners got differ", row, repeat, record.labels_given): inputs,
        **({("the labels that were scored on differ", row, repeat): hash(scored.labels.tobytes())} if scored else {}),
    }


def _config_facts(record: Record) -> Facts:
    """What the records of one run also agree on, unlike those of runs that are joined."""
    return {
        ("settings",): (_settings(record), record.config.get("repeats")),
        ("files", record.task): set(record.checksums) - {"inputs"},
        ("entry", record.task, record.repeat, record.algorithm): record.key,
        **{("column", record.algorithm, key): value for key, value in {"labels": "source", **record.entry}.items()},
    }


def _settings(record: Record) -> dict[str, object]:
    """The seed and the task's keys, without those that are off, which older records lack, or that only pick rows."""
    task = record.config["task"]
    keys = [key for key in task if task[key] and (key in _LISTS_OF_COLUMNS or not isinstance(task[key], list))]
    return {"seed": record.config.get("seed"), **{key: task[key] for key in keys}}


def _conflicts(ours: Facts, theirs: Facts) -> list[tuple[object, ...]]:
    return [subject for subject, value in ours.items() if theirs.get(subject, value) != value]


def _comparable_groups(records: Sequence[Record]) -> list[list[Record]]:
    """For a folder without a plan: put each record in the first group whose config and data agree with its own."""
    groups: list[tuple[Facts, list[Record]]] = []
    # Sorted so that two runs that differ only in `scored_on` are not interleaved.
    for record in sorted(records, key=lambda record: record.scored_on):
        facts = _data_facts(record) | _config_facts(record)
        for known, members in groups:
            if not _conflicts(facts, known):
                known.update(facts)
                members.append(record)
                break
        else:
            groups.append((facts, [record]))
    return [members for _, members in groups]


def _why_incomparable(a: Experiment, b: Experiment) -> str | None:
    """Two runs must agree on the data. Settings, such as the seed, may differ where they leave the data alone."""
    if not a.records or not b.records:
        return None
    ours, theirs = ({key: fact for each in run.records for key, fact in _data_facts(each).items()} for run in (a, b))
    x, y = _settings(a.records[0]), _settings(b.records[0])
    keys = [key for key in x | y if x.get(key) != y.get(key)]
    settings = "; ".join(f"{k} is {x.get(k, 'off')} in the first and {y.get(k, 'off')} in the second" for k in keys)
    if conflicts := _conflicts(ours, theirs):
        words, row, *_ = subject = conflicts[0]
        conflict = str(words).format(ours[subject], theirs[subject], *subject[1:])
        return f"on {row}, {conflict}" + (f" ({settings})" if settings else "")
    if settings and {each.labels_given for each in a.records}.isdisjoint(each.labels_given for each in b.records):
        return f"no two of their columns got the same labels, so their settings must agree ({settings})"
    if a.plan.repeats != b.plan.repeats and any(is_redrawn(each) for run in (a, b) for each in run.entries.values()):
        return f"the first has {a.plan.repeats} repeats and the second {b.plan.repeats}, and each repeat draws new data"
    return None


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
        if reason := _why_incomparable(runs[a], runs[b]):
            raise UserError(f"cannot join {a} and {b}: {reason}")

    uses = Counter(label for run in runs.values() for label in run.plan.columns)
    columns: dict[str, str] = {}
    records, origins, swept_columns = [], {}, {}
    left_out: dict[str, list[str]] = {}
    for name, run in runs.items():
        for label, rule in run.plan.columns.items():
            new = label if uses[label] == 1 else f"{label} ({name})"
            while new in columns:
                new += "'"
            columns[new], origins[new] = rule, (name, run.plan.repeats)
            if point := run.plan.swept_columns.get(label):
                swept_columns[new] = point.model_copy(update={"label": point.label + new.removeprefix(label)})
            records += [each.model_copy(update={"algorithm": new}) for each in run.records if each.algorithm == label]
        for reason, files in run.left_out.items():
            left_out.setdefault(reason, []).extend(f"{name}/{file}" for file in files)
    sweep = {row: swept for run in runs.values() for row, swept in run.plan.sweep.items()}
    repeats = max(run.plan.repeats for run in runs.values())
    changes = {"name": " + ".join(runs), "rows": list(rows), "columns": columns, "repeats": repeats, "sweep": sweep}
    plan = head.plan.model_copy(update=changes | {"swept_columns": swept_columns})
    return Experiment(plan, records, left_out, origins=origins)
