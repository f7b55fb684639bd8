import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dresses import DRESSES, customers
from samples import records, reviews, shifted, write_svmlight
from scipy import io as scipy_io
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

import pacda as library
from pacda.core.groups import split_groups

SOURCE, LATER = customers(80, 0), customers(60, 1)
TARGET = LATER.drop(columns="outcome")
QUICK = ["--set=B=[1, 100]", "--set=C=0.1", "-o", "m"]
FIT = ["fit", "s", "t", "--text", "note", *QUICK]


def write(source=SOURCE, target=TARGET):
    source.to_csv("s", index=False)
    target.to_csv("t", index=False)


@pytest.fixture
def predict(pacda):
    return lambda file="t", *flags: pd.read_csv(io.StringIO(pacda("predict", "m", file, *flags).stdout))


@pytest.mark.parametrize("dress", DRESSES)
def test_no_dress_changes_a_prediction(pacda, predict, dress):
    write()
    pacda(*FIT)
    expected = predict()
    DRESSES[dress](TARGET, "t")
    pd.testing.assert_frame_equal(predict(), expected)
    DRESSES[dress](SOURCE, "s")
    pacda(*FIT)
    pd.testing.assert_frame_equal(predict(), expected)


@pytest.mark.slow
def test_every_numeric_format_gives_one_model(pacda, predict):
    X, y, X_target, _ = shifted()
    np.savetxt("s.txt", np.c_[X, y])
    np.savetxt("t.txt", X_target)
    np.save("s.npy", np.c_[y, X])
    np.save("t.npy", X_target)
    np.savez("s.npz", embeddings=X, y=y)
    scipy_io.savemat("s.mat", {"fts": X, "whatever": y})
    pd.DataFrame(np.c_[X, y], columns=[*"edcba", "z"]).to_csv("s.csv", index=False)
    write_svmlight("s.svm", X, y)
    write_svmlight("t.svm", X_target, [""] * 45)
    scores = []
    for source, target in map(
        str.split, ["s.txt t.txt", "s.npy t.npy", "s.npz t.npy", "s.mat t.txt", "s.csv t.npy", "s.svm t.svm"]
    ):
        pacda("fit", source, target, *QUICK, "--set=solver=converged")
        scores.append(predict(target).score)
    np.testing.assert_allclose(scores, [scores[0]] * 6, atol=1e-4)


def test_the_scale_of_a_column_does_not_matter(pacda, predict):
    scores = []
    for factor in (1, 1e200, 1e-200):
        write(*(frame.assign(size=frame["size"] * factor) for frame in (SOURCE, TARGET)))
        pacda(*FIT, "--set=solver=converged")
        scores.append(predict().score)
    np.testing.assert_allclose(scores, [scores[0]] * 3, atol=1e-4)


def test_fit_says_what_it_read_and_chose(pacda):
    source = SOURCE.assign(id=np.arange(80) * 991, extra=0.5, outcome=SOURCE.outcome.where(SOURCE.index > 2))
    write(source, TARGET.assign(id=np.arange(60)))
    result = pacda(*FIT, "--label", "OUTCOME")
    for part in (
        "77 labelled rows",
        "numbers: size, price; categories: colour; text: note",
        "balanced accuracy",
        "best of 2",
    ):
        assert part in result.stdout
    for part in (
        "3 of the source's 80 rows have no label",
        "'id': row numbers or identifiers",
        "'extra': not in the target",
    ):
        assert part in result.stderr
    learner = library.load("m").estimator.best_estimator_
    assert (learner.C, learner.fit_intercept) == (0.1, True)


def test_the_targets_labels_are_never_used(pacda, predict):
    found = []
    for target in (TARGET, LATER, LATER.assign(outcome=LATER.outcome[::-1].to_numpy())):
        write(target=target)
        pacda(*FIT, "--label", -1)
        found.append(predict().score.tolist())
    assert found[0] == found[1] == found[2]


def test_predict_keeps_order_labels_and_columns(pacda, predict):
    write(SOURCE.replace({"kept": "+1", "lost": "=bad()"}))
    pacda(*FIT)
    odd = TARGET.assign(colour="never seen", price=np.nan, ref=[f"{k:03}" for k in range(60)])[::-1]
    odd.to_csv("odd", index=False)
    pacda("predict", "m", "odd", "--keep", "REF", "-o", "out/p.csv")
    written = pd.read_csv("out/p.csv", dtype=str)
    assert (list(written), written.ref.tolist()) == (["ref", "prediction", "score"], odd.ref.tolist())
    assert written.prediction.tolist() == [
        {"+1": "+1", "=bad()": "'=bad()"}[label] for label in library.load("m").predict(odd)
    ]
    odd.drop(columns="size").to_csv("odd", index=False)
    assert "lacks columns that the model needs: size" in pacda("predict", "m", "odd", status=2).stderr


