"""The direction θ of the w that each learner finds on the paper's Gaussians, over 20 draws.

0° is best on the source, and 45° on the target.
"""

import numpy as np
from tabulate import tabulate

from pacda import DALC, PBDA, PBGD3
from pacda.reporting.figures.toys import gaussian_samples

samples = [gaussian_samples(seed) for seed in range(20)]
rows = []
for model in (PBGD3(), PBDA(), PBDA(A=3), PBDA(A=10), DALC(), DALC(C=3), DALC(C=10)):
    x, y = np.array([model.fit(*source, X_target=target.X).coef_[0] for source, target in samples]).T
    rows.append([model, *np.percentile(np.degrees(np.arctan2(y, x)), [50, 25, 75])])
print(tabulate(rows, ["Learner", "Median θ", "Lower quartile", "Upper quartile"], floatfmt=".0f"))
