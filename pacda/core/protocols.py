"""What the layers above ask of a learner, so that none of them tests for a particular one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from pacda.core.memory import Memory
from pacda.core.types import Matrix, Rows

Ability = Literal["many_classes", "sample_weight", "labelled_target"]


class PriorPart(NamedTuple):
    """A fitted part of a model that a bound counts as prior, and whose rows it must therefore leave out."""

    name: str
    samples: list[Memory] | None
    """What one fit saw, or None if that is not known."""
    labelled_target: Memory | None = None
    """Further rows that it saw, which may have been picked from the target's."""


@runtime_checkable
class Certifiable(Protocol):
    """A majority vote with a posterior over its voters."""

    @property
    def free_params(self) -> Sequence[str]:
        """Those that only pick a posterior. A bound holds for all posteriors at once, so tuning them costs nothing."""

    def gibbs_errors(self, X: Rows, signs: np.ndarray | int, positive: int) -> tuple[np.ndarray, float]:
        """The chance that a voter errs on each row, and the posterior's KL. Class number `positive` has the sign +1."""

    def checked_rows(self, X: Rows) -> Matrix: ...

    def prior_parts(self) -> list[PriorPart]: ...
