"""Parquet files, a batch of rows at a time."""

from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from pacda.datasets.readers.parts import Parts, rows_in_part
from pacda.datasets.readers.records import of_frame
from pacda.datasets.table import Table
from pacda.limits import Allowance

_BUFFER = 2**16  # without one, a row group is read whole


def read_parquet(origin: str, stream: IO[bytes], allowance: Allowance) -> Parts:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
    # A run of equal values takes no room in the file, and a repeated text takes its room once.
    allowance.spend(sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks))
    n_rows = rows_in_part(sum(chunk.num_values for chunk in chunks) / max(file.metadata.num_rows, 1))
    if texts := sorted({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}):
        coded = ParquetFile(stream, read_dictionary=texts, buffer_size=_BUFFER, pre_buffer=False)
        for group in range(file.num_row_groups):
            for batch in coded.iter_batches(n_rows, [group], texts, use_threads=False):
                allowance.spend(sum(map(_text_bytes, batch.columns)))

    def parts() -> Iterator[Table]:
        done = 0
        for batch in file.iter_batches(n_rows, use_threads=False):
            # Or whole numbers would become floats in just those batches that lack one.
            frame = batch.to_pandas(integer_object_nulls=True, use_threads=False)
            yield of_frame(origin, _indexed(frame, file.schema_arrow.pandas_metadata or {}, done), done + 1)
            done += len(frame)

    return parts


def _text_bytes(array: Any) -> int:
    from pyarrow import compute, types

    if types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if types.is_nested(array.type) else 0


def _indexed(frame: pd.DataFrame, metadata: dict[str, Any], first: int) -> pd.DataFrame:
    """pandas stores an index of consecutive numbers as a range, which pyarrow restores only for all rows at once."""
    match metadata.get("index_columns"):
        case [{"kind": "range", "name": name, "start": start, "stop": stop, "step": step}] if name:
            if len(index := pd.RangeIndex(start, stop, step, name=name)[first : first + len(frame)]) == len(frame):
                return frame.set_axis(index)
    return frame
