"""Each ground for a guarantee, through the commands, on domains whose true risks are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import pacda as library

DELTA = 0.1
KINDS = ["plain", "repeated rows", "groups", "weights"]
QUICK = ["--set=trees=false", "--set=curved=false"]


pytestmark = pytest.mark.slow


def draw(kind, n_classes, n, random):
    """About n rows. A third of the draws are hard, and those make the largest groups and have the most weight."""
    n = n // 3 if kind == "groups" else n
    classes, hard = random.integers(n_classes, size=n), random.random(n) < 1 / 3
    noisy = random.random(n) < np.where(hard, 0.9, 0.05)
    labels = np.array(list("abcdef"))[np.where(noisy, random.integers(n_classes, size=n), classes)]
    if kind == "repeated rows":
        return pd.DataFrame({"u": [f"u{k}" for k in classes], "v": np.where(hard, "p", "q"), "label": labels})
    angles = 2 * np.pi * classes / n_classes
    rows = pd.DataFrame(4 * np.c_[np.cos(angles), np.sin(angles)] + random.normal(0, 0.5, (n, 2)), columns=["u", "v"])
    rows = rows.assign(label=labels)
    if kind == "groups":
        rows = rows.assign(who=[f"C{k}" for k in random.integers(10**12, size=n)])
        return rows.loc[rows.index.repeat(np.where(hard, 5, 2))].reset_index(drop=True)
    return rows.assign(w=np.where(hard, 3, 1)) if kind == "weights" else rows


class World:
    def __init__(self, pacda, kind, n_classes):
        self.pacda, self.kind, self.n_classes, self.random = pacda, kind, n_classes, np.random.default_rng(0)
        self.domain = draw(kind, n_classes, 6000, self.random)

    def write(self, name, n, labelled=True):
        rows = draw(self.kind, self.n_classes, n, self.random)
        rows.drop(columns=[] if labelled else ["label", "w"], errors="ignore").to_csv(name, index=False)
        return rows

    def fit(self, *flags):
        self.write("s.csv", 500)
        self.write("t.csv", 100, labelled=False)
        weight = ["--weight=w"] * (self.kind == "weights")
        self.pacda("fit", "s.csv", "t.csv", "--label=label", "-o", "m", *weight, *flags)
        model, labels = library.load("m"), self.domain.label.to_numpy()
        self.wrong = model.predict(self.domain) != labels
        self.gibbs = 1 - model.predict_proba(self.domain)[np.arange(len(labels)), model.classes_.searchsorted(labels)]

    def certified(self, *arguments):
        """For each bound that is a guarantee, how far it is above the truth. The domains are the same, so β is 1."""
        found = json.loads(self.pacda("certify", "m", *arguments, "--delta", DELTA, "--format=json").stdout)
        gibbs_risk, error = (np.average(each, weights=self.domain.get("w")) for each in (self.gibbs, self.wrong))
        assert found["headlines"]["source"]["bound"]
        return {
            name: bound["value"] - (gibbs_risk if "gibbs" in name or "theorem" in name else error)
            for name, bound in found["bounds"].items()
            if bound["guarantee"]
        }


def held_out(world, flags=QUICK):
    for seed in range(16):
        world.fit("--holdout=0.6", "--seed", seed, *flags)
        yield world.certified("s.csv", "t.csv", *["--beta=1", "--lambda-rho=0"] * (world.kind != "weights"))


def posterior(world):
    return held_out(world, ["--algorithm=PBGD3", "--set=omega=1"])


def fresh(world):
    world.fit(*QUICK)
    for _ in range(30):
        world.write("new.csv", 300)
        yield world.certified("new.csv", "--fresh")


def sheets(world):
    """The user labels a second sheet if the first gives too high a bound."""
    world.fit(*QUICK)
    model = library.load("m")
    for _ in range(20):
        rows, names = world.write("batch.csv", 600), []
        rows.drop(columns="label").to_csv("batch.csv", index=False)
        while len(names) < 2:
            name = f"{world.random.integers(10**9)}.csv"
            world.pacda("audit", "m", "batch.csv", "--rows=100", "-o", name, *(f"--labels={each}" for each in names))
            sheet = pd.read_csv(name)
            sheet.assign(label=rows.label.to_numpy()[sheet.row - 1]).to_csv(name, index=False)
            command = ["audit", "m", "batch.csv", "--fresh", "--delta", DELTA, "--format=json", "--labels"]
            found = json.loads(world.pacda(*command, *(names := [*names, name])).stdout)
            if found["upper_bound"] < (on_file := np.mean(model.predict(rows) != rows.label)):
                break
        yield {"error": found["upper_bound"] - on_file, "new rows": found["new_rows_bound"] - world.wrong.mean()}


def are_true(gaps):
    """Whether each bound is false in at most δ of the runs, up to sampling noise."""
    return bool(((gaps < 0).sum() <= binom.ppf(0.995, gaps.count(), DELTA)).all())


@pytest.mark.parametrize(
    ("ground", "kind", "n_classes"),
    [
        (ground, kind, (2, 6)[(j + k) % 2])  # so each ground and each kind has both
        for j, ground in enumerate([held_out, fresh, sheets])
        for k, kind in enumerate(KINDS)
    ],
)
def test_each_bound_is_false_in_at_most_delta_of_the_runs(pacda, ground, kind, n_classes):
    gaps = pd.DataFrame(ground(World(pacda, kind, n_classes)))
    assert are_true(gaps), gaps.lt(0).mean()
    assert gaps.mean().min() < 0.15  # so it does not pass by saying nothing


@pytest.mark.parametrize("kind", KINDS)
def test_so_are_those_on_rows_that_the_posterior_saw(pacda, kind):
    gaps = pd.DataFrame(posterior(World(pacda, kind, 2)))
    assert are_true(gaps), gaps.lt(0).mean()
    assert gaps.source_gibbs_risk.mean() < 0.35


@pytest.mark.parametrize(
    ("ground", "kind", "name", "broken"),
    [
        (fresh, "plain", "pacda.bounds.binomial", lambda errors, n, delta: errors / n),
        (posterior, "plain", "pacda.bounds.seeger", lambda risk, n, kl, delta: 0.95 * risk),
        (sheets, "plain", "pacda.evidence.draws.hypergeometric", lambda errors, n, N, delta: errors / n),
        (fresh, "weights", "pacda.evidence.grounds.independent_rows", lambda rows: np.ones(len(rows.hashes), bool)),
        (fresh, "groups", "pacda.evidence.grounds.independent_rows", lambda rows: ~pd.Index(rows.groups).duplicated()),
    ],
)
def test_the_simulation_fails_when_a_bound_is_broken(pacda, monkeypatch, ground, kind, name, broken):
    monkeypatch.setattr(name, broken)
    assert not are_true(pd.DataFrame(ground(World(pacda, kind, 2))))
