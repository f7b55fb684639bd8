"""Certificates on tables whose true risks are known, from `pacda fit` to `pacda certify`."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import tables
from samples import shifted
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from tables import fit as fit_frames

from pacda import PBGD3, AutoAdapt, BoundSearch, certify, load
from pacda.core.ledger import HashedRows, SeenBy, TrainingSample
from pacda.encoding.encoder import Encoder
from pacda.evidence.grounds import ground
from pacda.evidence.predictions import Predictions

DELTA, DRAWS = 0.1, 5
X, y, _, _ = shifted(m=400)
NEW, NEW_Y, _, _ = shifted(m=300, seed=1)
ROWS = pd.DataFrame(product(["basic", "pro"], ["north", "south"], ["no", "yes"]), columns=["plan", "region", "left"])
HARD = (ROWS.plan == "pro").to_numpy()


def domain(pro):
    """The probability of each of `ROWS`. Only customers of the pro plan leave, and whether they do is a coin's toss."""
    return np.where(HARD, pro / 2, (1 - pro) * (ROWS.left == "no")) / 2


SOURCE, OTHER_SOURCE, TARGET = domain(0.3), domain(0.8), domain(0.9)
WEIGHTS = np.where(HARD, 4, 1)


def draw(masses, n, random):
    return ROWS.assign(w=WEIGHTS).iloc[random.choice(len(ROWS), n, p=masses)]


def true_risk(masses):
    yes = load("m").predict_proba(ROWS.drop(columns="left"))[:, 1]
    return np.average(np.where(ROWS.left == "yes", 1 - yes, yes), weights=masses)


@pytest.fixture
def certificate(pacda):
    return lambda *files: json.loads(pacda("certify", "m", *files, "--delta", DELTA, "--format=json").stdout)


@pytest.fixture
def fit(pacda):
    def fit(sources, target, *flags):
        for k, source in enumerate(sources):
            (source if "--weight" in flags else source.drop(columns="w")).to_csv(f"s{k}.csv", index=False)
        target[["plan", "region"]].to_csv("t.csv", index=False)
        files = [f"s{k}.csv" for k in range(len(sources))]
        pacda("fit", *files, "t.csv", "--label=left", "--holdout=0.5", "-o", "m", *flags)

    return fit


LEARNER = ["--algorithm=PBGD3", "--set=omega=0.1"]


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("categorical", [*LEARNER, "--select=bound"]),
        ("sorted", []),
        ("weighted", ["--weight", "w", *LEARNER]),
        ("several sources", []),
    ],
)
@pytest.mark.slow
def test_guarantees_are_given_and_fail_in_at_most_a_share_delta_of_draws(fit, certificate, kind, flags):
    gaps = []
    for seed in range(DRAWS):
        random = np.random.default_rng(seed)
        domains = [SOURCE, OTHER_SOURCE] if kind == "several sources" else [SOURCE]
        sources, target = [draw(masses, 2000, random) for masses in domains], draw(TARGET, 1100, random)
        if kind == "sorted":
            sources, target = [sources[0].sort_values(["left", "plan"])], target.sort_values("plan")
        fit(sources, target, "--seed", seed, *flags)
        for k, masses in enumerate(domains):
            beta = np.max(TARGET[masses > 0] / masses[masses > 0])
            bounds = certificate(f"s{k}.csv", "t.csv", "--beta", beta)["bounds"]
            assert all(bound["guarantee"] for bound in bounds.values())
            weighted = masses * WEIGHTS if kind == "weighted" else masses
            gaps.append(
                [
                    bounds["source_gibbs_risk"]["value"] - true_risk(weighted),
                    bounds["target_gibbs_risk"]["value"] - true_risk(TARGET),
                ]
            )
    assert (np.mean(np.less(gaps, 0), axis=0) <= DELTA).all()
    assert np.mean(gaps, axis=0)[0] < 0.15  # so it does not pass by saying nothing


def test_the_training_file_is_known_in_any_order_and_a_new_one_needs_the_users_word(fit, certificate):
    random = np.random.default_rng(0)
    fit([source := draw(SOURCE, 400, random)], draw(TARGET, 300, random))
    source.sort_values("left").iloc[:, ::-1].to_csv("sorted.csv", index=False)
    found = certificate("s0.csv")["quantities"]
    assert certificate("sorted.csv")["quantities"] == pytest.approx(found)
    assert certificate("s0.csv", "--fresh")["quantities"] == found
    assert found["n_source"] == 200

    draw(SOURCE, 3000, random).to_csv("new.csv", index=False)  # which holds every training row, by chance
    assert not certificate("new.csv")["bounds"]["source_gibbs_risk"]["guarantee"]
    fresh = certificate("new.csv", "--fresh")
    assert (fresh["bounds"]["source_gibbs_risk"]["guarantee"], fresh["quantities"]["n_source"]) == (True, 3000)


