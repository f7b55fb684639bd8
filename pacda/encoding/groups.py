"""Finding the column that says which rows belong together, such as a customer's."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pacda.core.errors import UserError
from pacda.core.groups import first_of_group
from pacda.encoding.columns import Places, holds_dates, holds_durations, holds_numbers, names_an_identifier
from pacda.io.cells import name_key
from pacda.io.identity import groups_in
from pacda.io.samples import Samples

logger = logging.getLogger(__name__)
_FEWEST_GIVEN = 5
"""As many as a search has folds."""
_FEWEST_GUESSED = 10
"""Fewer values, such as regions, more likely describe the domain than are drawn from it."""
_FEWEST_CODES = 50
"""Fewer whole numbers, such as years or degrees, are more likely a measurement that has moved."""
_MOST_DISTINCT = 0.9
_MEMBERS = re.compile(r"customer|client|user|member|account|patient|subject|person|household|device|session")


def with_groups(samples: Samples) -> Samples:
    """Without the categories whose values the target hardly shares, and with the problem's groups.

    Unless the user named the group, it is the coarsest of those categories that has enough values.
    """
    source, group = samples.sources[0], samples.group
    unshared = _unshared(samples)
    if group is None and (enough := [own for own, n_values in unshared.items() if n_values >= _FEWEST_GUESSED]):
        group = min(enough, key=unshared.__getitem__)
    for own in (own for own in unshared if own == group or own in samples.schema.match(samples.target)):
        treatment = " Rows with the same value are treated as one group, as with --group." * (own == group)
        logger.info("Left out %r: the target hardly shares its values.%s", source.names[own], treatment)
    samples = samples._replace(
        dropped=[*samples.dropped, *unshared.keys() & samples.schema.match(samples.target)], group=group
    )
    if group is None:
        return samples

    found = [groups_in(table, samples.schema, group) for table in samples.problem.parts]
    for table, groups in zip(samples.sources, found, strict=False):
        if groups is None:
            raise UserError(f"{table.origin} has no groups in {source.names[group]!r}; every source needs them")
    tables = zip(samples.problem.parts, found, strict=True)
    groups = np.concatenate([np.zeros(len(table), np.uint64) if each is None else each for table, each in tables])
    if (n_groups := len(np.unique(first_of_group(groups[samples.problem.source])))) < _FEWEST_GIVEN:
        raise UserError(
            f"{source.names[group]!r} makes only {n_groups} groups, too few to validate on. Leave out --group, and "
            "perhaps give each as a source of its own."
        )
    return samples._replace(problem=replace(samples.problem, groups=groups))


def is_unshared(source: Mapping[str, int], target: Mapping[str, int]) -> bool:
    """Whether the target hardly shares a category's values, from the counts of each in both domains.

    It must have under a tenth of its cells in the source's values. Of a category with over √n values, which a model
    could memorise, it is enough to have under half of what more source rows would.
    """
    n_rows, shared = sum(source.values()), sum(count for value, count in target.items() if value in source)
    if not source or len(source) > _MOST_DISTINCT * n_rows:  # an identifier, which is no feature anyway
        return False
    if len(source) ** 2 > n_rows:
        coverage = 1 - sum(count == 1 for count in source.values()) / n_rows  # Good and Turing's estimate
        return shared <= coverage / 2 * sum(target.values())
    return shared < sum(target.values()) / 10


def _unshared(samples: Samples) -> dict[int, int]:
    """The positions of those categories, each with its number of values in the sources. The target may lack one."""
    schema, tables = samples.schema, [*samples.sources, samples.target]
    if any(table.matrix is not None for table in tables) or not samples.problem.n_unlabelled:
        return {}
    matches, found = list(map(schema.match, tables)), {}
    taken = {schema.label, samples.group, samples.weight, *samples.dropped, *samples.texts}
    for own in sorted(set.intersection(*map(set, matches[:-1])) - taken):
        places = [(table, at[own]) for table, at in zip(tables, matches, strict=True) if own in at]
        if own in samples.categorical or _holds_names(places):
            counts = [Counter(filter(None, table.names_in(at))) for table, at in places]
            source = sum(counts[: len(samples.sources)], Counter[str]())
            if is_unshared(source, counts[-1] if own in matches[-1] else {}):
                found[own] = len(source)
    return found


def _holds_names(places: Places) -> bool:
    """Whether a column holds words, or whole numbers that only name things."""
    if holds_dates(places):
        return False
    if not holds_numbers(places):
        return not holds_durations(places)
    # Unless the name says so, codes must fill a quarter of their range, which measurements that differ would not.
    name = places[0][0].names[places[0][1]] if places[0][0].has_header else ""
    for table, at in places:
        values = np.unique((numbers := table.numbers(at))[~np.isnan(numbers)])
        is_named = _MEMBERS.fullmatch(name_key(name)) or names_an_identifier(name)
        if (values % 1).any() or not (is_named or _FEWEST_CODES <= len(values) > np.ptp(values) / 4):
            return False
    return True
