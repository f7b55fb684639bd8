"""Reading a user's file. Its content decides its format, so its name and any compression do not matter."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from pacda.core.errors import UserError
from pacda.io.files import Allowance, only_file, open_zip, opened, peek, text_lines
from pacda.io.readers import arrays, delimited, excel_and_stata, line_formats
from pacda.io.readers.parts import Lines, Parts, aligned, joined
from pacda.io.table import Table

Names = Sequence[str] | None

_SVMLIGHT_ROW = re.compile(r"([^\s:,;\"]+\s+)?(qid:\S+\s+)?\d+:[-+−.\deE]+(\s+\d+:\S+)*+")
_ZIP, _PARQUET = rb"PK(\x03\x04|\x05\x06)", rb"PAR1\x15"
# Each of these is keyed by a pattern for a file's first bytes.
_WHOLE_FILE_READERS = {
    rb"\x93NUMPY": arrays.read_npy,
    arrays.MATLAB_START: arrays.read_mat,
    # Before Stata 13, it starts with the version, the byte order and a 1.
    rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01": excel_and_stata.read_stata,
}
_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook; save it as .xlsx or CSV",
    rb"\x89HDF": "an HDF5 file; save it as npz or Parquet",
    rb"\x80\x04\x95": "a pickle, which could run code; save it as CSV or npz",
    rb"(?s)\x89PNG|\xff\xd8\xff|RIFF....WEBP": "an image; give its folder, or a table with its path",
    rb"(?s).{257}ustar(  )?\x00": "a tar archive; unpack it",
}


def read_table(path: Path, names: Names = (), decimal: str | None = None, quick: bool = False) -> Table:
    """A whole file. `names` are columns that it may have, which help to find its header; None expects no header.

    With `quick`, NumPy may parse a CSV file's numbers. Call `Table.as_written` before moving that table's columns.
    """
    with _parts(path, names, quick and decimal != ",") as parts:
        return replace(joined(list(_with_rows(path, parts()))), decimal=decimal)


def read_parts(path: Path, names: Names = (), decimal: str | None = None) -> Iterator[Table]:
    """The rows of `read_table` a few at a time, each read as it would be there."""
    with _parts(path, names, decimal != ",") as parts:
        for part in _with_rows(path, aligned(parts)):
            yield replace(part, decimal=decimal)


def _with_rows(path: Path, parts: Iterable[Table]) -> Iterator[Table]:
    """The parts that have rows, each with a notice of any columns that share a name."""
    part = None
    for part in filter(len, parts):
        clashes = dict.fromkeys(filter(None, map(part.name_clash, part.positions.values())))
        yield part.noting(*(f"{clash}, so neither is used" for clash in clashes))
    if part is None:
        raise UserError(f"{path}: the file has no rows of data; export it again")


@contextmanager
def _parts(path: Path, names: Names, quick: bool) -> Iterator[Parts]:
    """Open and unpack a file, and choose its reader."""
    origin = str(path)
    with opened(path) as (stream, allowance), ExitStack() as stack:
        with _library_errors(origin):
            if re.match(_ZIP, peek(stream, 4)) and _zip_format(zipfile.ZipFile(stream)) is None:
                name, stream = only_file(open_zip(stream, allowance), allowance, stack)
                path = Path(name)
            if parts := _read_by_library(origin, stream, names, allowance):
                yield parts
                return
        yield _read_text(origin, path.suffixes, _unfenced(partial(text_lines, stream, origin)), names, quick)


@contextmanager
def _library_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except ImportError as error:
        raise UserError(
            f'{origin}: this format needs {error.name}; in pacda\'s folder, pip install ".[files]"'
        ) from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise UserError(f"{origin}: cannot be read ({error}); it may be damaged or cut short") from None


def _zip_format(archive: zipfile.ZipFile) -> str | None:
    """The format if it is xlsx or npz, which are themselves zip archives, or None for an ordinary archive."""
    if "xl/workbook.xml" in (members := archive.namelist()):
        return "xlsx"
    return "npz" if members and all(member.endswith(".npy") for member in members) else None


def _read_by_library(origin: str, stream: IO[bytes], names: Names, allowance: Allowance) -> Parts | None:
    """None if the format is one of the text formats that pacda parses itself."""
    start, lines = peek(stream, 300), partial(text_lines, stream, origin)
    if unreadable := [kind for pattern, kind in _UNREADABLE.items() if re.match(pattern, start)]:
        raise UserError(f"{origin}: this is {unreadable[0]}")
    if re.match(_PARQUET, start):
        from pacda.io.readers.parquet import read_parquet  # pyarrow is optional

        return read_parquet(origin, stream, allowance)
    if re.match(_ZIP, start):
        if (kind := _zip_format(archive := open_zip(stream, allowance))) is None:
            raise UserError(f"{origin}: this is an archive inside an archive; unpack it")
        if kind == "xlsx":
            return excel_and_stata.read_xlsx(origin, stream, names, allowance)
        table = arrays.read_npz(origin, archive, stream, allowance)
    elif readers := [read for pattern, read in _WHOLE_FILE_READERS.items() if re.match(pattern, start)]:
        table = readers[0](origin, stream, allowance)
    else:
        return line_formats.read_arff(origin, lines, allowance) if line_formats.is_arff(lines()) else None
    return lambda: [table]


def _unfenced(lines: Lines) -> Lines:
    """Without the ``` around a text that was copied from a chat or a README."""
    first, opening = next(((k, line) for k, line in enumerate(lines()) if line.strip()), (0, ""))
    if not opening.startswith("```"):
        return lines
    ends = first, max(k for k, line in enumerate(lines()) if line.strip())
    return lambda: ("" if k in ends and line.startswith("```") else line for k, line in enumerate(lines()))


def _read_text(origin: str, suffixes: list[str], lines: Lines, names: Names, quick: bool) -> Parts:
    def uncommented() -> Iterator[str]:
        return ("" if line.lstrip().startswith(("#", "//")) else line for line in lines())

    endings = set(map(str.lower, suffixes))
    if re.match(r'\{\s*("|$)|\[\s*(\{|$)', next(filter(None, map(str.strip, uncommented())), "")):
        return lambda: line_formats.read_json(origin, uncommented())
    opening = list(islice(filter(None, (line.partition("#")[0].strip() for line in islice(lines(), 1000))), 20))
    like_svmlight = sum(bool(_SVMLIGHT_ROW.fullmatch(line)) for line in opening) > len(opening) / 2
    if endings & {".svm", ".svmlight", ".libsvm"} or (like_svmlight and not endings & {".csv", ".tsv"}):
        return lambda: line_formats.read_svmlight(origin, lines())
    return delimited.read_delimited(origin, lines, names, quick)
