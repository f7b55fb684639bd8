"""Reading a user's file. Its content decides its format, so its name and any gzip do not matter."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

from pacda.archives import open_zip
from pacda.datasets.readers import arrays, delimited, json_lines, parquet, spreadsheet, svmlight
from pacda.datasets.readers.parts import Lines, Parts, aligned, joined
from pacda.datasets.table import Table
from pacda.errors import UserError
from pacda.files import opened, peek, text_lines
from pacda.limits import Allowance

Names = Sequence[str] | None

_SVMLIGHT_ROW = re.compile(r"([^\s:,;\"]+\s+)?(qid:\S+\s+)?\d+:[-+−.\deE]+(\s+\d+:\S+)*+")
_BINARY = _NPY, _MAT, _PARQUET, _ZIP = b"\x93NUMPY", b"MATLAB 5.0", b"PAR1\x15", b"PK\3\4"
_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook; save it as .xlsx or CSV",
    rb"MATLAB 7\.3": "a MATLAB 7.3 file; save it with -v7",
    rb"\x89HDF": "an HDF5 file; save it as npz or Parquet",
    rb"\x80\x04\x95": "a pickle, which could run code; save it as CSV or npz",
    rb"(?s).{257}ustar(  )?\x00": "a tar archive; unpack it",
}


def read_table(path: Path, names: Names = (), decimal: str | None = None) -> Table:
    """`names` are columns that the file may have, which help to find its header. None expects no header."""
    with _parts(path, names) as parts:
        return replace(joined(list(_with_rows(path, parts()))), decimal=decimal)


def read_parts(path: Path, names: Names = (), decimal: str | None = None) -> Iterator[Table]:
    """The rows of `read_table` a few at a time, each read as it would be there."""
    with _parts(path, names) as parts:
        for part in _with_rows(path, aligned(parts)):
            yield replace(part, decimal=decimal)


def _with_rows(path: Path, parts: Iterable[Table]) -> Iterator[Table]:
    part = None
    for part in filter(len, parts):
        yield part
    if part is None:
        raise UserError(f"{path}: the file has no rows of data; export it again")


@contextmanager
def _parts(path: Path, names: Names) -> Iterator[Parts]:
    with opened(path) as (stream, allowance):
        origin, start = str(path), peek(stream, 300)
        for pattern, kind in _UNREADABLE.items():
            if re.match(pattern, start):
                raise UserError(f"{origin}: this is {kind}")
        if not start.startswith(_BINARY):
            yield _read_text(path, _unfenced(lambda: text_lines(stream, origin)), names)
            return
        try:
            yield _read_binary(origin, stream, names, allowance)
        except (UserError, MemoryError):
            raise
        except ImportError as error:
            raise UserError(
                f'{origin}: this format needs {error.name}; in pacda\'s folder, pip install ".[files]"'
            ) from None
        except Exception as error:  # each library has its own errors for a damaged file
            raise UserError(f"{origin}: cannot be read ({error}); it may be damaged or cut short") from None


def _read_binary(origin: str, stream: IO[bytes], names: Names, allowance: Allowance) -> Parts:
    start = peek(stream, 10)
    if start.startswith(_PARQUET):
        return parquet.read_parquet(origin, stream, allowance)
    if start.startswith(_NPY):
        table = arrays.read_npy(origin, stream)
    elif start.startswith(_MAT):
        table = arrays.read_mat(origin, stream, allowance)
    else:
        archive = open_zip(stream, allowance)
        if "xl/workbook.xml" in (members := archive.namelist()):
            return spreadsheet.read_xlsx(origin, stream, names, allowance)
        if not members or not all(member.endswith(".npy") for member in members):
            raise UserError(f"{origin}: this archive is neither an .xlsx workbook nor an .npz file; unpack it")
        table = arrays.read_npz(origin, archive, stream, allowance)
    return lambda: [table]


def _unfenced(lines: Lines) -> Lines:
    """Without the ``` around a text that was copied from a chat or a README."""
    first, opening = next(((k, line) for k, line in enumerate(lines()) if line.strip()), (0, ""))
    if not opening.startswith("```"):
        return lines
    ends = first, max(k for k, line in enumerate(lines()) if line.strip())
    return lambda: ("" if k in ends and line.startswith("```") else line for k, line in enumerate(lines()))


def _read_text(path: Path, lines: Lines, names: Names) -> Parts:
    def uncommented() -> Iterator[str]:
        return ("" if line.lstrip().startswith(("#", "//")) else line for line in lines())

    origin, suffixes = str(path), {suffix.lower() for suffix in path.suffixes}
    if re.match(r'\{\s*("|$)|\[\s*(\{|$)', next(filter(None, map(str.strip, uncommented())), "")):
        return lambda: json_lines.read_json(origin, uncommented())
    opening = list(islice(filter(None, (line.partition("#")[0].strip() for line in islice(lines(), 1000))), 20))
    like_svmlight = sum(bool(_SVMLIGHT_ROW.fullmatch(line)) for line in opening) > len(opening) / 2
    if suffixes & {".svm", ".svmlight", ".libsvm"} or (like_svmlight and not suffixes & {".csv", ".tsv"}):
        return lambda: svmlight.read_svmlight(origin, lines())
    return delimited.read_delimited(origin, lines, names)
