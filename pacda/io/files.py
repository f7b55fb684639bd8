"""Files as bytes: opening and unpacking them within the limits of docs/limits.md, decoding text, and writing safely."""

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
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import chain, count
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from pacda.core.errors import UserError

MAX_INDEX = 2**31 - 2
"""The largest index of a sparse feature, so that a matrix's width fits 32 bits."""
MAX_DEPTH = 50
"""The deepest nesting of lists and mappings, in YAML and JSON."""

_UNPACKED_MIB, _UNPACKED_RATIO = 256, 200  # a file may unpack to this size, or to this multiple of its own
_PADDED_CELLS, _PADDED_RATIO = 20_000_000, 100  # a table may have this many cells, or this multiple of those given

_BLOCK = 2**18
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32"]
_UNDECODABLE = "\udcff"  # a lone surrogate, which no valid text has
codecs.register_error("pacda.mark", lambda error: (_UNDECODABLE, len(error.object)))
_TEXT_FAULTS = {
    "\0": "there is a NUL character, so this is not a text file, nor any other format that pacda reads. "
    "If it is text, remove that; if it is UTF-16 without a byte order mark, save it as UTF-8.",
    _UNDECODABLE: "the file mixes encodings, or is not a text file in UTF-8, UTF-16, UTF-32 or Windows-1252. "
    "If it is text, save all of it as UTF-8.",
}
_COMPRESSIONS: dict[bytes, Callable[..., io.BufferedIOBase]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_LFS_POINTER = re.compile(rb"(\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/")
_NO_FILE = re.compile(r"/$|(^|/)(__MACOSX/|\.DS_Store$|\._)")  # in an archive: a folder, or what macOS adds


class Allowance:
    """The bytes that a file may unpack to. Readers spend them before they allocate."""

    def __init__(self, origin: str, size: int) -> None:
        mebibytes = os.environ.get("PACDA_UNPACK_MIB", "").strip() or str(_UNPACKED_MIB)
        if not mebibytes.isdecimal():
            raise UserError(f"$PACDA_UNPACK_MIB must be a whole number, not {mebibytes!r}")
        self.origin = origin
        self.limit = self.left = max(int(mebibytes) * 2**20, _UNPACKED_RATIO * size)

    def spend(self, n_bytes: int) -> None:
        self.left -= max(n_bytes, 0)
        if self.left < 0:
            raise UserError(
                f"{self.origin}: it unpacks to more than {self.limit // 2**20:,} MiB, the limit for a file of its "
                "size. If you trust it, set $PACDA_UNPACK_MIB higher."
            )


def check_padding(origin: str, n_rows: int, n_columns: int, n_given: int) -> None:
    """Refuse a large table of which the file gives few cells, since the empty ones would fill the memory."""
    if n_rows * n_columns > max(_PADDED_CELLS, _PADDED_RATIO * n_given):
        raise UserError(
            f"{origin}: {n_rows:,} rows by {n_columns:,} columns, nearly all empty, are above the limit. "
            "Remove any stray cell, or save sparse data as svmlight."
        )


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
        raise UserError(f"{allowance.origin} is a Git LFS pointer; run `git lfs pull` in its repository")
    return stream


def peek(stream: IO[bytes], n_bytes: int) -> bytes:
    """Read a stream's first bytes, and rewind it."""
    stream.seek(0)
    start = stream.read(n_bytes)
    stream.seek(0)
    return start


def open_zip(stream: IO[bytes], allowance: Allowance) -> zipfile.ZipFile:
    """An archive whose members fit the allowance, and are as large as they say."""
    archive = zipfile.ZipFile(stream)
    allowance.spend(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        # zipfile cannot unpack the other methods a piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(f"{allowance.origin}: only zip's usual compression is read; save the file again")
        longer = copy(member)
        longer.file_size += 1  # zipfile stops at the claimed size, which would hide any more
        with archive.open(longer) as content:
            if sum(map(len, blocks(content))) != member.file_size:
                raise ValueError(f"{member.filename} is not of the size that it claims")
    return archive


def only_file(archive: zipfile.ZipFile, allowance: Allowance, stack: ExitStack) -> tuple[str, IO[bytes]]:
    """The name and the content of an archive's only file, not counting those that macOS adds."""
    names = [name for name in archive.namelist() if not _NO_FILE.search(name)]
    if len(names) != 1:
        found = f"{len(names):,} files, {', '.join(map(repr, names[:10]))}" if names else "no file"
        raise UserError(f"{allowance.origin}: this archive holds {found}; unpack it and give one file")
    stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with archive.open(names[0]) as content:
        shutil.copyfileobj(content, stream)
    return names[0], unpacked(stream, allowance, stack)


def read_lines(path: Path) -> list[str]:
    with opened(path) as (stream, _):
        return list(text_lines(stream, str(path)))


def text_lines(stream: IO[bytes], origin: str) -> Iterator[str]:
    """The lines, from the start, of a text in UTF-8, in Windows-1252, or in UTF-16 or UTF-32 with a byte order mark."""
    # The library ranks encodings by how much the result looks like prose, which misjudges tables. Given only one
    # character to rank, it picks the first that can decode the whole sample.
    found = from_bytes(
        _sample(stream), steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    decode = codecs.getincrementaldecoder(found.encoding if found else "ascii")  # if none fits, decoding names the line
    decoder, number, unfinished = io.IncrementalNewlineDecoder(decode("pacda.mark"), translate=True), 1, list[str]()
    stream.seek(0)
    for block in chain(blocks(stream), [b""]):
        text = decoder.decode(block, final=not block)
        if faults := [at for at in map(text.find, _TEXT_FAULTS) if at >= 0]:
            number += text.count("\n", 0, min(faults))
            raise UserError(f"{origin}, line {number}: {_TEXT_FAULTS[text[min(faults)]]}")
        # Not splitlines, which also breaks at form feeds and would miscount the lines in messages.
        *lines, rest = (text if block else text + "\n").split("\n")
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
        unfinished.append(rest)
        for line in lines:
            line = line if number > 1 else line.lstrip("\ufeff")
            yield line if block else line.removesuffix("\x1a")  # the end-of-file mark of DOS
            number += 1


def _sample(stream: IO[bytes]) -> bytearray:
    """The first bytes that are not ASCII, however far into the file, since the file may be too large to hold.

    So that no character is cut in any encoding, they are taken four at a time, until the last two are ASCII.
    """
    stream.seek(0)
    block = next((block for block in blocks(stream) if not block.isascii()), b"")
    stream.seek((stream.tell() - len(block.lstrip(bytes(range(128))))) // 4 * 4)
    sample = bytearray(stream.read(4))
    while not sample[-2:].isascii() and (more := stream.read(4)):
        sample += more
    return sample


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
    """Yields whether the lock is held. Every writer holds it shared, so holding it exclusively rules them out."""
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


def expand_home(name: str | Path) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own method raises if ~name is no user)
