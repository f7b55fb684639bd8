"""Which rows a bound on a domain may rest on.

They are a whole training sample, at the positions that the prior did not see, or rows that the user calls new. The
third ground for a guarantee, a sheet that pacda drew, is in `audit.py`. Finding copies can remove a guarantee, but
finding none proves nothing: no test could tell every altered training row from a new one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from pacda.core.groups import independent_rows
from pacda.core.ledger import LABELLED_TARGET, TARGET, HashedRows, SeenBy, TrainingSample, repeat_by_chance
from pacda.evidence.predictions import Predictions

Ledger = Sequence[TrainingSample]
FRESH = "these rows are new, independent draws"
_BY_CHANCE = 1e-4
"""The level of the sign test for shared rows: how often two independent samples may be refused."""
_DISTINCT = 0.9
"""If a smaller share of a sample's rows is distinct, a row that equals one of them may well be a new row."""
_SAY_SO = "say so with --fresh (fresh=True)"


class Ground(NamedTuple):
    """What a guarantee rests on."""

    rows: np.ndarray
    """Marks the rows that the bound may use. They are i.i.d., and the prior does not depend on them."""
    refusal: str | None = None
    """Why there is no guarantee, and the remedy."""
    is_unseen: bool = False
    """True if no part of the model was fitted on these rows."""
    assumes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def ground(ledger: Ledger, role: str, given: Predictions, fresh: bool) -> Ground:
    """Which of the `given` rows may bound the risk on their domain, or why none may. `role` says which that is."""
    rows, every = given.hashed, np.ones(len(given), bool)
    own, seen_by = None, np.full(len(given), SeenBy.NOTHING)
    for sample in ledger:
        if sample.role == role and (found := sample.recognised(rows)) is not None:
            own, seen_by = sample, found
    others, allowed = [sample for sample in ledger if sample is not own], seen_by < SeenBy.PRIOR
    on_word = own is None or not own.is_vouched

    if rows.groups is None and any(sample.groups is not None for sample in ledger):
        refusal: str | None = f"the model was fitted on groups of rows, and the {role} has none. Add their column"
    elif not allowed.any():
        remedy = "Draw a new sheet" if role == LABELLED_TARGET else "Fit the model with --holdout"
        new_rows = "that it never saw" if fresh else "with --fresh (fresh=True)"
        refusal = f"the model was fitted on these very {role} rows. {remedy}, or give new rows {new_rows}"
    elif on_word and not fresh:
        refusal = _unverified(role, is_recognised=own is not None)
    elif on_word and given.n_blank:
        refusal = (
            f"{given.n_blank:,} {role} rows have no label, so the others may be the easy ones. Label them all, or draw "
            "a sheet with `pacda audit`"
        )
    else:
        refusal = _overlap(role, given, allowed, others, own) or _dependence(role, given, allowed, others)
    if refusal:
        return Ground(every, refusal)
    if not (counted := allowed & independent_rows(rows)).any():
        return Ground(every, f"no {role} row is left after drawing them by their weights and groups. Give more")

    assumes, notes = _drawing(role, rows, int(counted.sum()))
    if n_seen := np.count_nonzero(~allowed):
        notes = (f"{n_seen:,} {role} rows were left out, because the prior or the preprocessing saw them.", *notes)
    is_unseen = bool((seen_by[allowed] == SeenBy.NOTHING).all())
    return Ground(counted, None, is_unseen, (FRESH, *assumes) if on_word else assumes, notes)


def _unverified(role: str, is_recognised: bool) -> str:
    if is_recognised:
        return (
            f"pacda cannot verify that these {role} rows are a random sample, and that the model's prior never saw "
            f"them. If so, {_SAY_SO}"
        )
    return (
        f"these {role} rows are not a whole training sample of the model, so pacda cannot tell whether it saw them. "
        f"If they are new, independent draws, {_SAY_SO}"
    )


def _overlap(
    role: str, given: Predictions, allowed: np.ndarray, others: Ledger, own: TrainingSample | None
) -> str | None:
    """A refusal if the model saw these rows in another sample. New rows must also be of new groups."""
    for sample in others:
        seen = sample.hashes[sample.seen_by == SeenBy.PRIOR]
        if own is None:
            has_groups = given.groups is not None and sample.groups is not None
            if has_groups and (n_known := np.isin(np.asarray(given.groups), np.asarray(sample.groups)).sum()):
                return f"{n_known:,} {role} rows are of groups that the model was fitted on. Give only new groups"
            # Remove the sample's own copies first, or they would hide an overlap.
            elsewhere = _hashes([each for each in others if each is not sample])
            has_copies = _n_copies(sample.hashes, elsewhere, given.chance_of_equal)
            seen = _without_copies(sample.hashes, elsewhere) if has_copies else sample.hashes
        if n_shared := _n_shared(seen, given.hashes[allowed], is_strict=own is None or not own.is_vouched):
            return (
                f"{n_shared:,} {role} rows are copies of {sample.role} rows that the model was fitted on. Give rows "
                "that it never saw"
            )
    return None


