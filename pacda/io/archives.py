"""Goes once its importers name the new module."""
# ruff: noqa: F401

from pacda.io.files import open_zip
from pacda.io.readers.arrays import check_indices, load_member
