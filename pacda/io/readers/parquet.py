"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import compute, types
from pyarrow.parquet import ColumnChunkMetaData, ParquetFile

from pacda.io.files import Allowance
from pacda.io.readers.in_memory import arrow_frame, of_frame
from pacda.io.readers.parts import Parts, rows_in_part
from pacda.io.table import Table

_BUFFER = 2**16  # without one, a row group is read whole


def read_parquet(origin: str, stream: IO[bytes], allowance: Allowance) -> Parts:
    # In nanoseconds, Spark's timestamps would wrap around outside the years 1677 to 2262.
    file = ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False, coerce_int96_timestamp_unit="us")
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
    # A run of equal values takes no room in the file, and a repeated text takes its room once.
    allowance.spend(sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks))
    n_rows = rows_in_part(sum(chunk.num_values for chunk in chunks) / max(file.metadata.num_rows, 1))
    _spend_on_text(stream, chunks, n_rows, allowance)

    def parts() -> Iterator[Table]:
        done = 0
        for batch in file.iter_batches(n_rows, use_threads=False):
            frame = arrow_frame(batch)
            yield of_frame(origin, _indexed(frame, file.schema_arrow.pandas_metadata or {}, done), done + 1)
            done += len(frame)

    return parts


def _spend_on_text(stream: IO[bytes], chunks: list[ColumnChunkMetaData], n_rows: int, allowance: Allowance) -> None:
    """Count each batch's bytes of text against the allowance, without expanding dictionary-encoded repeats."""
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    # pyarrow must expand delta-encoded columns, so their batches are small.
    deltas = {chunk.path_in_schema for chunk in chunks if any("DELTA" in name for name in chunk.encodings)}
    file = ParquetFile(stream, read_dictionary=sorted(texts - deltas), buffer_size=_BUFFER, pre_buffer=False)
    for group in range(file.num_row_groups if texts else 0):
        for batch in file.iter_batches(100 if texts & deltas else n_rows, [group], sorted(texts), use_threads=False):
            allowance.spend(sum(map(_text_bytes, batch.columns)))


def _text_bytes(array: pa.Array) -> int:
    if types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if types.is_nested(array.type) else array.nbytes


def _indexed(frame: pd.DataFrame, metadata: dict[str, object], first: int) -> pd.DataFrame:
    """pandas stores an index of consecutive numbers as a range, which pyarrow restores only for all rows at once."""
    match metadata.get("index_columns"):
        case [{"kind": "range", "name": name, "start": start, "stop": stop, "step": step}] if name:
            if len(index := pd.RangeIndex(start, stop, step, name=name)[first : first + len(frame)]) == len(frame):
                return frame.set_axis(index)
    return frame
