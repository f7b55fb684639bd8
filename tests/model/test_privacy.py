"""What a model file and a page of `check` give away, and model files that must be refused."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from tables import QUICK, fit, said

import pacda as library
from pacda.core.errors import UserError

FORMATS = Path(__file__).parents[1] / "formats"


def ring(n, seed):
    rows = pd.DataFrame(np.random.default_rng(seed).standard_normal((n, 3)), columns=list("abc"))
    return rows.assign(label=rows.a**2 + rows.b**2 > 1.4)


def arrays(path):
    with zipfile.ZipFile(path) as archive:
        return {name: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")}


def test_a_default_model_holds_no_row_even_with_a_kernel():
    source, target = ring(300, 0), ring(300, 1)
    library.save(model := fit(source, target), "m")
    assert "RBF" in said(model)
    rows = model.estimator.features_.transform(model.transform(pd.concat([source, target])))
    assert cdist(model.estimator.landmarks_.rows, rows).min() > 1e-3
    for array in arrays("m").values():
        if not np.array_equal(array, model.reference.probabilities):
            assert array.dtype.kind != "f" or len(array) not in (64, 300, 600)
    assert (np.diff(model.reference.probabilities[:, 1]) >= 0).all()  # so they tell nothing of the rows' order


def test_the_ledger_tells_neither_labels_nor_order():
    source, target = ring(100, 0), ring(100, 1)
    relabelled = source.assign(label=~source.label)[::-1]
    for ours, theirs in zip(*(fit(each, target, **QUICK).ledger for each in (source, relabelled)), strict=True):
        np.testing.assert_array_equal(np.c_[ours.hashes, ours.seen_by], np.c_[theirs.hashes, theirs.seen_by])


@pytest.mark.parametrize("version", [1, 2])
def test_saving_an_older_model_again_drops_its_sketches(version):
    old, rows = FORMATS / f"model-v{version}" / "table.pacda", FORMATS / "model-v1" / "rows.csv"
    library.save(library.load(old), "m")
    sketches = [[each for each in arrays(path).values() if each.shape[1:] == (8,)] for path in (old, "m")]
    assert (bool(sketches[0]), sketches[1]) == (True, [])
    np.testing.assert_array_equal(*(library.load(path).decision_function(rows) for path in (old, "m")))


def test_check_names_no_word_or_category_that_fewer_than_five_rows_have(pacda):
    def table(seed, rare, usual):
        rows = ring(200, seed).assign(note="all is well", town=np.resize(["north", "south"], 200))
        rows.loc[:3, ["note", "town"]], rows.loc[4:8, ["note", "town"]] = rare, usual
        return rows

    library.save(fit(source := table(0, "rare1", "usual1"), source, text="note", **QUICK), "m")
    table(1, "rare2", "usual2").to_csv("t", index=False)
    shown = pacda("check", "m", "t", "-o", "page.html", "--format=json").stdout + Path("page.html").read_text("utf-8")
    assert [word in shown for word in ("rare1", "rare2", "usual1", "usual2")] == [False, False, True, True]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.slow
def test_a_model_with_any_array_that_is_not_finite_is_refused(value):
    library.save(model := fit(ring(200, 0), ring(200, 1)), "m")
    floats = {name: each for name, each in arrays("m").items() if each.dtype.kind == "f" and each.size}
    assert len(floats) > 10
    for name, array in floats.items():
        array.flat[-1] = value
        with zipfile.ZipFile("m") as old, zipfile.ZipFile("bad", "w") as new:
            for member in old.namelist():
                with new.open(member, "w") as file:
                    np.save(file, array) if member == name else file.write(old.read(member))
        with pytest.raises(UserError, match="not finite"):
            library.load("bad")
    model.baseline.model.coef[0] = value
    with pytest.raises(UserError, match="not finite"):
        library.save(model, "m")
