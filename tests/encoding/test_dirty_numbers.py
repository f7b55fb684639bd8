import numpy as np
import pandas as pd
import pytest
from tables import QUICK, fit, people, said, source_only_error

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
