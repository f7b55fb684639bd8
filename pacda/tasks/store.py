"""Public data sets: where their files are, whether they are intact, and how to download them."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import pooch
import requests
from requests.adapters import HTTPAdapter, Retry
from requests.exceptions import InvalidHeader

from pacda.core.errors import UserError, unknown
from pacda.io.files import expand_home, replacing

logger = logging.getLogger(__name__)
_PAUSES = (0.5, 2.0)  # seconds before each further attempt
_TIMEOUT = 20
_LONGEST_WAIT = 60  # seconds, whatever a server's Retry-After asks for
_LARGEST = 2**28  # bytes; several times any file in the manifest


@dataclass(frozen=True)
class DataFile:
    dataset: str
    name: str
    base_url: str
    git_blob_sha1: str = ""
    sha256: str | None = None
    size: int | None = None
    optional: bool = False
    address: str | None = None
    """Where the file is not simply its name under `base_url`."""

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
            if (cause := _download(file, path)) is None:
                continue
            if not file.optional:
                names = "\n".join(
                    f"  {each.name}" + (f" (there {each.address})" if each.address else "")
                    for each in queue[position:]
                    if not each.optional
                )
                raise UserError(
                    f"could not download {file.url}: {cause}.\n"
                    f"Put these files from {file.base_url} in {self.folders[0] / file.dataset}:\n{names}\n"
                    f"Or point --data-dir or $PACDA_DATA at a folder that has them in {file.dataset}/."
                )
            logger.warning("could not download the optional %s: %s", file.url, cause)


def _download(file: DataFile, path: Path) -> str | None:
    """Why the download failed, or None if it did not."""
    retry = Retry(
        total=len(_PAUSES),
        backoff_factor=_PAUSES[0],
        status_forcelist=(408, 429, *range(500, 600)),
        retry_after_max=_LONGEST_WAIT,
        raise_on_status=False,
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        # urllib3 retries only until a response begins, so this loop retries a broken or corrupt body.
        for pause in (0, *_PAUSES):
            time.sleep(pause)
            try:
                with session.get(file.url, stream=True, timeout=_TIMEOUT) as response:
                    if not response.ok:
                        return f"the server answered {response.status_code}"
                    _save(response, file, path)
                    return None
            except _TooLarge:
                return f"the server sent more than the limit of {_LARGEST:,} bytes"
            except _BadContent as error:
                cause = str(error)
            except InvalidHeader as error:
                cause = f"the server sent a bad header ({error})"
            except requests.RequestException as error:
                return f"the connection failed ({type(error).__name__})"
    return cause


class _BadContent(Exception):
    """A download that is worth another try."""


class _TooLarge(Exception):
    """A download past the size limit, which is not tried again."""


def _save(response: requests.Response, file: DataFile, path: Path) -> None:
    with replacing(path) as temporary:
        with temporary.open("wb") as written:
            try:
                for chunk in response.iter_content(2**16):
                    # A response may be endless, or a decompression bomb.
                    if written.tell() + len(chunk) > _LARGEST:
                        raise _TooLarge
                    written.write(chunk)
            except requests.RequestException as error:
                raise _BadContent(f"the connection failed ({type(error).__name__})") from None
        if not file.matches(temporary):
            raise _BadContent("what arrived does not match its checksum")