def test_score_matches_scikit_learn_with_three_classes(pacda, predict):
    source, later = (frame.assign(outcome=frame.outcome.where(frame["size"] < 1.3, "big")) for frame in (SOURCE, LATER))
    write(source, later)
    pacda(*FIT, "--label", "outcome")
    found, predicted = json.loads(pacda("score", "m", "t", "--format", "json").stdout), predict().prediction
    wrong = (predicted != later.outcome).sum()
    assert (found["error"], found["n"], wrong < 25) == (wrong / 60, 60, True)
    assert found["balanced_error"] == pytest.approx(1 - balanced_accuracy_score(later.outcome, predicted))
    assert found["confusion"] == confusion_matrix(later.outcome, predicted).tolist()
    assert stats.binom.cdf(wrong, 60, found["interval"][1]) == pytest.approx(0.025)
    assert "none of the model's classes" in pacda("certify", "m", "s", "--class", "huge", status=2).stderr


def test_a_weight_column_counts_rows(pacda, predict):
    write(SOURCE.assign(w=np.where(SOURCE.outcome == "lost", 1000, 0.01)))
    pacda(*FIT, "--label", "outcome", "--weight", "w")
    assert (predict().prediction == "lost").mean() > 0.9


@pytest.mark.parametrize("other", ["maybe", "yes"])
def test_a_class_weight_goes_to_the_class_that_it_names(pacda, other):
    write(SOURCE.assign(outcome=np.where(SOURCE.outcome == "lost", "no", other)))
    pacda(*FIT, "--set", "class_weight={no: 1000}")
    assert library.load("m").estimator.best_estimator_.class_weight == {sorted(["no", other]).index("no"): 1000}


@pytest.mark.parametrize(("flags", "n_source"), [([], None), (["--holdout", 0.25], 20), (["--select", "bound"], 40)])
def test_only_held_out_or_new_rows_give_a_guarantee(pacda, flags, n_source):
    def certify(*files):
        found = json.loads(pacda("certify", "m", *files, "--format", "json").stdout)
        return {bound["guarantee"] for bound in found["bounds"].values()}, found["quantities"]["n_source"]

    write()
    pacda(*FIT, *flags)
    assert certify("s", "t", "--beta=2") == ({bool(n_source)}, n_source or 80)
    customers(50, 2).to_csv("new", index=False)
    assert (certify("new"), certify("new", "--fresh")) == (({False}, 50), ({True}, 50))


@pytest.mark.slow
def test_held_out_rows_do_not_reach_the_preprocessing(pacda):
    write()
    pacda(*FIT, "--holdout", 0.5)
    before = library.load("m")
    seen = np.isin(np.arange(80), split_groups(np.zeros(80), 0.5, 0)[0])
    write(SOURCE.assign(size=SOURCE["size"].where(seen, 99), note=SOURCE.note.where(seen, "a leak")))
    pacda(*FIT, "--holdout", 0.5)
    assert (library.load("m").transform("t") != before.transform("t")).nnz == 0


@pytest.mark.parametrize(
    ("source", "target", "flags", "message"),
    [
        (SOURCE.assign(outcome="kept"), TARGET, [], "only the class 'kept'. Add rows"),
        (SOURCE, TARGET.add_prefix("other "), ["--label", "outcome"], "no column in common; give"),
        (SOURCE[:0], TARGET, [], "no rows of data; export it again"),
        (SOURCE, TARGET.assign(size=np.inf), [], "line 2, column 'size': the value is infinite; give"),
        (TARGET, SOURCE, [], "Are the files swapped"),
        (TARGET, SOURCE, ["--label", "outcome"], "Are the files swapped"),
        (LATER.assign(outcome=""), SOURCE, ["--label", "outcome"], "Are the files swapped"),
        (SOURCE, TARGET, ["--label", "outcom"], "did you mean 'outcome'"),
        (SOURCE, TARGET, ["--label", "size"], "holds no classes"),
        (
            SOURCE.assign(outcome=["kpet", *SOURCE.outcome[1:]]),
            TARGET,
            [],
            "line 2, column 'outcome': this is the only row",
        ),
        (SOURCE, TARGET, ["--set", "gama=1"], "did you mean 'gamma'"),
        (SOURCE, TARGET, ["-o", "s"], "is one of the inputs"),
    ],
)
def test_a_failed_fit_says_what_to_do_and_keeps_the_old_model(pacda, source, target, flags, message):
    write(source, target)
    Path("m").write_text("the old model")
    assert message in pacda(*FIT, *flags, status=2).stderr
    assert Path("m").read_text() == "the old model"


@pytest.mark.parametrize("algorithm", ["pbda", "PBGD3", "SVM", "DASVM", "CODA"])
def test_every_algorithm_fits_sparse_files(pacda, algorithm):
    X, y, X_target, y_target = reviews(m=200, d=600)
    write_svmlight("s", X.toarray(), y)
    write_svmlight("t", X_target.toarray(), y_target)
    pacda("fit", "s", "t", "-o", "m", "--algorithm", algorithm, *["--set=gamma=1e-4"] * (algorithm == "CODA"))
    assert json.loads(pacda("score", "m", "t", "--format", "json").stdout)["error"] < 0.42


