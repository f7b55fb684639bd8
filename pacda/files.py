"""Writing files whole or not at all, and reading text in its usual encodings."""

import codecs
import gzip
import hashlib
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pacda.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file to write, which becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{path} is one of the inputs; write to another file")
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{path} cannot be written, because {folder} is not a writable folder")


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_bytes(path: Path) -> bytes:
    """A file's content, gzipped or not."""
    try:
        content = path.read_bytes()
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_lines(path: Path) -> list[str]:
    return decode_lines(read_bytes(path), str(path))


def decode_lines(content: bytes, origin: str) -> list[str]:
    """The lines of a text in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    else:  # UTF-16 without its mark shows in every other byte being zero
        even, odd = (content[start:400:2].count(0) > min(len(content), 400) / 4 for start in (0, 1))
        encoding = "utf-8" if even == odd else "utf-16-be" if even else "utf-16-le"
    try:
        text = content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError:
        text = "\n".join(map(_decode_line, content.removeprefix(codecs.BOM_UTF8).split(b"\n")))
    if "\0" in text:
        raise UserError(f"{origin}: this is not a text file, nor any other format that pacda reads")
    # Not splitlines, which also breaks at form feeds and would miscount the lines in messages.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a").split("\n")


def _decode_line(line: bytes) -> str:
    # Line by line, so that one pasted line does not garble a file that is otherwise UTF-8.
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace")


def expand_home(name: str | Path) -> Path:
    try:
        return Path(name).expanduser()
    except RuntimeError:  # no such user, so the tilde is part of the name
        return Path(name)
