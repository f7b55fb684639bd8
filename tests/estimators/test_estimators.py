import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from samples import reviews, shifted
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from pacda import CODA, DALC, DASVM, PBDA, PBGD3, SVM

X, y, X_TARGET, Y_TARGET = shifted()
LEARNERS = [PBGD3(omega=3), PBGD3(omega=3, convex=False), PBDA(omega=3, A=0.5), DALC(B=8, C=2)]
SOLVERS = ["paper", "converged"]
KERNELS = [
    ({"kernel": "linear"}, lambda U, V: U @ V.T),
    ({"kernel": "linear", "fit_intercept": True}, lambda U, V: U @ V.T + 1),
    ({"kernel": "rbf", "gamma": 0.2}, lambda U, V: rbf_kernel(U, V, 0.2)),
    ({"kernel": "poly", "gamma": 0.1, "degree": 2, "coef0": 3}, lambda U, V: polynomial_kernel(U, V, 2, 0.1, 3)),
    ({"kernel": laplacian_kernel, "fit_intercept": True}, lambda U, V: laplacian_kernel(U, V) + 1),
]


def changed(model, **params):
    return clone(model).set_params(**params)


def training_rows(model):
    return X if isinstance(model, PBGD3) else np.r_[X, X_TARGET]


@pytest.mark.parametrize(("params", "kernel"), KERNELS)
@pytest.mark.parametrize("model", LEARNERS)
def test_paper_solver_takes_scipys_steps(model, params, kernel):
    model, rows = changed(model, max_iter=12, **params).fit(X, y, X_TARGET), training_rows(model)
    expected = reference.paper_fit(model, kernel(rows, rows), y, max_iter=12)
    margins = kernel(X_TARGET, rows) @ expected.x / np.sqrt(kernel(X_TARGET, X_TARGET).diagonal())
    np.testing.assert_allclose(model.decision_function(X_TARGET), margins, atol=1e-6)
    assert model.n_iter_ == expected.nit


@pytest.mark.parametrize("model", [PBGD3(omega=3), DALC(B=1e6, C=1e4), PBDA(omega=3, A=0.5)])
def test_paper_solver_stops_where_scipy_stops(model):
    model, rows = clone(model).fit(X, y, X_TARGET), training_rows(model)
    expected = reference.paper_fit(model, rows @ rows.T, y)
    reason = "gradient" if "GRADIENT" in expected.message else "decrease"
    assert (model.n_iter_, model.stop_reason_) == (expected.nit, reason)
    np.testing.assert_allclose(model.coef_[0], expected.x @ rows, atol=1e-5)


def test_paper_solver_stays_at_its_start_when_both_weights_are_huge():
    model = DALC(B=1e12, C=1e12).fit(X, y, X_TARGET)
    assert model.n_iter_ == 0
    np.testing.assert_allclose(model.coef_[0], y @ X / 105)


