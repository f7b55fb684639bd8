"""From a config to its trials. Whatever is wrong with the data is found here, before any fit."""

import numpy as np
from sklearn.utils import get_tags

from pacda.datasets.store import DataFile, Store
from pacda.datasets.task import Places
from pacda.errors import UserError
from pacda.experiment.cache import Cache, fingerprint
from pacda.experiment.config import Config
from pacda.experiment.trial import Trial


def downloads_needed(config: Config, store: Store) -> list[DataFile]:
    family = config.task
    return list(dict.fromkeys(file for row in family.rows() for file in store.lacking(family.data_files(row))))


def make_trials(config: Config, store: Store) -> list[Trial]:
    family, places = config.task, Places(store, config.folder)
    trials = []
    for row in family.rows():
        for repeat in range(config.repeats):
            seed = int(fingerprint(config.seed, family.seed_name(row), repeat)[:7], 16)
            if repeat == 0 or family.is_drawn(row):
                task = family.task(row, seed, places)
            trials += [_checked(Trial(config, row, repeat, seed, task, entry)) for entry in config.algorithms]
    return trials


def _checked(trial: Trial) -> Trial:
    estimator, n_classes = trial.algorithm.estimator, len(np.unique(trial.task.source.y))
    tags = get_tags(estimator).classifier_tags if hasattr(estimator, "__sklearn_tags__") else None
    if n_classes > 2 and tags and not tags.multi_class:
        raise UserError(f"{trial}: the source has {n_classes} classes, and this algorithm takes two")
    try:
        _ = trial.validation_units
    except ValueError as error:
        raise UserError(f"{trial}: {error}") from None
    return trial


def fits_left(trial: Trial, cache: Cache) -> list[int]:
    """The number of fits in each of the trial's units that the cache lacks."""
    cached = [cache.load(unit.key) for unit in trial.validation_units]
    missing = [unit.n_fits for unit, arrays in zip(trial.validation_units, cached, strict=True) if not arrays]
    if missing:
        return [*missing, 1]
    final = trial.final_unit([arrays for arrays in cached if arrays])
    return [] if cache.load(final.key) else [final.n_fits]
