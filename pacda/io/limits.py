"""Goes once its importers name the new module."""
# ruff: noqa: F401

from pacda.io.files import MAX_DEPTH, Allowance
