"""Writing files whole or not at all, and reading text in its usual encodings."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import re
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from pacda.core.errors import UserError
from pacda.io.limits import Allowance

_BLOCK = 2**18
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_TEXT = "this is not a text file, nor any other format that pacda reads"
_COMPRESSIONS: dict[bytes, Callable[..., io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/")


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


def blocks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: stream.read(_BLOCK), b"")


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], Allowance]]:
    """A file's content, unpacked, as a stream that can be read again, and how much more it may unpack to."""
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = stack.enter_context(path.open("rb"))
            if not stream.seekable():  # a pipe
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
            allowance = Allowance(str(path), stream.seek(0, io.SEEK_END))
            stream = unpacked(stream, allowance, stack)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
        yield stream, allowance


def unpacked(stream: IO[bytes], allowance: Allowance, stack: ExitStack) -> IO[bytes]:
    """Without one layer of gzip, bzip2 or xz. It goes to a file, since each seek back would unpack it anew."""
    start = peek(stream, 10)
    for magic, decompress in _COMPRESSIONS.items():
        if re.match(magic, start):
            with decompress(stream) as content:
                stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                for block in blocks(content):
                    allowance.spend(len(block))
                    stream.write(block)
    if _LFS_POINTER.match(peek(stream, 100)):
        raise UserError(
            f"{allowance.origin} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository"
        )
    return stream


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
    number = 1
    for text in _decoded(stream, origin):
        before, nul, _ = text.partition("\0")
        number += before.count("\n")
        if nul:
            raise UserError(
                f"{origin}, line {number}: there is a NUL character, so {_NOT_TEXT}. If it is text, remove that."
            )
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
            text = decoder.decode(block)
            yield text if number else text.lstrip("\ufeff")
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise UserError(f"{origin}: {_NOT_TEXT}") from None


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
