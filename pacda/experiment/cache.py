"""Finished work units on disk, under keys that cover everything they were computed from."""

import hashlib
import inspect
import json
import platform
import sysconfig
import zipfile
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import pacda
from pacda.experiment.units import Arrays
from pacda.files import replacing

_UNIT_CODE = (
    "optim/*.py",
    "estimators/*.py",
    "selection/*.py",
    "auto/*.py",
    "bounds/*.py",
    "workflows/*.py",
    "density_ratio.py",
    "domains.py",
    "fingerprints.py",
    "experiment/units.py",
)


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")}
    return {"pacda": pacda.__version__, "python": platform.python_version(), **libraries}


@cache
def code_fingerprint(*definitions: Any) -> str:
    """Changes with pacda's code for a unit, the libraries, and the modules of these classes or functions."""
    package = Path(pacda.__file__).parent
    sources = [path for pattern in _UNIT_CODE for path in sorted(package.glob(pattern))]
    for ancestor in (ancestor for item in definitions for ancestor in getattr(item, "__mro__", [item])):
        with suppress(TypeError, OSError):  # built in, or typed at a prompt
            module = Path(inspect.getfile(ancestor))
            installed = module.is_relative_to(package) or module.is_relative_to(sysconfig.get_path("purelib"))
            # The user's own module may lean on its neighbours.
            sources += [module] if installed else sorted(module.parent.glob("*.py"))
    return fingerprint(
        versions(), [hashlib.sha256(path.read_bytes()).hexdigest() for path in sources if path.is_file()]
    )


class Cache:
    def __init__(self, folder: Path, reuse: bool = True) -> None:
        self.folder, self.reuse = folder, reuse

    def load(self, key: str) -> Arrays | None:
        """A unit's arrays, or None if they are missing or damaged."""
        if not self.reuse:
            return None
        try:
            with self._path(key).open("rb") as file, np.load(file) as stored:
                return dict(stored)
        except (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error):
            return None

    def save(self, key: str, arrays: Arrays) -> None:
        if "failure" in arrays and (arrays["failure"] != "").any():
            return  # the cause may be gone by the next run
        with replacing(self._path(key)) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    def prepare(self) -> None:
        """Make the folder, so that an unwritable one is noticed before any work, and hide it from git."""
        with replacing(self.folder / ".gitignore") as temporary:
            temporary.write_text("*\n")

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"
