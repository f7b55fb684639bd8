"""Goes once its importers name the new module."""
# ruff: noqa: F401

from pacda.encoding.numbers import Date