def test_single_precision_products_stay_close_to_scipy():
    source, labels, target, _ = reviews()
    rows = sparse.vstack([source, target]).toarray()
    assert np.count_nonzero(rows) > 50_000
    model = DALC(B=100, C=3, max_iter=15).fit(source, labels, target)
    expected = reference.paper_fit(model, rows @ rows.T, labels, max_iter=15).x @ rows
    assert np.linalg.norm(model.coef_ - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("model", [*LEARNERS, PBDA(omega=3, A=30), DALC(B=8, C=2, convex=True)])
def test_converged_solver_finds_scipys_minimum(model):
    model = changed(model, solver="converged").fit(X, y, X_TARGET)
    start = reference.converged_fit(PBGD3(omega=3), X, y, np.zeros(5))
    expected = reference.converged_fit(model, training_rows(model), y, start)
    np.testing.assert_allclose(model.coef_[0], expected, atol=1e-3)


def test_converged_pbda_lands_on_the_kink_however_steep():
    gentle, steep = (PBDA(omega=3, A=A, solver="converged").fit(X, y, X_TARGET) for A in (30, 1e8))
    assert abs(reference.gap(steep.decision_function(np.r_[X, X_TARGET]), len(y))) < 1e-11
    assert steep.objective_ == pytest.approx(gentle.objective_, rel=1e-6)


@pytest.mark.parametrize(("params", "kernel"), KERNELS[2:])
@pytest.mark.parametrize("model", LEARNERS)
def test_converged_kernel_solution_is_stationary(model, params, kernel):
    model, rows = changed(model, solver="converged", **params), training_rows(model)
    if isinstance(model, PBDA):
        model.set_params(A=0.05)  # off the kink, where there is a gradient
    alpha, K = model.fit(X, y, X_TARGET).dual_coef_[0], kernel(rows, rows)
    norms = np.sqrt(K.diagonal())
    residual = alpha + reference.slopes(model, K @ alpha / norms, y) / norms
    assert abs(residual @ K @ residual) < 1e-9 * (alpha @ K @ alpha)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("model", LEARNERS)
def test_objective_is_the_papers_with_disagreements_as_means(model, solver):
    assert len(X) != len(X_TARGET)
    linear, rows = changed(model, solver=solver).fit(X, y, X_TARGET), training_rows(model)
    w = linear.coef_[0]
    assert linear.objective_ == pytest.approx(reference.loss(model, normalize(rows) @ w, y) + w @ w / 2)
    rbf = changed(model, solver=solver, kernel="rbf").fit(X, y, X_TARGET)
    alpha, K = rbf.dual_coef_[0], rbf_kernel(rows, gamma=1)
    assert rbf.objective_ == pytest.approx(reference.loss(model, K @ alpha, y) + alpha @ K @ alpha / 2)


def test_repeating_the_target_does_not_change_pbda():
    once, twice = (PBDA(3, 2, solver="converged").fit(X, y, np.tile(X_TARGET, (k, 1))) for k in (1, 2))
    np.testing.assert_allclose(once.coef_, twice.coef_, atol=1e-4)


VALUES = {
    "beta": 3,
    **{"omega": 9, "A": 0.01, "B": 9, "C": 0.1, "convex": None, "kernel": "rbf", "gamma": 0.3, "degree": 3},
    **{"class_weight": {1: 5}, "coef0": 2, "fit_intercept": None, "solver": "converged", "max_iter": 2},
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in (PBGD3, PBDA, DALC, SVM) for name in kind().get_params()]
)
@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_every_hyperparameter_changes_the_fit(kind, name):
    model = kind(kernel="poly", degree=2, gamma=0.1)
    if kind is SVM and name in ("fit_intercept", "max_iter", "random_state"):
        model = SVM(max_iter=5)
    elif kind is not SVM:
        # Cut short, so that runs from different starts end in different places.
        model.set_params(max_iter=3 if name in VALUES else 1, n_restarts=30 * (name == "random_state"), random_state=0)
        if name not in VALUES:
            model.set_params(kernel="linear", **{"B" if kind is DALC else "omega": 1000})
    value = {**VALUES, "n_restarts": 30, "random_state": 1, "prior": np.ones(2)}[name]
    other = changed(model, **{name: not getattr(model, name) if value is None else value})
    before, after = (each.fit(X[:, :2], y, X_TARGET[:, :2]).decision_function(X[:, :2]) for each in (model, other))
    assert np.abs(before - after).max() > 1e-4


def test_restarts_escape_a_local_minimum():
    angles, labels = np.radians(np.repeat([20, 130, 250], [10, 9, 12])), np.resize([1, -1], 31)
    signed = np.c_[np.cos(angles), np.sin(angles)]
    grid = np.stack(np.meshgrid(*[np.linspace(-20, 20, 201)] * 2), axis=-1).reshape(-1, 2)
    brute_force = np.min(100 * reference.Phi(grid @ signed.T).sum(axis=1) + (grid**2).sum(axis=1) / 2)
    model, rows = PBGD3(100, convex=False, solver="converged", random_state=0), signed * labels[:, None]
    assert changed(model, n_restarts=30).fit(rows, labels).objective_ <= brute_force
    assert model.fit(rows, labels).objective_ > 1.05 * brute_force


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_a_batch_gives_the_models_of_single_fits(solver):
    source, labels, target, _ = reviews(m=40, d=200)
    settings = [{"B": B, "C": C} for B in np.logspace(0, 2, 5) for C in np.logspace(-2, 0, 4)]
    flipped = np.where(np.random.default_rng(0).random((20, 40)) < 0.1, -labels, labels)
    batch = DALC(solver=solver).fit_batch(settings, source, flipped, target)
    for k, setting in enumerate(settings):
        single = DALC(solver=solver, **setting).fit(source, flipped[k], target)
        np.testing.assert_array_equal(batch.classifiers.coefficients[k], single.coef_[0])


