"""What AutoAdapt and its public parts learn, and the arguments that they take."""

import numpy as np
import pandas as pd
import pytest
from dresses import customers
from samples import blobs, shifted, topical
from scipy import sparse
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import pacda as library
from pacda import (
    AdaptationWarning,
    AutoAdapt,
    DomainFeatures,
    SelfTraining,
    certify,
    estimate_shares,
    load,
    save,
    source_weights,
)
from pacda.core.problem import FeatureInfo, Kind
from pacda.tasks.toys import rotated_moons


def error(model, X, y):
    return np.mean(model.predict(X) != y)


def plain_error(X, y, X_test, y_test):
    return error(LogisticRegression(max_iter=1000).fit(X, y), X_test, y_test)


@pytest.fixture(scope="module")
def texts():
    return *topical(0, seed=0), *topical(1, seed=1)


@pytest.fixture(scope="module")
def fitted(texts):
    return AutoAdapt().fit(*texts[:3])


def test_it_learns_the_words_that_only_the_target_has(texts, fitted):
    test = topical(1, seed=2)
    assert error(fitted, *test) < plain_error(*texts[:2], *test) - 0.05
    assert error(fitted, *test) < error(AutoAdapt(n_topics=0, n_rounds=0).fit(*texts[:3]), *test) - 0.03
    assert "topics" in fitted.notes_[1]


@pytest.mark.slow
def test_the_container_and_hidden_labels_change_nothing(texts, fitted):
    X, y, X_target, y_target = texts
    domains, expected = np.repeat([3, -1], [len(y), len(y_target)]), fitted.decision_function(X_target)
    rows = pd.DataFrame(sparse.vstack([X, X_target]).toarray())
    models = [AutoAdapt().fit(rows, np.r_[y, labels], sample_domain=domains) for labels in (y_target, 1 - y_target)]
    found, flipped = (model.decision_function(X_target.toarray()) for model in models)
    np.testing.assert_array_equal(found, flipped)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_row_is_predicted_alike_in_any_company(texts, fitted):
    X_target = texts[2]
    np.testing.assert_allclose(fitted.predict_proba(X_target[:1]), fitted.predict_proba(X_target)[:1])


def test_unused_columns_change_nothing(texts, fitted):
    X, X_target = (sparse.csr_array((Z.data, Z.indices * 1000, Z.indptr), (Z.shape[0], 10**9)) for Z in texts[::2])
    wide = AutoAdapt().fit(X, texts[1], X_target)
    np.testing.assert_allclose(wide.decision_function(X_target), fitted.decision_function(texts[2]), atol=0.01)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_a_shift_in_class_shares_is_noticed_and_helps(share):
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0), blobs([1 - share, share], seed=1)
    model = AutoAdapt(curved=False).fit(X, y, X_target)
    assert model.target_shares_[1] == pytest.approx(share, abs=0.08)
    assert estimate_shares(X, y, X_target)[1] == pytest.approx(share, abs=0.08)
    assert any("class shares seem" in note for note in model.notes_) == (share != 0.5)
    assert error(model, X_target, y_target) < plain_error(X, y, X_target, y_target) + (0.01 if share == 0.5 else -0.02)


def test_an_offset_is_not_taken_for_other_shares():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0, apart=2), blobs([0.5, 0.5], seed=1, apart=2)
    model = AutoAdapt().fit(X, y, X_target + 1.5)
    assert error(model, X_target + 1.5, y_target) < 0.02 < plain_error(X, y, X_target + 1.5, y_target)


def test_stated_shares_are_used_by_label():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0), blobs([0.9, 0.1], seed=1)
    names = np.array(["no", "yes"])
    model = AutoAdapt({"yes": 10, "no": 90}, curved=False).fit(X, names[y], X_target + 1)
    np.testing.assert_allclose(model.target_shares_, [0.9, 0.1])
    assert error(model, X_target + 1, names[y_target]) < 0.1


