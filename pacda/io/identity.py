"""Goes once its importers name the new module."""
# ruff: noqa: F401

from pacda.io.matching import cell_hashes, digest, fingerprint, groups_in, row_keys