def test_labelled_target_rows_that_cannot_be_told_apart_void_only_the_targets_bounds(fit, certificate):
    random = np.random.default_rng(0)
    (target := draw(TARGET, 300, random))[:50].to_csv("known.csv", index=False)
    fit([draw(SOURCE, 400, random)], target, "--target-labels=known.csv")
    bounds = certificate("s0.csv", "t.csv", "--beta=3")["bounds"]
    assert [bounds[f"{name}_gibbs_risk"]["guarantee"] for name in ("source", "target")] == [True, False]


@pytest.mark.slow
def test_a_search_over_autoadapt_holds_rows_out_too(fit, certificate):
    random = np.random.default_rng(0)
    fit([draw(SOURCE, 400, random)], draw(TARGET, 300, random), "--set=n_rounds=[0,1]")
    found = certificate("s0.csv", "t.csv", "--beta=3")
    assert (found["bounds"]["target_gibbs_risk"]["guarantee"], found["quantities"]["n_source"]) == (True, 200)


def test_rows_without_their_weights_get_a_note(fit, certificate):
    random = np.random.default_rng(0)
    fit([draw(SOURCE, 400, random)], draw(TARGET, 300, random), "--weight", "w")
    assert "weighs more than 4" in " ".join(certificate("s0.csv")["bounds"]["source_gibbs_risk"]["assumes"])
    draw(SOURCE, 400, random).drop(columns="w").to_csv("plain.csv", index=False)
    assert "for the weighted risk, add 'w'" in " ".join(certificate("plain.csv", "--fresh")["notes"])


def test_weights_from_python_give_the_weighted_risk_or_a_note():
    rows, labels, _, _ = shifted(m=20_000)
    weights = np.where(np.abs(rows.sum(axis=1)) < 2, 3, 0.5)
    model = PBGD3(omega=0.01).fit(rows, labels, sample_weight=weights)
    errors = np.choose(labels < 0, model.predict_proba(rows).T)
    found = certify(model, rows, labels, sample_weight=weights).quantities["source_gibbs_risk"]
    assert found == pytest.approx(np.average(errors, weights=weights), abs=0.01)
    assert found > errors.mean() + 0.05
    assert "pass sample_weight" in " ".join(certify(model, rows, labels).notes)


def source_bound(*arguments, **options):
    found = certify(*arguments, **options)
    return found.bounds["source_gibbs_risk"].guarantee, found.quantities["n_source"]


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("model", [PBGD3(), BoundSearch(PBGD3()), AutoAdapt()])
def test_training_rows_that_come_twice_are_not_new(model, fresh):
    model.fit(X, y)
    assert not source_bound(model, np.r_[X, X], np.r_[y, y], fresh=fresh)[0]
    assert not source_bound(model, np.r_[X, NEW, X], np.r_[y, NEW_Y, y], fresh=fresh)[0]


@pytest.mark.parametrize("times", [[5], [1, 1, 1, 2, 2, 3, 6], [40]])
def test_a_file_of_copies_gets_no_guarantee_unless_their_groups_are_named(pacda, certificate, times):
    def write(name, rows, labels):
        table = pd.DataFrame(rows, columns=list("abcde")).assign(label=labels, who=rows[:, 0])[: 600 // max(times)]
        table.loc[table.index.repeat(np.resize(times, len(table)))].to_csv(name, index=False)

    write("s.csv", X, y)
    write("new.csv", NEW[::-1], NEW_Y[::-1])
    pd.DataFrame(NEW[:100], columns=list("abcde")).to_csv("t.csv", index=False)
    pacda("fit", "s.csv", "t.csv", "--holdout=0.5", "--label=label", "-o", "m")
    for given in (["s.csv"], ["s.csv", "--fresh"], ["new.csv", "--fresh"]):
        assert "rows repeat others" in certificate(*given)["headlines"]["source"]["text"]
    pd.read_csv("s.csv").drop_duplicates().to_csv("part.csv", index=False)
    assert "copies of source rows" in certificate("part.csv", "--fresh")["headlines"]["source"]["text"]
    pd.DataFrame(NEW[:100], columns=list("abcde")).assign(who=range(100)).to_csv("t.csv", index=False)
    pacda("fit", "s.csv", "t.csv", "--holdout=0.5", "--label=label", "--group=who", "-o", "m")
    assert "groups that it never saw" in certificate("s.csv")["headlines"]["source"]["text"]


def test_the_ledger_does_not_depend_on_the_features(monkeypatch):
    """An encoder's vectors differ in their last digits when they are computed again."""
    source = pd.DataFrame(X, columns=list("abcde")).assign(label=y)
    model, encode = fit_frames(source, pd.DataFrame(NEW, columns=list("abcde")), holdout=0.5), Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda encoder, table: encode(encoder, table) * (1 + 1e-6))
    assert "of 200 rows that it never saw" in certify(model, source).headlines["source"].text
    assert "are copies" in certify(model, source[:300], fresh=True).headlines["source"].text


