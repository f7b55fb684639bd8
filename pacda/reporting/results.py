"""Finding the experiments in a folder of results."""

import logging
from dataclasses import dataclass
from pathlib import Path

from pacda.errors import UserError
from pacda.experiment.folder import record_files
from pacda.experiment.records import PLAN_FILE, Plan, Record, read

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    records: list[Record]
    n_stale: int = 0
    """Records in the folder that are not from the planned run."""


def load_experiments(root: Path) -> dict[str, Experiment]:
    """Every experiment at or under `root`, by name, or by path where two have one name."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder; `pacda run CONFIG` writes results")
    visible = (path for path in root.rglob("*.json") if not _hidden(path.relative_to(root)))
    found = {folder: _load(folder) for folder in sorted({path.parent for path in visible})}
    experiments = {folder: experiment for folder, experiment in found.items() if experiment}
    if not experiments:
        raise UserError(f"{root} holds no records; `pacda run CONFIG --out {root}` writes them")
    names = [experiment.plan.name for experiment in experiments.values()]
    return {
        name if names.count(name) == 1 else folder.relative_to(root).as_posix(): experiment
        for name, (folder, experiment) in zip(names, experiments.items(), strict=True)
    }


def _hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def _load(folder: Path) -> Experiment | None:
    records = {record.key: record for record in map(_read_record, record_files(folder)) if record}
    plan = read(folder / PLAN_FILE, Plan) if (folder / PLAN_FILE).is_file() else None
    if plan is None:
        if not records:
            return None
        logger.warning("%s has no %s, so its records are taken to be from one run", folder, PLAN_FILE)
        plan = _implied_plan(list(records.values()))
    planned = [records[key] for key in plan.keys if key in records]
    return Experiment(plan, planned, len(records) - len(planned))


def _read_record(path: Path) -> Record | None:
    try:
        return read(path, Record)
    except UserError:
        if path.exists():
            raise
        return None  # a run has just removed it as stale


def _implied_plan(records: list[Record]) -> Plan:
    return Plan(
        name=records[0].experiment,
        task=records[0].config["task"]["name"],
        rows=list(dict.fromkeys(record.task for record in records)),
        columns={record.algorithm: record.select for record in records},
        repeats=1 + max(record.repeat for record in records),
        keys=[record.key for record in records],
    )