def test_the_files_task_reads_tables_and_configs_in_any_dress(pacda):
    text = (
        "task: {name: files, source: s, target: t, label: outcome, text: note}\nalgorithm: {name: DALC, select: none}\n"
    )
    write(target=LATER)
    Path("c.yaml").write_text(text)
    pacda("run", "c.yaml", "--out", "clean")
    DRESSES["decimal commas"](SOURCE, "s")
    DRESSES["xlsx"](LATER, "t")
    Path("c.yaml").write_bytes(f"# café\n{text}".replace("\n", "\r\n").encode("utf-16"))
    pacda("run", "c.yaml", "--out", "dressed")
    [clean], [dressed] = records("clean/c").values(), records("dressed/c").values()
    assert clean["checksums"]["inputs"] == dressed["checksums"]["inputs"]
    assert clean["error"] == dressed["error"] < 0.3


def test_wine_and_office_caltech(pacda, table):
    X, y, X_target, y_target = shifted()
    for folder in ("wine_quality", "office_caltech_surf"):
        Path("data", folder).mkdir(parents=True)
    for colour, domain, rows, labels in (("red", "dslr", X, y), ("white", "webcam", X_target, y_target)):
        np.savetxt(
            f"data/wine_quality/winequality-{colour}.csv",
            np.c_[rows, 5.5 + labels * np.resize([0.5, 0.5, 1.5], len(labels))],
            delimiter=",",
        )
        classes = np.where(rows[:, 0] > 1.2, 3, 1.5 + labels / 2)
        scipy_io.savemat(
            f"data/office_caltech_surf/{domain}_SURF_L10.mat",
            {"fts": np.c_[rows + 5, 100 + 0 * labels], "labels": classes},
        )
    for name, pair in (("wine", "red->white"), ("office_caltech", "dslr->webcam")):
        pacda(
            "run",
            name,
            f"--set=task.pairs={pair}",
            "--set=algorithms={name: DALC, select: none, params: {fit_intercept: true}}",
        )
        assert table()[name]["average"]["DALC"] < 0.4


@pytest.mark.slow
def test_the_default_is_autoadapt_and_a_holdout_makes_it_certifiable(pacda):
    write(customers(300, 0), customers(200, 1).drop(columns="outcome"))
    for flags, guarantee, n_source in (([], False, 300), (["--holdout=0.4"], True, 120)):
        assert "Method    AutoAdapt" in pacda("fit", "s", "t", "--text=note", "-o", "m", *flags).stdout
        found = json.loads(pacda("certify", "m", "s", "t", "--beta=estimate", "--format=json").stdout)
        assert (found["bounds"]["source_gibbs_risk"]["guarantee"], found["quantities"]["n_source"]) == (
            guarantee,
            n_source,
        )
        assert found["quantities"]["beta_estimate"] >= 1


@pytest.mark.parametrize("flags", [[], ["--algorithm=PBGD3"]])
@pytest.mark.slow
def test_several_sources_may_differ_in_dress_and_in_classes(pacda, predict, flags):
    write()
    far = customers(80, 2).assign(outcome=lambda frame: frame.outcome.where(frame.index % 4 > 0, "unsure"))
    far.to_csv("b", index=False)
    assert pacda("fit", "s", "b", "t", "--text=note", "-o", "m", *flags).stdout.count("of the weight") == 2
    expected = predict()
    assert "unsure" in library.load("m").classes_
    far[far.columns[::-1]].rename(columns=str.upper).to_csv("b", index=False, sep=";", decimal=",")
    pacda("fit", "s", "b", "t", "--text=note", "-o", "m", *flags)
    pd.testing.assert_frame_equal(predict(), expected)
    assert "t has no labels in 'outcome'" in pacda("fit", "s", "t", "t", "-o", "m", status=2).stderr


@pytest.mark.slow
def test_target_labels_count_only_through_their_option(pacda, predict):
    def fitted(target, *flags):
        write(target=target)
        pacda("fit", "s", "t", "--label=outcome", "-o", "m", *flags)
        return predict().score.tolist()

    LATER[:20].to_csv("few", index=False)
    assert fitted(TARGET) == fitted(LATER) != fitted(LATER, "--target-labels=few")
    assert fitted(LATER, *QUICK) != fitted(LATER, *QUICK, "--target-labels=few")
    write()
    LATER.assign(outcome="maybe").to_csv("few", index=False)
    assert "line 2: no source has the label 'maybe'" in pacda(*FIT, "--target-labels=few", status=2).stderr


def test_stated_shares_reach_the_model(pacda):
    write()
    first, second = sorted(set(SOURCE.outcome))
    for text in (f"{second.upper()}=20%", f"{first}=0.8, {second}=.2"):
        pacda("fit", "s", "t", "-o", "m", "--target-shares", text)
        np.testing.assert_allclose(library.load("m").estimator.target_shares_, [0.8, 0.2])
    for text, message in (
        ("0.2", "each class once"),
        ("maybe=0.2", "one share for each"),
        (f"{first}=20", "add up to 20"),
    ):
        assert message in pacda("fit", "s", "t", "-o", "m", "--target-shares", text, status=2).stderr
