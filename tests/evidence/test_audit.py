"""`pacda audit`, on files whose every label is known to the test."""

import csv
import json
import warnings
from functools import cache
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs, write_svmlight
from scipy.stats import binom

import pacda as library
from pacda.bounds.exact import binomial, hypergeometric, spent
from pacda.core.errors import UserError
from pacda.core.groups import split_groups

QUICK = {"algorithm": "PBGD3", "params": {"omega": 1}}
DELTA = 0.2


def frame(n, seed, shares=(0.5, 0.5)):
    X, y = blobs(shares, seed, n, apart=0.6)
    return pd.DataFrame(X[:, :3].round(3), columns=list("abc")).assign(y=np.array(["no", "yes", "maybe"])[y])


@cache
def fitted(n_classes):
    """A feeble learner, so that it often disagrees with the source-only model."""
    source, target = (frame(n, seed, [1 / n_classes] * n_classes) for n, seed in ((60, 0), (400, 1)))
    with warnings.catch_warnings(action="ignore", category=library.AdaptationWarning):
        return library.fit(source, target.drop(columns="y"), algorithm="PBGD3", params={"omega": 0.01}), target


class Auditor:
    """A user with the files `m` and `t.csv`, who labels without a mistake."""

    def __init__(self, pacda, model, target):
        self.pacda, self.truth = pacda, target.y.to_numpy()
        library.save(model, "m")
        target.to_csv("t.csv", index=False)
        self.wrong = model.predict(target) != self.truth
        self.source_only = model.classes_[model.baseline.predict(model.transform(target))]
        self.gain = np.mean(self.source_only != self.truth) - self.wrong.mean()

    def fill(self, name, rows, *flags):
        self.pacda("audit", "m", "t.csv", "--rows", rows, "-o", name, *flags)
        sheet = pd.read_csv(name)
        assert sheet.y.isna().all()
        (sheet := sheet.assign(y=self.truth[sheet.row - 1])).to_csv(name, index=False)
        return sheet

    def result(self, *arguments):
        return json.loads(self.pacda("audit", "m", "t.csv", "--format=json", "--labels", *arguments).stdout)


@pytest.fixture
def user(pacda):
    return Auditor(pacda, *fitted(2))


@pytest.mark.parametrize(("errors", "n", "N"), [(0, 10, 50), (3, 20, 90), (7, 7, 30), (2, 12, 12), (0, 0, 5)])
def test_the_bound_on_a_file_is_the_last_count_that_chance_allows(errors, n, N):
    def chance(K):
        return sum(comb(K, k) * comb(N - K, n - k) for k in range(errors + 1)) / comb(N, n)

    assert hypergeometric(errors, n, N, 0.03) == max(K for K in range(N + 1) if chance(K) > 0.03) / N


def test_the_binomial_bound():
    assert binom.cdf(98, 500, bound := binomial(98, 500)) == pytest.approx(0.05)
    assert (round(bound, 3), binomial(4, 4)) == (0.228, 1)


@pytest.mark.parametrize("risk", [0.1, 0.5])
def test_the_best_strategy_for_choosing_sizes_and_stopping_fails_less_often_than_delta(risk):
    def worst(level, sizes):
        """By backward induction: for each count of errors so far, the highest chance of ever getting a false bound."""
        n = sum(sizes)
        fails = binom.cdf(np.arange(n + 1), n, risk) <= level(sizes, n, DELTA)
        futures = [
            np.correlate(worst(level, [*sizes, more]), binom.pmf(np.arange(more + 1), more, risk))
            for more in ((5, 30, 200) if len(sizes) < 5 else ())
        ]
        return np.max([fails, *futures], axis=0)

    first = binom.pmf(np.arange(31), 30, risk)
    assert first @ worst(spent, [30]) <= DELTA < first @ worst(lambda sizes, n, delta: delta, [30])
    assert spent([9], 9, 1) + sum(spent([9] * k, 9, 1) for k in range(2, 999)) + 10 * spent([4, 5], 9, 1) <= 1


@pytest.mark.slow
def test_a_user_who_adds_sheets_until_the_result_pleases_keeps_the_confidence(user):
    for seed in range(60):
        user.fill(f"{seed}.csv", 25, "--seed", seed)

    random, misled = np.random.default_rng(0), []
    for _ in range(25):
        names = [f"{seed}.csv" for seed in random.permutation(60)[:5]]
        looks = [user.result(*names[:k], "--delta", DELTA) for k in range(1, 6)]
        uncorrected = [hypergeometric(round(each["error"] * each["n"]), each["n"], 400, DELTA) for each in looks]
        misled.append(np.less([min(each["upper_bound"] for each in looks), min(uncorrected)], user.wrong.mean()))
    assert np.mean(misled, axis=0)[0] <= DELTA < np.mean(misled, axis=0)[1]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.slow
