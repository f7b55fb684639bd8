"""PAC-Bayesian quantities and bounds, as pure functions. docs/bounds.md says which to use."""

# ruff: noqa: F403

from pacda.bounds.adaptation import *
from pacda.bounds.divergences import *
from pacda.bounds.empirical import *
from pacda.bounds.exact import *
from pacda.bounds.induction import *

_HELPERS = {"check_shift", "g", "hypergeometric_chances", "kl_radius", "most_marked", "spent"}
__all__ = [
    name
    for name, value in list(globals().items())
    if hasattr(value, "__qualname__") and value.__module__.startswith("pacda.bounds.") and name not in _HELPERS
]