@pytest.mark.parametrize("params", [{}, {"kernel": "rbf"}, {"fit_intercept": True}])
@pytest.mark.parametrize("model", [PBGD3(), PBDA(A=0.1, solver="converged"), DALC(), SVM()])
def test_sparse_data_in_any_dress_give_the_dense_model(model, params):
    awkward = sparse.csr_matrix((X[:, ::-1].ravel(), np.tile(np.arange(5)[::-1], 60), np.arange(0, 301, 5)))
    awkward.indices, awkward.indptr = awkward.indices.astype(np.int64), awkward.indptr.astype(np.int64)
    for part in (awkward.data, awkward.indices, awkward.indptr):
        part.flags.writeable = False
    expected = changed(model, **params).fit(X, y, X_TARGET).decision_function(X)
    for source in (awkward, sparse.coo_array(X), X):
        fitted = changed(model, **params).fit(source, y, sparse.csc_array(X_TARGET))
        np.testing.assert_allclose(fitted.decision_function(awkward), expected, atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.slow
def test_sparse_data_are_never_made_dense(solver):
    # Dense, either the rows or their Gram matrix would take 320 GB.
    n = 200_000
    labels = np.resize([-1, 1], n)
    rows = sparse.diags_array(labels.astype(float), format="csr")
    assert PBGD3(solver=solver).fit(rows, labels).score(rows, labels) == 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", LEARNERS)
def test_an_empty_row_has_margin_zero(model, form, solver):
    source, target = (form(np.r_[np.zeros((1, 5)), part[1:]]) for part in (X, X_TARGET))
    model = changed(model, solver=solver).fit(source, y, target)
    assert model.decision_function(source)[0] == 0
    assert np.isfinite(model.objective_)
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("names", [(0, 1), (2, 4), ("no", "yes"), (False, True), (-1.0, 1.0)])
@pytest.mark.parametrize("kind", [PBGD3, PBDA, DALC, SVM])
def test_predictions_use_the_users_labels(kind, names):
    expected = kind().fit(X, y, X_TARGET).predict(X_TARGET)
    assert set(expected) == {-1, 1}
    predicted = kind().fit(X, [names[int(label > 0)] for label in y], X_TARGET).predict(X_TARGET)
    assert predicted.tolist() == [names[int(label > 0)] for label in expected]


@pytest.mark.parametrize("hidden", [Y_TARGET, [np.nan] * 45, [None] * 45, [7] * 45])
def test_sample_domain_passes_through_a_pipeline_and_ignores_target_labels(hidden):
    rows, domains = np.r_[X_TARGET, X], np.r_[[-2] * 45, [0] * 60]
    pipeline = make_pipeline(StandardScaler(), DALC()).fit(rows, [*hidden, *y], dalc__sample_domain=domains)
    scaled = StandardScaler().fit_transform(rows)
    np.testing.assert_array_equal(pipeline[-1].coef_, DALC().fit(scaled[45:], y, scaled[:45]).coef_)


@pytest.mark.parametrize(
    ("labels", "domains", "message"),
    [(["yes", np.nan] * 30, np.zeros(60), "needs a label"), (y, np.arange(60) > 40, "must hold numbers")],
)
def test_sample_domain_does_not_let_bad_labels_in(labels, domains, message):
    with pytest.raises(ValueError, match=message):
        DALC().fit(X, pd.Series(labels, dtype=object), sample_domain=domains)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_unused_columns_change_nothing_and_take_no_room(fit_intercept):
    def spread(rows, stride):
        rows = sparse.csr_array(rows)
        return sparse.csr_array((rows.data, rows.indices * stride, rows.indptr), (rows.shape[0], 5 * stride))

    narrow = DALC(fit_intercept=fit_intercept).fit(X[:, :4], y)
    wide = clone(narrow).fit(spread(X * [1, 1, 1, 1, 0], 1000), y)
    np.testing.assert_allclose(
        np.c_[wide.coef_[:, :4000:1000], wide.intercept_], np.c_[narrow.coef_, narrow.intercept_], atol=1e-6
    )
    np.testing.assert_array_equal(wide.predict(spread(X_TARGET, 1000)), narrow.predict(X_TARGET[:, :4]))
    assert narrow.fit_batch([{}], spread(X, 10**8), y[None]).classifiers.coefficients.size == 5 + fit_intercept


def test_without_a_target_the_learners_use_the_source_alone():
    np.testing.assert_array_equal(PBDA(omega=3, A=50).fit(X, y).coef_, PBGD3(omega=3).fit(X, y).coef_)
    np.testing.assert_array_equal(DALC(C=1e6).fit(X, y).coef_, DALC(C=0).fit(X, y).coef_)


def test_data_frames_must_agree_on_their_columns():
    source, target = (pd.DataFrame(part, columns=list("abcde")) for part in (X, X_TARGET))
    model = pickle.loads(pickle.dumps(DALC().fit(source, pd.Series(y), target)))
    np.testing.assert_array_equal(model.coef_, DALC().fit(X, y, X_TARGET).coef_)
    with pytest.raises(ValueError, match="feature names"):
        DALC().fit(source, y, target[list("edcba")])


def test_only_the_converged_solver_warns_at_max_iter():
    assert DALC(max_iter=2).fit(X, y, X_TARGET).stop_reason_ == "max_iter"
    with pytest.warns(ConvergenceWarning):
        PBDA(max_iter=2, solver="converged").fit(X, y, X_TARGET)


def test_svm_is_scikit_learns_on_unit_rows():
    expected = LinearSVC(C=2, loss="hinge", max_iter=10_000, random_state=0).fit(normalize(X), y)
    scores = SVM(C=2).fit(X * np.arange(1, 61)[:, None], y).decision_function(X_TARGET)
    np.testing.assert_allclose(scores, expected.decision_function(normalize(X_TARGET)), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DALC(B=0), "B must be a finite number > 0"),
        (PBDA(A=np.nan), "A must be"),
        (PBGD3(solver="papr"), "did you mean 'paper'"),
        (DALC(max_iter=2.5), "max_iter must be a whole number"),
        (PBGD3(omega=1e308), "overflowed"),
        (DALC(kernel=lambda U, V: U[:, 0]), "must return a matrix"),
        (DALC(kernel=lambda U, V: -U @ V.T), "not positive semi-definite"),
        (DALC(kernel=lambda U, V: np.tanh(U @ V.T), solver="converged"), "not positive semi-definite"),
        (DALC(kernel=lambda U, V: np.tanh(U @ V.T)), "not positive semi-definite"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, X_TARGET)


def early_stopped(estimator):
    """Repeating a row changes the variables α, and so the point at which the paper's solver stops."""
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "stops early") if getattr(estimator, "solver", None) == "paper" else {}


