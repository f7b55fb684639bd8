"""Goes once its importers name the new module."""
# ruff: noqa: F401

from pacda.io.readers.in_memory import as_text, of_frame
