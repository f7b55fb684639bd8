"""Importing the scientific libraries without the garbage collector, which would take a third of the time."""

import gc
import sys
from importlib import import_module


def preload(module: str) -> None:
    """For a process of pacda's own. What the import makes is never searched for garbage again, not even at exit."""
    if module in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()
