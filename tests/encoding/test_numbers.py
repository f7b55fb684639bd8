"""Columns of dirty numbers, of dates and of durations."""

import numpy as np
import pandas as pd
import pytest
from tables import QUICK, fit, orders, people, said, source_only_error

import pacda

SOURCE, TARGET = people(400, 0), people(400, 1)


def spoiled(frame, values):
    return frame.assign(height=np.r_[values, frame.height[len(values) :]])


@pytest.fixture(scope="module")
def clean():
    return fit(SOURCE, TARGET)


@pytest.mark.parametrize(("sentinel", "side"), [(-999, "target"), (0, "source"), (99, "both"), (1e300, "source")])
def test_a_sentinel_is_named_and_costs_only_its_own_rows(clean, sentinel, side):
    source = SOURCE if side == "target" else spoiled(SOURCE, [sentinel] * 4)
    target = TARGET if side == "source" else spoiled(TARGET, [sentinel] * 4)
    model = fit(source, target)
    assert model.score(target) >= clean.score(TARGET) - 0.02 > 0.9
    assert f"column 'height': far from all other values: {sentinel:g} (4 times)" in said(model)


@pytest.mark.parametrize(
    "values",
    [[172], [172, -3, 1e6], [-999] * 120, [-999, 9999] * 5, list(100 * TARGET.height[:80])],
    ids=["one typo", "several", "a common code", "two codes", "a fifth in another unit"],
)
def test_dirt_leaves_the_other_rows_as_they_were(clean, values):
    model, rest = fit(SOURCE, spoiled(TARGET, values), **QUICK), TARGET[len(values) :]
    assert np.mean(model.predict(rest) == clean.predict(rest)) > 0.95
    assert "the target, row 1, column 'height'" in said(model)


def test_a_value_first_seen_in_predicting_has_a_bounded_effect(clean):
    assert abs(clean.transform(spoiled(TARGET, [1e12]))).max() < 100


@pytest.mark.parametrize("draw", ["lognormal", "pareto", "mostly zeros"])
@pytest.mark.slow
def test_a_real_heavy_tail_keeps_its_signal(draw):
    def sample(seed):
        random = np.random.default_rng(seed)
        amount = 1 + random.pareto(1.2, 1000) if draw == "pareto" else random.lognormal(0, 2, 1000)
        amount *= random.random(1000) < (0.3 if draw == "mostly zeros" else 1)
        return pd.DataFrame({"amount": amount, "label": amount > 7})

    source, target = sample(0), sample(1)
    model = fit(source, target)
    assert source_only_error(model, target) < target.label.mean() / 4
    assert (np.diff(model.transform(target.sort_values("amount"))[:, 0]) >= 0).all()


@pytest.mark.parametrize(
    ("factor", "words"), [(100, "100 times as large"), (1e-3, "1000 times as small"), (3.3, "3.3")]
)
def test_another_unit_is_a_warning_with_its_factor(factor, words):
    with pytest.warns(pacda.AdaptationWarning) as caught:
        pacda.fit(SOURCE, TARGET.assign(height=TARGET.height * factor), label="label", **QUICK)
    assert any(f"column 'height': its values are about {words}" in str(each.message) for each in caught)


def test_clean_and_merely_shifted_columns_get_no_notice(clean):
    assert "column" not in said(clean) + said(fit(SOURCE, TARGET.assign(noise=TARGET.noise * 1.5 + 1), **QUICK))


def test_codes_are_categories_when_named():
    source, target = (each.assign(plan=np.arange(400) % 3, label=np.arange(400) % 3 == 1) for each in (SOURCE, TARGET))
    assert fit(source, target, **QUICK).score(target) < 0.7
    model = fit(source, target, categorical="plan", drop=["noise"], **QUICK)
    assert (model.score(target), list(model.feature_names_in_)) == (1, ["height", "plan"])


