"""Limits on the memory that a file can demand. docs/limits.md states these, with the limits on configs."""

import os

from pacda.core.errors import UserError

MAX_INDEX = 2**31 - 2
"""The largest index of a sparse feature, so that a matrix's width fits 32 bits."""
MAX_DEPTH = 50
"""The deepest nesting of lists and mappings, in YAML and JSON."""

_UNPACKED_MIB, _UNPACKED_RATIO = 256, 200
_PADDED_CELLS, _PADDED_RATIO = 20_000_000, 100


class Allowance:
    """The bytes that a file may unpack to. Readers spend them before they allocate."""

    def __init__(self, origin: str, size: int) -> None:
        mebibytes = os.environ.get("PACDA_UNPACK_MIB", "").strip() or str(_UNPACKED_MIB)
        if not mebibytes.isdecimal():
            raise UserError(f"$PACDA_UNPACK_MIB must be a whole number, not {mebibytes!r}")
        self.origin = origin
        self.limit = self.left = max(int(mebibytes) * 2**20, _UNPACKED_RATIO * size)

    def spend(self, n_bytes: int) -> None:
        self.left -= max(n_bytes, 0)
        if self.left < 0:
            raise UserError(
                f"{self.origin}: it unpacks to more than {self.limit // 2**20:,} MiB, the limit for a file of its "
                "size. If you trust it, set $PACDA_UNPACK_MIB higher."
            )


def check_padding(origin: str, n_rows: int, n_columns: int, n_given: int) -> None:
    """Refuse a large table of which the file gives few cells, since the empty ones would fill the memory."""
    if n_rows * n_columns > max(_PADDED_CELLS, _PADDED_RATIO * n_given):
        raise UserError(
            f"{origin}: {n_rows:,} rows by {n_columns:,} columns, nearly all empty, are above the limit. "
            "Remove any stray cell, or save sparse data as svmlight."
        )
