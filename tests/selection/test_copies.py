import numpy as np
import pandas as pd
import pytest
from samples import shifted
from scipy import sparse
from tables import QUICK, fit, people, said, source_only_error

from pacda import SVM, ReverseSearchCV
from pacda.core.groups import copy_groups, stratified_splits
from pacda.shift.density_ratio import domain_separability

X, y, X_TARGET, _ = shifted()
ORIGINAL = np.random.default_rng(0).permutation(np.repeat(np.arange(60), 4))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, lambda rows: pd.DataFrame(rows).astype(str)])
def test_copies_are_held_out_together(container):
    splits = list(stratified_splits(y[ORIGINAL], copy_groups(container(X[ORIGINAL])), 5, 0))
    assert sorted(np.concatenate([held_out for _, held_out in splits])) == list(range(240))
    for kept, held_out in splits:
        assert not set(ORIGINAL[kept]) & set(ORIGINAL[held_out])
        assert y[ORIGINAL][held_out].mean() == 0


def test_a_common_value_is_no_copy():
    rows = np.random.default_rng(0).integers(0, 2, (400, 2))
    assert len(set(copy_groups(rows))) == 400


def test_a_search_does_not_reward_memorising():
    noise = np.random.default_rng(1).permutation(y)
    search = ReverseSearchCV(SVM(kernel="rbf", gamma=100), {"C": [100]}, select="cv").fit(X[ORIGINAL], noise[ORIGINAL])
    assert search.best_risk_ > 0.3


def test_copies_are_no_shift():
    first, second = np.random.default_rng(0).standard_normal((2, 60, 80))
    assert domain_separability(first[ORIGINAL], second[ORIGINAL], 0) < 0.65


@pytest.mark.slow
def test_copies_change_neither_the_model_nor_its_stated_error():
    def sample(seed):
        rows = np.random.default_rng(seed).standard_normal((150, 12))
        return pd.DataFrame(rows[:, 1:]).add_prefix("x").assign(label=rows[:, 0] + rows[:, 1] > 0)

    source, target = sample(0), sample(1)
    once, repeated = fit(source, target), fit(pd.concat([source] * 5), target)
    assert "RBF" not in said(repeated)
    assert repeated.baseline.error == pytest.approx(once.baseline.error, abs=0.04)
    assert source_only_error(repeated, target) == pytest.approx(source_only_error(once, target), abs=0.03)


@pytest.mark.parametrize("rows", [[*range(100), 0], [*range(100)] * 2, [*range(100)] * 7])
@pytest.mark.parametrize("name", [int, "u{}@example.org".format])
def test_copies_do_not_hide_an_identifier(rows, name):
    source, target = (people(100, k).assign(who=[name(1000 * k + row) for row in range(100)]) for k in (0, 1))
    model = fit(source.iloc[rows], target, **QUICK)
    assert list(model.feature_names_in_) == ["height", "noise"]
    assert "Left out 'who'" in said(model)
