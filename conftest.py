"""What the examples in pacda's docstrings take for imported."""

import pandas
import pytest

import pacda


@pytest.fixture(autouse=True, scope="session")
def imported(doctest_namespace):
    doctest_namespace.update(pacda=pacda, pandas=pandas)