@pytest.mark.parametrize("noise", [0.45, 2])
@pytest.mark.parametrize("shift", [[0.45] * 5, [1.5, 0, 0, 0, 0], [0.3, -0.2, 0.5, 0, 0.2]])
def test_rows_that_really_moved_keep_the_sources_boundary(shift, noise):
    random = np.random.default_rng(0)
    X, X_target = random.standard_normal((500, 5)), random.standard_normal((1000, 5)) + shift
    y, y_target = (rows.sum(axis=1) + noise * random.standard_normal(len(rows)) > 0 for rows in (X, X_target))
    model = AutoAdapt(curved=False).fit(X, y, X_target)
    assert error(model, X_target, y_target) < plain_error(X, y, X_target, y_target) + 0.01
    assert "state the target's class shares" in model.notes_[-1]
    assert not model.adapted_


@pytest.mark.slow
def test_target_labels_settle_an_offset():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0), blobs([0.5, 0.5], seed=1)
    X_target += [3, 0, 0, 0, 0]
    alone, helped = (
        AutoAdapt(curved=False).fit(X, y, X_target, labelled_target=known)
        for known in (None, (X_target[:50], y_target[:50]))
    )
    assert error(helped, X_target, y_target) < error(alone, X_target, y_target) - 0.1
    with pytest.warns(AdaptationWarning, match="prepared in the same way"):
        AutoAdapt(curved=False).fit(X[:90], y[:90], X_target, labelled_target=(9 * X_target[:50], y_target[:50]))


@pytest.mark.parametrize("n_target", [25, 800])
def test_the_units_of_a_column_change_nothing(n_target):
    (X, y), (X_target, _) = blobs([0.5, 0.5], seed=0), blobs([0.5, 0.5], seed=1, n=n_target)
    scales, origins = np.array([0.01, 1, 3e4, 1e7, 1]), np.array([0.05, 3, 6e4, 1.7e9, 0])
    raw, raw_target = X * scales + origins, X_target * scales + origins
    expected = AutoAdapt(curved=False).fit(X, y, X_target).decision_function(X_target)
    np.testing.assert_allclose(
        AutoAdapt(curved=False).fit(raw, y, raw_target).decision_function(raw_target), expected, atol=1e-3
    )


def test_a_target_with_one_class_keeps_the_curved_model():
    (X, y), (X_target, y_target) = (make_circles(300, noise=0.05, factor=0.5, random_state=seed) for seed in (0, 1))
    inner = X_target[y_target == 1]
    assert error(AutoAdapt().fit(X, y, inner), inner, 1) < 0.02


def test_a_large_sample_is_thinned_but_keeps_its_shares_and_its_rare_class(monkeypatch):
    monkeypatch.setattr("pacda.auto.thresholds.MOST_ROWS", 1500)
    X, y = blobs([0.99, 0.01], seed=0, n=10_000, apart=2)
    model = AutoAdapt("source", curved=False, trees=False).fit(X, y, X)
    assert "random rows of the 20,000" in model.notes_[0]
    assert model.target_shares_[1] == pytest.approx(y.mean(), rel=0.1)
    assert error(model, X[y == 1], 1) < 0.3


def test_a_series_of_shares_is_read_by_label():
    shares = pd.Series([1] * 8 + [-1] * 2).value_counts()
    np.testing.assert_allclose(AutoAdapt(shares).fit(*shifted()[:3]).target_shares_, [0.2, 0.8])


def test_labelled_target_rows_do_not_hide_the_others_from_a_certificate():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0), blobs([0.5, 0.5], seed=1)
    model = AutoAdapt(curved=False).fit(X[:100], y[:100], X_target, labelled_target=(X_target[:5], y_target[:5]))
    bounds = certify(model, X[100:], y[100:], X_target[:150], beta=2, fresh=True).bounds
    assert (bounds["source_gibbs_risk"].guarantee, bounds["target_gibbs_risk"].guarantee) == (True, False)


