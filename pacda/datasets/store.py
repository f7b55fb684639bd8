"""Public data sets: where their files are, whether they are intact, and how to download them."""

import hashlib
import io
import json
import logging
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import pooch
from requests import HTTPError, RequestException

from pacda.errors import UserError, unknown
from pacda.files import expand_home, replacing

logger = logging.getLogger(__name__)
_PAUSES = (0.5, 2.0)  # seconds before each further attempt
_TIMEOUT = 20
_LARGEST = 2**28  # bytes; several times any file in the manifest


@dataclass(frozen=True)
class DataFile:
    dataset: str
    name: str
    base_url: str
    git_blob_sha1: str
    sha256: str | None = None
    size: int | None = None
    optional: bool = False

    @property
    def url(self) -> str:
        mirror = os.environ.get("PACDA_MIRROR")
        return f"{mirror.rstrip('/')}/{self.dataset}/{self.name}" if mirror else self.base_url + self.name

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

    def __init__(self, data_dir: Path | None = None) -> None:
        chosen = [expand_home(folder) for folder in (data_dir, os.environ.get("PACDA_DATA")) if folder]
        local = [Path("data")] if Path("data").is_dir() else []
        self.folders = [*chosen, *local, Path(pooch.os_cache("pacda"))]

    def find(self, file: DataFile) -> Path | None:
        paths = (folder / file.dataset / file.name for folder in self.folders)
        return next((path for path in paths if path.is_file()), None)

    def status(self, file: DataFile) -> str:
        path = self.find(file)
        return "missing" if path is None else "ok" if file.matches(path) else "damaged"

    def lacking(self, wanted: Iterable[DataFile]) -> list[DataFile]:
        """What a run downloads: nothing if the required files are there, otherwise all that are missing."""
        missing = [file for file in wanted if self.find(file) is None]
        return [] if all(file.optional for file in missing) else missing

    def fetch(self, wanted: Iterable[DataFile]) -> None:
        """Download the files. An optional one that cannot be had gives only a warning."""
        queue = sorted(wanted, key=lambda file: file.optional)
        for position, file in enumerate(queue):
            logger.info("Downloading %s/%s (%d of %d)", file.dataset, file.name, position + 1, len(queue))
            # A damaged copy is replaced where it lies, or it could hide the good one.
            path = self.find(file) or self.folders[0] / file.dataset / file.name
            if (cause := _download(file, path)) is None:
                continue
            if not file.optional:
                raise UserError(self._instructions(queue[position:], cause))
            logger.warning("could not download the optional %s: %s", file.url, cause)

    def _instructions(self, missing: list[DataFile], cause: str) -> str:
        first = missing[0]
        names = "\n".join(f"  {file.name}" for file in missing if not file.optional)
        return (
            f"could not download {first.url}: {cause}.\n"
            f"Put these files from {first.base_url} in {self.folders[0] / first.dataset}:\n{names}\n"
            f"Or point --data-dir or $PACDA_DATA at a folder that has them in {first.dataset}/."
        )


def _download(file: DataFile, path: Path) -> str | None:
    """Why the download failed, or None if it did not."""
    for pause in (*_PAUSES, None):
        try:
            with replacing(path) as temporary:
                with _Capped(io.FileIO(temporary, "w")) as written:
                    pooch.HTTPDownloader(timeout=_TIMEOUT)(file.url, written, None)
                if not file.matches(temporary):
                    raise _Mismatch
            return None
        except _Mismatch:
            cause = "what arrived does not match its checksum"
        except _TooLarge:
            return f"the server sent more than the limit of {_LARGEST:,} bytes"
        except HTTPError as error:
            status = error.response.status_code if error.response is not None else 500
            cause = f"the server answered {status}"
            if status < 500 and status not in (408, 429):
                break
        except RequestException as error:
            cause = f"the connection failed ({type(error).__name__})"
        if pause is not None:
            time.sleep(pause)
    return cause


class _Mismatch(Exception):
    pass


class _TooLarge(Exception):
    pass


class _Capped(io.BufferedWriter):
    """Stops an answer that has no end, or that unpacks without one, before it fills the disk."""

    def write(self, chunk: Any) -> int:
        if self.tell() + len(chunk) > _LARGEST:
            raise _TooLarge
        return super().write(chunk)
