"""What the layers above ask of a learner, so that none of them tests for a particular one."""

from collections.abc import Sequence
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from pacda.core.ledger import TrainingSample
from pacda.core.types import Matrix, Rows

Ability = Literal["many_classes", "sample_weight", "labelled_target"]


@runtime_checkable
class Certifiable(Protocol):
    """A majority vote with a posterior over its voters."""

    trained_on_: list[TrainingSample]
    """Its ledger, with hashes of the `checked_rows`."""

    @property
    def free_params(self) -> Sequence[str]:
        """Those that only pick a posterior. A bound holds for all posteriors at once, so tuning them costs nothing."""

    def votes(self, X: Rows, positive: int) -> tuple[np.ndarray, float]:
        """On each row, the share of the voters for class number `positive` against the rest; and the posterior's KL."""

    def checked_rows(self, X: Rows) -> Matrix: ...
