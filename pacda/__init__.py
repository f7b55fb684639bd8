"""PAC-Bayesian domain adaptation: learners, and their tuning without target labels."""

from importlib import import_module
from typing import Any

from pacda.estimators.registry import LEARNERS

__version__ = "0.1.0"

# Loaded on first use, so that `pacda --help` does not wait for numba and scikit-learn.
_MODULES = {
    "AdaptationWarning": "pacda.core.errors",
    "DomainFeatures": "pacda.auto.features",
    "SelfTraining": "pacda.auto.self_training",
    "estimate_beta": "pacda.shift.density_ratio",
    "estimate_shares": "pacda.auto.adaptation",
    "source_weights": "pacda.shift.density_ratio",
    "BoundSearch": "pacda.auto.bound_search",
    "certify": "pacda.model.certifying",
    "Audit": "pacda.evidence.audit_report",
    "audit": "pacda.model.evidence",
    "check": "pacda.model.evidence",
    "Check": "pacda.evidence.check",
    "score": "pacda.model.evidence",
    "fit": "pacda.model.fitting",
    "wrap": "pacda.model.wrapping",
    "update": "pacda.model.updating",
    "Model": "pacda.model.model",
    "load": "pacda.model.storage",
    "load_task": "pacda.experiment.config",
    "save": "pacda.model.storage",
    "ReverseSearchCV": "pacda.selection.search",
    "load_results": "pacda.reporting.request",
}
__all__ = [*LEARNERS, *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "bounds":
        return import_module("pacda.bounds")
    if not (module := LEARNERS.get(name) or _MODULES.get(name)):
        raise AttributeError(f"module 'pacda' has no attribute {name!r}")
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