def test_every_interval_covers(pacda, n_classes):
    user, misses, widths = Auditor(pacda, *fitted(n_classes)), [], []
    for seed in range(10):
        compared = user.fill("c.csv", 15, "--compare", "--seed", seed)
        assert (user.source_only != fitted(n_classes)[0].predict("t.csv"))[compared.row - 1].all()
        user.fill("r.csv", 80, "--seed", seed)
        gain, found = user.result("c.csv", "--delta", DELTA), user.result("r.csv", "--delta", DELTA)
        assert (gain["guarantee"], gain["error"], gain["upper_bound"], gain["shares"]) == (True, None, None, {})
        pairs = [(each["gain"]["interval"], user.gain) for each in (gain, found)]
        pairs += [(found["shares"]["yes"]["interval"], np.mean(user.truth == "yes"))]
        misses.append([not low <= truth <= high for (low, high), truth in pairs])
        widths.append([high - low for (low, high), _ in pairs])
    assert (np.mean(misses, axis=0) <= DELTA).all()
    assert np.mean(widths, axis=0)[0] < np.mean(widths, axis=0)[1]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_labelling_every_row_gives_the_truth(pacda, n_classes):
    user = Auditor(pacda, *fitted(n_classes))
    user.fill("all.csv", 1000)
    found = user.result("all.csv")
    assert [found["error"], found["upper_bound"]] == pytest.approx([user.wrong.mean()] * 2)
    assert [found["gain"]["value"], *found["gain"]["interval"]] == pytest.approx([user.gain] * 3)
    assert found["gain"]["verdict"] == ("helped" if user.gain > 0 else "harmed")


def test_the_outlook_comes_true_and_a_further_sheet_has_only_new_rows(user, pacda):
    outlook = json.loads(pacda("audit", "m", "t.csv", "--rows=100", "-o", "a.csv", "--format=json").stdout)["outlook"]
    first = pd.read_csv("a.csv").assign(y=lambda sheet: fitted(2)[0].predict(sheet))
    first.assign(y=first.y.mask(first.index < 10)).to_csv("a.csv", index=False)
    assert {"errors": 10, "upper_bound": user.result("a.csv")["upper_bound"]} in outlook

    first, second = user.fill("a.csv", 100), user.fill("b.csv", 200, "--labels", "a.csv")
    both, rows = user.result("b.csv", "a.csv", "a.csv"), np.r_[first.row, second.row] - 1
    assert both["n"] == len(set(rows)) == len(rows)
    assert both["upper_bound"] == hypergeometric(user.wrong[rows].sum(), len(rows), 400, 0.05 / 16)
    assert user.result("b.csv")["n_blank"] == 100  # the first cannot be withheld


@pytest.mark.parametrize("flags", [[], ["--compare"]])
def test_blank_deleted_and_mistyped_rows_count_against_the_model(user, flags):
    sheet = user.fill("a.csv", 20, *flags)
    honest, wrong = user.result("a.csv"), user.wrong[sheet.row - 1]
    for hiding in (sheet.assign(y=sheet.y.mask(wrong)), sheet[~wrong], sheet.assign(y=sheet.y.mask(wrong, "yse"))):
        hiding.to_csv("a.csv", index=False)
        found = user.result("a.csv")
        assert (found["n"], found["n_blank"], found["upper_bound"]) == (20, wrong.sum(), honest["upper_bound"])
        assert found["gain"]["interval"][0] == honest["gain"]["interval"][0]
        assert found["gain"]["interval"][1] >= honest["gain"]["interval"][1]