def _n_shared(seen: np.ndarray, given: np.ndarray, is_strict: bool) -> int:
    """How many of the `given` rows equal a `seen` one, or 0 if chance explains them.

    Take a value that occurs k ≥ 2 times in the two samples together. If they are independent, then whatever their
    domains, the chance that exactly one of the k is among the seen is kp(1 − p)^(k−1) ≤ ½. This is the sign test of
    that. If it `is_strict`, one copy is enough where no other value repeats.
    """
    values, counts = np.unique(np.r_[seen, given], return_counts=True)
    own, own_counts = np.unique(seen, return_counts=True)
    n_repeated, n_split = np.sum(counts > 1), np.isin(values[counts > 1], own[own_counts == 1]).sum()
    is_plain = is_strict and n_split == n_repeated and counts.max() == 2
    return int(np.isin(given, seen).sum()) if is_plain or binom.sf(n_split - 1, n_repeated, 0.5) < _BY_CHANCE else 0


def _dependence(role: str, given: Predictions, allowed: np.ndarray, others: Ledger) -> str | None:
    """A refusal if the rows depend on one another in a way that would flatter the model."""
    if (groups := given.groups) is not None:
        if np.isin(groups[allowed & (groups != 0)], groups[~allowed]).any():
            return f"some groups of the {role} were only partly held out. Fit the model again with --group (groups=)"
    elif n_copies := _n_copies(given.hashes, _hashes(others), given.chance_of_equal):
        return (
            f"{n_copies:,} {role} rows repeat others, too many for chance. If they are copies, remove them before "
            "fitting and certifying. If not, name a column that tells the cases apart with --group (groups=)"
        )
    return None


def _n_copies(hashes: np.ndarray, elsewhere: np.ndarray, chance_of_equal: float) -> int:
    """How many rows repeat an earlier one, or 0 if coarse columns or the rows `elsewhere` show that chance would."""
    if repeat_by_chance(hashes, chance_of_equal):
        return 0
    n, (values, counts) = len(hashes), np.unique(hashes, return_counts=True)
    # Chance makes two rows here equal about as often as it makes a row here equal to one elsewhere.
    by_chance = np.isin(values[counts == 1], elsewhere).sum() * max(1, n / max(len(elsewhere), 1))
    n_copies = n - len(_without_copies(hashes, elsewhere))
    return n_copies if n_copies > by_chance + np.sqrt(n) else 0  # fewer move an error by less than sampling does


def _without_copies(hashes: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """Each value once, unless it is a common one, as in a table of categories: found `elsewhere`, or over √n times."""
    values, counts = np.unique(hashes, return_counts=True)
    if (common := np.isin(values, elsewhere)).any() or not len(elsewhere):
        common |= counts > np.sqrt(len(hashes))
    return np.repeat(values, np.where(common, counts, 1))


def _hashes(ledger: Ledger) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.uint64), *(sample.hashes for sample in ledger)])


def _drawing(role: str, rows: HashedRows, n_counted: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The assumptions and the notes that a bound needs when `independent_rows` thins groups or weighted rows."""
    if rows.groups is not None and rows.groups.any():
        size = "heavier" if rows.weights is not None else "larger"
        return (f"the {role}'s groups are independent draws, and none in its domain is {size} than all of these",), (
            f"The bounds count {n_counted:,} groups of the {role}, by one random row of each. A group was kept with a "
            "probability of its size over the largest one's, so the error is that on the rows of new groups.",
        )
    if rows.weights is not None:
        return (f"no row of the {role}'s domain weighs more than {rows.weights.max():g}",), (
            f"The {role}'s risks are weighted. Each row was kept with a probability of its weight over the largest "
            f"weight, which left {n_counted:,}.",
        )
    return (), ()


def seen_through_copies(seen_by: np.ndarray, hashes: np.ndarray, chance_of_equal: float) -> np.ndarray:
    """`seen_by` for a training sample, in which a row whose copy the prior saw counts as seen by it too.

    Where most values repeat, or no more do than chance explains, equal rows are no copies.
    """
    if 2 * len(np.unique(hashes)) < len(hashes) or repeat_by_chance(hashes, chance_of_equal):
        return seen_by
    return np.where(np.isin(hashes, hashes[seen_by == SeenBy.PRIOR]), SeenBy.PRIOR, seen_by)


def learned_rows(ledger: Ledger, hashes: np.ndarray) -> np.ndarray:
    """True for each row that is a copy of one that the model learned from with its label.

    It only says which rows would flatter the model, and no guarantee rests on it. Where values repeat, only a whole
    sample can be recognised.
    """
    learned = np.zeros(len(hashes), bool)
    for sample in (each for each in ledger if each.role != TARGET):
        order, seen = np.argsort(hashes, kind="stable"), sample.seen_by > SeenBy.NOTHING
        if np.array_equal(hashes[order], sample.hashes):
            learned[order[seen]] = True
        elif (distinct := len(np.unique(sample.hashes)) / len(sample)) > _DISTINCT:
            # New rows match the sample about as often as its own rows match one another.
            found = np.isin(hashes, sample.hashes[seen])
            learned |= found & (found.mean() > 3 * (1 - distinct))
    return learned
