"""Public data sets: where their files are, whether they are intact, and how to download them."""

import hashlib
import io
import json
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import pooch

from pacda.core.errors import UserError, unknown
from pacda.io.files import expand_home, replacing

logger = logging.getLogger(__name__)
_LARGEST = 2**28  # bytes; several times any file in the manifest
pooch.get_logger().addFilter(lambda record: ".part'" not in record.getMessage())  # pacda reports its own downloads


@dataclass(frozen=True)
class DataFile:
    """An entry of manifest.json. It is checked by `sha256`, or where none is known by its git blob id."""

    dataset: str
    name: str
    base_url: str
    git_blob_sha1: str = ""
    sha256: str | None = None
    size: int | None = None
    optional: bool = False
    address: str | None = None
    """Its path under `base_url`, if that is not its name."""

    @property
    def url(self) -> str:
        mirror = os.environ.get("PACDA_MIRROR")
        if mirror:
            return f"{mirror.rstrip('/')}/{self.dataset}/{self.name}"
        return self.base_url + (self.address or self.name)

    def matches(self, path: Path) -> bool:
        content = path.read_bytes()
        if self.sha256:
            return hashlib.sha256(content).hexdigest() == self.sha256
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == self.git_blob_sha1


@dataclass(frozen=True)
class Dataset:
    name: str
    credit: str
    files: dict[str, DataFile]


@cache
def catalogue() -> dict[str, Dataset]:
    manifest = json.loads(files(__package__).joinpath("manifest.json").read_text(encoding="utf-8"))
    datasets = {}
    for dataset, entry in manifest.items():
        members = {
            name: DataFile(dataset, name, entry["base_url"], size=facts.pop("bytes", None), **facts)
            for name, facts in entry["files"].items()
        }
        datasets[dataset] = Dataset(dataset, entry["credit"], members)
    return datasets


def dataset_named(name: str) -> Dataset:
    if name.lower() not in catalogue():
        raise UserError(unknown("data set", name, catalogue()))
    return catalogue()[name.lower()]


class Store:
    """The folders that may hold data, in the order in which they are searched."""

    def __init__(self, data_dir: str | Path | None = None) -> None:
        chosen = [expand_home(folder) for folder in (data_dir, os.environ.get("PACDA_DATA")) if folder]
        local = [Path("data")] if Path("data").is_dir() else []
        self.folders = [*chosen, *local, Path(pooch.os_cache("pacda"))]

    def find(self, file: DataFile) -> Path | None:
        paths = (folder / file.dataset / file.name for folder in self.folders)
        return next((path for path in paths if path.is_file()), None)

    def status(self, file: DataFile) -> Literal["ok", "missing", "damaged"]:
        path = self.find(file)
        return "missing" if path is None else "ok" if file.matches(path) else "damaged"

    def present(self, wanted: Iterable[DataFile]) -> list[Path]:
        """The files that are here, in order, with a warning for each that is damaged."""
        found = [(file, path) for file in wanted if (path := self.find(file))]
        for file, path in found:
            if not file.matches(path):
                logger.warning("%s is not the published file; `pacda data fetch %s` replaces it", path, file.dataset)
        return [path for _, path in found]

    def lacking(self, wanted: Iterable[DataFile]) -> list[DataFile]:
        """What a run downloads: nothing if the required files are there, otherwise all that are missing."""
        missing = [file for file in wanted if self.find(file) is None]
        return [] if all(file.optional for file in missing) else missing

    def fetch(self, wanted: Iterable[DataFile]) -> None:
        """Download the files. An optional one that cannot be had gives only a warning."""
        queue = sorted(wanted, key=lambda file: file.optional)
        for position, file in enumerate(queue):
            logger.info("Downloading %s/%s (%d of %d)", file.dataset, file.name, position + 1, len(queue))
            # A damaged copy is replaced in place, since it could shadow a good copy in a later folder.
            path = self.find(file) or self.folders[0] / file.dataset / file.name
            try:
                _download(file, path)
            except (OSError, ValueError) as error:
                failure = f"{file.url}: {_cause(error)}"
                if not file.optional:
                    required = (each for each in queue[position:] if not each.optional)
                    names = (f"{each.name} (there {each.address})" if each.address else each.name for each in required)
                    raise UserError(
                        f"could not download {failure}.\n"
                        f"Put these files from {file.base_url} in {self.folders[0] / file.dataset}:\n"
                        + "".join(f"  {name}\n" for name in names)
                        + f"Or point --data-dir or $PACDA_DATA at a folder that has them in {file.dataset}/."
                    ) from None
                logger.warning("could not download the optional %s", failure)


def _download(file: DataFile, path: Path) -> None:
    def attempt(url: str, name: str, fetcher: pooch.Pooch) -> None:
        Path(name).unlink()  # pooch made it readable only by its owner
        with _LimitedFile(name, "x") as written:
            pooch.HTTPDownloader(chunk_size=2**16, timeout=20, hooks={"response": _hide_length})(url, written, fetcher)
        if not file.matches(Path(name)):  # pooch cannot check a git blob id, but retries after a ValueError
            raise ValueError("what arrived does not match its checksum")

    with replacing(path) as part:  # under a new name, since without a hash pooch would keep a damaged copy
        fetcher = pooch.Pooch(part.parent, "", {part.name: None}, {part.name: file.url}, retry_if_failed=2)
        fetcher.fetch(part.name, downloader=attempt)


class _LimitedFile(io.FileIO):
    """Refuses to grow past the limit, since a response may be endless, or a decompression bomb."""

    def write(self, chunk: Any) -> int:
        if self.tell() + len(chunk) > _LARGEST:
            raise OSError(f"the server sent more than the limit of {_LARGEST:,} bytes")
        return super().write(chunk)


def _hide_length(response: Any, **_: object) -> None:
    """Drop the header, which pooch needs only for a progress bar, and fails on if a proxy has repeated it."""
    response.headers.pop("Content-Length", None)


def _cause(error: BaseException) -> str:
    """What went wrong, from under the several errors that the HTTP client wraps it in."""
    if (response := getattr(error, "response", None)) is not None and not response.ok:
        return f"the server answered {response.status_code} {response.reason}"
    root = error
    while inner := root.__cause__ or root.__context__:
        root = inner
    return str(error) if root is error else f"the connection failed ({getattr(root, 'strerror', None) or root})"
