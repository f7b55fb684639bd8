"""Mistakes that the user can put right, and keeping the warnings of a fit."""

import logging
import sysconfig
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from logging.handlers import BufferingHandler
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


@contextmanager
def collected(notes: list[str], category: type[Warning]) -> Iterator[None]:
    """Adds each notice and warning to `notes`. Afterwards the warnings are given again, once each, as `category`."""
    logger, handler = logging.getLogger("pacda"), BufferingHandler(2**31)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
        for each in {str(warning.message): warning for warning in caught or ()}.values():
            if issubclass(each.category, UserWarning):
                logger.warning("%s", each.message)
            else:  # a matter for programmers, such as a deprecation
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    for message, severity in {record.getMessage(): record.levelno for record in handler.buffer}.items():
        notes.append(message)
        if severity >= logging.WARNING:
            warnings.warn(message, category, stacklevel=4)
