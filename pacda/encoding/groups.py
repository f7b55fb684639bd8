"""Goes once its importers name the new module."""
# ruff: noqa: F401

from pacda.encoding.columns import is_unshared, with_groups
