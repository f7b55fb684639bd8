"""A frozen encoder of texts or of images: finding and checking its files, and caching the vectors that it gives.

A model file names its encoder, and may come from someone else, so that name is not trusted.
"""

import hashlib
import json
import logging
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pooch

from pacda.core.errors import UserError
from pacda.core.progress import progress
from pacda.core.stored import stored
from pacda.io.files import checksum, expand_home
from pacda.io.images import ImageCell, decoded

logger = logging.getLogger(__name__)
IMAGE_ENCODER = "facebook/dinov2-small"
FLOAT32, BFLOAT16 = "float32", "bfloat16"
_SECONDS_TO_WAIT = 60  # for another process that is writing to the cache

_CHECKSUM = "sha256:"
_DOWNLOADED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.codes", "*.jinja"]
_IGNORED = ("onnx/", "openvino/", ".")
_LOADED = re.compile(
    r"""((config|tokenizer)(\.\d.*)? | config_sentence_transformers | modules | .*\.safetensors\.index | added_tokens
      | (sentence_.*|.*tokenizer|.*processor|adapter|router|cnn|lstm|wordembedding)_config | special_tokens_map
      | (entity_|target_)?vocab(-src|-tgt)? | byte_maps | emoji | idf | normalizer | word_(pronunciation|shape))\.json
    | (vocab|merges|dict)\.txt | .*\.(safetensors|model|codes|jinja)""",
    re.VERBOSE,
)
"""The names of the files that sentence-transformers and transformers read. Any other file is a user's own."""
_USUAL = ["config.json", "model.safetensors", "tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json"]
_PREPROCESSING = "preprocessor_config.json"
_FETCHES_MORE = re.compile(
    r'"(\w*implementation(?:_internal)?(?!": (?:null|"sdpa"|"eager"))'
    r'|quantization_config|base_model_name_or_path|_configuration_file)": '
)
"""Settings that make transformers download a compiled kernel or another model."""
_PREFIXES = {
    r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)": "query: ",
    r"nomic[-_]embed[-_]text|modernbert[-_]embed": "classification: ",
}
"""The prefix for classification, for each family that was trained with one but does not declare it."""
_CARD_ASKS_FOR_QUERY = b'should start with "query: "'
_STAMP = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")
_STEPS = 10**6  # of the progress bar


class EncodedText(NamedTuple):
    vector: np.ndarray
    is_cut: bool
    """Whether the text was longer than the encoder reads. An image never is."""


class VectorCache:
    """An SQLite file of one encoder's vectors, each under the hash of its content, so that it is encoded once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.unsaved: dict[str, EncodedText] | None = None
        """The vectors that stay in memory, once the file has proved unusable."""

    def get(self, texts: Iterable[str]) -> dict[str, EncodedText]:
        keys, unsaved = {text: [_hash(text)] for text in texts}, self.unsaved or {}
        rows = self._execute("SELECT vector, cut FROM texts WHERE key = ?", keys)
        found = {text: EncodedText(np.frombuffer(vector, "<f4"), bool(cut)) for text, (vector, cut) in rows.items()}
        return found | {text: unsaved[text] for text in keys if text in unsaved}

    def put(self, encoded: Mapping[str, EncodedText]) -> None:
        rows = {text: [_hash(text), vector.astype("<f4").tobytes(), cut] for text, (vector, cut) in encoded.items()}
        self._execute("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", rows)
        if self.unsaved is not None:
            self.unsaved |= encoded

    def _execute(self, statement: str, values: Mapping[str, list[Any]]) -> dict[str, Any]:
        """Run the statement for each text, in one transaction, and return any row that it gives."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_SECONDS_TO_WAIT)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, vector BLOB, cut INTEGER)")
                return {text: row for text, given in values.items() for row in database.execute(statement, given)}
        except (OSError, sqlite3.Error) as error:
            if self.unsaved is None:
                advice = "Delete it if it is damaged, or set PACDA_EMBEDDINGS to another folder."
                logger.warning("%s cannot keep embeddings (%s). %s", self.path, error, advice)
                self.unsaved = {}
            return {}


