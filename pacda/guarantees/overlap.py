"""Which rows of a sample a model has seen, and whether equal rows are copies or chance.

Leaving a row out for its position keeps a sample i.i.d. Leaving it out for its value does not, because new rows with
that value go too. So values decide only where no value occurs twice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binom, gamma

from pacda.core.memory import Memory

_BY_CHANCE = 1e-4
"""The level of the tests below: how rarely independent rows may be taken for copies."""


class Seen(NamedTuple):
    rows: np.ndarray
    recognised: bool = False
    """Whether the sample is, or includes, a whole remembered one."""
    doubt: str | None = None
    """Why leaving out `rows` may not leave an unseen i.i.d. sample."""


def seen_rows(memories: Sequence[Memory], given: Memory, fresh: bool) -> Seen:
    """Which of the `given` rows, remembered in full, were seen by a fit on the samples `memories`."""
    seen, identified, others = np.zeros(len(given), bool), False, []
    for memory in memories:
        if (positions := memory.positions(given)) is not None and not (fresh and _could_recur(given, positions)):
            seen, identified = seen | memory.seen[positions], True
        elif memory.seen.any():
            others.append(memory)

    # If they are one of the fit's samples, or are said to be new, then the others were drawn apart from it.
    apart, recognised = identified or fresh, identified
    for memory in others:
        theirs = memory.hashes[memory.seen]
        equal, shared = np.isin(given.hashes, theirs), share_rows(given.hashes, theirs)
        # Many rows of the other domain are no random part of this one, so the rest would be a biased sample.
        biased = shared and memory.has_labels != given.has_labels
        if not (apart or biased or n_repeats(given.hashes) or n_repeats(memory.hashes)):
            seen |= equal
            recognised = recognised or equal.sum() == len(theirs)
        elif shared:
            return Seen(seen, apart, f"{equal.sum():,} of them equal rows that it saw, too many for chance")
        elif equal.any() and not apart:
            return Seen(seen, doubt="some equal rows that it saw, but values repeat here, so new rows would too")
    if not apart and any(memory.is_rounded_in(given) for memory in others):
        return Seen(seen, doubt="they look like those it saw, rounded differently")
    return Seen(seen, recognised)


def _could_recur(given: Memory, positions: np.ndarray) -> bool:
    """Whether a new sample could be this one by chance: with the same counts of a few values, in another order."""
    return 0.5 ** len(np.unique(given.labelled)) > _BY_CHANCE and bool((positions != np.arange(len(given))).any())


def n_repeats(hashes: np.ndarray) -> int:
    """The number of rows that equal an earlier one."""
    return len(hashes) - len(np.unique(hashes))


def share_rows(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two samples have more values in common than independent ones would, whatever their domains.

    Take a value that is expected λ times in one and μ times in the other, and occurs twice in all. Each sample has it
    once with probability 2λμ/(λ + μ)² ≤ ½. This is the sign test of that.
    """
    values, counts = np.unique(np.r_[first, second], return_counts=True)
    twice = values[counts == 2]
    n_split = np.count_nonzero(np.isin(twice, first) & np.isin(twice, second))
    return bool(binom.sf(n_split - 1, len(twice), 0.5) < _BY_CHANCE)


def copies(hashes: np.ndarray) -> int | None:
    """A number k such that more values occur exactly k times than independent draws allow, if there is one.

    Let M_k count the values that occur k times. Each value's count is nearly Poisson, so by Cauchy–Schwarz the means
    have M_k² ≤ (1 + 1/k)·M_(k−1)·M_(k+1). Each M is taken at the limit of its Poisson interval that favours this.
    """
    M = np.r_[np.bincount(np.unique(hashes, return_counts=True)[1]), 0]
    k = np.flatnonzero(M[2:]) + 2
    below, above = gamma.isf(_BY_CHANCE, M[k - 1] + 1), gamma.isf(_BY_CHANCE, M[k + 1] + 1)
    refuted = k[gamma.ppf(_BY_CHANCE, M[k]) ** 2 > (1 + 1 / k) * below * above]
    return int(refuted[0]) if len(refuted) else None
