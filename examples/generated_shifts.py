"""Whether AutoAdapt does harm, on generated shifts whose kind is known. It makes a table of docs/autoadapt.md.

python examples/generated_shifts.py [--first SEED] [--count N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy.special import softmax

import pacda

KINDS = ["none", "covariate", "label", "both"]
COLUMNS = {
    "Gaussian": lambda z: z,
    "skewed": lambda z: np.exp(0.7 * z),
    "counts": lambda z: np.floor(np.exp(0.8 * z)),
    "binary": lambda z: 1.0 * (z > 0.3),
}
POOL, N_TEST, HARM = 100_000, 4000, 0.03


def domain(random):
    """A pool of rows, as latent Gaussians and as the columns that show, with their classes."""
    n_classes, n_columns = random.choice([2, 2, 2, 2, 3, 3, 5, 10]), random.choice([2, 3, 5, 10, 20, 40])
    signal, shares = np.exp(random.uniform(np.log(0.5), np.log(8))), random.dirichlet(np.full(n_classes, 6))
    directions = random.standard_normal((n_classes, n_columns))
    directions -= directions.mean(axis=0)
    directions *= signal / 2 / np.sqrt(np.mean(np.sum(directions**2, axis=1)))
    latent = random.standard_normal((POOL, n_columns))
    if random.random() < 1 / 3:  # correlated columns
        latent = 0.8 * latent + 0.6 * random.standard_normal((POOL, 1)) * random.choice([-1, 1], n_columns)
    if classes_cause_rows := random.random() < 0.5:
        y = random.choice(n_classes, POOL, p=shares)
        latent = (latent + directions[y]) / np.sqrt(1 + directions.var(axis=0))
    style = random.choice(["Gaussian", "skewed", "counts", "mixed"])
    kinds = random.choice([*COLUMNS], n_columns) if style == "mixed" else [style] * n_columns
    X = np.transpose([COLUMNS[kind](column) for kind, column in zip(kinds, latent.T, strict=True)])
    if not classes_cause_rows:
        logits = np.clip((X - X.mean(axis=0)) / X.std(axis=0), -3, 3) @ directions.T + np.log(shares)
        y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return latent, X, y, directions


def generated(seed):
    """A covariate shift keeps P(y | x), and half move along a class's direction. A label shift keeps P(x | y)."""
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    latent, X, y, directions = domain(random)
    n_source, n_target = random.choice([300, 1000, 2500], 2)
    tilt = np.zeros(POOL)
    if kind in ("covariate", "both"):
        move = directions[0] if random.random() < 0.5 else random.standard_normal(X.shape[1])
        tilt += latent @ move / np.std(latent @ move) * random.uniform(0.2, 1)
    if kind in ("label", "both"):
        tilt += np.log(random.dirichlet(np.full(len(directions), 1.5)) / np.bincount(y) + 1e-12)[y]
    drawn = random.choice(np.arange(n_source, POOL), n_target + N_TEST, False, softmax(tilt[n_source:]))
    target, test = np.split(random.permutation(drawn), [n_target])
    return kind, (X[:n_source], y[:n_source], X[target]), (X[test], y[test])


def errors(seed):
    kind, training, (X, y) = generated(seed)
    model = pacda.AutoAdapt().fit(*training)
    source_only = model.classes_[model.baseline_.predict(X)]
    return {"Shift": kind, "Source only": np.mean(source_only != y), "AutoAdapt": np.mean(model.predict(X) != y)}


def summary(found):
    found = pd.concat([found, found.assign(Shift="**All**")])
    table = found.assign(loss=found["AutoAdapt"] - found["Source only"]).groupby("Shift", sort=False)
    columns = {"Shifts": ("loss", "size"), **{name: (name, "mean") for name in ("Source only", "AutoAdapt")}}
    columns |= {f"Losses over {HARM}": ("loss", lambda loss: np.sum(loss > HARM)), "Worst loss": ("loss", "max")}
    return table.agg(**columns).to_markdown(floatfmt=("", ".0f", ".3f", ".3f", ".0f", ".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=2000, help="The first seed. AutoAdapt was designed on lower ones.")
    parser.add_argument("--count", type=int, default=400)
    given = parser.parse_args()
    warnings.simplefilter("ignore", pacda.AdaptationWarning)
    print(summary(pd.DataFrame(map(errors, range(given.first, given.first + given.count)))))