_cache_at = cache(VectorCache)


def _vector_cache(identity: str) -> VectorCache:
    folder = os.environ.get("PACDA_EMBEDDINGS") or pooch.os_cache("pacda") / "embeddings"
    return _cache_at(expand_home(folder) / f"{_hash(identity).hex()[:32]}.sqlite")


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


@stored("Pretrained", "name revision prefix for_images allows_bfloat16")
@dataclass(frozen=True)
class Pretrained:
    """What a model file holds of its encoder: enough to find the very same one, and none of its weights."""

    name: str
    """On the Hugging Face Hub, or a folder's absolute path."""
    revision: str
    """A commit, or a folder's checksum."""
    prefix: str
    for_images: bool = False
    allows_bfloat16: bool = False
    """True if the model was fitted in bfloat16. Any other keeps to single precision, and predicts alike everywhere."""

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"[0-9a-f]{{40}}|{_CHECKSUM}[0-9a-f]{{64}}", self.revision):
            raise ValueError("the encoder's revision is neither a commit nor a checksum")
        if not isinstance(self.name, str) or not isinstance(self.prefix, str):
            raise ValueError("the encoder's name or prefix is not a text")

    @classmethod
    def find(cls, given: str | Path, base: Path = Path(), for_images: bool = False) -> "Pretrained":
        """From a folder, which may be relative to `base`, or else from a name."""
        _check_installed(for_images)
        if (name := str(given)).strip() and (folder := base / expand_home(given)).is_dir():
            name, revision = str(folder.resolve()), next(_checksums(folder))
            if any(folder.glob("*_Pooling")) and not (folder / "modules.json").exists():
                raise UserError(f"the encoder {name} lacks modules.json, without which its pooling would be ignored")
        else:
            if "/" not in name and not for_images:
                from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

                name = name if name.lower() in ORIGINAL_TRANSFORMER_MODELS else f"sentence-transformers/{name}"
            revision = (folder := _snapshot(name, None, for_images)).name
        _check_only_data(folder, name)
        if for_images and not (folder / _PREPROCESSING).is_file():
            raise UserError(f"{name} is no encoder of images, since it lacks {_PREPROCESSING}; try {IMAGE_ENCODER}")
        prefix = "" if for_images else _prefix(folder, Path(name).name)
        return cls(name, revision, prefix, for_images, _precision(for_images) == BFLOAT16)

    @property
    def precision(self) -> str:
        return _precision(self.for_images) if self.allows_bfloat16 else FLOAT32

    @property
    def reads(self) -> str:
        return "images" if self.for_images else "texts"

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith(_CHECKSUM)

    def __str__(self) -> str:
        prefix = "" if self.for_images else f", the prefix {self.prefix!r}" if self.prefix else ", no prefix"
        which = "checksum" if self.is_folder else "revision"
        return f"{self.name} ({which} {self.revision.removeprefix(_CHECKSUM)[:7]}{prefix}, {self.precision})"

    def cached(self, texts: Iterable[str]) -> dict[str, EncodedText]:
        """The vectors of those texts that have been encoded before."""
        return _vector_cache(self._identity(self._folder())).get(texts)

    def encode(self, texts: list[str]) -> dict[str, EncodedText]:
        """Run the encoder. Vectors are cached as they are made, so an interrupted run goes on where it stopped.

        An image is given as an `ImageCell` whose text is its checksum.
        """
        _check_installed(self.for_images)
        _check_only_data(folder := self._folder(), self.name)
        if images := [each for each in texts if isinstance(each, ImageCell)]:
            with progress(f"Checking {len(images):,} images", len(images)) as advance:
                for image in images:  # far quicker than encoding, so that a broken one is named at the start
                    decoded(image.file, only_check=True)
                    advance(1)
        identity, found = self._identity(folder), dict[str, EncodedText]()
        try:
            network = _network(folder, identity, self.for_images, self.precision)
            with progress(f"Encoding {len(texts):,} {self.reads}", _STEPS) as advance:
                for part, share in network.encode(texts, self.prefix):
                    _vector_cache(identity).put(encoded := {text: EncodedText(*each) for text, each in part.items()})
                    found |= encoded
                    advance(round(share * _STEPS))
        except (UserError, MemoryError):
            raise
        except Exception as error:  # the files may hold anything
            cause = "it needs code of its own, which pacda does not run" if "trust_remote_code" in str(error) else error
            advice = f". Try PACDA_PRECISION={FLOAT32}" * (self.precision == BFLOAT16)
            raise UserError(f"the encoder {self.name} in {folder} cannot be used: {cause}{advice}") from None
        return found

    def _identity(self, folder: Path) -> str:
        """All that decides an input's vector. A commit alone does not, since some of its files may be missing."""
        files = (path.relative_to(folder).as_posix() for path in _files(folder) if _LOADED.fullmatch(path.name))
        lines = ["" if self.is_folder else self.name, self.revision, self.prefix, *sorted(files)]
        return "\n".join([*lines, *["images"] * self.for_images, *{self.precision} - {FLOAT32}])

    def _folder(self) -> Path:
        if not self.is_folder:
            _check_installed(self.for_images)
            return _snapshot(self.name, self.revision, self.for_images)
        places = [expand_home(name) for name in (self.name, os.environ.get("PACDA_ENCODER")) if name]
        for folder in (folders := list(filter(Path.is_dir, places))):
            if self.revision in _checksums(folder):
                return folder
        found = f"{folders[-1]} holds another" if folders else "that folder is not there"
        raise UserError(
            f"the model was fitted with the encoder {self}, and {found}. "
            "Set PACDA_ENCODER to a copy of the original folder, or fit the model again."
        )


