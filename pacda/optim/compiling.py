"""The ways in which this package has numba compile a function. With NUMBA_DISABLE_JIT=1 each runs as Python."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.extending import register_jitable

from pacda.optim.caching import versioned

# Reordering sums lets them use vector instructions. NaN and infinity keep their meaning.
# Without reference counts, code compiles faster and a view of an array is free, but nothing can be allocated.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}, "_nrt": False}


def compiled(function: Callable) -> Callable:
    """For a function that Python calls. Its code is kept on disk."""
    return numba.njit(versioned(function), cache=True, no_cfunc_wrapper=True, **OPTIONS)


def allocating(function: Callable) -> Callable:
    """The same for one that makes arrays."""
    return numba.njit(versioned(function), cache=True, no_cfunc_wrapper=True, **OPTIONS | {"_nrt": True})


jitable = register_jitable(no_cfunc_wrapper=True, **OPTIONS)
"""For a function that compiled code calls. From Python it is still the plain function."""
inlined = register_jitable(no_cfunc_wrapper=True, forceinline=True, **OPTIONS)
"""The same for part of a loop's body, since a loop that makes a call gets no vector instructions."""


@contextmanager
def without_collections() -> Iterator[None]:
    """For a call that may compile a lot. numba's many objects would make Python search all others for garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
