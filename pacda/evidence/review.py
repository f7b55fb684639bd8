"""Which predictions need no review: the most confident ones, as far as their error can be guaranteed.

List the file's errors from the most confident down. Which of them a uniform draw hits has a known distribution,
whatever the model. That bounds the errors above every cut at once, so the cut may be chosen with the labels.
docs/audit.md has the proof.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from pacda.bounds.exact import hypergeometric_chances, most_marked
from pacda.evidence.draws import Draws

_MOST_COUNTS, _N_LEVELS = 30, 24
"""How many counts of errors get a limit of their own, and how many levels are tried for those limits."""


class Acceptance(NamedTuple):
    accepted: np.ndarray
    """Marks the rows that need no review."""
    min_confidence: float | None
    labels_needed: int | None
    """If no row is accepted: about how many labels in all it would take, if the others were like these."""


def review(
    draws: Draws, confidence: np.ndarray, wrong: np.ndarray, blank: np.ndarray, max_error: float, delta: float
) -> Acceptance:
    """Only the drawn rows' marks are read."""
    accepted_with = partial(_accepted, draws, confidence, wrong, blank, max_error, delta)
    if (accepted := accepted_with()).any():
        lowest = confidence[accepted].min()
        return Acceptance(accepted, _short_cut(lowest, confidence[confidence < lowest].max(initial=-np.inf)), None)
    N, size, n_draws = int(draws.pool.sum()), max(draws.sizes), len(draws.sizes)
    while (n := round(N * (1 - (1 - size / N) ** (n_draws := math.ceil(1.5 * n_draws))))) < 0.9 * N:
        if accepted_with((n, [size] * n_draws)).any():
            return Acceptance(accepted, None, n)
    return Acceptance(accepted, None, N)


def _accepted(
    draws: Draws,
    confidence: np.ndarray,
    wrong: np.ndarray,
    blank: np.ndarray,
    max_error: float,
    delta: float,
    imagined: tuple[int, Sequence[int]] | None = None,
) -> np.ndarray:
    """The rows above the lowest safe cut, without those that are known to be wrong.

    `imagined` is a larger number of drawn rows with its draws' sizes, in which errors are as frequent as in these.
    """
    order = np.flatnonzero(draws.pool)[np.argsort(-confidence[draws.pool], kind="stable")]
    ranked, N, known = confidence[order], len(order), draws.rows & wrong & ~blank
    cuts = np.flatnonzero(np.r_[ranked[1:] < ranked[:-1], True])  # rows of equal confidence stay together
    n, sizes = imagined or (int(draws.rows.sum()), draws.sizes)
    seen, removed = (
        np.cumsum(marks[order])[cuts] * (n / draws.rows.sum()) for marks in (draws.rows & (wrong | blank), known)
    )
    counts, limits = _limits(n, N, max_error, _spent(sizes, n, delta))
    most = np.r_[limits, N][np.searchsorted(counts, seen.round())]
    safe = cuts[most - removed <= max_error * (cuts + 1 - removed)]
    return draws.pool & ~known & (confidence >= (ranked[safe[-1]] if len(safe) else np.inf))


def _spent(sizes: Sequence[int], n: int, delta: float) -> float:
    """Like `bounds.exact.spent`, but the first draw gets most of δ. The three cases add up to 0.8, 0.18 and 0.02."""
    if len(set(sizes)) != 1:
        return 0.02 * delta / (n * (n + 1))
    return 0.8 * delta if (k := len(sizes)) == 1 else 0.36 * delta / (k * (k + 1))


@lru_cache(64)
def _limits(n: int, N: int, max_error: float, delta: float) -> tuple[np.ndarray, np.ndarray]:
    """Some counts of drawn errors, and for each the most errors that the rows above a cut with that count can have.

    Each limit is a hypergeometric bound, at the highest level at which they all hold together with probability 1 − δ.
    """
    counts = np.unique(np.linspace(0, math.floor(max_error * n), _MOST_COUNTS).round().astype(int))
    levels = tuple(np.geomspace(delta, delta / len(counts), _N_LEVELS))
    by_level = np.array([most_marked(k, n, N, 1, levels) for k in counts.tolist()]).T
    for limits in by_level:  # the last level is Bonferroni's, and always holds
        useful = limits - counts <= max_error * (N - counts)
        if _chance_of_failing(counts[useful], limits[useful], n, N) <= delta:
            break
    return counts[useful], limits[useful]


def _chance_of_failing(counts: np.ndarray, limits: np.ndarray, n: int, N: int) -> float:
    """That for some k, a draw of n rows has at most counts[k] of the first limits[k] + 1 rows of a fixed list."""
    hits = np.arange(counts.max(initial=0) + 1)
    chances, position, failed = (hits == 0).astype(float), 0, 0.0
    for count, end in zip(counts[limits < N], limits[limits < N] + 1, strict=True):
        alive = hits[chances > 0, None]
        chances = chances[chances > 0] @ hypergeometric_chances(hits - alive, N - position, end - position, n - alive)
        failed, position = failed + chances[: count + 1].sum(), end
        chances[: count + 1] = 0
    return failed


def _short_cut(lowest: float, below: float) -> float:
    """A number with few digits that separates the `lowest` accepted confidence from the one `below` it."""
    shortened = (math.floor(lowest * 10**digits) / 10**digits for digits in range(2, 16))
    return next((cut for cut in shortened if below < cut <= lowest), float(lowest))
