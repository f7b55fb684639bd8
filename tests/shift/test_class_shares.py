"""The estimate of class shares, and the ridge model and the least squares that it rests on."""

import numpy as np
import pytest
from samples import blobs
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge as PlainRidge

from pacda.core.problem import Problem
from pacda.shift.calibration import offsets_for_shares, shrunk_shares
from pacda.shift.density_ratio import on_simplex
from pacda.shift.ridge import Ridge


@pytest.mark.parametrize("apart", [0.1, 0.5, 3])
def test_estimated_shares_count_by_the_variance_that_the_classifier_explains(apart):
    X, y = blobs([0.5, 0.5], 0, n=20_000, apart=apart)
    chances = expit(apart * (X.sum(axis=1) - 2.5 * apart))
    found = shrunk_shares(Problem.of(X, y), np.log(np.c_[1 - chances, chances] + 1e-300), np.array([0.1, 0.9]))
    explained = np.corrcoef(chances, y)[0, 1] ** 2
    assert found[1] == pytest.approx(0.5 + 0.4 / (1 + (1 / explained - 1) ** 2 / 2), abs=0.01)


def test_offsets_reach_the_shares_from_far_away():
    logits, shares = np.random.default_rng(0).normal([30, 0, -5], 2, (100_000, 3)), np.array([0.1, 0.3, 0.6])
    np.testing.assert_allclose(softmax(logits + offsets_for_shares(logits, shares), axis=1).mean(0), shares, atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_ridge_scores_each_row_as_scikit_learn_does_without_its_fold(container):
    X, y = blobs([0.2, 0.3, 0.5], seed=0, n=120)
    weights = np.linspace(0.5, 1.5, 120)
    ridge = Ridge(Problem.of(container(X), y, sample_weight=weights), seed=0)
    scores = ridge.on_source(2.0).scores
    for fold in range(8):
        kept = ridge.folds != fold
        expected = PlainRidge(2.0).fit(X[kept], np.eye(3)[y[kept]], weights[kept])
        np.testing.assert_allclose(scores[~kept], X[~kept] @ expected.coef_.T, atol=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_least_squares_on_the_simplex_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    columns, wanted = random.standard_normal((6, 4)), random.standard_normal(6)
    expected = minimize(
        lambda w: np.sum((columns @ w - wanted) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(on_simplex(columns, wanted), expected.x, atol=1e-5)