@pytest.mark.parametrize("shares", [[1], [0.5, -0.5], [0, 0], {"a": 1, "b": 1}, "even", [np.nan, 1]])
def test_bad_shares_are_refused(shares):
    with pytest.raises(ValueError, match=r"target_shares needs .* \[-1, 1\]"):
        AutoAdapt(shares).fit(*shifted()[:3])


@pytest.mark.slow
def test_it_follows_turned_moons_and_gives_up_when_it_cannot_tell():
    random = np.random.RandomState(0)
    source, near, far = (rotated_moons(200, 0.05, angle, random) for angle in (0, 35, 60))
    assert error(AutoAdapt().fit(*source, near.X), *near) < 0.02
    with pytest.warns(AdaptationWarning, match="clusters"):
        model = AutoAdapt().fit(*source, far.X)
    assert model.vote_.weights["source_only"] == 1


@pytest.mark.slow
def test_ten_classes_in_one_domain_come_to_no_harm():
    X, y = load_digits(return_X_y=True)
    source, target = (X[0:1200:2], y[0:1200:2]), (X[1:1200:2], y[1:1200:2])
    assert error(AutoAdapt().fit(*source, target[0]), *target) < plain_error(*source, *target) + 0.01


@pytest.mark.parametrize("fault", ["labels", "words", "order"])
def test_it_warns_when_nothing_transfers(texts, fault):
    X, y, X_target, _ = texts
    random = np.random.default_rng(0)
    if fault == "labels":
        y = random.permutation(y)
    elif fault == "words":
        X, X_target = sparse.hstack([X, 0 * X]), sparse.hstack([0 * X_target, X_target])
    else:
        X, y = topical(0, seed=0, n=1000)
        X_target = random.permuted(topical(0, seed=1, n=2000)[0].toarray(), axis=0)
    with pytest.warns(AdaptationWarning, match="Nothing seems to transfer"):
        model = AutoAdapt().fit(X, y, X_target)
    assert "self_training" not in model.vote_.weights


def test_the_source_that_resembles_the_target_counts_most():
    parts = [topical(domain, seed) for domain, seed in ((0, 0), (1, 1), (2, 2), (1, 3))]
    X, y = sparse.vstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    domains = np.repeat([7, 2, 4, -1], len(y) // 4)
    model, weights = AutoAdapt(n_rounds=1).fit(X, y, sample_domain=domains), source_weights(X, domains)
    assert model.source_weights_[0] > 0.55
    assert model.source_weights_.min() >= 1 / 6
    assert weights[domains == 2].min() > 1.65
    assert weights[domains >= 0].mean() == pytest.approx(1)


def test_target_labels_overrule_a_source_that_misleads():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0), blobs([0.5, 0.5], seed=1)
    flipped = 1 - y_target
    model = AutoAdapt(curved=False).fit(X, y, X_target[50:], labelled_target=(X_target[:50], flipped[:50]))
    assert error(model, X_target[50:], flipped[50:]) < 0.3
    assert model.vote_.weights["target_led"] > 0.5
    with pytest.raises(ValueError, match="labelled_target has the label 2"):
        AutoAdapt().fit(X, y, X_target, labelled_target=(X_target[:2], [1, 2]))


def test_pac_bayesian_members_can_join_the_vote():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], seed=0), blobs([0.5, 0.5], seed=1)
    model = AutoAdapt(pac_bayes=["PBDA", "DALC"], curved=False, trees=False).fit(X, y, X_target)
    for name in ("PBDA", "DALC"):
        alone = model.vote_.members[name].logits(model.features_.transform(X_target)).argmax(axis=1)
        assert model.vote_.weights[name] > 0.1
        assert np.mean(alone != y_target) < plain_error(X, y, X_target, y_target) + 0.02


