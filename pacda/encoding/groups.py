"""Finding the column that says which rows belong together, such as a customer's."""

import logging
import re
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
FEWEST_GUESSED = 10
"""Fewer values, such as regions, more likely describe the domain than are drawn from it."""
_FEWEST_CODES = 50
"""Fewer whole numbers, such as years or degrees, are more likely a measurement that has moved."""
HARDLY_SHARED, _MOST_DISTINCT = 0.1, 0.9
_MEMBERS = re.compile(r"customer|client|user|member|account|patient|subject|person|household|device|session")


def with_groups(samples: Samples) -> Samples:
    """Without the categories whose values the target hardly shares, and with the problem's groups.

    Unless the user named the group, it is the coarsest of those categories that has enough values.
    """
    source, group = samples.sources[0], samples.group
    unshared = _unshared(samples)
    if group is None and (enough := [own for own, n_values in unshared.items() if n_values >= FEWEST_GUESSED]):
        group = min(enough, key=unshared.__getitem__)
    for own in unshared:
        treatment = " Rows with the same value are treated as one group, as with --group." * (own == group)
        logger.info("Left out %r: the target hardly shares its values.%s", source.names[own], treatment)
    samples = samples._replace(dropped=[*samples.dropped, *unshared], group=group)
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


def _unshared(samples: Samples) -> dict[int, int]:
    """The positions of those categories, each with its number of values in the sources."""
    schema, tables = samples.schema, [*samples.sources, samples.target]
    if any(table.matrix is not None for table in tables) or not samples.problem.n_unlabelled:
        return {}
    matches, found = list(map(schema.match, tables)), {}
    taken = {schema.label, samples.group, samples.weight, *samples.dropped, *samples.texts}
    for own in sorted(set.intersection(*map(set, matches)) - taken):
        places = [(table, at[own]) for table, at in zip(tables, matches, strict=True)]
        if own not in samples.categorical and not _holds_names(places):
            continue
        *sources, target = (table.categories(at) for table, at in places)
        values = set().union(*sources)
        repeat = len(values) <= _MOST_DISTINCT * sum(map(len, sources))
        if repeat and any(values) and any(target) and np.mean([each in values for each in target]) < HARDLY_SHARED:
            found[own] = len(values)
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
