"""An encoder's files: where they are, which they are, and that loading them runs no code.

A model file names its encoder, and may come from a stranger, so that name is not trusted.
"""

import hashlib
import json
import logging
import re
from functools import cache, partial
from pathlib import Path

from pacda.core.errors import UserError
from pacda.io.files import checksum

logger = logging.getLogger(__name__)
_READ = ["*.json", "*.safetensors", "*.txt", "*.model", "*.codes", "*.jinja"]
_OTHER_RUNTIMES = ["onnx", "openvino"]
_FETCHES_MORE = re.compile(
    r'"(\w*implementation(?:_internal)?)": (?!null|"sdpa"|"eager")|"(quantization_config|base_model_name_or_path)": '
)
"""Settings that make transformers download a compiled kernel or another model."""


def snapshot(name: str, revision: str | None) -> Path:
    """The folder of a model of the Hugging Face Hub. It is named after the revision, by default the one on disk."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

    ignored = [f"{runtime}/*" for runtime in _OTHER_RUNTIMES]
    fetch = partial(snapshot_download, name, revision=revision, allow_patterns=_READ, ignore_patterns=ignored)
    try:
        try:
            if any((folder := Path(fetch(local_files_only=True))).rglob("*.safetensors")):
                return folder
        except LocalEntryNotFoundError:
            pass
        # A warning, since a notice is not shown to a caller in Python.
        logger.warning("Downloading the encoder %s from the Hugging Face Hub.", name)
        return Path(fetch())
    except HFValidationError:
        raise UserError(f"the encoder {name!r} is neither a folder nor a name such as intfloat/e5-small-v2") from None
    except Exception as error:  # of the HTTP client, which differs between versions
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"the encoder {name!r} is no folder, and could not be downloaded: {cause}") from None


def folder_checksum(folder: Path) -> str:
    """Of the files that loading reads, with their names."""
    listing = {path.relative_to(folder).as_posix(): _checksum(path, *_stamp(path)) for path in _files(folder)}
    return hashlib.sha256(json.dumps(listing, sort_keys=True).encode()).hexdigest()


def check_only_data(folder: Path, name: str) -> None:
    """sentence-transformers refuses remote code. This refuses pickles, and settings that would fetch something."""
    files = _files(folder)
    safe = {path.parent for path in files if path.suffix == ".safetensors"}
    if not safe or any(path.parent not in safe for path in folder.rglob("pytorch_model*.bin")):
        raise UserError(
            f"the encoder {name} lacks weights in safetensors files, and other formats can run code. If you trust it, "
            "convert it with SentenceTransformer(NAME).save(FOLDER), and give that folder."
        )
    for path in (path for path in files if path.match("*config*.json")):
        try:
            settings = json.dumps(json.loads(path.read_bytes()))
        except ValueError as error:
            raise UserError(f"{path} is damaged: {error}") from None
        if found := _FETCHES_MORE.search(settings):
            raise UserError(
                f"the encoder {name} is refused: {found[1] or found[2]} in its {path.name} loads other files"
            )


def _files(folder: Path) -> list[Path]:
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise UserError(f"{folder} holds no encoder: it has neither modules.json nor config.json")
    paths = (path for pattern in _READ for path in folder.rglob(pattern) if path.is_file())
    tops = {path: path.relative_to(folder).parts[0] for path in paths}
    return [path for path, top in tops.items() if top not in _OTHER_RUNTIMES and not top.startswith(".")]


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _checksum(path: Path, *stamp: int) -> str:
    return checksum(path)
