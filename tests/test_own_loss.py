"""The tutorial in docs/losses.md, run as it is written."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from samples import shifted
from scipy.optimize import minimize
from sklearn.preprocessing import normalize

from pacda.optim.losses import GibbsRisk
from pacda.optim.objectives import Objective, Term
from pacda.optim.solvers import solve
from pacda.optim.spaces import Primal
from pacda.selection.fitting import make_blocks

PAGE = (Path(__file__).parent.parent / "docs/losses.md").read_text("utf-8")
LEARNER, SEARCH = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
X, y, X_TARGET, _ = shifted()


def soft_hinges(w):
    t = y * (normalize(X) @ w)
    return np.where(t < 0, 1 - t, np.exp(-t)).sum()


@pytest.fixture(scope="module")
def tutorial():
    exec(LEARNER, names := {"__name__": __name__})
    return names


def test_each_cell_of_a_batch_reaches_the_minimum_that_scipy_finds(tutorial):
    def formula(w, C, C_target, sharpness):
        return C * soft_hinges(w) + C_target * np.exp(-sharpness * (normalize(X_TARGET) @ w) ** 2).sum() + w @ w / 2

    cells = [{"C": 1, "C_target": 0.1, "sharpness": 3}, {"C": 5, "C_target": 1, "sharpness": 0.5}]
    batch = tutorial["TSVM"](solver="converged").fit_batch(cells, X, np.array([y, y]), X_TARGET)
    for cell, w in zip(cells, batch.classifiers.coefficients, strict=True):
        np.testing.assert_allclose(w, minimize(formula, np.zeros(5), args=tuple(cell.values())).x, atol=1e-4)


def test_the_search_solves_its_cells_together(tutorial):
    exec(SEARCH, names := tutorial | {"X": X, "y": y, "X_target": X_TARGET})
    search = names["search"]
    assert len(make_blocks(search.estimator, search.cv_results_["params"])) == 1
    assert search.score(X, y) > 0.7


def test_an_objective_can_combine_its_terms_in_its_own_way(tutorial):
    @dataclass(frozen=True)
    class Squared(Objective):
        factor: float

        def terms(self):
            return [Term(1.0, tutorial["SoftHinge"](), self.source)]

        def combine(self, sums, slopes):
            slopes[0] = 2 * self.factor * sums[0]
            return self.factor * sums[0] ** 2

    def formula(w):
        return 0.01 * soft_hinges(w) ** 2 + w @ w / 2

    [found] = solve(Primal(X), [Squared(y.astype(float), 0, 0.01)], "converged", None, 0, 0)
    np.testing.assert_allclose(found.x, minimize(formula, np.zeros(5)).x, atol=1e-4)


def test_a_term_cannot_skip_rows():
    class Skipping(Objective):
        def terms(self):
            return [Term(1.0, GibbsRisk(), slice(0, None, 2))]

    with pytest.raises(ValueError, match="consecutive"):
        solve(Primal(X), [Skipping(y.astype(float), 0)], "converged", None, 0, 0)
