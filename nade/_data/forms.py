"""The kind of table that a user gave, and so gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nade._data import frames
from nade._data.dtypes import Dtype, family, holds, numpy_dtype
from nade._data.values import as_objects, missing_in
from nade._utils.arrays import Array
from nade._utils.registry import stored


@stored("Form")
@dataclass(frozen=True)
class Form:
    # "array", "sparse array", "sparse matrix", "records", "structured", or that of a library
    container: str
    dtype: str | None = None  # where all columns share one

    @property
    def is_frame(self) -> bool:
        """Whether its columns have names"""
        return self.dtype is None

    def from_matrix(self, matrix: Array) -> Any:
        if self.container == "array":
            return matrix
        return (sparse.csr_array if self.container == "sparse array" else sparse.csr_matrix)(matrix)

    def build(self, columns: Sequence[tuple[Any, Array, Any]]) -> Any:
        """A table of these (name, values, dtype)"""
        if self.container == "records":
            cells = zip(*(python_cells(values, dtype) for _, values, dtype in columns), strict=True)
            return [dict(zip((c[0] for c in columns), row, strict=True)) for row in cells]
        if self.container == "structured":
            arrays = [numpy_column(values, dtype) for _, values, dtype in columns]
            fields = [(c[0], array.dtype) for c, array in zip(columns, arrays, strict=True)]
            return np.asarray(np.rec.fromarrays(arrays, fields))
        if self.dtype is None:
            library = frames.library(self.container)
            return library.in_container(library.build(columns), self.container)
        matrix = np.empty((len(columns[0][1]), len(columns)), wide_enough(self.dtype, columns))
        for j, (_, values, dtype) in enumerate(columns):
            matrix[:, j] = as_objects(values, dtype) if matrix.dtype == object else values
        return self.from_matrix(matrix)


def wide_enough(dtype: Any, columns: Sequence[tuple[Any, Array, Any]]) -> Any:
    return np.result_type(dtype, *(v for _, v, _ in columns if not holds(np.dtype(dtype), v)))


def python_cells(values: Array, dtype: Any) -> list[Any]:
    """With None for a missing value, and an int where that is what went in"""
    cells = as_objects(values, dtype)
    cells[missing_in(values)] = None
    if dtype == "int64" and values.dtype.kind == "f":
        return [v if v is None or v % 1 else int(v) for v in cells]
    return list(cells)


def numpy_column(values: Array, dtype: Any) -> Array:
    if isinstance(dtype, Dtype) and dtype.name != "object" and values.dtype.kind in "mM":
        return values.astype(f"{values.dtype.kind}8[{dtype.arguments[0]}]")
    if dtype == "object" or family(dtype):
        return as_objects(values, dtype)
    return values.astype(numpy_dtype(dtype)) if holds(numpy_dtype(dtype), values) else values
