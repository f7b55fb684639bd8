"""A large table is fitted as one matrix in single precision."""

import numpy as np
import pandas as pd
import pytest

import pacda


@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}, {"algorithm": "DALC", "params": {"B": 1, "C": 1}}])
def test_single_precision_changes_no_prediction(monkeypatch, options):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(size=160), "colour": random.choice(["red", "blue"], 160)})
    source, target = frame[:80].assign(label=frame["size"][:80] > 0), frame[80:]
    in_double = pacda.fit(source, target, **options).predict(target)
    monkeypatch.setattr("pacda.model.training._MOST_ROWS_IN_DOUBLE", 100)
    assert np.array_equal(pacda.fit(source, target, **options).predict(target), in_double)
