"""Earlier module paths, which programs may still name. Each imports as the module that took its place."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# A star stands for the module's own name.
_MOVED = {
    "datasets": "tasks",
    "workflows": "model",
    "errors": "core.errors",
    **dict.fromkeys(["files", "archives", "limits"], "io.*"),
    **{f"datasets.{name}": "io.*" for name in ("readers", "table", "cells", "notation", "matching", "labels")},
    **{f"datasets.{name}": "encoding.*" for name in ("encoder", "features")},
    **{f"workflows.{name}": "guarantees.*" for name in ("certificate", "provenance", "bound_search")},
    **{f"workflows.{name}": "reporting.figures.*" for name in ("toys", "boosting")},
    **dict.fromkeys(["density_ratio", "auto.sources", "auto.ridge", "auto.calibration"], "shift.*"),
    "domains": "core.rows",
    "fingerprints": "core.memory",
    "schema": "core.settings",
    "optim.views": "estimators.coda_solver",
}


def _new_name(name: str) -> str | None:
    for old in sorted(_MOVED, key=len, reverse=True):
        if f"{name}.".startswith(f"pacda.{old}."):
            return name.replace(old, _MOVED[old].replace("*", old.rpartition(".")[2]), 1)
    return None


class Moved:
    """A finder for `sys.meta_path`, and the loader of what it finds."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in ("pacda.datasets", "pacda.workflows"):  # whose modules went to several packages
            return ModuleSpec(name, None, is_package=True)
        return ModuleSpec(name, self) if _new_name(name) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(str(_new_name(module.__name__)))