@pytest.mark.parametrize("label", [SOURCE.height, (100 * SOURCE.height).round()])
def test_a_continuous_label_is_called_that(label):
    with pytest.raises(ValueError, match=r"looks continuous\. pacda classifies"):
        fit(SOURCE.assign(label=label), TARGET)


ORDERS, NEW_ORDERS = (orders(300, seed)[["amount", "day", "wait", "label"]] for seed in (0, 1))


@pytest.fixture(scope="module")
def typed():
    return fit(ORDERS, NEW_ORDERS, **QUICK)


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%a %d %b %Y %H:%M:%S", "%Y-%m-%dT%H:%M+02:00"]
)
def test_the_spelling_changes_no_score(typed, spelling):
    def spelled(frame):
        return frame.assign(day=frame.day.dt.strftime(spelling), wait=frame.wait.map(pd.Timedelta.isoformat))

    expected = typed.decision_function(NEW_ORDERS)
    np.testing.assert_allclose(typed.decision_function(spelled(NEW_ORDERS)), expected)
    np.testing.assert_allclose(fit(spelled(ORDERS), NEW_ORDERS, **QUICK).decision_function(NEW_ORDERS), expected)
    assert "durations: wait; dates: day" in typed.report_


@pytest.mark.parametrize(
    "rule",
    [lambda day: day.day_of_week > 4, lambda day: day.hour < 6, lambda day: day.month < 4],
    ids=["day", "hour", "month"],
)
def test_what_recurs_carries_over_to_a_later_year_and_is_no_shift(rule):
    source, target = (orders(400, year, f"{year}-01-01", 365)[["amount", "day"]] for year in (2021, 2023))
    source, target = (frame.assign(label=rule(frame.day.dt)) for frame in (source, target))
    model = fit(source, target, **QUICK)
    assert model.score(target) > 0.97
    assert "Shift     little" in model.report_


def test_a_period_that_only_the_source_has_is_no_feature():
    model = fit(orders(300, 0, days=150), orders(300, 1, "2021-07-01", 150), drop="note", **QUICK)
    made = [name for name in model.get_feature_names_out() if name.startswith("day")]
    assert "day is a Sunday" in made
    assert all(name.startswith(("day is a ", "day is from ")) for name in made)


def test_a_period_that_both_have_is_a_feature_despite_sentinels():
    source, target = (orders(300, k, f"{1950 + 8 * k}-01-01", 40 * 365)[["day"]] for k in (0, 1))
    source, target = (frame.assign(label=frame.day.dt.year < 1975).astype({"day": str}) for frame in (source, target))
    for frame in (source, target):
        frame.loc[:3, "day"] = ["9999-12-31", "0001-01-01"] * 2
    assert fit(source, target, **QUICK).score(target) > 0.9


def test_a_broken_date_is_missing_and_named(typed):
    broken = NEW_ORDERS.assign(day=["2021-02-30", "0000-00-00", *NEW_ORDERS.day[2:].astype(str)])
    model = fit(ORDERS, broken, **QUICK)
    assert "row 1, column 'day': '2021-02-30' is not a date like the others. Taken as missing" in said(model)
    assert np.mean(model.predict(broken) == typed.predict(NEW_ORDERS)) > 0.97
    with pytest.raises(ValueError, match="'soon' is not a date"):
        model.predict(NEW_ORDERS.assign(day="soon"))


def test_a_doubt_about_day_and_month_is_said_once(pacda):
    for name, frame in (("s", ORDERS), ("t", NEW_ORDERS.drop(columns="label"))):
        early = frame[frame.day.dt.day <= 12]
        early.assign(day=early.day.dt.strftime("%d/%m/%Y")).to_csv(name, index=False)
    command = "fit", "s", "t", "-o", "m", "--algorithm=PBGD3", "--set=omega=1"
    assert pacda(*command).stderr.count("s, column 'day': no date shows whether the day or the month") == 1
    assert "categories: day" in pacda(*command, "--categorical=day").stdout
    assert "day" not in pacda(*command, "--drop=day").output
