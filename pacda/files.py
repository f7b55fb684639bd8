"""Writing files whole or not at all, and reading text in its usual encodings."""

import codecs
import gzip
import hashlib
import io
import os
import re
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pacda.errors import UserError
from pacda.limits import Allowance

_BLOCK = 2**18
_UNDECODED = re.compile("[\udc80-\udcff]")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file to write, which becomes `path` only if the block finishes.

    A link is followed, an old file's permissions are kept, and a pipe or a device is written to and not replaced.
    """
    if path.exists() and not path.is_file():
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder) / "part")
            with temporary.open("rb") as written, path.open("wb") as device:
                shutil.copyfileobj(written, device)
        return
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(OSError):  # there is no old file, or the file system has no permissions
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{path} is one of the inputs; write to another file")
    if path.exists() and not path.is_file():
        return
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{path} cannot be written, because {folder} is not a writable folder")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(_BLOCK), b"")


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], Allowance]]:
    """A file's content, gzipped or not, as a stream that can be read again, and how much more it may unpack to."""
    with ExitStack() as stack:
        try:
            stream: Any = stack.enter_context(path.open("rb"))
            if not stream.seekable():  # a pipe
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
            allowance = Allowance(str(path), stream.seek(0, io.SEEK_END))
            if peek(stream, 2) == b"\x1f\x8b":
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
                for block in blocks(stream):
                    allowance.spend(len(block))
                stream.seek(0)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
        yield stream, allowance


def peek(stream: IO[bytes], n_bytes: int) -> bytes:
    """A stream's first bytes. It is left at its start."""
    stream.seek(0)
    start = stream.read(n_bytes)
    stream.seek(0)
    return start


def read_lines(path: Path) -> list[str]:
    with opened(path) as (stream, _):
        return list(text_lines(stream, str(path)))


def text_lines(stream: IO[bytes], origin: str) -> Iterator[str]:
    """The lines, from the start, of a text in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    unfinished: list[str] = []
    for text in _decoded(stream, origin):
        # Not splitlines, which also breaks at form feeds and would miscount the lines in messages.
        *lines, rest = text.split("\n")
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            yield from map(_mended, lines)
        unfinished.append(rest)
    yield _mended("".join(unfinished)).removesuffix("\x1a")


def _decoded(stream: IO[bytes], origin: str) -> Iterator[str]:
    encoding = _encoding(peek(stream, 400))
    characters = codecs.getincrementaldecoder(encoding)("surrogateescape" if encoding == "utf-8" else "strict")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    try:
        for number, block in enumerate(blocks(stream)):
            if "\0" in (text := decoder.decode(block)):
                raise UnicodeError
            yield text if number else text.lstrip("\ufeff")
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise UserError(f"{origin}: this is not a text file, nor any other format that pacda reads") from None


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # UTF-16 without its mark shows in every other byte being zero.
    even, odd = (start[offset::2].count(0) > len(start) / 4 for offset in (0, 1))
    return "utf-8" if even == odd else "utf-16-be" if even else "utf-16-le"


def _mended(line: str) -> str:
    # Line by line, so that one pasted line does not garble a file that is otherwise UTF-8.
    if line.isascii() or not _UNDECODED.search(line):
        return line
    return line.encode(errors="surrogateescape").decode("cp1252", errors="replace")


def expand_home(name: str | Path) -> Path:
    try:
        return Path(name).expanduser()
    except RuntimeError:  # no such user, so the tilde is part of the name
        return Path(name)
