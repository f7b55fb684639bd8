"""What the rest of pacda asks of a learner, so that nothing tests for a particular one."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, runtime_checkable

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


def learner_of(model: Any) -> Any:
    """The learner inside a search: the one that it refitted, or before its fit the one that it is to tune.

    Any other model is its own learner. So is a fitted `BoundSearch`, which refits none.
    """
    is_unfitted_search = hasattr(model, "param_grid") and not hasattr(model, "best_params_")
    return model.estimator if is_unfitted_search else getattr(model, "best_estimator_", model)
