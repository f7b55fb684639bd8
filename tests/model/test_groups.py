"""Rows that belong together: in folds, in held-out parts, in bounds and in tasks."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import QUICK, fit, said

import pacda as library
from pacda import PBGD3, SVM, AutoAdapt, BoundSearch, ReverseSearchCV, certify
from pacda.core.errors import UserError
from pacda.core.groups import group_hashes, independent_rows, stratified_splits
from pacda.core.ledger import HashedRows
from pacda.experiment.config import load_config
from pacda.experiment.planning import make_trials
from pacda.tasks.store import Store


def customers(first, n, name="C{}".format, size=6):
    """A customer's rows differ only by noise, and the label is nearly a coin's toss, so memorising looks perfect."""
    random = np.random.default_rng(first)
    people = pd.DataFrame(random.standard_normal((n, 3)), columns=list("abc"))
    people = people.assign(who=list(map(name, range(first, first + n))), label=people.a > 3 * random.standard_normal(n))
    return people.loc[people.index.repeat(size)].reset_index(drop=True).assign(c=random.standard_normal(size * n))


SOURCE, TARGET, LATER = customers(0, 100), customers(1000, 60), customers(5000, 1000)


@pytest.mark.parametrize(
    ("name", "options"), [("C{}".format, {}), (int, {}), (lambda k: 10**12 + 37 * k, {"group": "who"})]
)
def test_a_customers_rows_are_held_out_together_and_count_once(name, options):
    source = customers(0, 100, name).sample(frac=1, random_state=0)
    model = fit(source, customers(1000, 60, name), holdout=0.4, **options)
    found = certify(model, source[::-1])
    assert "who" not in model.feature_names_in_
    assert ("treated as one group" in said(model)) == (not options)
    assert found.quantities["n_source"] == 40
    assert 0.3 < found.bounds["source_error"].value < 0.75  # counting memorised rows would give under 0.1
    assert model.baseline.error > 0.3


@pytest.mark.parametrize(
    "dress",
    [
        lambda rows, is_target: rows.assign(who=rows.who.mask(rows.index % 60 < 12)),
        lambda rows, is_target: rows.drop(columns="who") if is_target else rows,
        lambda rows, is_target: rows.assign(who=rows.who.mask(rows.index < 120, SOURCE.who)),
    ],
    ids=["blanks", "not in the target", "some return"],
)
def test_customers_are_found_in_untidy_files(dress):
    assert "treated as one group" in said(fit(dress(SOURCE, False), dress(TARGET, True), **QUICK))


def test_a_few_unshared_values_are_no_feature_and_no_group_and_shared_ones_are_a_feature():
    regions = [rows.assign(who=np.resize(list(names), len(rows))) for rows, names in ((SOURCE, "xyz"), (TARGET, "vw"))]
    model = fit(*regions, **QUICK)
    assert (model.group, "who" in model.feature_names_in_, "hardly shares" in said(model)) == (None, False, True)
    assert "who" in (model := fit(SOURCE, SOURCE.assign(c=0.5), holdout=0.5, **QUICK)).feature_names_in_
    assert "more rows of those same values" in " ".join(certify(model, SOURCE).notes)
    with pytest.raises(UserError, match="only 3 groups"):
        fit(*regions, group="who")


def test_a_measurement_that_moved_is_no_group():
    source, target = (rows.assign(who=(8 * rows.c).round() + k) for rows, k in ((SOURCE, 0), (TARGET, 90)))
    assert "who" in fit(source, target, **QUICK).feature_names_in_


def test_a_customer_in_both_files_is_held_out_of_both():
    def fitted(changed):
        return fit(SOURCE, SOURCE.assign(b=SOURCE.b + 9 * changed), group="who", holdout=0.5, **QUICK).encoder

    model = fit(SOURCE, SOURCE, group="who", holdout=0.5, **QUICK)
    rows = model.predictions(model.table(SOURCE)).hashed._replace(labels=SOURCE.label.to_numpy().astype(int))
    is_held_out = model.ledger[0].recognised(rows) < 2
    assert fitted(is_held_out) == fitted(0) != fitted(~is_held_out)


def test_new_rows_need_their_groups_and_new_ones():
    model = fit(SOURCE, TARGET, **QUICK)
    known = LATER[:600].assign(who=SOURCE.who)
    for rows, words in (
        (LATER, "1,000 groups"),
        (LATER.drop(columns="who"), "Add their column"),
        (known, "new groups"),
    ):
        assert words in certify(model, rows, fresh=True).headlines["source"].text


def test_each_row_is_drawn_in_proportion_to_its_weight_and_no_group_twice():
    groups, weights, drawn = np.array([1, 2, 2, 0, 3, 3, 3, 0], np.uint64), np.array([2, 1, 3, 1, 1, 0, 1, 4.0]), []
    for hashes in np.random.default_rng(0).integers(2**63, size=(2000, 8)).astype(np.uint64):
        drawn.append(marks := independent_rows(HashedRows(hashes, None, weights, groups)))
        assert (marks[1:3].sum(), marks[4:7].sum() <= 1) == (1, True)
    np.testing.assert_allclose(np.mean(drawn, axis=0), weights / 4, atol=0.04)


def test_folds_keep_groups_of_mixed_classes_whole():
    y, first = np.random.default_rng(0).choice(3, 240, p=[0.8, 0.15, 0.05]), np.arange(240) // 40 * 40
    for kept, held_out in stratified_splits(y, first, 3, 0):
        assert not set(first[kept]) & set(first[held_out])
        assert set(y[kept]) == {0, 1, 2}


def test_groups_from_python():
    X, y, who = SOURCE[["a", "b"]] + 0.001 * SOURCE[["c"]].to_numpy(), SOURCE.label, SOURCE.who
    search = ReverseSearchCV(SVM(kernel="rbf", gamma=100), {"C": [100]}, select="cv")
    assert search.fit(X, y).best_risk_ < 0.05 < 0.3 < search.fit(X, y, groups=who).best_risk_

    grouped, ungrouped = (BoundSearch(PBGD3()).fit(X, y, groups=groups) for groups in (who, None))
    assert certify(grouped, X, y, groups=who).quantities["n_source"] == 50
    assert "Add their column" in certify(grouped, X, y).headlines["source"].text
    assert "only partly held out" in certify(ungrouped, X, y, groups=who).headlines["source"].text
    with pytest.raises(UserError, match="a value for each row"):
        certify(grouped, X, y, groups=who[:9])

    frames = (rows.drop(columns="label") for rows in (SOURCE, TARGET))
    with warnings.catch_warnings(action="ignore", category=library.AdaptationWarning):
        assert "treated as one group" in " ".join(AutoAdapt().fit(next(frames), y, next(frames)).notes_)


@pytest.mark.parametrize("keys", ["group: who", "resplit: 0.5", "target_labels: 10", "resample: 0.9"])
def test_a_task_keeps_groups_whole(keys):
    SOURCE.to_csv("s", index=False)
    TARGET.to_csv("t", index=False)
    task = f"{{name: files, source: s, target: t, label: label, {keys}}}"
    Path("c.yaml").write_text(f"task: {task}\nalgorithm: {{name: DALC, grid: {{B: [1, 2]}}}}")
    [trial] = make_trials(load_config("c.yaml"), Store())
    task, groups = trial.task, trial.inputs.problem.groups
    assert set(groups[: task.problem.source.stop]) <= set(group_hashes(SOURCE.who.str.lower()))
    for fold in trial.plan.folds:
        assert not set(groups[fold.source]) & set(groups[fold.held_out])
    seen = task.problem.groups[task.problem.target if "resplit" in keys else task.problem.labelled_target]
    assert not set(seen) & set(task.evaluation_groups)
