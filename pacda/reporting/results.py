"""Finding the experiments in a folder of results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pacda.core.errors import UserError
from pacda.experiment.records import PLAN_FILE, Plan, Record, read, read_folder, record_name
from pacda.reporting.comparable import comparable_groups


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
    groups = comparable_groups(list(records.values()))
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