@parametrize_with_checks(
    [
        # Each learner meets each solver, and is tried with an intercept and without.
        PBGD3(),
        PBGD3(solver="converged", fit_intercept=True),
        PBDA(solver="converged"),
        PBDA(fit_intercept=True),
        DALC(),
        DALC(solver="converged", fit_intercept=True),
        DALC(kernel="rbf"),
        SVM(),
        DASVM(),
        CODA(),
    ],
    expected_failed_checks=early_stopped,
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", LEARNERS)
def test_weights_count_rows_in_both_domains(model):
    rows, labels, domains = np.r_[X_TARGET, X], np.r_[Y_TARGET, y], np.repeat([-1, 1], [45, 60])
    counts, model = np.random.default_rng(0).integers(0, 4, 105), changed(model, solver="converged")
    weighted = clone(model).fit(rows, labels, sample_domain=domains, sample_weight=counts)
    model.fit(rows.repeat(counts, axis=0), labels.repeat(counts), sample_domain=domains.repeat(counts))
    np.testing.assert_allclose(weighted.coef_, model.coef_, atol=1e-5)
    assert weighted.objective_ == pytest.approx(model.objective_)


def test_class_weights_are_sample_weights():
    labels = np.where(np.arange(60) < 15, "rare", "common")
    by_row = DALC().fit(X, labels, X_TARGET, sample_weight=np.where(labels == "rare", 2, 2 / 3)).coef_
    for class_weight in ("balanced", {"rare": 2, "common": 2 / 3}):
        np.testing.assert_allclose(DALC(class_weight=class_weight).fit(X, labels, X_TARGET).coef_, by_row, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_more_classes_are_each_learned_against_the_rest():
    source, _, target, _ = reviews(m=60, d=200)
    labels = np.resize(["a", "b", "c"], 60)
    model, singles = DALC().fit(source, labels, target), [DALC().fit(source, labels == k, target) for k in "abc"]
    np.testing.assert_array_equal(model.coef_, [single.coef_[0] for single in singles])
    assert model.objective_ == pytest.approx(sum(single.objective_ for single in singles))
    fewer = np.where(labels == "c", "a", labels)
    together = DALC().fit_batch([{}, {}], source, np.array([labels, fewer]), target).predict(target)
    np.testing.assert_array_equal(together, [model.predict(target), DALC().fit(source, fewer, target).predict(target)])


def test_probabilities_are_the_share_of_voters():
    model = DALC().fit(X, y, X_TARGET)
    voters = model.coef_ + np.random.default_rng(0).standard_normal((100_000, 5))
    np.testing.assert_allclose(model.predict_proba(X_TARGET)[:, 1], (voters @ X_TARGET.T > 0).mean(axis=0), atol=0.006)


def test_a_kernel_svm_is_scikit_learns():
    expected = SVC(gamma=0.2).fit(X, y).decision_function(X_TARGET)
    np.testing.assert_allclose(SVM(kernel="rbf", gamma=0.2).fit(X, y).decision_function(X_TARGET), expected, atol=1e-9)
