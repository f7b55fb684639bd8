"""Keeping what pacda says during a fit, for a caller who reads no log."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler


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