def _precision(for_images: bool) -> str:
    """What PACDA_PRECISION says, or else bfloat16 for texts where the processor has instructions for it.

    On images it can change over 0.5% of the predictions (benchmarks/precision.py).
    """
    from llvmlite.binding import get_host_cpu_features  # far quicker to import than torch, which the cache can spare

    default = BFLOAT16 if not for_images and get_host_cpu_features().get("avx512bf16") else FLOAT32
    if (precision := os.environ.get("PACDA_PRECISION") or default) not in (FLOAT32, BFLOAT16):
        raise UserError(f"PACDA_PRECISION must be {FLOAT32} or {BFLOAT16}, not {precision!r}")
    return precision


def _check_installed(for_images: bool) -> None:
    extra, modules = ("images", ["PIL", "torch", "transformers"]) if for_images else ("text", ["sentence_transformers"])
    if not all(map(find_spec, modules)):
        raise UserError(f'an encoder needs pacda[{extra}]; in pacda\'s folder, pip install ".[{extra}]"')


@lru_cache(maxsize=1)
def _network(folder: Path, identity: str, for_images: bool, precision: str) -> Any:
    """The loaded encoder. `identity` is an argument so that changed files are loaded again."""
    from pacda.encoding.network import ImageNetwork, TextNetwork

    return ImageNetwork(folder, precision) if for_images else TextNetwork(folder, precision)


def _snapshot(name: str, revision: str | None, for_images: bool) -> Path:
    """The folder of a model of the Hugging Face Hub. It is named after the revision, by default the one on disk.

    SentenceTransformer is not given the name, since it would act on the settings before they could be checked.
    """
    from huggingface_hub import errors, is_offline_mode, snapshot_download

    home, ignored = os.environ.get("SENTENCE_TRANSFORMERS_HOME"), [f"{start}*" for start in _IGNORED]
    fetch, folder = partial(snapshot_download, name, cache_dir=home, ignore_patterns=ignored), None
    try:
        with suppress(errors.LocalEntryNotFoundError):
            folder = Path(fetch(revision=revision, allow_patterns=[], local_files_only=True))
            if not _lacking(name, folder, for_images, *_USUAL, "config_sentence_transformers.json"):
                return folder
        if not is_offline_mode():  # a warning, since a notice is not shown to a caller in Python
            logger.warning("Downloading the encoder %s from the Hugging Face Hub.", name)
        folder = Path(fetch(revision=folder.name if folder else revision, allow_patterns=_DOWNLOADED))
    except Exception as error:  # of the HTTP client, which differs between versions
        if not folder:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"the encoder {name!r} is no folder, and could not be downloaded: {cause}") from None
    if lacking := ", ".join(_lacking(name, folder, for_images)):
        raise UserError(f"the encoder {name} is only partly in {folder}, and {lacking} could not be downloaded")
    return folder