def test_a_sheet_survives_a_spreadsheet_and_rows_added_to_it_are_not_used(user):
    sheet, expected = user.fill("a.csv", 50), user.result("a.csv")
    edited = sheet.sort_values("b").round(1).iloc[:, ::-1].assign(y=lambda rows: rows.y.str.upper(), remark="")
    edited.to_csv("b.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    edited.to_excel("b.xlsx", index=False)
    assert user.result("b.csv") == user.result("b.xlsx") == expected
    assert json.loads(json.dumps(library.audit(*fitted(2), labels=edited).as_dict())) == expected

    extra = fitted(2)[1].assign(row=np.arange(1, 401)).drop(sheet.row - 1)[:9]
    pd.concat([sheet, extra]).to_csv("b.csv", index=False)
    assert user.result("b.csv")["upper_bound"] == expected["upper_bound"]


@pytest.mark.slow
def test_text_stays_text_and_a_column_may_be_called_row(pacda):
    def dressed(rows):
        return rows.rename(columns={"a": "row"}).assign(**{"=c": np.where(rows.y == "yes", "=1+1", "@home")})

    source, target = dressed(frame(60, 0)), dressed(frame(80, 1))
    model = library.fit(source, target, label="y", **QUICK)
    sheet = library.audit(model, target, rows=30, output="a.csv")
    header, *rows = csv.reader(Path("a.csv").read_text("utf-8").splitlines())
    assert header == ["row", "row (kept)", "b", "c", "'=c", "y", "audit_sheet"]
    assert {row[4] for row in rows} == {"'=1+1", "'@home"}

    known = target.iloc[sheet.row - 1]
    pd.read_csv("a.csv").assign(y=known.y.to_numpy()).to_csv("a.csv", index=False)
    models = [library.fit(source, target, label="y", target_labels=each) for each in ("a.csv", known)]
    assert len({each.ledger[-1].fingerprint for each in models}) == 1


@pytest.mark.parametrize("kind", ["svmlight", "no header"])
def test_files_without_names_for_their_columns(pacda, kind):
    (X, y), (X_target, truth) = blobs([0.5, 0.5], 0, 60), blobs([0.5, 0.5], 1, 90)
    if kind == "svmlight":
        write_svmlight("s", X, y)
        write_svmlight("t", X_target, 0 * truth)
    else:
        np.savetxt("s", np.c_[y, X], delimiter=",")
        np.savetxt("t", X_target, delimiter=",")
    model = library.fit("s", "t", **QUICK)
    label = (sheet := library.audit(model, "t", rows=30)).attrs["label"]
    sheet.assign(**{label: truth[sheet.row - 1], "remark": "ok"}).iloc[:, ::-1].to_csv("a.csv", index=False)
    assert library.audit(model, "t", labels="a.csv").error == np.mean((model.predict("t") != truth)[sheet.row - 1])
    pacda("fit", "s", "t", "--target-labels=a.csv", "--algorithm=PBGD3", "--set=omega=[1,2]", "-o", "m")
    assert len(library.load("m").ledger[-1]) == 30


def test_a_sheet_for_another_file_or_model_and_learned_rows_get_no_guarantee(user, pacda):
    sheet, (model, target), source = user.fill("a.csv", 50), fitted(2), frame(60, 0)
    taught = library.fit(source, target, label="y", target_labels="a.csv")
    for other, rows, reason in ((model, target[::-1], "another file"), (taught, target, "another model")):
        found = library.audit(other, rows, labels="a.csv")
        assert (found.guarantee, found.upper_bound, reason in str(found)) == (False, None, True)
        assert reason in library.certify(other, source, None, rows, target_labels=sheet[:9]).headlines["target"].text
    target[::-1].to_csv("other.csv", index=False)
    assert "No guarantee" in pacda("audit", "m", "other.csv", "--labels=a.csv", status=1).stdout
    with pytest.raises(UserError, match="no sample of this target"):
        library.fit(source, "other.csv", label="y", target_labels="a.csv")
    own = library.audit(model, source, rows=20).assign(y=lambda rows: source.y.to_numpy()[rows.row - 1])
    assert not library.audit(model, source, labels=own).guarantee
    assert set(library.audit(taught, target, rows=400).row) == set(range(1, 401)) - set(sheet.row)


@pytest.mark.slow
def test_a_bound_for_new_rows_needs_rows_that_the_model_never_saw():
    def audited(model, rows, n, **options):
        sheet = library.audit(model, rows, rows=n).assign(y=lambda drawn: rows.y.to_numpy()[drawn.row - 1])
        return library.audit(model, rows, labels=sheet, delta=DELTA, **options)

    model, target = fitted(2)
    assert audited(model, target, 50).new_rows_bound is None
    assert "--fresh" in str(audited(model, frame(40, 3), 40))
    risk = 1 - model.score(frame(20_000, 2))
    found = [audited(model, frame(40, seed), 40, fresh=True) for seed in range(3, 33)]
    assert np.mean([each.new_rows_bound < risk for each in found]) <= DELTA
    assert np.mean([each.upper_bound < risk for each in found]) > DELTA  # which is about those 40 rows only

    assert (
        audited(library.fit(frame(60, 0), target, label="y", holdout=0.5, **QUICK), target, 50).new_rows_bound is None
    )
    held = library.fit(frame(300, 0), target, label="y", holdout=0.5)
    wrong = (held.predict(target) != target.y)[split_groups(np.zeros(400), 0.5, 0)[1]]
    assert audited(held, target, 400).new_rows_bound == binomial(wrong.sum(), 200, DELTA / 2)

    coarse = library.fit(frame(200, 0).round(), target.round(), label="y", **QUICK)
    assert "--fresh" in str(audited(coarse, frame(90, 2).round(), 50))
    assert audited(coarse, frame(90, 2).round(), 50, fresh=True).new_rows_bound


def test_a_sheet_from_compare_is_no_sample(user, pacda):
    user.fill("c.csv", 20, "--compare")
    frame(60, 0).to_csv("s.csv", index=False)
    fit, certify = ["fit", "s.csv", "t.csv", "--label=y", "-o", "n"], ["certify", "m", "s.csv", "t.csv"]
    for command in ([*fit, "--target-labels"], [*certify, "--target-labels"], ["score", "m"]):
        assert "no random sample" in pacda(*command, "c.csv", status=2).stderr


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sheet: sheet.drop(columns="audit_sheet"), "no column 'audit_sheet'"),
        (lambda sheet: sheet.assign(audit_sheet="mine"), "is not what `pacda audit` wrote"),
        (lambda sheet: sheet.assign(y=None), "no labels yet"),
        (lambda sheet: sheet.assign(row=sheet.row - 0.5), "not the number of a row"),
        (lambda sheet: sheet.assign(row=sheet.row + 400), "has no row"),
        (lambda sheet: sheet.assign(row=sheet.row.to_numpy()[::-1]), "sorted without the rest"),
        (lambda sheet: pd.concat([sheet, sheet.assign(y="no")]), "already has another label"),
    ],
)
def test_a_damaged_sheet_is_named(user, edit, message):
    with pytest.raises(UserError, match=message):
        library.audit(*fitted(2), labels=edit(user.fill("a.csv", 20)))


