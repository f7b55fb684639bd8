"""Pickling units for workers that share no disk with this process."""

import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import cloudpickle

from pacda.experiment.units import Unit


def modules_from(folder: Path) -> list[ModuleType]:
    """The modules and packages that were imported from `folder`, such as an estimator beside the config."""
    folder, found = folder.resolve(), []
    for name, module in list(sys.modules.items()):
        if "." in name or name == "pacda" or (spec := getattr(module, "__spec__", None)) is None:
            continue
        places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
        if name == spec.name and any(Path(place).parent.resolve() == folder for place in places):
            found.append(module)
    return found


def pickle_unit(unit: Unit, own_modules: list[ModuleType]) -> bytes:
    """The unit without its data, but with the code that it takes from `own_modules`.

    Code in the pickle, unlike an uploaded file, leaves nothing stale on a worker that outlives the run.
    """
    for module in own_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(replace(unit, inputs=None))  # type: ignore[arg-type]
    finally:
        for module in own_modules:
            cloudpickle.unregister_pickle_by_value(module)
