"""Cross-fitted ridge regression on the classes: no row's score comes from a model that saw its label."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import gen_batches

from pacda.core.problem import Problem
from pacda.optim.products import Product
from pacda.optim.spaces import product

_N_FOLDS = 8
_WIDEST_GRAM = 2000  # dense rows up to this width are solved exactly, and others by conjugate gradients
_TOLERANCE, _MAX_STEPS, _BATCH = 3e-3, 100, 16


class Scored(NamedTuple):
    """The folds' mean weights, with a row per class, and out-of-fold scores, with a column per class."""

    coef: np.ndarray
    scores: np.ndarray


class Ridge:
    """Solves for all folds and classes together. Each domain has its own intercept, which the scores leave out."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, rows = problem, problem.rows
        indicators = np.eye(problem.domains.max() + 2)[problem.domains]
        self.folds = np.random.default_rng(seed).permutation(len(indicators))[problem.first_in_group] % _N_FOLDS
        self._indicators, self._is_narrow = indicators, not sparse.issparse(rows) and rows.shape[1] <= _WIDEST_GRAM
        self._outputs: Product | Callable[[np.ndarray], np.ndarray]
        if self._is_narrow:  # the rows are not copied, and keep their precision
            self._outputs = lambda vectors: vectors[:, : rows.shape[1]].astype(rows.dtype) @ rows.T
        else:
            stacking: Any = sparse.hstack if sparse.issparse(rows) else np.hstack
            design = stacking([rows, indicators])
            self._outputs, self._combination = product(design), product(design.T)

    def on_source(self, penalty: float) -> Scored:
        return next(self.source_path([penalty]))

    def source_path(self, penalties: Iterable[float]) -> Iterator[Scored]:
        """From the source's labels, with each penalty in turn."""
        return self._path(self.problem.one_hot, self.problem.scaled(labelled_target=0).weights, penalties)

    def fit(self, targets: np.ndarray, weights: np.ndarray, penalty: float | np.ndarray) -> Scored:
        """`targets` are class probabilities, of all rows or the first ones. `penalty` may differ for each feature."""
        return next(self._path(targets, weights, [penalty]))

    def _path(self, targets: np.ndarray, weights: np.ndarray, path: Iterable[float | np.ndarray]) -> Iterator[Scored]:
        n_features, rest = self.problem.rows.shape[1], (0, len(self.folds) - len(targets))
        targets, weights = np.pad(targets, [rest, (0, 0)]), np.pad(weights, rest)
        # The last class's scores are minus the sum of the others'.
        centred = (targets - np.average(targets, axis=0, weights=weights))[:, :-1]
        classes, folds = np.divmod(np.arange(centred.shape[1] * _N_FOLDS), _N_FOLDS)
        equations = self._normal_equations(centred, weights) if self._is_narrow else None
        for penalty in path:
            penalties = np.full(n_features + self._indicators.shape[1], 1e-6)
            penalties[:n_features] = penalty
            coef, scores = np.zeros((targets.shape[1], n_features)), np.zeros(targets.shape)
            exact = _by_cholesky(*equations, penalties) if equations else None
            for batch in gen_batches(len(folds), _BATCH):
                held_out = self.folds == folds[batch, None]
                if exact is None:
                    solutions = self._by_iteration(centred.T[classes[batch]], weights * ~held_out, penalties)
                else:
                    solutions = exact[folds[batch], :, classes[batch]]
                solutions[:, n_features:] = 0
                out_of_fold = self._outputs(solutions) * held_out
                for label, solution, outputs in zip(classes[batch], solutions, out_of_fold, strict=True):
                    coef[label] += solution[:n_features] / _N_FOLDS
                    scores[:, label] += outputs
            coef[-1], scores[:, -1] = -coef.sum(axis=0), -scores.sum(axis=1)
            yield Scored(coef, scores + self._between_sources(targets - scores))

    def _between_sources(self, residuals: np.ndarray) -> np.ndarray:
        """How each source's intercept differs from their mean, so that their scores can be pooled."""
        domains, offsets = self.problem.domains, np.zeros(residuals.shape)
        for source in range(domains.max() + 1):
            offsets[domains == source] = residuals[domains == source].mean(axis=0)
        offsets[self.problem.source] -= offsets[self.problem.source].mean(axis=0)
        return offsets

    def _normal_equations(self, targets: np.ndarray, weights: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each fold's own XᵀWX and XᵀWy."""
        grams, sides = [], []
        for fold in range(_N_FOLDS):
            rows = (self.folds == fold) & (weights > 0)
            roots = np.sqrt(weights[rows])[:, None]
            weighted = np.c_[self.problem.rows[rows], self._indicators[rows]]
            weighted *= roots
            grams.append(weighted.T @ weighted)
            sides.append(weighted.T @ (roots * targets[rows]))
        return grams, sides

    def _by_iteration(self, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """Conjugate gradients on many systems at once, one a row. SciPy's would pass over the data for each."""
        residual = self._combination(weights * targets)
        solution, direction = np.zeros_like(residual), residual.copy()
        size = first_size = _dots(residual, residual)
        for _ in range(_MAX_STEPS):
            if not (going := size > _TOLERANCE**2 * first_size).any():
                break
            image = self._combination(weights * self._outputs(direction)) + penalties * direction
            step = going * size / np.where(going, _dots(direction, image), 1)
            solution += step * direction
            residual -= step * image
            size, previous = _dots(residual, residual), size
            direction = residual + going * size / np.where(going, previous, 1) * direction
        return solution


def _by_cholesky(grams: list[np.ndarray], sides: list[np.ndarray], penalties: np.ndarray) -> np.ndarray:
    """The solutions without each fold, by fold, feature and class."""
    gram, side = sum(grams) + np.diag(penalties), sum(sides)
    factors = (linalg.cho_factor(gram - own) for own in grams)
    return np.array([linalg.cho_solve(factor, side - own) for factor, own in zip(factors, sides, strict=True)])


def _dots(U: np.ndarray, V: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", U, V)[:, None]
