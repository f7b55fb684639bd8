"""Stata's dta files."""

import io
import warnings
from typing import IO

import pandas as pd
from pandas.io.stata import StataReader

from pacda.io.limits import Allowance
from pacda.io.readers.records import of_frame
from pacda.io.table import Table


def read_stata(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    """A value that has a label is read as the label, as Stata shows it."""

    class Reader(StataReader):
        def _insert_strls(self, data: pd.DataFrame) -> pd.DataFrame:
            """The file holds a long text once, and this step copies it to each cell that uses it."""
            for (_, keys), kind in zip(data.items(), self._typlist, strict=True):
                if kind == "Q":
                    allowance.spend(sum(len(self.GSO[str(key)]) for key in keys))
            return super()._insert_strls(data)

    # pandas warns of old encodings.
    # Unlike a file's, this stream's `read` allocates only what there is, whatever size the header claims.
    with (
        warnings.catch_warnings(action="ignore"),
        Reader(io.BytesIO(stream.read())) as reader,
    ):
        frame = reader.read(convert_categoricals=False)  # pandas would refuse two values that share a label
        for name, label_set in zip(frame.columns, reader._lbllist, strict=True):
            if labels := reader.value_labels().get(label_set):
                allowance.spend(sum(len(labels.get(value, "")) for value in frame[name]))
                frame[name] = pd.Series([labels.get(value, value) for value in frame[name]], dtype=object)
    return of_frame(origin, frame)
