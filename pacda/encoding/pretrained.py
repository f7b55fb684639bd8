"""A frozen sentence-transformers model, and the vectors that it gives to texts."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pacda.core.errors import UserError
from pacda.core.progress import progress
from pacda.core.stored import stored
from pacda.encoding.encoder_files import check_only_data, folder_checksum, snapshot
from pacda.encoding.vector_cache import Encoded, VectorCache, cache_for
from pacda.io.files import expand_home

if TYPE_CHECKING:
    from pacda.encoding.network import Network

_CHECKSUM = "sha256:"
_PREFIXES = {
    r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)": "query: ",
    r"nomic[-_]embed[-_]text|modernbert[-_]embed": "classification: ",
}
"""For classification, of the families that are trained with a prefix and whose settings lack it."""
_CARD_ASKS_FOR_QUERY = 'should start with "query: "'
_STEPS = 10**6


@stored("Pretrained", "name revision prefix")
@dataclass(frozen=True)
class Pretrained:
    name: str
    """On the Hugging Face Hub, or a folder's absolute path."""
    revision: str
    """A commit, or a folder's checksum."""
    prefix: str

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"[0-9a-f]{{40}}|{_CHECKSUM}[0-9a-f]{{64}}", self.revision):
            raise ValueError("the encoder's revision is neither a commit nor a checksum")
        if not isinstance(self.name, str) or not isinstance(self.prefix, str):
            raise ValueError("the encoder's name or prefix is not a text")

    @classmethod
    def find(cls, given: str | Path, base: Path = Path()) -> "Pretrained":
        """From a folder, which may be relative to `base`, or else from a name."""
        _check_installed()
        if str(given).strip() and (folder := base / expand_home(given)).is_dir():
            name, revision = str(folder.resolve()), _CHECKSUM + folder_checksum(folder)
        else:
            name, revision = str(given), (folder := snapshot(str(given), None)).name
        check_only_data(folder, name)
        return cls(name, revision, _prefix(folder, Path(name).name))

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(_CHECKSUM)

    def __str__(self) -> str:
        prefix = f"the prefix {self.prefix!r}" if self.prefix else "no prefix"
        which = "checksum" if self.is_folder else "revision"
        return f"{self.name} ({which} {self.revision.removeprefix(_CHECKSUM)[:7]}, {prefix})"

    def cached(self, texts: Iterable[str]) -> dict[str, Encoded]:
        """Of those texts that have been encoded before."""
        if self.is_folder:
            self._folder()  # so that a changed folder is noticed whatever the cache holds
        return self._cache.get(texts)

    def encode(self, texts: list[str]) -> dict[str, Encoded]:
        """Each part is cached as it is done, so an interrupted run goes on where it stopped."""
        _check_installed()
        network = _network(self._folder(), self)
        found: dict[str, Encoded] = {}
        with progress(f"Encoding {len(texts):,} texts", _STEPS) as advance:
            for part, share in network.encode(texts, self.prefix):
                self._cache.put(part)
                found |= part
                advance(round(share * _STEPS))
        return found

    @property
    def _cache(self) -> VectorCache:
        return cache_for("" if self.is_folder else self.name, self.revision, self.prefix)

    def _folder(self) -> Path:
        if not self.is_folder:
            return snapshot(self.name, self.revision)
        places = [expand_home(name) for name in (self.name, os.environ.get("PACDA_ENCODER")) if name]
        for folder in (folders := list(filter(Path.is_dir, places))):
            if _CHECKSUM + folder_checksum(folder) == self.revision:
                return folder
        found = f"{folders[-1]} holds another" if folders else "that folder is not there"
        raise UserError(
            f"the model was fitted with the encoder {self}, and {found}. "
            "Set PACDA_ENCODER to a copy of the original folder, or fit the model again."
        )


def _check_installed() -> None:
    if not find_spec("sentence_transformers"):
        raise UserError('an encoder needs pacda[text]; in pacda\'s folder, pip install ".[text]"')


@lru_cache(maxsize=1)
def _network(folder: Path, encoder: Pretrained) -> "Network":
    check_only_data(folder, encoder.name)
    from pacda.encoding.network import Network

    try:
        return Network(folder)
    except MemoryError:
        raise
    except Exception as error:  # the files may hold anything
        cause = "it needs code of its own, which pacda does not run" if "trust_remote_code" in str(error) else error
        raise UserError(f"the encoder {encoder.name} cannot be loaded: {cause}") from None


def _prefix(folder: Path, name: str) -> str:
    """The model's own prompt for classification, or its default one, or what its family or its card asks for."""
    path, card = folder / "config_sentence_transformers.json", folder / "README.md"
    match json.loads(path.read_bytes()) if path.is_file() else {}:
        case {"prompts": {"classification": str(prompt)} | {"Classification": str(prompt)}}:
            return prompt
        case {"prompts": dict(prompts), "default_prompt_name": str(key)} if isinstance(prompts.get(key), str):
            return prompts[key]
    if known := [prefix for family, prefix in _PREFIXES.items() if re.search(family, name.lower())]:
        return known[0]
    return "query: " if card.is_file() and _CARD_ASKS_FOR_QUERY.encode() in card.read_bytes() else ""
