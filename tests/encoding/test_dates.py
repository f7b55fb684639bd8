from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from tables import QUICK, fit, orders, said

from pacda.io.times import to_date, to_seconds

SOURCE, TARGET = (orders(300, seed)[["amount", "day", "wait", "label"]] for seed in (0, 1))


DATES = """2021-03-04 17:05|2021-03-04T17:05:00Z|2021-03-04T17:05:00.000+09:00|2021/3/4 17:05|2021.03.04 17:05
04/03/2021 17:05|4.3.21 17:05|4. 3. 2021 17:05|04-03-2021, 5:05 PM|17:05 04/03/2021|4 March 2021 at 5:05pm
Thursday, March 4th, 2021 17:05|04-MAR-21 17:05|Thu Mar  4 17:05:00 2021|Thu, 04 Mar 2021 17:05:00 GMT|20210304T170500
04/Mar/2021:17:05:00 +0100|2021-03-04 17:05:00 EST|2021年3月4日 17:05|2021년 3월 4일 17:05|2021-Mar-04 17:05"""
DURATIONS = """26:30|26:30:00|1 day, 2:30:00|1 days 02:30:00.000|1.02:30:00|P1DT2H30M|PT26.5H|P0DT26H30M0S|1d 2h 30m
26h30min|1 day, 2 hours and 30 minutes|1590 mins|26,5 h|95400s"""


@pytest.mark.parametrize("text", DATES.replace("\n", "|").split("|"))
def test_spellings_of_a_date(text):
    assert to_date(text) == datetime(2021, 3, 4, 17, 5)


@pytest.mark.parametrize("text", ["2021-03", "2021/03", "03/2021", "March 2021", "20210301", "01Mar2021", "1/3/21"])
def test_spellings_of_a_month(text):
    assert to_date(text) == datetime(2021, 3, 1)


@pytest.mark.parametrize(
    "text", ["May", "May 5", "market 2021", "2021", "2021.03", "18-35", "10.0.0.1", "2021-02-30", "12:30", "555-12-34"]
)
def test_what_is_no_date(text):
    assert to_date(text) is to_date(text, day_first=False) is None


@pytest.mark.parametrize("text", DURATIONS.replace("\n", "|").split("|"))
def test_spellings_of_a_duration(text):
    assert to_seconds(text) == 26.5 * 3600


def test_signs_clocks_and_what_is_no_duration():
    assert set(map(to_seconds, ["-1:30", "-1 days +22:30:00", "-PT90M", "-1h 30m"])) == {-5400}
    assert list(map(to_seconds, ["12:30 AM", "12:30 PM", "2:30 pm"])) == [1800, 45_000, 52_200]
    assert set(map(to_seconds, ["12", "3 apples", "P1M", "p", "2 months", "1:2"])) == {None}


@pytest.fixture(scope="module")
def typed():
    return fit(SOURCE, TARGET, **QUICK)


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%a %d %b %Y %H:%M:%S", "%Y-%m-%dT%H:%M+02:00"]
)
def test_the_spelling_changes_no_score(typed, spelling):
    def spelled(frame):
        return frame.assign(day=frame.day.dt.strftime(spelling), wait=frame.wait.map(pd.Timedelta.isoformat))

    expected = typed.decision_function(TARGET)
    np.testing.assert_allclose(typed.decision_function(spelled(TARGET)), expected)
    np.testing.assert_allclose(fit(spelled(SOURCE), TARGET, **QUICK).decision_function(TARGET), expected)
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
    broken = TARGET.assign(day=["2021-02-30", "0000-00-00", *TARGET.day[2:].astype(str)])
    model = fit(SOURCE, broken, **QUICK)
    assert "row 1, column 'day': '2021-02-30' is not a date like the others. Taken as missing" in said(model)
    assert np.mean(model.predict(broken) == typed.predict(TARGET)) > 0.97
    with pytest.raises(ValueError, match="'soon' is not a date"):
        model.predict(TARGET.assign(day="soon"))


def test_a_doubt_about_day_and_month_is_said_once(pacda):
    for name, frame in (("s", SOURCE), ("t", TARGET.drop(columns="label"))):
        early = frame[frame.day.dt.day <= 12]
        early.assign(day=early.day.dt.strftime("%d/%m/%Y")).to_csv(name, index=False)
    command = "fit", "s", "t", "-o", "m", "--algorithm=PBGD3", "--set=omega=1"
    assert pacda(*command).stderr.count("s, column 'day': no date shows whether the day or the month") == 1
    assert "categories: day" in pacda(*command, "--categorical=day").stdout
    assert "day" not in pacda(*command, "--drop=day").output
