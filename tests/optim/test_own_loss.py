"""The tutorial in docs/losses.md, run as it is written."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import pytest
from samples import shifted
from scipy.optimize import minimize
from sklearn.preprocessing import normalize

from pacda.core.errors import UserError
from pacda.optim.losses import GibbsRisk, Loss, loss_values
from pacda.optim.objectives import Objective, Term
from pacda.optim.solvers import solve
from pacda.optim.spaces import Primal
from pacda.optim.special import decay
from pacda.selection.fitting import make_blocks

PAGE = (Path(__file__).parents[2] / "docs/losses.md").read_text("utf-8")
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


def minimum(loss, weight=1.0):
    class OneTerm(Objective):
        def terms(self):
            return [Term(weight, loss, self.source)]

    return solve(Primal(X), [OneTerm(y.astype(float), 0)], "converged", None, 0, 0)[0].x


def least_squares(goal, weight=1.0):
    """The closed form for weight·Σ (y·t − goal)² + ½‖w‖²."""
    Z = y[:, None] * normalize(X)
    return np.linalg.solve(2 * weight * Z.T @ Z + np.eye(5), 2 * weight * goal * Z.sum(axis=0))


def with_at(at, **members):
    return type("Mine", (Loss,), {"at": at, **members})()


def square(x):
    return x * x


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (with_at(lambda self, t: (math.exp(-t), math.exp(-t))), r"Mine.at\(-6.91\) gives the derivative 1002"),
        (with_at(lambda self, t: (math.exp(-3 * t), -math.exp(-3 * t))), "but its values have a slope of"),
        (with_at(lambda self, t: ((1 - t) ** 2, 2 * t - 2) if t < 1 else None), r"Mine.at\(1.19\) gave None"),
        (with_at(lambda self, t: t * t), "must give the loss and its derivative"),
        (GibbsRisk, "an instance of a Loss"),
    ],
)
def test_a_mistake_in_a_loss_is_named(loss, message):
    with pytest.raises(UserError, match=message):
        minimum(loss)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="these are faults only in compiled code")
@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (with_at(lambda self, t: (self.k * t * t, 2 * self.k * t), k=2.0), "self.k, which is no field of a @dataclass"),
        (with_at(lambda self, t: (square(t), 2 * t)), r"compile Mine.at \(.*test_own_loss.py, line \d+\): .*'square'"),
        (with_at(lambda self, t: ((t - 50) ** 2, 2 * t - 100) if t < 10 else None), "a loss or an objective raised"),
    ],
)
def test_a_fault_in_a_compiled_loss_is_named(loss, message):
    with pytest.raises(UserError, match=message):
        minimum(loss)


def test_a_subclass_may_add_the_fields_that_its_parent_reads():
    class Parabola(Loss):
        def at(self, t):
            return (t - self.goal) ** 2, 2 * (t - self.goal)

    @dataclass(frozen=True)
    class Whole(Parabola):
        goal: int

    np.testing.assert_allclose(minimum(Whole(2)), least_squares(2), atol=1e-5)


def test_a_global_that_changed_is_compiled_anew():
    exec("def at(self, t):\n    return (t - GOAL) ** 2, 2 * (t - GOAL)", notebook := {})
    loss = with_at(notebook["at"])
    for notebook["GOAL"] in (1.0, 3.0):
        np.testing.assert_allclose(minimum(loss), least_squares(notebook["GOAL"]), atol=1e-5)


@pytest.mark.parametrize(("slope", "message"), [(math.nan, "in `slopes`"), (1.0, "term 0, gives the derivative 1,")])
def test_a_mistake_in_combine_is_named(slope, message):
    class Doubled(Objective):
        def terms(self):
            return [Term(1.0, GibbsRisk(), self.source)]

        def combine(self, sums, slopes):
            slopes[0] = slope
            return 2 * sums[0]

    with pytest.raises(UserError, match=message):
        solve(Primal(X), [Doubled(y.astype(float), 0)], "paper", None, 0, 0)


def test_a_kernels_parameter_cannot_vary_within_a_batch(tutorial):
    class Focal(tutorial["TSVM"]):
        batch_params = ("C", "gamma")

    with pytest.raises(UserError, match="gamma is a parameter of every learner"):
        Focal().fit(X, y)


def test_decay_is_exp_and_stays_small_far_out():
    points = np.array([-150, -1, 0, 0.3, 150, 200, 3000, np.inf])
    found = loss_values(with_at(lambda self, t: (decay(t), 0.0)), points)
    np.testing.assert_allclose(found, np.exp(-points.clip(max=200)), rtol=1e-11)
