"""What a run will do: its trials, the work left, and the earlier records that it keeps or displaces.

Whatever is wrong with the data is found here, before any fit.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sklearn.utils import get_tags

from pacda.core.errors import UserError
from pacda.core.settings import SettingError
from pacda.experiment.algorithms import Algorithm, resolve
from pacda.experiment.config import Config, task_seed
from pacda.experiment.folder import displaced, next_backup
from pacda.experiment.records import Plan, Record, entry_name, read_folder
from pacda.experiment.trial import AlgorithmTrial
from pacda.experiment.units import Cache, fingerprint
from pacda.selection.validation import Validation
from pacda.tasks.store import DataFile, Store
from pacda.tasks.task import DataLocations


def downloads_needed(config: Config, store: Store) -> list[DataFile]:
    family = config.task
    return list(dict.fromkeys(file for row in family.rows() for file in store.lacking(family.data_files(row))))


def make_trials(config: Config, store: Store) -> list[AlgorithmTrial]:
    family, locations = config.task, DataLocations(store, config.folder)
    trials = []
    for row in family.rows():
        for repeat in range(config.repeats):
            seed = task_seed(config.seed, family, row, repeat)
            if repeat == 0 or family.is_drawn(row):
                task = replace(family.task(row, seed, locations), samples=None)  # its tables take much room
                algorithms = [algorithm.for_classes(task.classes) for algorithm in config.algorithms]
            trials += [_checked(AlgorithmTrial(config, row, repeat, seed, task, entry)) for entry in algorithms]
    family.release()
    return trials


def _checked(trial: AlgorithmTrial) -> AlgorithmTrial:
    estimator, n_classes = trial.algorithm.estimator, len(trial.task.problem.classes)
    tags = get_tags(estimator).classifier_tags if hasattr(estimator, "__sklearn_tags__") else None
    if n_classes > 2 and tags and not tags.multi_class:
        raise UserError(f"{trial}: the source has {n_classes} classes, and this algorithm takes two")
    if trial.algorithm.labels == "target" and not trial.task.problem.n_target_labels:
        raise UserError(f"{trial}: this column learns from the target's labels alone, and the row hands out none")
    try:
        _ = trial.validation_units
    except UserError as error:
        raise UserError(f"{trial}: {error}") from None
    return trial


class Workload(NamedTuple):
    """What a run has to do. Refits count at their most, since two searches may yet choose the same cell."""

    n_units: int
    n_fits: int
    n_cached: int


def workload(trials: Sequence[AlgorithmTrial], cache: Cache) -> Workload:
    """A unit that several trials need counts once."""
    fits: dict[str, int | None] = {}  # None for a unit that is cached
    for trial in trials:
        keys = [unit.key for unit in trial.validation_units]
        cached = list(map(cache.load, keys))
        for unit, found in zip(trial.validation_units, cached, strict=True):
            fits.setdefault(unit.key, None if found else unit.n_fits)
        if all(cached):
            final = trial.final_unit([found for found in cached if isinstance(found, Validation)])
            fits.setdefault(final.key, None if cache.load(final.key) else final.n_fits)
        else:  # the refit's key is not known yet, but equal searches end in the same one
            fits.setdefault(fingerprint(keys, {**trial.algorithm.as_config(), "label": None}), 1)
    left = [n_fits for n_fits in fits.values() if n_fits is not None]
    return Workload(len(left), sum(left), len(fits) - len(left))


def recognise(trials: Sequence[AlgorithmTrial], folder: Path) -> list[AlgorithmTrial]:
    """The trials, each under the key of its record in `folder`, if that is of the same config and data.

    A key hashes the config as it was stored, and an older record lacks the config's newer keys.
    """
    found = read_folder(folder)

    def recognised(trial: AlgorithmTrial) -> AlgorithmTrial:
        record = found.get(folder / entry_name(trial.row, trial.algorithm.label, trial.repeat))
        if isinstance(record, Record) and record.key != trial.key and _is_of(record, trial.algorithm):
            older = replace(trial, stored_entry=record.entry)
            return older if older.key == record.key else trial
        return trial

    return list(map(recognised, trials))


def _is_of(record: Record, algorithm: Algorithm) -> bool:
    """Whether the record's entry, with today's defaults for what it lacks, is this one."""
    if record.entry.get("name") != algorithm.name:  # resolving it would import a module that the config does not name
        return False
    try:
        return fingerprint(resolve(record.entry, ()).as_config()) == fingerprint(algorithm.as_config())
    except SettingError:
        return False


def likely_displaced(config: Config, downloads: Sequence[DataFile], folder: Path) -> list[Path]:
    """The records that a run will displace, as far as can be known without its data."""
    algorithms = {algorithm.label: algorithm for algorithm in config.algorithms}
    gets_test_file = {
        row: any(file.optional and file in downloads for file in config.task.data_files(row))
        for row in config.task.rows()
    }

    def may_stay(record: Record) -> bool:
        return (
            record.task in gets_test_file
            and not (gets_test_file[record.task] and record.scored_on == "target")
            and record.repeat < config.repeats
            and record.config.get("seed") == config.seed
            and record.algorithm in algorithms
            and _is_of(record, algorithms[record.algorithm])
        )

    return [path for path, found in read_folder(folder).items() if isinstance(found, Record) and not may_stay(found)]


def notice(folder: Path, leaving: Sequence[Path], before_download: bool = False) -> str:
    """What to tell the user before a run displaces these files. It is empty if there is nothing to tell."""
    found, kept, lines = read_folder(folder), next_backup(folder), []
    if leaving:
        labels = Counter(getattr(found.get(path), "algorithm", "unreadable") for path in leaving)
        lines += [
            f"This run displaces {len(leaving)} of the {len(found)} records in {folder}, which are of another config "
            f"or other data ({', '.join(f'{label}: {count}' for label, count in labels.items())}).",
            f"It first keeps that experiment whole in {kept}. To leave it in place, give another --out.",
        ]
    if before_download and len(found) > len(leaving):
        lines.append(f"{len(found) - len(leaving)} records in {folder} stay only if the data turn out to be theirs.")
    return "\n".join(lines)


def would_displace(config: Config, trials: Sequence[AlgorithmTrial], folder: Path) -> list[Path]:
    return displaced(folder, make_plan(config, recognise(trials, folder)))


def make_plan(config: Config, trials: Sequence[AlgorithmTrial]) -> Plan:
    return Plan(
        name=config.name,
        description=config.description,
        task=config.task.name,
        rows=config.task.rows(),
        columns={algorithm.label: algorithm.select for algorithm in config.algorithms},
        repeats=config.repeats,
        keys=[trial.key for trial in trials],
        sweep={row: values for row in config.task.rows() if (values := config.task.swept(row))},
    )
