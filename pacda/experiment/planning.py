"""From a config to its trials. Whatever is wrong with the data is found here, before any fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sklearn.utils import get_tags

from pacda.core.errors import UserError
from pacda.experiment.cache import Cache, fingerprint
from pacda.experiment.config import Config
from pacda.experiment.trial import Trial
from pacda.selection.validation import Validation
from pacda.tasks.store import DataFile, Store
from pacda.tasks.task import DataLocations, TaskFamily


def downloads_needed(config: Config, store: Store) -> list[DataFile]:
    family = config.task
    return list(dict.fromkeys(file for row in family.rows() for file in store.lacking(family.data_files(row))))


def task_seed(seed: int, family: TaskFamily, row: str, repeat: int) -> int:
    return int(fingerprint(seed, family.seed_name(row), repeat)[:7], 16)


def make_trials(config: Config, store: Store) -> list[Trial]:
    family, locations = config.task, DataLocations(store, config.folder)
    trials = []
    for row in family.rows():
        for repeat in range(config.repeats):
            seed = task_seed(config.seed, family, row, repeat)
            if repeat == 0 or family.is_drawn(row):
                task = replace(family.task(row, seed, locations), samples=None)  # its tables take much room
                algorithms = [algorithm.for_classes(task.classes) for algorithm in config.algorithms]
            trials += [_checked(Trial(config, row, repeat, seed, task, entry)) for entry in algorithms]
    family.release()
    return trials


def _checked(trial: Trial) -> Trial:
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


def workload(trials: Sequence[Trial], cache: Cache) -> Workload:
    counted: set[str] = set()
    left = [n_fits for trial in trials for n_fits in fits_left(trial, cache, counted)]
    return Workload(len(left), sum(left), len(counted) - len(left))


def fits_left(trial: Trial, cache: Cache, counted: set[str] | None = None) -> list[int]:
    """The number of fits in each of the trial's units that the cache lacks.

    Units with a key in `counted` are left out, and the trial's own keys are added to it.
    """
    counted = set() if counted is None else counted
    cached = [cache.load(unit.key) for unit in trial.validation_units]
    keys = [unit.key for unit in trial.validation_units]
    left = {unit.key: unit.n_fits for unit, found in zip(trial.validation_units, cached, strict=True) if not found}
    if left:
        # The refit's key is not known yet, but equal searches end in the same one.
        final_key = fingerprint(keys, {**trial.algorithm.as_config(), "label": None})
        left[final_key] = 1
    else:
        final = trial.final_unit([found for found in cached if isinstance(found, Validation)])
        final_key = final.key
        if not cache.load(final_key):
            left[final_key] = final.n_fits
    new = [n_fits for key, n_fits in left.items() if key not in counted]
    counted.update(keys, [final_key])
    return new
