"""The losses, the matrix products, and the solvers on their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from samples import reviews, shifted
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone

from pacda import DALC, PBDA, PBGD3, optim
from pacda.optim import losses
from pacda.optim.lbfgs import LinePoint, line_search
from pacda.optim.objectives import DALCObjective, PBDAObjective, PBGD3Objective
from pacda.optim.products import WIDTH, gram_product, product
from pacda.optim.solvers import Lockstep, Run, solve
from pacda.optim.spaces import Dual, FactoredGram, Primal, Span

FORMULAS = {
    losses.GibbsRisk(): reference.Phi,
    losses.ConvexRisk(): reference.convex_risk,
    losses.Disagreement(): reference.disagreement,
    losses.JointError(): lambda t: reference.Phi(t) ** 2,
    losses.ConvexJointError(): reference.convex_joint_error,
}


@pytest.mark.parametrize("loss", FORMULAS, ids=repr)
def test_losses_and_slopes_match_their_formulas(loss):
    t, formula = np.r_[np.linspace(-19, 19, 761), -1e6, 1e6], FORMULAS[loss]
    np.testing.assert_allclose(losses.loss_values(loss, t), formula(t), rtol=1e-11, atol=1e-85)
    slopes = [loss.at(margin)[1] for margin in t]
    np.testing.assert_allclose(slopes, (formula(t + 1e-4) - formula(t - 1e-4)) / 2e-4, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    "make_space",
    [
        Primal,
        Dual.of_features,
        lambda X: Primal(sparse.csr_array(X)),
        lambda X: Dual.of_features(sparse.csr_array(X)),
        lambda X: Dual.of_gram((1 + X @ X.T) ** 2),
        lambda X: FactoredGram((1 + X @ X.T) ** 2),
    ],
)
@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        (PBGD3Objective, (3.0, True)),
        (PBGD3Objective, (3.0, False)),
        (PBDAObjective, (3.0, 7.0)),
        (PBDAObjective, (3.0, 7.0, 0.5, 0.2)),
        (DALCObjective, (3.0, 7.0, False)),
        (DALCObjective, (3.0, 7.0, True)),
    ],
)
def test_gradients_match_finite_differences(make_space, kind, weights):
    X, y, X_target, _ = shifted(m=12, n=9)
    space, objective = make_space(np.r_[X, X_target]), kind(y.astype(float), 9, *weights)

    def evaluate(x):
        batch, ([margins], [squared_norm]) = Lockstep(space, 1, 3), space.evaluate(x[None])
        batch.add(0, Run(objective, x, max_iter=0), margins, squared_norm, is_paper=True)
        batch.advance()
        return batch.solutions[0].value, batch.state.gradient[0]

    x, steps = np.random.default_rng(1).normal(0, 0.2, space.size), 1e-6 * np.eye(space.size)
    above, below = (np.array([evaluate(point)[0] for point in x + h]) for h in (steps, -steps))
    gradient = evaluate(x)[1]
    np.testing.assert_allclose(gradient, (above - below) / 2e-6, rtol=1e-5, atol=1e-6)


@given(*[st.integers(1, 150)] * 2, st.integers(1, 40), st.sampled_from([np.float32, np.float64]))
def test_sparse_products_match_scipy_and_ignore_their_neighbours(height, width, n_vectors, dtype):
    random = np.random.default_rng(height * width)
    X = sparse.random_array((height, width), density=random.choice([0.1, 0.6]), rng=random, format="csr")
    vectors, gram = random.standard_normal((n_vectors, height)), gram_product(X, dtype)
    together = gram(vectors)
    np.testing.assert_allclose(
        together, vectors @ X @ X.T, atol=20 * np.finfo(dtype).eps * (1 + np.abs(together).max())
    )
    for n_few in (1, 2, 4, 7):
        np.testing.assert_array_equal(gram(vectors[:n_few]), together[:n_few])
    vectors[:-1] = np.nan
    np.testing.assert_array_equal(gram(vectors)[-1], together[-1])


@pytest.mark.parametrize("n_distinct", [80, 30])
@pytest.mark.parametrize(
    ("kind", "weights"),
    [
        (PBGD3Objective, (1e6,)),
        (PBDAObjective, (30.0, 70.0)),
        (DALCObjective, (30.0, 2.0)),
        (DALCObjective, (1e5, 9.0)),
    ],
)
def test_the_span_of_the_rows_gives_the_steps_and_the_minimum_of_w(kind, weights, n_distinct):
    X, y, X_target, _ = reviews(m=40, d=600)
    rows = sparse.vstack([X, X_target], format="csr")[np.arange(80) % (n_distinct + 1) % 80]  # odd: labels clash
    primal, span, objective = Primal(rows), Span(rows), kind(y.astype(float), 40, *weights)
    for max_iter, tolerance in ((12, 1e-8), (2000, 1e-3)):
        [expected], [found] = (solve(space, [objective], "converged", max_iter, 0, 0) for space in (primal, span))
        w = span.weights(found.x[None])[0]
        assert np.linalg.norm(w - expected.x) < tolerance * np.linalg.norm(w)
        assert objective.value(rows @ w * primal.inverse_norms, w @ w) == pytest.approx(expected.value, rel=1e-7)


@pytest.mark.parametrize("first_rows", [[0, 1], [0, 0]], ids=["distinct", "one row with both labels"])
@pytest.mark.parametrize("model", [PBGD3(1e8), PBDA(10, 1e6), PBDA(1e8, 1), DALC(1e4, 9), DALC(1e8, 9)])
def test_single_precision_in_the_span_loses_no_precision_in_the_minimum(model, first_rows):
    X, y, X_target, _ = reviews(m=550, d=2500)
    X = X[[*first_rows, *range(2, 550)]]
    assert Span(X).dtype is np.float32
    model = clone(model).set_params(solver="converged").fit(X, y, X_target)
    [objective] = model.fit_batch([{}], X, y[None], X_target).objectives
    rows = sparse.vstack([X, X_target], format="csr")[: 550 + objective.n_target]
    [in_w] = solve(Primal(rows), [objective], "converged", None, 0, 0)
    precision = 1e-6 if isinstance(model, PBDA) else 1e-10  # the kink has its own tolerance
    assert model.objective_ == pytest.approx(in_w.value, rel=precision)


@pytest.mark.slow
def test_more_columns_than_sixteen_bits_can_number():
    X = sparse.csr_array(([2.0, 3.0], ([0, 0], [1, 2**16])))
    assert product(X)(np.arange(2**16 + 1)[None]) == [[2 + 3 * 2**16]]


@pytest.mark.parametrize(("make_space", "solver"), [(Dual.of_features, "paper"), (Span, "converged")])
def test_cells_in_a_batch_end_as_they_do_alone_and_keep_their_order(make_space, solver):
    X, y, X_target, _ = reviews(m=40, d=600)
    space, kinds = make_space(sparse.vstack([X, X_target], format="csr")), (DALCObjective, PBDAObjective)
    objectives = [kinds[k % 2](y * (-1.0) ** (k // 3), 40, 1.3**k, k % 7 + 1.0) for k in range(2 * WIDTH + 3)]
    together = solve(space, objectives, solver, 40, 0, 0)
    for objective, found in zip(objectives, together, strict=True):
        [alone] = solve(space, [objective], solver, 40, 0, 0)
        np.testing.assert_array_equal(found.x, alone.x)
        assert found[1:] == alone[1:]
    assert len({found.n_iter for found in together}) > 5


@pytest.mark.filterwarnings("ignore:PBDA did not converge")
@pytest.mark.filterwarnings("ignore:.*target in the class")
@pytest.mark.slow
def test_uncompiled_code_gives_the_same_models():
    program = (
        "from pacda import DALC, PBDA\nfrom samples import reviews\nX, y, T, _ = reviews(m=18, d=200)\n"
        "models = DALC(9, max_iter=4), PBDA(max_iter=4), PBDA(solver='converged', max_iter=12)\n"
        "models += (DALC(kernel='rbf', max_iter=4),)\n"
        "scores = [float(score) for model in models for score in model.fit(X, y, T).decision_function(T)]\n"
    )
    path = os.pathsep.join(map(str, [Path(__file__).parents[1], Path(optim.__file__).parents[2]]))
    command = [sys.executable, "-c", program + "print(*scores)"]
    printed = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": path})
    exec(program, compiled := {})
    np.testing.assert_allclose([float(score) for score in printed.split()], compiled["scores"], atol=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_line_search_tries_the_steps_that_scipy_tries(seed, monkeypatch):
    random = np.random.default_rng(seed)
    centre, ripple, power = 10 ** random.uniform(-2, 2), random.uniform(0, 0.3), random.uniform(1.05, 6)
    tried = []

    def probe(step):
        tried.append(step)
        u = step / centre - 1
        slope = power * np.sign(u) * abs(u) ** (power - 1) - 9 * ripple * np.sin(9 * (u + 1))
        return abs(u) ** power + ripple * np.cos(9 * (u + 1)), slope / centre

    minimize(lambda x: probe(x[0]), [0.0], jac=True, method="L-BFGS-B", options={"maxiter": 1})
    expected, tried = tried, []
    monkeypatch.setattr("pacda.optim.lbfgs.probe", lambda line, step: probe(step))
    line_search(None, LinePoint(0.0, *probe(0.0)), 1.0)
    np.testing.assert_allclose(tried, expected, rtol=1e-7)


@pytest.mark.slow
def test_a_change_in_any_file_makes_the_compiled_code_stale():
    shutil.copytree(Path(optim.__file__).parent.parent, "pacda", ignore=shutil.ignore_patterns("__pycache__"))
    Path("pacda/optim/outer.py").write_text(
        "from pacda.optim.inner import inner\nfrom pacda.optim.compiling import compiled\n"
        "@compiled\ndef outer(): return inner()"
    )
    program = "from pacda.optim.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    for value, n_hits in ((1, 0), (1, 1), (20, 0)):
        Path("pacda/optim/inner.py").write_text(f"import numba\n@numba.njit\ndef inner(): return {value}")
        assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{value} {n_hits}\n"