def test_only_unseen_rows_are_certified(texts, fitted):
    X, y, X_target, _ = texts
    assert not any(bound.guarantee for bound in certify(fitted, X, y, X_target).bounds.values())
    new, labels = topical(0, seed=5)
    assert "are copies" in str(certify(fitted, sparse.vstack([X[:3], new]), np.r_[y[:3], labels], fresh=True))
    found = certify(fitted, new, labels, fresh=True)
    assert (found.quantities["n_source"], found.quantities["kl"]) == (len(labels), 0)
    assert found.quantities["source_vote_risk"] == pytest.approx(error(fitted, new, labels))
    bound, (big, truth) = found.bounds["source_gibbs_risk"], topical(0, seed=6, n=3000)
    assert bound.guarantee
    assert 1 - fitted.predict_proba(big)[np.arange(3000), truth].mean() < bound.value < 0.5


def test_it_can_be_saved(texts, fitted):
    moons = rotated_moons(100, 0.05, 0, np.random.RandomState(0))
    for model, X in ((fitted, texts[2]), (AutoAdapt().fit(*moons), moons.X)):
        save(model, "m")
        np.testing.assert_array_equal(load("m").predict_proba(X), model.predict_proba(X))


def test_the_pieces_work_alone(texts):
    X, y, X_target, y_target = texts
    features = DomainFeatures().fit(X, X_target=X_target)
    source, target = features.transform(X), features.transform(X_target)
    errors = [error(SelfTraining(n_rounds).fit(source, y, target), target, y_target) for n_rounds in (0, 4)]
    assert errors[1] < errors[0] < plain_error(X, y, X_target, y_target)


def test_counts_are_found_under_any_offset_and_numbers_are_standardised(texts):
    counts, numbers = texts[0].toarray(), np.random.default_rng(0).normal(50, 9, (texts[0].shape[0], 2))
    plain, moved = (DomainFeatures(0).fit_transform(np.c_[numbers, counts + offset]).toarray() for offset in (0, -3))
    np.testing.assert_allclose(plain, moved, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(plain[:, :-2], axis=1), 1)
    np.testing.assert_allclose(plain[:, -2:], (numbers - numbers.mean(0)) / numbers.std(0) / np.sqrt(2))


def relative_weights(estimator):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "weights are relative, and a repeated row would be in several folds")


@parametrize_with_checks([SelfTraining(), DomainFeatures()], expected_failed_checks=relative_weights)
@pytest.mark.filterwarnings("ignore")
def test_the_pieces_follow_scikit_learns_conventions(estimator, check):
    check(estimator)


@parametrize_with_checks([AutoAdapt(curved=False)], expected_failed_checks=relative_weights)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_it_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_terms_are_not_weighted_again_and_numbers_do_not_become_counts():
    terms = normalize(topical(0, 0, n=200)[0].toarray())
    rating = np.resize([1.0, 2, 5], 200)  # a third of it is at its floor, as a count would be
    info = FeatureInfo([""] * 501, np.array([Kind.TERM] * 500 + [Kind.NUMBER]))
    features = DomainFeatures(n_topics=0).fit(np.c_[terms, rating], feature_info=info)
    expected = np.c_[terms[:, terms.any(axis=0)], (rating - rating.mean()) / rating.std()]
    np.testing.assert_allclose(features.transform(np.c_[terms, rating]).toarray(), expected, atol=1e-12)
    assert not len(DomainFeatures().fit(np.c_[terms, rating]).numbers_)


@pytest.mark.parametrize("flags", [[], ["--set=n_rounds=[0,1]"], ["--set=n_rounds=[0,1]", "--select=vote"]])
@pytest.mark.slow
def test_kinds_and_names_reach_autoadapt_from_the_files(pacda, flags):
    customers(80, 0).to_csv("s", index=False)
    customers(60, 1).to_csv("t", index=False)
    pacda("fit", "s", "t", "--label=outcome", "--text=note", "--algorithm=AutoAdapt", "-o", "m", *flags)
    learner = getattr((model := library.load("m")).estimator, "best_estimator_", model.estimator)
    features, names = (
        getattr(learner, "estimators_", [learner])[0].features_,
        np.array(model.encoder.feature_info.names),
    )
    assert sorted(names[features.numbers_]) == ["price", "size"]
    assert {name.split()[0] for name in names[features.counts_[~features.damped_]]} == {"note:"}
    assert "colour is red" in names[features.counts_[features.damped_]]