@pytest.mark.parametrize("damage", [bytes, lambda content: content[99:], lambda content: b"\0" + content])
def test_no_file_is_lost_to_a_repeated_command(user, pacda, damage):
    user.fill("a.csv", 20)
    for name in ("a.csv.1", "a.csv.2"):
        Path("a.csv").write_bytes(content := damage(Path("a.csv").read_bytes()) + name.encode())
        assert f"copied to {name}" in pacda("audit", "m", "t.csv", "--rows=20", "-o", "a.csv").stderr
        assert Path(name).read_bytes() == content
    assert "copied" not in pacda("audit", "m", "t.csv", "--rows=20", "-o", "a.csv").stderr


def test_a_sheet_in_another_place_keeps_its_checks(user, pacda):
    user.fill("a.csv", 40)[5:].to_csv("a.csv", index=False)
    frame(60, 7).to_csv("new.csv", index=False)
    assert "5 source rows have no label" in pacda("certify", "m", "a.csv", "--fresh").stdout
    for given, words in ((["t.csv", "--target-labels=new.csv"], "certify them in turn"), (["a.csv"], "is a sheet")):
        assert words in pacda("certify", "m", "new.csv", "--target-labels=a.csv", *given, status=2).stderr


@pytest.mark.slow
def test_certify_and_audit_give_one_number_and_every_sheet_counts(user, pacda):
    frame(60, 0).to_csv("s.csv", index=False)
    first, second = user.fill("a.csv", 40), user.fill("b.csv", 40, "--labels=a.csv")
    user.fill("c.csv", 25, "--seed=1").assign(y=lambda rows: rows.y.mask(rows.index < 3)).to_csv("c.csv", index=False)
    for sheets in (["a.csv"], ["b.csv"], ["a.csv", "b.csv"], ["a.csv", "b.csv", "c.csv"]):
        for given in (["--target-labels", *sheets], [f"--target-labels={name}" for name in sheets]):
            found = json.loads(pacda("certify", "m", "s.csv", "t.csv", "--format=json", *given).stdout)
            assert found["bounds"]["target_error"]["value"] == user.result(*sheets)["upper_bound"]

    frame(30, 5).to_csv("new.csv", index=False)
    given = [f"--target-labels={name}.csv" for name in ("a", "b", "a", "new", "./new")]
    said = pacda("fit", "s.csv", "t.csv", "--label=y", "-o", "n", *given).stdout
    assert f"{len(first) + len(second) + 30} labelled ones in a.csv, b.csv" in said


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_sheets_of_the_first_version_give_what_they_gave(is_saved_again):
    folder = Path(__file__).parents[1] / "formats" / "sheet-v1"
    library.save(library.load(folder / "model.pacda"), "m")
    model, sheets = "m" if is_saved_again else folder / "model.pacda", [folder / "first.csv", folder / "second.csv"]
    found = library.audit(model, folder / "target.csv", labels=sheets).as_dict()
    assert found.items() >= json.loads((folder / "figures.json").read_text()).items()
    assert library.certify(model, folder / "source.csv").bounds["source_error"].value == pytest.approx(0.279615166)
