"""Tables saved in the ways that people and programs save them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import arff
import h5py
import numpy as np
import openpyxl
import pandas as pd
from scipy import sparse

from pacda.io.readers import read_table


def customers(n, seed):
    random = np.random.default_rng(seed)
    good = np.arange(n) % 2 == 0
    words = np.where(good ^ (random.random(n) < 0.2), 'très bon, I said "yes"', "poor; would not buy")
    return pd.DataFrame(
        {
            "size": random.normal(good + seed / 2, 1).round(3),
            "price": np.where(random.random(n) < 0.1, np.nan, random.normal(2000 + 500 * good, 900).round(2)),
            "colour": random.choice(["red", "blue", f"café {seed}"], n),
            "note": [f"{text} {k % 7}" for k, text in enumerate(words)],
            "outcome": np.where(good, "kept", "lost"),
        }
    )


def _text(change, **options):
    return lambda frame, path: Path(path).write_bytes(change(frame.to_csv(index=False, **options)).encode())


def _encoded(encoding):
    return lambda frame, path: Path(path).write_bytes(frame.to_csv(index=False).encode(encoding))


def _sloppy(frame, path):
    frame = frame.map(lambda cell: f" {cell.upper()} " if isinstance(cell, str) and len(cell) % 2 else cell)
    frame.rename(columns=lambda name: f" {name.title()} ").to_csv(path, index=False)


def _grouped(frame, path):
    swap = str.maketrans(",.", ".,")
    frame.to_csv(path, index=False, sep=";", float_format=lambda value: f"{value:,.3f}".translate(swap))


def _workbook(frame, path):
    with Path(path).open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["notes"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Quarterly export"


def _packed(compress):
    return lambda frame, path: Path(path).write_bytes(compress(frame.to_csv(index=False).encode()))


def _zipped_by_macos(frame, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("data")
        for name in ("data/.DS_Store", "__MACOSX/data/._rows.csv"):
            archive.writestr(name, b"\0\5\26\7")
        archive.writestr("data/rows.csv", frame.to_csv(index=False))


def _arff(frame, path):
    attributes = [(name, "REAL" if column.dtype.kind == "f" else "STRING") for name, column in frame.items()]
    content = {
        "relation": "r",
        "description": "Made up, for a test",
        "attributes": attributes,
        "data": frame.to_numpy(),
    }
    Path(path).write_text(arff.dumps(content), encoding="utf-8")


DRESSES = {
    "tabs": _text(str, sep="\t"),
    "bars": _text(str, sep="|"),
    "decimal commas": _text(str, sep=";", decimal=","),
    "quoted decimal commas": _text(str, decimal=","),
    "thousands": _grouped,
    "all quoted": _text(str, quoting=1),
    "old Mac": _text(str, lineterminator="\r"),
    "Windows": _text(lambda text: "\ufeff" + text, lineterminator="\r\n"),
    "title": _text(lambda text: "Customers, spring\nExported by,Ann\n\n" + text),
    "padded title": _text(lambda text: "Customers,,,,\n,,,,\n" + text),
    "separator hint": _text(lambda text: "sep=;\n" + text, sep=";"),
    "empty rows": _text(lambda text: text.replace("\n", "\n\n", 3) + ",,,,\n \n"),
    "trailing separator": _text(lambda text: text.replace("\n", ",\n")),
    "NA": _text(str, na_rep="NA"),
    "UTF-16": _encoded("utf-16"),
    "UTF-32": _encoded("utf-32"),
    "Windows-1252": _encoded("cp1252"),
    "sloppy": _sloppy,
    "row numbers": lambda frame, path: frame.to_csv(path),
    "identifiers": lambda frame, path: frame.assign(ref=[f"c{k * 37}" for k in frame.index]).to_csv(path, index=False),
    "other order": lambda frame, path: frame.iloc[:, ::-1].to_csv(path, index=False),
    "gzip": _packed(gzip.compress),
    "bzip2": _packed(bz2.compress),
    "xz": _packed(lzma.compress),
    "zip": _zipped_by_macos,
    "ARFF": _arff,
    "Stata": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "JSON Lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "JSON": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "Parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": _workbook,
}


def read(content, **options):
    Path("t").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path("t"), **options)


def written(save, *arguments, **options):
    save(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_csv(rows, path="t"):
    csv.writer(text := io.StringIO()).writerows(rows)
    Path(path).write_text(text.getvalue(), newline="")
    return Path(path)


def as_xlsx(rows, path="t"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return Path(path)


def mat_73(change=lambda file: None, **variables):
    """A MATLAB 7.3 file, laid out as MATLAB does it."""
    with h5py.File(buffer := io.BytesIO(), "w", userblock_size=512) as file:
        for name, value in variables.items():
            _store(file, name, value)
        change(file)
    return b"MATLAB 7.3 MAT-file".ljust(512) + buffer.getvalue()[512:]


def _store(file, name, value):
    if sparse.issparse(value):
        node, kind, value = file.create_group(name), "double", sparse.csc_array(value)
        node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        node.update(jc=value.indptr.astype(np.uint64), ir=value.indices.astype(np.uint64), data=value.data)
    elif isinstance(value, str):
        node, kind = file.create_dataset(name, data=np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]), "char"
    elif isinstance(value, list):
        cells = [_store(file, f"#refs#/{name}{k}", item).ref for k, item in enumerate(value)]
        node, kind = file.create_dataset(name, data=[cells], dtype=h5py.ref_dtype), "cell"
    else:
        node, kind = file.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip"), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node
