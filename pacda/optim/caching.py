"""Where numba keeps its compiled code, and when that is stale."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numba

_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("[!.]*.py"))))).hexdigest()


def versioned(function: Callable) -> Callable:
    """Renames a function, so that its cached code is stale after a change in any file of this package.

    numba watches only the function's own file, and not those whose code it inlines or calls.
    """
    function.__qualname__ += f"_{_SOURCES[:12]}"  # numba names its files after this
    return function


def ensure_cache_folder() -> None:
    """numba tries the package's folder, then the user's cache, and fails on import if it can write to neither."""
    try:
        numba.njit(cache=True)(ensure_cache_folder)  # which looks for a folder, and compiles nothing
    except RuntimeError:
        # The folder is new and private, since numba runs the code that it finds there. Workers inherit the variable.
        folder = numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="pacda-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
