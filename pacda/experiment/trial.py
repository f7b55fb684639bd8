"""One algorithm on one task: the units it needs, and the record that their predictions add up to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pacda.experiment.algorithms import Algorithm
from pacda.experiment.cache import code_fingerprint, fingerprint, versions
from pacda.experiment.config import Config
from pacda.experiment.records import Cells, Record
from pacda.experiment.units import Arrays, BoundUnit, RefitUnit, ValidationUnit
from pacda.guarantees.bound_search import BoundSearch, count_priors
from pacda.selection.committee import Committee
from pacda.selection.fitting import make_blocks
from pacda.selection.folds import make_folds
from pacda.selection.rules import RULES
from pacda.selection.search import ReverseSearchCV
from pacda.selection.validation import Search, Validation, by_cell
from pacda.tasks.task import Inputs, Task, digest


@dataclass(frozen=True, eq=False)
class Trial:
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
    def validation_units(self) -> list[ValidationUnit]:
        """Every block on the first fold, then on the second, and so on."""
        algorithm, inputs = self.algorithm, self.inputs
        if algorithm.select not in RULES:
            return []
        folds = make_folds(inputs.source.y, inputs.target.shape[0], algorithm.folds, self.seed, inputs.n_target_labels)
        if algorithm.select == "halving":
            return []  # each fold waits for the one before, so the whole search is the final unit
        measure = RULES[algorithm.select].measure
        return [
            ValidationUnit(key, inputs, self._estimator, cells, measure, fold)
            for number, fold in enumerate(folds)
            for cells in ([algorithm.cells[k] for k in block] for block in self._blocks)
            for key in [self._key(measure, algorithm.folds, number, cells)]
        ]

    def final_unit(self, validations: Sequence[Arrays]) -> RefitUnit | BoundUnit:
        """The unit that gives the model to be scored. Raises ValueError if every cell failed."""
        algorithm, inputs = self.algorithm, self.inputs
        if (options := algorithm.bound) is not None:
            search = BoundSearch(self._estimator, algorithm.grid, random_state=self.seed, **options)
            key = self._key("bound", algorithm.grid, options, inputs.fitted_features)
            return BoundUnit(key, inputs, search, len(algorithm.cells) * len(options["prior_scales"]))
        if algorithm.select == "halving":
            halving = ReverseSearchCV(
                self._estimator, algorithm.grid, cv=algorithm.folds, random_state=self.seed, select="halving"
            )
            key = self._key("halving", algorithm.grid, algorithm.folds, inputs.fitted_features)
            return RefitUnit(key, inputs, halving, {}, 1, n_fits=4 * len(algorithm.cells))
        cells = (
            [algorithm.cells[k] for k in self._picks(self._search(validations))] if validations else algorithm.cells[:1]
        )
        n_priors = count_priors(algorithm.cells)
        key = self._key("refit", cells, n_priors, inputs.fitted_features)
        if len(cells) > 1:
            return RefitUnit(key, inputs, Committee(self._estimator, cells), {}, n_priors, n_fits=len(cells))
        return RefitUnit(key, inputs, self._estimator, cells[0], n_priors)

    def record(self, validations: Sequence[Arrays], final: Arrays | str) -> Record:
        """Score the predictions. `final` is the final unit's arrays, or the reason why there are none."""
        search, errors, by_bound = None, None, not isinstance(final, str) and "bounds" in final
        if validations:
            search = self._search(validations)
            errors = by_cell(self._blocks, [self.task.error(arrays["predictions"]) for arrays in validations]).mean(
                axis=1
            )
        elif by_bound and not isinstance(final, str):
            bounds, *others = (
                final[name][:, None] for name in ("bounds", "cell_n_iter", "cell_stop_reason", "failure")
            )
            search, errors = (
                Search(bounds, np.zeros(bounds.shape, bool), *others),
                self.task.error(final["cell_predictions"]),
            )

        outcome: dict[str, Any] = {"failure": final}
        if not isinstance(final, str):
            best = int(final["best"]) if "best" in final else self._picks(search)[0] if search else None
            seconds = sum(float(arrays["seconds"]) for arrays in validations), float(final["seconds"])
            outcome = {
                "error": float(self.task.error(final["predictions"])),
                "selected": self.algorithm.cells[best or 0],
                "selected_cell": best,
                "n_iter": int(final["n_iter"]),
                "stop_reason": str(final["stop_reason"]) or None,
                "warnings": [*(search.warnings() if search else []), *final["warnings"].tolist()],
                "seconds": dict(
                    zip(
                        ("search", "refit"),
                        np.round(seconds[::-1] if "best" in final else seconds, 3).tolist(),
                        strict=True,
                    )
                ),
                "notes": final["notes"].tolist(),
                "certificate": json.loads(str(final["certificate"])),
            }
        config, task = self.config, self.task
        return Record(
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
                "task": config.task.model_dump(),
                "algorithm": self._entry,
            },
            checksums={**task.checksums, "inputs": self.inputs.digest},
            versions={**versions(), "code": self._code},
            cells=self._cells(search, errors) if search else None,
            **outcome,
        )

    def _cells(self, search: Search, errors: Any) -> Cells:
        failed = np.isnan(search.risks)
        risk, oracle = (
            [None if skip else round(float(value), 8) for value, skip in zip(values, failed, strict=True)]
            for values in (search.risks, errors)
        )
        return Cells(
            params={name: [cell[name] for cell in self.algorithm.cells] for name in self.algorithm.grid},
            risk=risk,
            oracle=oracle,
            collapsed_folds=search.collapsed.sum(axis=1).tolist(),
            n_iter=search.n_iter.tolist(),
            stop_reason=search.stop_reason.tolist(),
            failure=search.failures,
        )

    def _search(self, validations: Sequence[Arrays]) -> Search:
        parts = [Validation(*(arrays[field] for field in Validation._fields)) for arrays in validations]
        return Search.gather(self._blocks, parts)

    def _picks(self, search: Search) -> list[int]:
        return search.picks(self.algorithm.select, self.algorithm.cells)

    @cached_property
    def inputs(self) -> Inputs:
        return self.task.inputs_with(self.algorithm.labels)

    @property
    def _entry(self) -> dict[str, object]:
        return self.stored_entry or self.algorithm.as_config()

    @cached_property
    def _estimator(self) -> BaseEstimator:
        return self.algorithm.seeded(self.seed)

    @cached_property
    def _blocks(self) -> list[list[int]]:
        return make_blocks(self._estimator, self.algorithm.cells)

    @cached_property
    def _code(self) -> str:
        algorithm = self.algorithm
        parts = [part for part in algorithm.estimator.get_params().values() if hasattr(part, "get_params")]
        return code_fingerprint(algorithm.builder, *map(type, [algorithm.estimator, *parts]))

    @cached_property
    def _problem(self) -> str:
        algorithm = self.algorithm
        return fingerprint(self.inputs.digest, self.seed, algorithm.name, sorted(algorithm.params.items()))

    def _key(self, *details: Any) -> str:
        return fingerprint(self._code, self._problem, *details)
