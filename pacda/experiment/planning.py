"""A run's trials, and the plan of its table. Whatever is wrong with the data is found here, before any fit."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from pacda.auto.bound_search import count_priors
from pacda.core.errors import UserError
from pacda.core.settings import SettingError
from pacda.experiment.config import Algorithm, Config, resolve, task_seed
from pacda.experiment.records import CellResults, Plan, Record, Scores, SweptColumn, entry_name, read_folder
from pacda.experiment.units import (
    FinalUnit,
    Fitted,
    Outcome,
    StreamUnit,
    Unit,
    ValidationUnit,
    code_fingerprint,
    fingerprint,
    versions,
)
from pacda.model.fitting import tuned
from pacda.selection import ORACLE, rule_named
from pacda.selection.scorers import imported_scorer
from pacda.selection.search import SearchPlan
from pacda.selection.validation import Search, Validation, by_cell
from pacda.tasks.store import DataFile, Store
from pacda.tasks.task import DataLocations, Inputs, Task, digest


@dataclass(frozen=True, eq=False)
class AlgorithmTrial:
    """One column on one row in one repeat: the units that it needs, and the record that they add up to."""

    config: Config
    row: str
    repeat: int
    seed: int
    task: Task
    algorithm: Algorithm
    stored_entry: dict[str, object] | None = None
    """The algorithm's config as an older record of this trial stores it, so that the record keeps its key."""

    def __str__(self) -> str:
        repeat = f", repeat {self.repeat}" if self.config.repeats > 1 else ""
        return f"{self.algorithm.label} on {self.row}{repeat}"

    @cached_property
    def key(self) -> str:
        """Names the record: it changes with the data and the config, but not with the code."""
        labels = digest(self.task.evaluation.y)
        return fingerprint(self._setup, self.row, self.repeat, self._entry, labels, self.task.scored_on)

    @cached_property
    def plan(self) -> SearchPlan | None:
        """None for a single fit, and for a search by the bound."""
        algorithm, problem = self.algorithm, self.inputs.problem
        if algorithm.select == ORACLE:
            return SearchPlan.on_all_rows(self._estimator, algorithm.cells, problem)
        if not rule_named(algorithm.select):
            return None
        return SearchPlan.of(self._estimator, algorithm.cells, algorithm.select, problem, algorithm.folds, self.seed)

    @cached_property
    def validation_units(self) -> list[ValidationUnit]:
        """Empty under successive halving, where each fold waits for the one before, so the search is one final unit."""
        if (plan := self.plan) is None or plan.rule.halves:
            return []
        units = []
        for k, step in enumerate(plan.steps):
            key = self._key(step.measure, len(plan.folds), k // len(plan.blocks), step.cells)
            n_fits = len(step.cells) * (2 if step.measure == "reverse_cv" else 1)
            units.append(ValidationUnit(key, self.inputs, step.estimator, n_fits, step))
        return units

    def final_unit(self, validations: Sequence[Validation]) -> FinalUnit:
        """The unit that gives the model to be scored. Raises UserError if every cell failed."""
        unit = self._fitting_unit(validations)
        if not self.algorithm.is_fitted_once:
            return unit
        updates = self.algorithm.stream == "update"
        return replace(StreamUnit(**vars(unit), updates=updates), key=fingerprint(unit.key, updates))

    def _fitting_unit(self, validations: Sequence[Validation]) -> FinalUnit:
        algorithm, inputs, plan, assumed = self.algorithm, self.inputs, self.plan, self.algorithm.assumed
        search_key = self._key(algorithm.select, algorithm.grid, algorithm.folds, algorithm.bound, assumed)
        if (options := algorithm.bound) is not None:
            search, n_fits = tuned(algorithm, self.seed, **options), len(algorithm.cells) * len(options["prior_scales"])
            return FinalUnit(search_key, inputs, search, n_fits, (), {"delta": options["delta"], **assumed})
        if plan and plan.rule.halves:
            # The folds are passed on, because the task decides which rows share one.
            n_source = inputs.problem.source.stop
            splits = [(fold.source[fold.source < n_source], fold.held_out) for fold in plan.folds]
            search = tuned(algorithm, self.seed, cv=splits)
            return FinalUnit(search_key, inputs, search, 4 * len(algorithm.cells), (), {"n_priors": 1, **assumed})
        cells = [algorithm.cells[k] for k in (plan.picks(self._search(plan.blocks, validations)) if plan else [0])]
        # Divide δ by the number of priors compared, unless the bound's rows were held out of the search.
        among = cells[:1] if inputs.held_out and algorithm.select != ORACLE else algorithm.cells
        # The KL pays for the free parameters, but a learner that is all prior has a KL of 0.
        free = () if getattr(self._estimator, "is_all_prior", False) else getattr(self._estimator, "free_params", ())
        options = {"n_priors": count_priors(among, free), **assumed}
        return FinalUnit(self._key("refit", cells, options), inputs, self._estimator, len(cells), cells, options)

    def advance(self, outcomes: Mapping[str, Outcome]) -> Sequence[Unit] | Record:
        """Given the outcomes so far, by their units' keys: the units that it needs next, or at last its record."""
        if missing := [unit for unit in self.validation_units if unit.key not in outcomes]:
            return missing
        found = [outcomes[unit.key] for unit in self.validation_units]
        if failures := [each for each in found if isinstance(each, str)]:
            return self._record([], failures[0])
        validations = [each for each in found if isinstance(each, Validation)]
        try:
            unit = self.final_unit(validations)
        except UserError as error:
            return self._record(validations, str(error))
        final = outcomes.get(unit.key)
        return self._record(validations, final) if isinstance(final, Fitted | str) else [unit]

    def matching(self, record: object) -> "AlgorithmTrial":
        """Reuse an older record's key if it lacks only a newer config option."""
        if not isinstance(record, Record) or record.key == self.key or not _is_of(record, self.algorithm):
            return self
        older = replace(self, stored_entry=record.entry)
        return older if older.key == record.key else self

    def _search(self, blocks: Sequence[Sequence[int]], parts: Sequence[Validation]) -> Search:
        """The cells' results. An oracle's risks are their errors, found here so that no worker needs the labels."""
        if self.algorithm.select == ORACLE:
            parts = [part._replace(risk=part.risk + self.task.error(part.predictions)) for part in parts]
        return Search.gather(blocks, parts)

    def _record(self, validations: Sequence[Validation], final: Fitted | str) -> Record:
        """Score the predictions. `final` is the final unit's result, or the reason why there is none."""
        config, task, cells = self.config, self.task, self.algorithm.cells
        blocks, parts = self.plan.blocks if self.plan else [list(range(len(cells)))], validations
        if isinstance(final, Fitted) and final.cells:
            parts = [final.cells]
        if self.algorithm.is_fitted_once:  # one fit predicts every batch; keep this batch's rows
            assert self.inputs.stream is not None
            rows, share = task.stream_rows, 1 / len(self.inputs.stream.batches)
            parts = [part._replace(predictions=part.predictions[..., rows]) for part in parts]
            validations = [each._replace(seconds=share * each.seconds) for each in validations]
            if isinstance(final, Fitted):
                scores = None if final.scores is None else final.scores[rows]
                final = final._replace(
                    predictions=final.predictions[rows], scores=scores, seconds=share * final.seconds
                )
        search = self._search(blocks, parts) if parts else None
        record = Record(
            key=self.key,
            experiment=config.name,
            task=self.row,
            algorithm=self.algorithm.label,
            repeat=self.repeat,
            select=self.algorithm.select,
            scored_on=task.scored_on,
            n_scored=len(task.evaluation.y),
            config={
                "name": config.name,
                "seed": config.seed,
                "repeats": config.repeats,
                "task": config.task.recorded(),
                "algorithm": self._entry,
            },
            checksums={**task.checksums, "inputs": task.inputs_with(self.algorithm.labels).digest},
            versions={**versions(), "code": self._code},
        )
        if search:
            record.cells = self._cells(search, by_cell(blocks, [task.error(part.predictions) for part in parts]))
        if isinstance(final, str):
            record.failure = final
            return record

        searching, refitting = sum(each.seconds for each in validations), final.seconds
        if final.best is not None:  # the one unit was the search
            record.selected_cell, searching, refitting = final.best, refitting, searching
        elif self.plan and search:
            record.selected_cell = self.plan.picks(search)[0]
        record.error, record.selected = float(task.error(final.predictions)), dict(cells[record.selected_cell or 0])
        if final.votes is not None:
            record.gibbs_risk = float(np.mean(np.abs(task.evaluation.y - final.votes)))
        record.n_iter, record.stop_reason = final.n_iter, final.stop_reason or None
        record.warnings = [*(search.warnings() if search else []), *final.warnings]
        if config.keep_scores:
            record.scores = Scores.of(task.evaluation.y, final.predictions, final.scores)
        record.notes, record.certificate = final.notes, final.certificate
        record.seconds = {"search": round(float(searching), 3), "refit": round(float(refitting), 3)}
        return record

    def _cells(self, search: Search, errors: np.ndarray) -> CellResults:
        failed = np.isnan(search.risks)
        risk, oracle = (
            [None if skip else round(float(value), 8) for value, skip in zip(values, failed, strict=True)]
            for values in (search.risks, errors.mean(axis=1))
        )
        return CellResults(
            params={name: [cell[name] for cell in self.algorithm.cells] for name in self.algorithm.grid},
            risk=risk,
            oracle=oracle,
            collapsed_folds=search.collapsed.sum(axis=1).tolist(),
            n_iter=search.n_iter.tolist(),
            stop_reason=search.stop_reason.tolist(),
            failure=search.failures,
        )

    @property
    def inputs(self) -> Inputs:
        if self.algorithm.is_fitted_once and self.task.stream:
            return self.task.stream
        return self.task.inputs_with(self.algorithm.labels)

    @property
    def _entry(self) -> dict[str, object]:
        return self.stored_entry or self.algorithm.as_config()

    @cached_property
    def _estimator(self) -> BaseEstimator:
        return self.algorithm.seeded(self.seed)

    @cached_property
    def _code(self) -> str:
        algorithm = self.algorithm
        parts = [part for part in algorithm.estimator.get_params().values() if hasattr(part, "get_params")]
        scorers = [imported_scorer(algorithm.select)] if "." in algorithm.select else []
        rules: list[Any] = [scorer if inspect.isfunction(scorer) else type(scorer) for scorer in scorers]
        # An object such as a `partial` is defined in the module that its path names, and its type elsewhere.
        paths = (path.replace(":", ".").split(".") for path in (algorithm.name, algorithm.select) if "." in path)
        modules = [
            sys.modules[name] for path in paths for name in accumulate(path, "{}.{}".format) if name in sys.modules
        ]
        return code_fingerprint(algorithm.builder, *map(type, [algorithm.estimator, *parts]), *rules, *modules)

    @cached_property
    def _setup(self) -> str:
        algorithm = self.algorithm
        return fingerprint(self.inputs.digest, self.seed, algorithm.name, sorted(algorithm.params.items()))

    def _key(self, *details: object) -> str:
        """A unit's cache key. It adds what is known of the features, which the data's digest leaves out."""
        info = self.inputs.problem.feature_info
        kinds = info and digest(info.kinds)
        return fingerprint(self._code, self._setup, self.inputs.fitted_features, kinds, *details)


def downloads_needed(config: Config, store: Store) -> list[DataFile]:
    family = config.task
    return list(dict.fromkeys(file for row in family.rows() for file in store.lacking(family.data_files(row))))


def make_trials(config: Config, store: Store) -> list[AlgorithmTrial]:
    family, locations = config.task, DataLocations(store, config.folder)
    trials = []
    for row in family.rows():
        for repeat in range(config.repeats):
            seed = task_seed(config.seed, family, row, repeat)
            if repeat == 0 or family.row_facts(row).is_drawn:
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


def make_plan(config: Config, trials: Sequence[AlgorithmTrial], folder: Path) -> tuple[Plan, list[AlgorithmTrial]]:
    """The plan of the table, and its trials. One that has an older record in `folder` takes that record's key."""
    found = read_folder(folder)
    paths = [folder / entry_name(trial.row, trial.algorithm.label, trial.repeat) for trial in trials]
    trials = [trial.matching(found.get(path)) for trial, path in zip(trials, paths, strict=True)]
    plan = Plan(
        name=config.name,
        description=config.description,
        task=config.task.name,
        rows=config.task.rows(),
        columns={algorithm.label: algorithm.select for algorithm in config.algorithms},
        repeats=config.repeats,
        keys=[trial.key for trial in trials],
        sweep={row: values for row in config.task.rows() if (values := config.task.row_facts(row).swept)},
        swept_columns={each.label: SweptColumn(**each.sweep) for each in config.algorithms if each.sweep},
    )
    return plan, trials


def _is_of(record: Record, algorithm: Algorithm) -> bool:
    """Whether the record was made by this algorithm, taking today's default for any key that it lacks."""
    # Resolving another name or rule could import a module that the config does not name.
    if (record.entry.get("name"), record.entry.get("select")) != (algorithm.name, algorithm.select):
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
