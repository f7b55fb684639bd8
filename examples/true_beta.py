"""A target bound that needs no assumption, on a shift whose density ratio is known and bounded.

The source is N(0, I), the target N(μ, ½I), and one rule labels both.
"""

import numpy as np

from pacda import DALC, BoundSearch, bounds, certify

random, mean, rule = np.random.default_rng(0), np.array([0.4, 0.0]), np.array([1.0, 2.0])
X = random.standard_normal((5000, 2))
X_target, X_test = (mean + np.sqrt(0.5) * random.standard_normal((n, 2)) for n in (5000, 200_000))
y, y_test = np.sign(X @ rule), np.sign(X_test @ rule)
beta = bounds.gaussian_beta_q(mean, variance=0.5)

model = BoundSearch(DALC(), {"B": [1, 100], "C": [1, 100]}, minimise="target", beta=beta).fit(X, y, X_target)
print(certify(model, X, y, X_target, beta=beta))

truth = bounds.quantities(bounds.gaussian_errors(model.decision_function(X_test), y_test))
print(f"\nOn {len(X_test):,} new target rows: Gibbs risk {truth.gibbs_risk:.4f}, error {truth.vote_risk:.4f}")
