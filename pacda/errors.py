"""Mistakes that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The command line prints the message with no traceback, and exits with status 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that is not among the `known`, with the likeliest fix."""
    by_lower_case = {option.lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"unknown {kind} {name!r}; did you mean {by_lower_case[close[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(by_lower_case.values())}"
