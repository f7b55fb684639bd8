"""Finished work units on disk, under keys that cover everything they were computed from."""

import hashlib
import inspect
import json
import platform
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import pacda
from pacda.experiment.folder import locked
from pacda.experiment.units import Fitted, Result
from pacda.io.files import remove_partial_files, replacing
from pacda.selection.validation import Validation
from pacda.tasks.task import digest

_SEAL = "_seal"


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")}
    return {"pacda": pacda.__version__, "python": platform.python_version(), **libraries}


@cache
def code_fingerprint(*definitions: Callable[..., object]) -> str:
    """Changes with any of pacda's code, the libraries, and the modules of these classes or functions."""
    package = Path(pacda.__file__).parent
    sources = sorted(package.rglob("*.py"))
    for ancestor in (ancestor for item in definitions for ancestor in getattr(item, "__mro__", [item])):
        with suppress(TypeError, OSError):  # built in, or typed at a prompt
            module = Path(inspect.getfile(ancestor))
            installed = module.is_relative_to(package) or module.is_relative_to(sysconfig.get_path("purelib"))
            # The user's own module may lean on its neighbours.
            sources += [module] if installed else sorted(module.parent.glob("*.py"))
    checksums = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sources if path.is_file()]
    return fingerprint(versions(), checksums)


class Cache:
    """Several runs may share one. Without `reuse`, it gives back only what was saved through this object."""

    def __init__(self, folder: Path, reuse: bool = True) -> None:
        self.folder, self.reuse = folder, reuse
        self._saved: set[str] = set()
        # Held while a file is half-written, so that one found without it is known to be abandoned.
        self._writing = folder / ".lock"

    def load(self, key: str) -> Result | None:
        """A unit's result, or None if it is missing or damaged."""
        if not self.reuse and key not in self._saved:
            return None
        try:
            with self._path(key).open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
        except Exception:  # one wrong bit can raise nearly anything, in zipfile, zlib or NumPy's header parser
            return None
        return _result(arrays) if str(arrays.pop(_SEAL, "")) == _seal(key, arrays) else None

    def save(self, key: str, result: Result) -> bool:
        """Keep the result, unless it tells of a failure, whose cause may be gone by the next run."""
        if (cells := result.cells if isinstance(result, Fitted) else result) and any(cells.failure):
            return False
        arrays = _arrays(result)
        sealed = {**arrays, _SEAL: np.array(_seal(key, arrays))}
        with locked(self._writing), replacing(self._path(key), tidy=False) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **sealed)
        self._saved.add(key)
        return True

    def prepare(self) -> None:
        """Make the folder, so that an unwritable one is noticed before any work, tidy it, and hide it from git."""
        with locked(self._writing):
            remove_partial_files(self.folder)
            with replacing(self.folder / ".gitignore") as temporary:
                temporary.write_text("*\n")

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"


def _arrays(result: Result, prefix: str = "") -> dict[str, np.ndarray]:
    """Its fields, with JSON for those that are no arrays. The cache holds no pickle."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in result._asdict().items():
        if isinstance(value, Validation):
            arrays |= _arrays(value, f"{name}.")
        else:
            arrays[prefix + name] = value if isinstance(value, np.ndarray) else np.array(json.dumps(value))
    return arrays


def _result(arrays: dict[str, np.ndarray]) -> Result:
    values: dict[str, Any] = {name: array if array.ndim else json.loads(str(array)) for name, array in arrays.items()}
    if cells := {name.removeprefix("cells."): values.pop(name) for name in arrays if name.startswith("cells.")}:
        values["cells"] = Validation(**cells)
    return Validation(**values) if "risk" in values else Fitted(**values)


def _seal(key: str, arrays: dict[str, np.ndarray]) -> str:
    """Ties the content to its key. The archive's own checksums would pass another unit's file."""
    return fingerprint(key, {name: digest(np.asarray(arrays[name])) for name in sorted(arrays)})
