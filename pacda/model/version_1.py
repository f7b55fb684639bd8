"""Model files of version 1, which held each object's attributes as they then were, rewritten as version 2."""

from dataclasses import replace
from typing import Any

import numpy as np

from pacda.encoding.text import LETTER_RUNS

_ESTIMATORS = (
    "PBGD3 PBDA DALC SVM DASVM CODA AutoAdapt SelfTraining DomainFeatures ReverseSearchCV BoundSearch Committee"
)


def split_state(name: str, state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """An object's parameters and its state in version 2, from all its attributes, which are decoded already."""
    params = {key: state.pop(key) for key in list(state) if name in _ESTIMATORS.split() and not key.endswith("_")}
    if name == "Model":
        state["weight"] = "unknown"
    elif name == "Category":  # a whole number of 16 digits kept its decimal point
        state["levels"] = [
            level.removesuffix(".0") if level[-18:-2].isdecimal() else level for level in state["levels"]
        ]
    elif name == "Text":
        state["unit"] = LETTER_RUNS
    elif name == "AutoAdapt":
        state |= {"encoder_": None, "unit_rows_": None}
    elif name == "Vote":
        members = state["members"].items()
        state["members"] = {key: replace(member, reads_features=key != "source_only") for key, member in members}
    elif name == "DomainFeatures" and "counts_" in state:
        state["damped_"] = np.ones(len(state["counts_"]), bool)
    elif "classifiers_" in state and "class_kl_" not in state:  # from before a learner could have a prior
        state |= {"class_kl_": state["classifiers_"].squared_norms() / 2, "prior_trained_on_": []}
    return params, state
