from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata, wilcoxon

from pacda.reporting.paired import compare_columns, holm, signed_rank_p


@given(st.lists(st.integers(-4, 4), min_size=1, max_size=9))
def test_p_is_the_share_of_sign_flips_at_least_as_extreme(thousandths):
    signed = np.array([value for value in thousandths if value])
    ranks = rankdata(np.abs(signed))
    flips = [abs(ranks @ signs) >= abs(ranks @ np.sign(signed)) for signs in product([-1, 1], repeat=len(signed))]
    base = np.linspace(0.1, 0.9, len(thousandths))
    assert signed_rank_p(base + np.array(thousandths) / 1000, base) == pytest.approx(np.mean(flips))


def test_p_matches_scipy_without_ties():
    a, b = np.random.default_rng(0).random((2, 40))
    assert signed_rank_p(a, b) == pytest.approx(wilcoxon(a, b, method="exact").pvalue)


def test_differences_that_floats_split_are_a_tie():
    assert 0.825 - 0.775 != 0.375 - 0.325
    # The ranks are 1.5, −1.5, 3 and 4. Ranks 1 and 2 would give 0.25 one way round and 0.375 the other.
    assert signed_rank_p([0.825, 0.325, 0.5, 0.6], [0.775, 0.375, 0.4, 0.4]) == 0.375
    assert signed_rank_p([0.775, 0.375, 0.5, 0.6], [0.825, 0.325, 0.4, 0.4]) == 0.375


def test_identical_columns_give_p_of_one():
    column = {str(task): 0.2 for task in range(20)}
    assert compare_columns({"a": column, "b": column}) == [("a", "b", 20, 0, 0, 1, 1)]


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.6, 0.7]) == [1, 1]
