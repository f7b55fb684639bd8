"""Reading a user's file. Its content decides its format, so its name and any gzip do not matter."""

import io
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pacda.datasets.readers import arrays, delimited, records, spreadsheet, svmlight
from pacda.datasets.table import Table
from pacda.errors import UserError
from pacda.files import decode_lines, read_bytes

_SVMLIGHT_ROW = re.compile(r"([^\s:,;\"]+\s+)?(qid:\S+\s+)?\d+:[-+−.\deE]+(\s+\d+:\S+)*")
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook; save it as .xlsx or CSV",
    b"MATLAB 7.3": "a MATLAB 7.3 file; save it with -v7",
    b"\x89HDF": "an HDF5 file; save it as npz or Parquet",
    b"\x80\x04\x95": "a pickle, which could run code; save it as CSV or npz",
}


def read_table(path: Path, names: Sequence[str] | None = (), decimal: str | None = None) -> Table:
    """`names` are columns that the file may have, which help to find its header. None expects no header."""
    content, origin = read_bytes(path), str(path)
    if reader := _binary_reader(content, origin, names):
        try:
            table = reader(origin, content)
        except (UserError, MemoryError):
            raise
        except ImportError as error:
            raise UserError(
                f'{origin}: this format needs {error.name}; in pacda\'s folder, pip install ".[files]"'
            ) from None
        except Exception as error:  # each library has its own errors for a damaged file
            raise UserError(f"{origin}: cannot be read ({error}); it may be damaged or cut short") from None
    else:
        table = _read_text(path, decode_lines(content, origin), names)
    if not len(table):
        raise UserError(f"{origin}: the file has no rows of data; export it again")
    return replace(table, decimal=decimal or table.decimal)


def _binary_reader(content: bytes, origin: str, names: Sequence[str] | None) -> Callable[[str, bytes], Table] | None:
    for start, kind in _UNREADABLE.items():
        if content.startswith(start):
            raise UserError(f"{origin}: this is {kind}")

    def read_zip(origin: str, content: bytes) -> Table:
        members = zipfile.ZipFile(io.BytesIO(content)).namelist()
        if "xl/workbook.xml" in members:
            return spreadsheet.read_xlsx(origin, content, names)
        if not members or not all(member.endswith(".npy") for member in members):
            raise UserError(f"{origin}: this archive is neither an .xlsx workbook nor an .npz file; unpack it")
        return arrays.read_npz(origin, content)

    readers = {
        b"\x93NUMPY": arrays.read_npy,
        b"MATLAB 5.0": arrays.read_mat,
        b"PAR1\x15": records.read_parquet,
        b"PK\3\4": read_zip,
    }
    return next((reader for start, reader in readers.items() if content.startswith(start)), None)


def _read_text(path: Path, lines: list[str], names: Sequence[str] | None) -> Table:
    filled = [k for k, line in enumerate(lines) if line.strip()]
    if filled and lines[filled[0]].startswith("```"):  # copied from a chat or a README
        lines = [
            "" if k in (filled[0], filled[-1]) and line.startswith("```") else line for k, line in enumerate(lines)
        ]
    opening = [line for line in (line.partition("#")[0].strip() for line in lines[:1000]) if line][:20]
    suffixes = {suffix.lower() for suffix in path.suffixes}
    uncommented = ["" if line.lstrip().startswith(("#", "//")) else line for line in lines]
    if re.match(r'\{\s*("|$)|\[\s*(\{|$)', next((line.strip() for line in uncommented if line.strip()), "")):
        return records.read_json(str(path), uncommented)
    like_svmlight = sum(bool(_SVMLIGHT_ROW.fullmatch(line)) for line in opening) > len(opening) / 2
    if suffixes & {".svm", ".svmlight", ".libsvm"} or (like_svmlight and not suffixes & {".csv", ".tsv"}):
        return svmlight.read_svmlight(str(path), lines)
    return delimited.read_delimited(str(path), lines, names)