def test_a_coarse_table_is_not_taken_for_copies_however_small_or_shifted_its_target():
    def coarse(n, seed, age=40):
        random = np.random.default_rng(seed)
        rows = pd.DataFrame(random.integers(0, [3, 4, 2], (n, 3)), columns=list("abc"))
        return rows.assign(age=(ages := random.normal(age, 12, n).round()), label=ages + 9 * random.normal(size=n) > 40)

    model = fit_frames(source := coarse(2000, 0), coarse(200, 1, age=58), holdout=0.3)
    for rows, fresh in ((source, False), (coarse(500, 2), True)):
        assert certify(model, rows, fresh=fresh).headlines["source"].bound == "source_error"


def test_source_rows_that_were_also_the_target_are_not_new():
    rows = np.r_[X, np.zeros((4, 5))]  # so values repeat, and no row can be left out for its value
    model = AutoAdapt().fit(NEW, NEW_Y, rows[:200])
    assert not source_bound(model, rows, np.r_[y, y[:4]])[0]
    assert not source_bound(model, rows, np.r_[y, y[:4]], fresh=True)[0]


@pytest.mark.parametrize("n_copies", [1, 3, 400])
def test_copies_of_training_rows_refute_the_users_word(n_copies):
    model = make_pipeline(StandardScaler(), PBGD3()).fit(X, y)
    assert not source_bound(model, np.r_[NEW, X[:n_copies]], np.r_[NEW_Y, y[:n_copies]], fresh=True)[0]


def test_independent_rows_are_seldom_taken_for_copies():
    random, refused = np.random.default_rng(0), []
    for n, n_values, spread, _ in product([30, 300, 3000], [5, 100, 2000, 10**5], [0, 1, 3], range(5)):
        masses = np.exp(spread * random.standard_normal(n_values))
        source, target, new = random.choice(n_values, (3, n), p=masses / masses.sum()).astype(np.uint64)
        samples = {"source": source, "target": target}
        ledger = [TrainingSample.of(role, HashedRows(rows), SeenBy.PRIOR) for role, rows in samples.items()]
        refused.append(bool(ground(ledger, "source", Predictions(new, new), fresh=True).refusal))
    assert np.mean(refused) < 0.15  # where no other value repeats, a single equal row is taken for a copy


@pytest.mark.parametrize(
    "values",
    [
        [{"w": np.r_[np.ones(1000), k, np.ones(1000)]} for k in range(4)],
        [{"w": 1 + k * 1e-12 * np.ones(1)} for k in range(4)],
    ],
)
def test_priors_that_print_alike_are_each_paid_for(values):
    steps = [FunctionTransformer(lambda rows, w: rows, kw_args=value) for value in values]
    pipeline = make_pipeline(steps[0], PBGD3())
    for grid in ({"functiontransformer__kw_args": values}, {"functiontransformer": steps}):
        search = GridSearchCV(pipeline, grid | {"pbgd3__omega": [1, 2]}, cv=2).fit(X, y)
        assert "among 4 priors" in str(certify(search, X, y))


def test_a_target_that_was_cut_from_the_source_does_not_thin_it(pacda, certificate):
    table = pd.DataFrame(X, columns=list("abcde")).assign(label=y)
    table.to_csv("s.csv", index=False)
    table[table.b > 0.5].drop(columns="label").to_csv("t.csv", index=False)
    pacda("fit", "s.csv", "t.csv", "--holdout=0.5", "-o", "m")
    found = certificate("s.csv")
    assert not found["bounds"]["source_gibbs_risk"]["guarantee"]
    assert "copies of target rows" in found["notes"][-1]
    assert not source_bound(AutoAdapt().fit(NEW, NEW_Y, X[X[:, 1] > 0.5]), X, y, fresh=True)[0]


def test_equal_rows_with_other_weights_keep_their_places_in_any_order(fit, certificate):
    random = np.random.default_rng(0)
    source = draw(SOURCE, 400, random).assign(w=random.choice([0, 1], 400))  # so no row is drawn by chance
    fit([source], draw(TARGET, 300, random), "--weight", "w")
    source.sort_values("w").to_csv("sorted.csv", index=False)
    assert certificate("sorted.csv")["quantities"] == pytest.approx(certificate("s0.csv")["quantities"])


def test_a_bound_search_knows_its_own_target_and_its_source_in_any_order():
    rows, target = (X > 0) * 1.0, (NEW > 0) * 1.0
    model = BoundSearch(PBGD3(fit_intercept=True)).fit(rows, y, target)
    assert all(bound.guarantee for bound in certify(model, rows, y, target, beta=2).bounds.values())
    assert source_bound(model, rows[::-1], y[::-1], fresh=True) == (True, 200)


def test_a_held_out_copy_of_a_training_row_does_not_count():
    rows = tables.measurements(0, 400)
    source = pd.concat([rows, rows[:16]], ignore_index=True)
    model = tables.fit(source, tables.measurements(1), holdout=0.5, **tables.QUICK)
    [sample] = [each for each in model.ledger if each.role == "source"]
    assert not np.isin(sample.hashes[sample.seen_by < 2], sample.hashes[sample.seen_by == 2]).any()
    assert 195 < certify(model, source).quantities["n_source"] < 208
