"""PAC-Bayesian domain adaptation: learners, and their tuning without target labels."""

import sys
from importlib import import_module
from typing import Any

from pacda.core.moved import Moved

__version__ = "0.1.0"
sys.meta_path.insert(0, Moved())

# Loaded on first use, so that `pacda --help` does not wait for numba and scikit-learn.
_MODULES = {
    "AutoAdapt": "pacda.auto.estimator",
    "AdaptationWarning": "pacda.estimators.classifier",
    "DomainFeatures": "pacda.auto.features",
    "SelfTraining": "pacda.auto.self_training",
    "estimate_beta": "pacda.shift.density_ratio",
    "estimate_shares": "pacda.shift.shares",
    "source_weights": "pacda.shift.sources",
    "BoundSearch": "pacda.guarantees.bound_search",
    "certify": "pacda.guarantees.certificate",
    "load": "pacda.model.storage",
    "save": "pacda.model.storage",
    "CODA": "pacda.estimators.coda",
    "DASVM": "pacda.estimators.dasvm",
    "DALC": "pacda.estimators.dalc",
    "PBDA": "pacda.estimators.pbda",
    "PBGD3": "pacda.estimators.pbgd3",
    "SVM": "pacda.estimators.svm",
    "ReverseSearchCV": "pacda.selection.search",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "bounds":
        return import_module("pacda.bounds")
    if name not in _MODULES:
        raise AttributeError(f"module 'pacda' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_MODULES])
