"""One algorithm on one task: the units it needs, and the record that their predictions add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator

from pacda.auto.bound_search import BoundSearch, count_priors
from pacda.experiment.algorithms import Algorithm
from pacda.experiment.config import Config
from pacda.experiment.records import CellResults, Record, Scores
from pacda.experiment.units import BoundUnit, Fitted, RefitUnit, ValidationUnit, code_fingerprint, fingerprint, versions
from pacda.selection.plan import SearchPlan
from pacda.selection.rules import RULES
from pacda.selection.search import ReverseSearchCV
from pacda.selection.validation import Search, Validation, by_cell
from pacda.tasks.task import Inputs, Task, digest


@dataclass(frozen=True, eq=False)
class AlgorithmTrial:
    config: Config
    row: str
    repeat: int
    seed: int
    task: Task
    algorithm: Algorithm
    stored_entry: dict[str, object] | None = None
    """The algorithm as an older record of this very trial has it, so that the record keeps its key."""

    def __str__(self) -> str:
        repeat = f", repeat {self.repeat}" if self.config.repeats > 1 else ""
        return f"{self.algorithm.label} on {self.row}{repeat}"

    @cached_property
    def key(self) -> str:
        """Names the record: it changes with the data and the config, but not with the code."""
        labels = digest(self.task.evaluation.y)
        return fingerprint(self._problem, self.row, self.repeat, self._entry, labels, self.task.scored_on)

    @cached_property
    def plan(self) -> SearchPlan | None:
        """None if the algorithm uses no folds."""
        algorithm, problem = self.algorithm, self.inputs.problem
        if algorithm.select not in RULES:
            return None
        return SearchPlan.of(self._estimator, algorithm.cells, algorithm.select, problem, algorithm.folds, self.seed)

    @cached_property
    def validation_units(self) -> list[ValidationUnit]:
        """Under successive halving each fold waits for the one before, so that whole search is the final unit."""
        if (plan := self.plan) is None or plan.rule.halves:
            return []
        units = []
        for k, step in enumerate(plan.steps):
            key = self._key(step.measure, len(plan.folds), k // len(plan.blocks), step.cells)
            units.append(ValidationUnit(key, self.inputs, step))
        return units

    def final_unit(self, validations: Sequence[Validation]) -> RefitUnit | BoundUnit:
        """The unit that gives the model to be scored. Raises UserError if every cell failed."""
        algorithm, inputs, estimator, plan = self.algorithm, self.inputs, self._estimator, self.plan
        assumed = algorithm.assumed
        if (options := algorithm.bound) is not None:
            search = BoundSearch(estimator, algorithm.grid, random_state=self.seed, **options)
            key = self._key("bound", algorithm.grid, options, assumed)
            return BoundUnit(key, inputs, search, len(algorithm.cells) * len(options["prior_scales"]), assumed)
        if plan and plan.rule.halves:
            options = {"cv": algorithm.folds, "random_state": self.seed, "select": algorithm.select}
            # The task decides which rows share a fold, and `fit` would decide again.
            n_source = inputs.problem.source.stop
            splits = [(fold.source[fold.source < n_source], fold.held_out) for fold in plan.folds]
            whole = ReverseSearchCV(estimator, algorithm.grid, **options).set_params(cv=splits)
            key = self._key(algorithm.grid, options, assumed)
            return RefitUnit(key, inputs, whole, [{}], 1, 4 * len(algorithm.cells), assumed)
        cells = [algorithm.cells[k] for k in (plan.picks(Search.gather(plan.blocks, validations)) if plan else [0])]
        n_priors = count_priors(algorithm.cells, getattr(estimator, "free_params", ()))
        key = self._key("refit", cells, n_priors, assumed)
        return RefitUnit(key, inputs, estimator, cells, n_priors, len(cells), assumed)

    def record(self, validations: Sequence[Validation], final: Fitted | str) -> Record:
        """Score the predictions. `final` is the final unit's result, or the reason why there is none."""
        config, task, cells = self.config, self.task, self.algorithm.cells
        blocks, parts = self.plan.blocks if self.plan else [list(range(len(cells)))], validations
        if isinstance(final, Fitted) and final.cells:
            parts = [final.cells]
        search = Search.gather(blocks, parts) if parts else None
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
            checksums={**task.checksums, "inputs": self.inputs.digest},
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
        return code_fingerprint(algorithm.builder, *map(type, [algorithm.estimator, *parts]))

    @cached_property
    def _problem(self) -> str:
        algorithm = self.algorithm
        return fingerprint(self.inputs.digest, self.seed, algorithm.name, sorted(algorithm.params.items()))

    def _key(self, *details: object) -> str:
        """Names a unit. The data's digest leaves out what is known about the features."""
        info = self.inputs.problem.feature_info
        kinds = info and digest(info.kinds)
        return fingerprint(self._code, self._problem, self.inputs.fitted_features, kinds, *details)
