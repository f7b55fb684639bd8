"""Tasks made from other tasks. Building one may read target labels; solving it never does."""

from dataclasses import replace

import numpy as np

from pacda.core.errors import UserError, unknown
from pacda.core.problem import Problem
from pacda.io.cells import category
from pacda.tasks.task import Labelled, Task


def within_source(task: Task, seed: int) -> Task:
    """No shift at all: one random half of the source is the target."""
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(task.source.y)), 2)
    target = task.source.take(second)
    problem = Problem.of(*task.source.take(first), target.X, feature_info=task.problem.feature_info)
    return replace(task, problem=problem, evaluation=target, scored_on="target")


def with_positive(task: Task, name: str) -> Task:
    """The named class, as number 1, against all others."""
    others, keys = list(task.classes), list(map(category, task.classes))
    if category(name) not in keys:
        raise UserError(f"positive: {unknown('class', name, task.classes)}")
    positive = others.pop(code := keys.index(category(name)))
    return replace(
        task,
        problem=replace(task.problem, y=(task.problem.y == code).astype(np.int64)),
        evaluation=task.evaluation._replace(y=(task.evaluation.y == code).astype(np.int64)),
        classes=[others[0] if len(others) == 1 else f"not {positive}", positive],
    )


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
    sources = task.problem.domains[task.problem.source]
    problem = Problem.of(*task.source, target.X, sources, feature_info=task.problem.feature_info)
    return replace(
        task, problem=problem, evaluation=target if task.scored_on == "target" else at_share(task.evaluation)
    )
