"""The objects of older model files, rewritten for today's format.

Version 1 held each object's attributes as they then were. Versions 1 and 2 held a `Memory` of each training sample,
from whose sketches rows could be recovered. Those are dropped here.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pacda.core.ledger import LABELLED_TARGET, PRIOR, SOURCE, TARGET, SeenBy, TrainingSample, sorted_keys
from pacda.encoding.columns import is_unshared
from pacda.encoding.features import Category
from pacda.encoding.text import LETTER_RUNS

State = dict[str, Any]
MEMORY = "Memory"
"""Today no class has this name, so its state stays a dict until its owner is rewritten."""
_ESTIMATORS = (
    "PBGD3 PBDA DALC SVM DASVM CODA AutoAdapt SelfTraining DomainFeatures ReverseSearchCV BoundSearch Committee"
)


def from_version_1(name: str, state: State) -> tuple[State, State]:
    """An object's parameters and its state in version 2, from all its attributes, which are decoded already."""
    params = {key: state.pop(key) for key in list(state) if name in _ESTIMATORS.split() and not key.endswith("_")}
    if name == "Category":  # a whole number of 16 digits kept its decimal point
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


def from_version_2(name: str, state: State) -> State:
    """An object's state, with a ledger in the place of its memories."""
    if name == "Model":
        return _model(state)
    if name == "Committee":
        return state | {"has_soft_scores_": False}
    if "trained_on_" not in state:
        return state
    (source, *target), labelled = state["trained_on_"], state.pop("labelled_rows_", None)
    for_prior, behind = state.pop("prior_rows_", None), state.pop("prior_trained_on_", [])
    level, is_vouched = SeenBy.PRIOR if name == "AutoAdapt" or labelled else SeenBy.POSTERIOR, behind == []
    ledger = [_sample(SOURCE, for_prior, SeenBy.POSTERIOR) if for_prior else _sample(SOURCE, source, level, level)]
    ledger += [_sample(TARGET, each, level, level) for each in target]
    if labelled:
        level = SeenBy.PRIOR if name == "AutoAdapt" else SeenBy.POSTERIOR
        ledger.append(_sample(LABELLED_TARGET, labelled, level, level))
    ledger += [_sample(PRIOR, each, SeenBy.PRIOR) for each in behind or ()]
    return state | {"trained_on_": [replace(sample, is_vouched=is_vouched) for sample in ledger]}


def _model(state: State) -> State:
    (*sources, target), labelled = state.pop("preprocessed"), state.pop("target_labels", None)
    learner: Any = getattr(state["estimator"], "estimator", state["estimator"])
    on_labels = any(each.role == LABELLED_TARGET for each in getattr(state["estimator"], "trained_on_", []))
    held_out = SeenBy.NOTHING if learner.is_all_prior or on_labels else SeenBy.POSTERIOR
    ledger = [_sample(SOURCE, each, held_out) for each in sources]
    # Nothing says whether the labelled rows were a whole draw, nor where in the target they were.
    ledger.append(replace(_sample(TARGET, target, held_out), is_vouched=not labelled))
    ledger += [replace(_sample(LABELLED_TARGET, labelled, SeenBy.POSTERIOR), is_vouched=False)] if labelled else []
    stamped = np.concatenate([each["labelled"] for each in (*sources, target, labelled) if each])
    weight = state.get("weight") if isinstance(state.get("weight"), int) else None
    return state | {"ledger": ledger, "feature_hashes": stamped, "weight": weight, "group": _group(state)}


def _sample(role: str, memory: State, held_out: SeenBy, shown: SeenBy = SeenBy.PRIOR) -> TrainingSample:
    """Version 1 has no held-out positions, and only the rows that were shown."""
    hashes, weights, marks = memory["hashes"], memory.get("weights"), memory.get("held_out")
    order, fingerprint = sorted_keys(hashes, memory["labelled"], weights)
    seen_by = np.where(np.zeros(len(hashes), bool) if marks is None else marks, held_out, shown).astype(np.int8)
    return TrainingSample(role, hashes[order], seen_by[order], fingerprint, weights is not None)


def _group(state: State) -> int | None:
    """The category that `fit` would take for the group today. Rows were held out without regard to it."""
    if not (reference := state.get("reference")):
        return None
    for feature in (encoder := state["encoder"]).features:
        if isinstance(feature, Category):
            at = encoder.positions.index(feature.position)
            ours, theirs = reference.source[at].counts, reference.target[at].counts
            if len(ours) ** 2 > sum(ours.values()) and is_unshared(ours, theirs):
                return feature.position
    return None