def _lacking(name: str, folder: Path, for_images: bool, *usual: str) -> list[str]:
    """The files that a download lacks, by the Hub's listing of the commit.

    Without a listing it looks for `usual`, and for the files whose absence would change the vectors with no error.
    """
    from huggingface_hub import errors, get_cached_repo_tree, try_to_load_from_cache

    where = {"revision": folder.name, "cache_dir": folder.parents[2]}
    try:
        listed = (file.path for file in get_cached_repo_tree(name, **where))
        files = [file for file in listed if _LOADED.fullmatch(Path(file).name) and not file.startswith(_IGNORED)]
    except errors.CachedRepoTreeNotFoundError:
        config = str(_settings(folder / "config.json"))  # the other kinds of model have no tokenizer_config.json
        files = ["modules.json", *usual, *(["tokenizer_config.json"] if "transformers_version" in config else [])]
        files = ["config.json", "model.safetensors", _PREPROCESSING] if for_images else files
    return [file for file in files if not try_to_load_from_cache(name, file, **where)]  # nor known not to exist


def _checksums(folder: Path) -> Iterator[str]:
    """The checksums that a model file may hold for this folder. The first covers the files that loading reads.

    Older model files also counted any other file that was there, so the later ones add those, from the oldest on.
    """
    files, listing = sorted(_files(folder), key=os.path.getmtime), dict[str, str]()
    loaded = [path for path in files if _LOADED.fullmatch(path.name)]
    for paths in (loaded, *([path] for path in files if path not in loaded)):
        listing |= {path.relative_to(folder).as_posix(): _checksum(path, *_STAMP(path.stat())) for path in paths}
        yield _CHECKSUM + hashlib.sha256(json.dumps(listing, sort_keys=True).encode()).hexdigest()


@cache
def _checksum(path: Path, *stamp: int) -> str:
    """A file's checksum, computed again only when `stamp`, its size and times, changes."""
    return checksum(path)


def _files(folder: Path) -> list[Path]:
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise UserError(f"{folder} holds no encoder: it has neither modules.json nor config.json")
    paths = (path for pattern in _DOWNLOADED for path in folder.rglob(pattern) if path.is_file())
    return [path for path in paths if not path.relative_to(folder).as_posix().startswith(_IGNORED)]


def _check_only_data(folder: Path, name: str) -> None:
    """sentence-transformers refuses remote code. This refuses pickles, and settings that would fetch something."""
    files = _files(folder)
    safe = {path.parent for path in files if path.suffix == ".safetensors"}
    if not safe or any(path.parent not in safe for path in folder.rglob("pytorch_model*.bin")):
        raise UserError(
            f"the encoder {name} lacks weights in safetensors files, and other formats can run code. If you trust it, "
            "convert it with SentenceTransformer(NAME).save(FOLDER), and give that folder."
        )
    for path in (path for path in files if path.match("*config*.json") and _LOADED.fullmatch(path.name)):
        if found := _FETCHES_MORE.search(json.dumps(_settings(path))):
            raise UserError(f"the encoder {name} is refused: {found[1]} in its {path.name} loads other files")


def _settings(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from None


def _prefix(folder: Path, name: str) -> str:
    """The model's own prompt for classification, or its default one, or what its family or its card asks for."""
    match _settings(folder / "config_sentence_transformers.json"):
        case {"prompts": {"classification": str(prompt)} | {"Classification": str(prompt)}}:
            return prompt
        case {"prompts": dict(prompts), "default_prompt_name": str(key)} if isinstance(prompts.get(key), str):
            return prompts[key]
    if known := [prefix for family, prefix in _PREFIXES.items() if re.search(family, name.lower())]:
        return known[0]
    return "query: " if (card := folder / "README.md").is_file() and _CARD_ASKS_FOR_QUERY in card.read_bytes() else ""
