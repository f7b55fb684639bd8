"""Tasks made from other tasks. Building one may read target labels; solving it never does."""

from dataclasses import replace

import numpy as np

from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.tasks.task import Labelled, Task


def within_source(task: Task, seed: int) -> Task:
    """No shift at all: one random half of the source is the target."""
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(task.source.y)), 2)
    target = task.source.take(second)
    return replace(task, problem=Problem.of(*task.source.take(first), target.X), evaluation=target, scored_on="target")


def resampled(task: Task, target: Labelled, share: float, seed: int) -> Task:
    """As many rows of the target, and of the test set, as leave the second class this share."""
    random = np.random.default_rng(seed)

    def at_share(sample: Labelled) -> Labelled:
        if sample.y.max() != 1:
            raise UserError("target_share needs a task with two classes")
        shares, by_class = (
            (1 - share, share),
            [random.permutation(np.flatnonzero(sample.y == label)) for label in (0, 1)],
        )
        total = min(len(rows) / part for rows, part in zip(by_class, shares, strict=True))
        kept = [rows[: round(total * part)] for rows, part in zip(by_class, shares, strict=True)]
        return sample.take(np.sort(np.concatenate(kept)))

    target = at_share(target)
    problem = Problem.of(*task.source, target.X, task.problem.domains[task.problem.source])
    return replace(
        task, problem=problem, evaluation=target if task.scored_on == "target" else at_share(task.evaluation)
    )
