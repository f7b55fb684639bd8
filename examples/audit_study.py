"""The tables of docs/audit.md: what a few target labels prove on the raw review pairs, and on simulated shifts.

python examples/audit_study.py words|encoded|simulated
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import hypergeom
from tabulate import tabulate

import pacda
from pacda.evidence.draws import Draws
from pacda.tasks.amazon_text import AmazonText, reviews
from pacda.tasks.store import Store

ENCODER = "intfloat/e5-small-v2"
DELTA, LARGE_GAIN, REPEATS = 0.05, 0.05, 10


def expected(marked, n, outcome):
    """The mean of `outcome` over every draw of n of these rows. It depends only on how many of them are marked."""
    N, n = len(marked), min(n, len(marked))
    draws, counts = Draws(np.ones(N, bool), np.arange(N) < n, [n]), np.arange(n + 1)
    chances = hypergeom.pmf(counts, N, marked.sum(), n)
    return sum(chances[k] * outcome(draws, np.arange(N) < k) for k in counts[chances > 1e-9])


def audited(wrong, n):
    return expected(wrong, n, lambda draws, errors: draws.upper(errors, DELTA))


def shows_gain(wins, n):
    if not len(wins):
        return 0.0
    return expected(wins, n, lambda draws, won: draws.gain(won, ~won, won & ~won, 1, DELTA, True).verdict == "helped")


def frames(pair):
    store, files = Store(), AmazonText(name="amazon_text").data_files(pair)
    store.fetch(store.lacking(files))
    paths = store.present(files)
    return (pd.DataFrame(dict(zip(t.names, t.columns, strict=True))) for t in map(reviews, (paths[:2], paths[2:])))


def on_reviews(pair, encoder):
    """With an encoder it saves time: PBGD3 takes DALC's place, and the labels are not also split."""
    print(pair, file=sys.stderr)
    source, target = frames(pair)
    truth = target.pop("label").to_numpy()
    fit = partial(pacda.fit, source, target, label="label", text="text", **({"encoder": encoder} if encoder else {}))

    def errors(fitted, known):
        return np.delete(fitted.predict(target) != truth, known.row - 1)

    X = (model := fit()).transform(target)
    wrong, theirs = (model.classes_[each.predict(X)] != truth for each in (model.estimator, model.baseline))
    sheet = pacda.audit(model, target, rows=200)
    sheet["label"] = truth[sheet.row - 1]
    taught = fit(target_labels=sheet, select="bound", algorithm="PBGD3" if encoder else None)
    bounds = pacda.certify(taught, source, source.label, target, target_labels=sheet).bounds
    values = {name: bound.value if bound.guarantee else 1.0 for name, bound in bounds.items()}
    found = {
        "Error": wrong.mean(),
        "Bound, 100": audited(wrong, 100),
        "Bound, 200": audited(wrong, 200),
        "Gain": theirs.mean() - wrong.mean(),
        "Gain shown": shows_gain(theirs[wrong != theirs], 100),
        "Self-certified: error": errors(taught, sheet).mean(),
        "Gibbs bound": values["target_gibbs_risk"],
        "Error bound": values["target_sum_bound"],
    }
    if encoder:
        return found
    rest = errors(fit(target_labels=sheet[::2]), sheet[::2])
    return found | {"Split: error": rest.mean(), "Bound": audited(rest, 100)}


def review_table(encoder=None):
    table = pd.DataFrame({pair.replace("->", "→"): on_reviews(pair, encoder) for pair in AmazonText.all_pairs()}).T
    large = table[table.Gain >= LARGE_GAIN]
    table.loc["**Mean**"] = table.mean()
    if len(large):
        table.loc[f"Mean of the {len(large)} with a gain of {LARGE_GAIN} or more"] = large.mean()
    return table.rename_axis("Pair").reset_index()


def simulated(n_features, degrees, n_labels, seed):
    """Gaussian classes, with a Bayes error of 0.067. The labelling rule turns, and the rows' distribution does not."""
    random, angle = np.random.default_rng(seed), np.radians(degrees)

    def draw(n, angle):
        X = random.standard_normal((n, n_features))
        return X, X[:, :2] @ [np.cos(angle), np.sin(angle)] + 0.213 * random.standard_normal(n) > 0

    source, known, (X, y) = draw(500, 0), draw(n_labels, angle), draw(20_000, angle)
    search = pacda.BoundSearch(pacda.PBGD3(), {"omega": [1, 10, 100]})
    found = pacda.certify(search.fit(*source, labelled_target=known), *source, labelled_target=known)
    whole = search.predict(X) != y
    half = search.fit(*source, labelled_target=(known[0][::2], known[1][::2])).predict(X) != y
    split = pacda.certify(search, *source, labelled_target=(known[0][1::2], known[1][1::2]), fresh=True)
    return {
        "Self-certified: error": whole.mean(),
        "Gibbs bound": found.bounds["target_gibbs_risk"].value,
        "Error bound": found.bounds["target_sum_bound"].value,
        "Split: error": half.mean(),
        "Bound": split.bounds["target_error"].value,
    }


def simulated_table():
    cases = [(d, degrees, n) for d in (5, 50) for degrees in (0, 90) for n in (40, 200)]
    means = [pd.DataFrame([simulated(*case, seed) for seed in range(REPEATS)]).mean() for case in cases]
    return pd.DataFrame(cases, columns=["Features", "Turn", "Labels"]).astype(str).join(pd.DataFrame(means))


if __name__ == "__main__":
    studies = {"words": review_table, "encoded": partial(review_table, ENCODER), "simulated": simulated_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    given = parser.parse_args()
    warnings.simplefilter("ignore", pacda.AdaptationWarning)
    print(tabulate(studies[given.study](), "keys", "github", ".3f", showindex=False))
