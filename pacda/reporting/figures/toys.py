"""The toy samples of the paper's four figures, and the curves of the first two."""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from pacda.optim.losses import Loss, loss_values
from pacda.tasks.task import Labelled
from pacda.tasks.toys import SOURCE_NEGATIVES, TARGET_NEGATIVES, Moons, rotated_moons, two_gaussians


def gaussian_samples(seed: int = 0) -> tuple[Labelled, Labelled]:
    random = np.random.RandomState(seed)
    return two_gaussians(200, SOURCE_NEGATIVES, random), two_gaussians(200, TARGET_NEGATIVES, random)


def moon_samples(degrees: float, seed: int = 0) -> tuple[Labelled, Labelled]:
    random, moons = np.random.RandomState(seed), Moons(name="moons")
    source, target = (rotated_moons(moons.n_samples, moons.noise, angle, random) for angle in (0, degrees))
    return source, target


class AngleCurves(NamedTuple):
    """Sample means for w = norm·(cos θ, sin θ). They are the source's unless named otherwise."""

    angles: np.ndarray
    error: np.ndarray
    gibbs_risk: np.ndarray
    convex_risk: np.ndarray
    joint_error: np.ndarray
    domain_disagreement: np.ndarray
    target_disagreement: np.ndarray
    target_error: np.ndarray


def angle_curves(source: Labelled, target: Labelled, norm: float) -> AngleCurves:
    angles = np.linspace(-np.pi, np.pi, 721)
    weights = norm * np.c_[np.cos(angles), np.sin(angles)]
    on_source, on_target = (weights @ normalize(X).T * (2 * y - 1) for X, y in (source, target))

    def mean(loss: Loss, margins: np.ndarray) -> np.ndarray:
        return loss_values(loss, margins).mean(axis=1)

    target_disagreement = mean(Loss.DISAGREEMENT, on_target)
    return AngleCurves(
        angles,
        error=(on_source <= 0).mean(axis=1),
        gibbs_risk=mean(Loss.GIBBS_RISK, on_source),
        convex_risk=mean(Loss.CONVEX_RISK, on_source),
        joint_error=mean(Loss.JOINT_ERROR, on_source),
        domain_disagreement=np.abs(mean(Loss.DISAGREEMENT, on_source) - target_disagreement),
        target_disagreement=target_disagreement,
        target_error=(on_target <= 0).mean(axis=1),
    )
