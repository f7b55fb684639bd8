import math

import numpy as np
import pytest
from scipy import sparse, stats

from pacda import DALC, PBGD3, certify, estimate_beta
from pacda.bounds import beta_q, gaussian_beta_q
from pacda.shift.density_ratio import importance_weights

MEAN, VARIANCE = np.array([0.4, 0.0]), 0.6


def narrowed(seed, m=3000, n=2000):
    """A target inside a wider source, so that the ratio is bounded."""
    random = np.random.default_rng(seed)
    return random.standard_normal((m, 2)), MEAN + math.sqrt(VARIANCE) * random.standard_normal((n, 2))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("q", "tolerance"), [(2, 0.05), (4, 0.08), (math.inf, 0.15)])
def test_the_estimate_is_near_the_closed_form(seed, q, tolerance):
    assert estimate_beta(*narrowed(seed), q) == pytest.approx(gaussian_beta_q(MEAN, VARIANCE, q), rel=tolerance)


def test_sparse_categories_give_the_discrete_value():
    source, target, random = [0.5, 0.3, 0.2], [0.1, 0.3, 0.6], np.random.default_rng(0)
    X, X_target = (sparse.csr_array(np.eye(3)[random.choice(3, 3000, p=p)]) for p in (source, target))
    assert estimate_beta(X, X_target) == pytest.approx(beta_q(source, target), rel=0.1)


def test_one_domain_gives_about_one():
    assert 1 <= estimate_beta(narrowed(0)[0], narrowed(1)[0]) < 1.15


def test_importance_weights_follow_the_true_ratio():
    new = narrowed(1, m=300)[0]
    ratio = stats.multivariate_normal(MEAN, VARIANCE).pdf(new) / stats.multivariate_normal([0, 0]).pdf(new)
    np.testing.assert_allclose(importance_weights(*narrowed(0), new), ratio / ratio.mean(), atol=0.2)


def test_dalc_takes_its_trade_off_from_the_estimate():
    X, X_target = narrowed(0, 300, 200)
    model = DALC(C=3, beta="estimate").fit(X, X[:, 0] > 0, X_target)
    assert model.beta_ == estimate_beta(X, X_target)
    same = DALC(B=2 * model.beta_ * 3 * 200 / 300, C=3).fit(X, X[:, 0] > 0, X_target)
    np.testing.assert_allclose(model.coef_, same.coef_)


def test_a_certificate_calls_it_an_estimate():
    X, X_target = narrowed(0, 300, 200)
    model, y = PBGD3().fit(X, X[:, 0] > 0), X[:, 0] > 0
    found = certify(model, X, y, X_target, beta="estimate", fresh=True)
    given = certify(model, X, y, X_target, beta=found.quantities["beta_estimate"], fresh=True)
    assert found.bounds["target_gibbs_risk"].value == given.bounds["target_gibbs_risk"].value
    assert [found.bounds[f"{name}_gibbs_risk"].guarantee for name in ("target", "source")] == [False, True]
    assert "is an estimate" in found.headlines["target"].text
    with pytest.raises(ValueError, match="if there is a target"):
        certify(model, X, y, beta="estimate")
