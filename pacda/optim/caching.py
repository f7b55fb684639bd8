"""A place for numba's compiled code."""

import atexit
import os
import shutil
import tempfile

import numba


def ensure_cache_folder() -> None:
    """numba tries the package's folder, then the user's cache, and fails on import if it can write to neither."""
    try:
        numba.njit(cache=True)(ensure_cache_folder)  # which looks for a folder, and compiles nothing
    except RuntimeError:
        # A new and private one, since numba runs what it finds there. Workers inherit the variable.
        folder = numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="pacda-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
