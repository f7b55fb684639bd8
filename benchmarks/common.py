"""What the benchmarks share."""

import platform
import re
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

from pacda.core.errors import UserError
from pacda.tasks.amazon_text import reviews
from pacda.tasks.public import Amazon
from pacda.tasks.store import Store, catalogue
from pacda.tasks.task import DataLocations, Task


def amazon_pair(pair: str) -> Task:
    store = Store()
    try:
        family = Amazon.parse({"name": "amazon", "pairs": pair})
        store.fetch(store.lacking(family.data_files(family.rows()[0])))
        return family.load(family.rows()[0], 0, DataLocations(store, Path()))
    except UserError as error:
        sys.exit(str(error))


def data_paths(dataset: str, names: list[str]) -> list[Path | None]:
    store, files = Store(), [catalogue()[dataset].files[name] for name in names]
    try:
        store.fetch(store.lacking(files))
    except UserError as error:
        sys.exit(str(error))
    return [store.find(file) for file in files]


def review_texts(files: list[str]) -> list[str]:
    """The distinct reviews in these files of `amazon_text`."""
    return list(dict.fromkeys(reviews([Path(str(path)) for path in data_paths("amazon_text", files)]).texts(0)))


def verdict(met: bool, target: str) -> str:
    return f"(target: {target}{'' if met else ', MISSED'})"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    kernels = {
        library.get("architecture") or library["internal_api"]
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return f"{model[1] if model else platform.machine()} (BLAS: {', '.join(sorted(kernels))})"
