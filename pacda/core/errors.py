"""Mistakes that the user can put right."""

import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from types import FrameType


class UserError(ValueError):
    """Bad input. The command line prints the message with no traceback, and exits with status 2."""


class AdaptationWarning(UserWarning):
    """There is a reason to doubt an adapted model, or the data that it was fitted on."""


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that is not among the `known`, with the likeliest fix."""
    by_lower_case = {option.lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"unknown {kind} {name!r}; did you mean {by_lower_case[close[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(by_lower_case.values())}"


def describe(error: BaseException) -> str:
    """The error's type and message, and the line of the user's own code that it came from, if any."""
    first, newline, rest = str(error).partition("\n")
    return f"{type(error).__name__}: {first}{users_line(error)}{newline}{rest}"


def users_line(error: BaseException) -> str:
    """A suffix for a message: the last of the user's lines that ran before the error, or nothing if none did."""
    for each in filter(None, (error.__cause__, error)):  # a library may have wrapped the user's error in its own
        for frame, line in reversed(list(traceback.walk_tb(each.__traceback__))):
            if _is_users(frame):
                return f" (at {_file(frame)}, line {line})"
    return ""


def _file(frame: FrameType) -> str:
    # Code that cloudpickle has sent to a worker loses its file's name, but its module keeps it.
    name = frame.f_code.co_filename
    return frame.f_globals.get("__file__", name) if name == "<dynamic-code>" else name


def _is_users(frame: FrameType) -> bool:
    path, package = Path(_file(frame)), frame.f_globals.get("__name__", "").partition(".")[0]
    if package in ("pacda", "sklearn") or not path.is_absolute():
        return False
    if {"site-packages", "dist-packages"} & set(path.parts):
        return hasattr(type(frame.f_locals.get("self")), "fit")  # their estimator may be installed, like a library
    return not path.is_relative_to(sysconfig.get_path("stdlib"))
