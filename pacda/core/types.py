"""Names for the kinds of array that pacda passes around."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array
"""Checked rows of numbers."""
Rows: TypeAlias = ArrayLike | sparse.sparray
"""Rows as a caller holds them: an array, a list, a sparse matrix, or a pandas, polars or Arrow table."""
Seed: TypeAlias = int | np.random.RandomState | None
Cell: TypeAlias = Mapping[str, object]
"""One point of a grid: a value for each parameter."""
Grid: TypeAlias = Mapping[str, Sequence[object]] | Sequence[Mapping[str, Sequence[object]]]
"""As for scikit-learn's GridSearchCV."""
