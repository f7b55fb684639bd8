"""Writing files whole or not at all, and reading text in its usual encodings."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import math
import os
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from pacda.core.errors import UserError
from pacda.io.limits import Allowance

_BLOCK = 2**18
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_UNDECODABLE = "\udcff"  # a lone surrogate, which no valid text has
codecs.register_error("pacda.mark", lambda error: (_UNDECODABLE, len(error.object)))
_COMPRESSIONS: dict[bytes, Callable[..., io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/")


@contextmanager
def replacing(path: Path, tidy: bool = True) -> Iterator[Path]:
    """A temporary file to write, which becomes `path` only if the block finishes.

    A link is followed, an old file's permissions are kept, and a pipe or a device is written to and not replaced.
    With `tidy`, the temporary files that killed runs left in the folder are removed first.
    """
    if path.exists() and not path.is_file():
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder) / "part")
            with temporary.open("rb") as written, path.open("wb") as device:
                shutil.copyfileobj(written, device)
        return
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    with _folder_lock(path.parent, exclusive=True) as is_alone, suppress(OSError):
        if tidy and is_alone:
            remove_partial_files(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with _folder_lock(path.parent, exclusive=False):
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


def remove_partial_files(folder: Path) -> None:
    """Remove the files that a killed process was writing. The caller's lock must keep live writers out."""
    for path in folder.glob(".*.part"):
        if re.fullmatch(r"\.[\da-f]{8,}\.part", path.name):
            path.unlink(missing_ok=True)


@contextmanager
def _folder_lock(folder: Path, exclusive: bool) -> Iterator[bool]:
    """Writers share it, so whoever holds it alone knows that there is none. Yields whether it is held."""
    with ExitStack() as stack:
        is_held = sys.platform == "win32"  # which refuses to remove an open file, and so needs no lock
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # another process has it, or the file system has no locks
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
                is_held = True
        yield is_held


def set_aside(path: Path) -> Path:
    """Copy a file to the first free name of PATH.1, PATH.2 and so on."""
    kept = next(other for k in count(1) if not os.path.lexists(other := Path(f"{path}.{k}")))
    with replacing(kept) as temporary:
        shutil.copy(path, temporary)
    return kept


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
    """Undo one layer of gzip, bzip2 or xz, into a temporary file, since each seek back would unpack it anew."""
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
    """Read a stream's first bytes, and rewind it."""
    stream.seek(0)
    start = stream.read(n_bytes)
    stream.seek(0)
    return start


def read_lines(path: Path) -> list[str]:
    with opened(path) as (stream, _):
        return list(text_lines(stream, str(path)))


def text_lines(stream: IO[bytes], origin: str) -> Iterator[str]:
    """The lines, from the start, of a text in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    encoding, number = _encoding(*_sample(stream)), 1
    stream.seek(0)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("pacda.mark"), translate=True)
    unfinished: list[str] = []
    for block in chain(blocks(stream), [b""]):
        # Not splitlines, which also breaks at form feeds and would miscount the lines in messages.
        text = decoder.decode(block, final=not block)
        *lines, rest = (text if block else text + "\n").split("\n")
        if "\0" in rest:  # a binary file may have no line break to wait for
            lines.append(rest)
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
        unfinished.append(rest)
        for line in lines:
            if "\0" in line:
                raise UserError(
                    f"{origin}, line {number}: there is a NUL character, so this is not a text file, "
                    "nor any other format that pacda reads. If it is text, remove that."
                )
            if not line.isascii() and (_UNDECODABLE in line or _is_garbled_utf8(line, encoding)):
                raise UserError(
                    f"{origin}, line {number}: the file mixes encodings, or is not a text file in UTF-8, UTF-16, "
                    "UTF-32 or Windows-1252. If it is text, save all of it as UTF-8."
                )
            line = line if number > 1 else line.lstrip("\ufeff")
            yield line if block else line.removesuffix("\x1a")
            number += 1


@lru_cache  # a reader passes over its file many times, and a run's records have much the same sample
def _encoding(sample: bytes, n_ranked: int) -> str:
    found = from_bytes(sample, 1, n_ranked, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    return found[0].encoding if found else "ascii"  # if none fits, decoding names the line


def _sample(stream: IO[bytes]) -> tuple[bytes, int]:
    """The bytes that show the encoding, and how many of them to rank. The others need only be valid.

    charset-normalizer ranks encodings by how much the result looks like prose, so a table's own text misleads it.
    """
    start = peek(stream, 4096)
    if re.match(rb"\xff\xfe|\xfe\xff|[^\n]*\0", start):
        # The byte order mark and the separators, four bytes at a time, with all other text turned into line breaks.
        words = re.findall(rb"(?s)..(?:..)?", start)
        shown = filter(re.compile(rb"(?s)\xff\xfe|(..)?(\xfe\xff|\0[\s,;:|]|[\s,;:|]\0)").match, words)
        return re.sub(rb"[^\0\xfe\xff]", b"\n", b"".join(shown)), len(start)
    # The first line that is not ASCII, wherever it is. UTF-16 and UTF-32 cannot have an odd length.
    block = next((block for block in blocks(stream) if not block.isascii()), b"") + stream.read(1024)
    line = found[0] if (found := re.search(rb"[\x80-\xff][^\r\n]{,1000}[\x80-\xbf]{,3}", block)) else b""
    return b"a" * (1 + len(line) % 2) + line, 1


def _is_garbled_utf8(line: str, encoding: str) -> bool:
    """Whether a line was pasted from UTF-8. Windows-1252 and UTF-16 would decode it with no error."""
    if encoding == "cp1252":
        content = line.encode(encoding)
        # The pattern finds UTF-8's accents, punctuation and byte order mark in a line that has both encodings.
        return _is_utf8(content) or bool(re.search(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xef\xbb\xbf", content))
    if encoding.startswith("utf_16"):
        content = line.encode(encoding).removeprefix(codecs.BOM_UTF16)
        return b"\0" not in content and _is_utf8(content) and bool(re.search(rb"[\t,;|].*[\n\r]\Z", content))
    return False


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def expand_home(name: str | Path) -> Path:
    try:
        return Path(name).expanduser()
    except RuntimeError:  # no such user, so the tilde is part of the name
        return Path(name)
