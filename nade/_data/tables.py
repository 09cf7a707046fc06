"""One way to read rows and columns from an array, a sparse matrix, a data frame or records."""

import mmap
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from scipy import sparse
from sklearn.utils import check_array

from nade._data import frames
from nade._data.forms import Form, numpy_column, python_cells, wide_enough
from nade._data.values import Listed, as_objects, describe, from_list, tidy
from nade._utils.arrays import Array, Indices, Mask
from nade._utils.threads import chunk_slices

Which: TypeAlias = slice | Indices
# Cells in one chunk of a pass over a whole table
CHUNK_CELLS = 2**20
# Bytes from which a mapped file may not stay in the system's cache
LARGE_FILE = 2**28


class Filling(NamedTuple):
    """New values for some of a column's cells"""

    missing: Mask
    values: Array
    dtype: Any  # for a column of nothing but missing values, which has none of its own to keep


class Table:
    """The user's rows and columns. This class reads an array, and subclasses other containers."""

    names: tuple[Any, ...] | None = None
    fits_in_memory = True  # as dense rows

    def __init__(self, data: Any) -> None:
        self.data = data
        self.n_rows: int = data.shape[0]
        self.n_columns: int = data.shape[1]

    @property
    def form(self) -> Form:
        return Form("array", "object" if self.data.dtype.kind in "UT" else self.data.dtype.name)

    def name(self, j: int) -> Any:
        return j if self.names is None else self.names[j]

    def dtype(self, j: int) -> Any:
        """The column's dtype, spelt as dtypes.py describes"""
        return describe(self.data[:, j]) if self.data.dtype.kind in "OmM" else self.form.dtype

    def take(self, which: Which) -> "Table":
        return Table(self.data[which])

    def matrix(self) -> Array | None:
        """All cells, if they are plain numbers"""
        return self.data if self.data.dtype.kind in "biuf" else None

    def column(self, j: int) -> Array:
        """The column's values, in one of the forms that values.py describes"""
        return tidy(self.data[:, j], self.name(j))

    def listed(self) -> Listed:
        """Python's own values, for those columns that are quick to give them"""
        plain = isinstance(self.data, np.ndarray) and self.data.dtype.kind in "biufO"
        return dict(enumerate(self.data.T.tolist())) if plain else {}

    def filled(self, fillings: dict[int, Filling]) -> Any:
        """A copy of the user's table with these new values, and all other cells as they were"""
        form = self.form
        dtype = wide_enough(form.dtype, [(j, f.values, None) for j, f in fillings.items()])
        matrix = np.array(self.take(slice(None)).data, dtype)
        for j, (missing, values, fitted) in fillings.items():
            matrix[missing, j] = as_objects(values, fitted) if matrix.dtype == object else values
        return form.from_matrix(matrix)

    @property
    def chunk_rows(self) -> int:
        return max(1, CHUNK_CELLS // self.n_columns)

    def chunks(self) -> list[slice]:
        return chunk_slices(self.n_rows, self.chunk_rows)


class MappedTable(Table):
    fits_in_memory = False

    def __init__(self, data: Array, file: mmap.mmap) -> None:
        super().__init__(data)
        self.file = file

    def __reduce__(self) -> tuple[Any, ...]:
        """As the bytes that it spans, and a view of them. joblib sends a worker the file's name in
        place of those bytes, but misreads a view that is reversed or transposed."""
        data, root = self.data, _root(self.data)
        low, high = byte_bounds(data)
        path = getattr(root, "filename", None)
        if not (path and os.path.exists(path)) or getattr(root, "mode", "c") == "c":
            # No other process can open what this one sees.
            return as_table, (np.array(data),)
        start = low - byte_bounds(root)[0]
        span = root.ravel("K").view(np.uint8)[start : start + high - low]
        return _viewed, (span, data.shape, data.dtype, data.ctypes.data - low, data.strides)

    def take(self, which: Which) -> Table:
        large = len(self.file) >= LARGE_FILE and hasattr(mmap, "MADV_WILLNEED")
        if large and not isinstance(which, slice):
            self._request(which)
        return super().take(which)

    def _request(self, rows: Indices) -> None:
        """Ask for just these rows' pages, all at once. Left to fault one by one, each would
        bring in up to megabytes of its neighbours."""
        low, high = byte_bounds(self.data[:1])
        if high - low > abs(self.data.strides[0]):  # stored by columns
            return
        first = low - byte_bounds(np.frombuffer(self.file, np.uint8))[0]
        for start in (first + rows.astype(np.int64) * self.data.strides[0]).tolist():
            lead = start % mmap.PAGESIZE
            self.file.madvise(mmap.MADV_WILLNEED, start - lead, lead + high - low)


class SparseTable(Table):
    fits_in_memory = False

    @property
    def form(self) -> Form:
        container = "sparse matrix" if sparse.isspmatrix(self.data) else "sparse array"
        return Form(container, self.data.dtype.name)

    def take(self, which: Which) -> Table:
        return Table(self.data[which].toarray())

    def column(self, j: int) -> Array:
        return tidy(self.data[:, [j]].toarray()[:, 0], j)


class FrameTable(Table):
    def __init__(self, data: Any, container: str, names: tuple[Any, ...] | None = None) -> None:
        self.container = container
        super().__init__(data)
        self.names: tuple[Any, ...] = names or self.library.names(data)

    @property
    def library(self) -> frames.Library:
        """Looked up each time, because a module cannot be pickled"""
        return frames.library(self.container)

    @property
    def form(self) -> Form:
        return Form(self.container)

    def dtype(self, j: int) -> Any:
        return self.library.describe(self.data, j)

    def take(self, which: Which) -> Table:
        if isinstance(which, slice) and which.indices(self.n_rows) == (0, self.n_rows, 1):
            return self
        return FrameTable(self.library.take(self.data, which), self.container, self.names)

    def matrix(self) -> Array | None:
        return self.library.matrix(self.data)

    def column(self, j: int) -> Array:
        return self.library.values(self.data, j)

    def listed(self) -> Listed:
        return self.library.listed(self.data)

    def filled(self, fillings: dict[int, Filling]) -> Any:
        columns = {j: self._filled(j, *filling) for j, filling in fillings.items()}
        return self.library.in_container(self.library.replace(self.data, columns), self.container)

    def _filled(self, j: int, missing: Mask, new: Array, fitted: Any) -> Any:
        if missing.all() and fitted is not None:
            return self.library.series(self.names[j], new, fitted)
        index = np.where(missing, self.n_rows - 1 + np.cumsum(missing), np.arange(self.n_rows))
        if (spliced := self.library.splice(self.data, j, new, index)) is not None:
            return spliced
        values = np.concatenate([self.column(j), new])[index] if not missing.all() else new
        return self.library.series(self.names[j], values, self.dtype(j))


class Records(Table):
    """Dicts, in which a key that is absent is missing"""

    def __init__(self, data: Sequence[Mapping[Any, Any]], names: tuple[Any, ...]) -> None:
        self.data, self.n_rows, self.n_columns = data, len(data), len(names)
        self.names: tuple[Any, ...] = names

    @property
    def form(self) -> Form:
        return Form("records")

    def _cells(self, j: int) -> list[Any]:
        name = self.names[j]
        return [record.get(name) for record in self.data]

    def dtype(self, j: int) -> Any:
        cells = self._cells(j)
        if all(cell is None or type(cell) is int for cell in cells):
            return "int64"
        return describe(np.fromiter(cells, object, len(cells)))

    def take(self, which: Which) -> Table:
        rows = self.data[which] if isinstance(which, slice) else [self.data[i] for i in which]
        return Records(rows, self.names)

    def matrix(self) -> Array | None:
        return None

    def column(self, j: int) -> Array:
        return from_list(self._cells(j), self.names[j])

    def listed(self) -> Listed:
        rows = (map(record.get, self.names) for record in self.data)
        return dict(enumerate(zip(*rows, strict=True)))

    def filled(self, fillings: dict[int, Filling]) -> Any:
        records = [dict(record) for record in self.data]
        for j, (missing, values, fitted) in fillings.items():
            cells = python_cells(values, fitted or self.dtype(j))
            for i, cell in zip(np.flatnonzero(missing).tolist(), cells, strict=True):
                records[i][self.names[j]] = cell
        return records


class Structured(Table):
    def __init__(self, data: Array) -> None:
        self.names: tuple[Any, ...] = data.dtype.names or ()
        self.data, self.n_rows, self.n_columns = data, len(data), len(self.names)

    @property
    def form(self) -> Form:
        return Form("structured")

    def dtype(self, j: int) -> Any:
        return describe(self.data[self.names[j]])

    def take(self, which: Which) -> Table:
        return Structured(self.data[which])

    def matrix(self) -> Array | None:
        return None

    def column(self, j: int) -> Array:
        return tidy(self.data[self.names[j]], self.names[j])

    def filled(self, fillings: dict[int, Filling]) -> Any:
        data = self.data.copy()
        for j, (missing, values, _) in fillings.items():
            data[self.names[j]][missing] = numpy_column(values, self.dtype(j))
        return data


class Selection(Table):
    """Some rows of another table, without a copy of them"""

    def __init__(self, whole: Table, index: Indices) -> None:
        self.whole, self.index = whole, index
        self.n_rows, self.n_columns = len(index), whole.n_columns
        self.names, self.fits_in_memory = whole.names, whole.fits_in_memory

    @property
    def form(self) -> Form:
        return self.whole.form

    def dtype(self, j: int) -> Any:
        return self.whole.dtype(j)

    def take(self, which: Which) -> Table:
        return self.whole.take(self.index[which])

    def column(self, j: int) -> Array:
        return tidy(self.whole.column(j)[self.index], self.name(j))

    def listed(self) -> Listed:
        return self.take(slice(None)).listed()


class SelectedColumns(Table):
    """Another table's columns under a model's names. One whose source is None is all missing
    values."""

    def __init__(self, whole: Table, names: tuple[Any, ...], sources: list[int | None]) -> None:
        self.whole, self.names, self.sources = whole, names, sources
        self.n_rows, self.n_columns = whole.n_rows, len(sources)
        self.fits_in_memory = whole.fits_in_memory

    @property
    def form(self) -> Form:
        return self.whole.form

    def dtype(self, j: int) -> Any:
        source = self.sources[j]
        return None if source is None else self.whole.dtype(source)

    def take(self, which: Which) -> Table:
        assert self.names is not None
        return SelectedColumns(self.whole.take(which), self.names, self.sources)

    def matrix(self) -> Array | None:
        return None

    def column(self, j: int) -> Array:
        source = self.sources[j]
        return np.full(self.n_rows, np.nan) if source is None else self.whole.column(source)

    def listed(self) -> Listed:
        whole = self.whole.listed()
        return {j: whole[k] for j, k in enumerate(self.sources) if k is not None and k in whole}

    def filled(self, fillings: dict[int, Filling]) -> Any:
        moved = {self.sources[j]: filling for j, filling in fillings.items()}
        return self.whole.filled({j: filling for j, filling in moved.items() if j is not None})


def as_table(X: Any) -> Table:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biufmM":
        return _dense_table(X)
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _checked(_records(X))
    if container := frames.container_of(X):
        return _checked(FrameTable(frames.library(container).as_frame(X), container))
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return _checked(Structured(X))
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError("X is one dict. Pass a list of records, [X], or make a data frame of it.")
    has_columns = hasattr(type(X), "columns") or hasattr(X, "columns")
    if has_columns and (eager := getattr(X, "to_pandas", None) or getattr(X, "_to_pandas", None)):
        return as_table(eager())
    if (arrow := frames.from_capsule(X)) is not None:
        return as_table(arrow)
    if has_columns:
        raise TypeError(  # as an array, it would be matched by position
            f"X is a lazy or unknown kind of frame, {type(X).__module__}.{type(X).__name__}. "
            "Compute or collect it first or, for a Dask frame, use the functions of nade.dask."
        )
    if isinstance(X, os.PathLike | Iterator) or hasattr(type(X), "fetchall"):
        raise TypeError(
            f"X is a {type(X).__name__}, which only leads to a table. Read or fetch its rows "
            "first, for example into a data frame."
        )
    if isinstance(X, np.ma.MaskedArray):
        X = (
            np.where(np.ma.getmaskarray(X), np.array(None), X.data)
            if np.ma.is_masked(X)
            else X.data
        )
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or the numbers beside a text would become text too
    if isinstance(X, np.ndarray) and X.ndim > 2:
        raise ValueError(
            f"X has dim {X.ndim}, and must have one row for each sample. Flatten images with "
            "X.reshape(len(X), -1), and give DeepNADE their image_shape."
        )
    data = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if sparse.issparse(data):
        return SparseTable(data)
    return _dense_table(data)


def _dense_table(data: Array) -> Table:
    """A view of a mapped file is on disk too, whatever its class."""
    owner = _root(data).base
    return MappedTable(data, owner) if isinstance(owner, mmap.mmap) else Table(data)


def _root(data: Array) -> Array:
    while isinstance(data.base, np.ndarray):
        data = data.base
    return data


def _viewed(span: Array, shape: Any, dtype: Any, offset: int, strides: Any) -> Table:
    return _dense_table(np.ndarray(shape, dtype, span, offset, strides))


def _records(X: Sequence[Any]) -> Records:
    for i, record in enumerate(X):
        if not isinstance(record, Mapping):
            raise TypeError(f"X begins with a record, but row {i} is a {type(record).__name__}.")
    return Records(X, tuple(dict.fromkeys(key for record in X for key in record)))


def _checked(table: Table) -> Table:
    names = table.names or ()
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"More than one column is named {repeated!r}. Rename or drop one.")
    if not (table.n_rows and table.n_columns):
        raise ValueError(
            f"X has {table.n_rows} rows and {table.n_columns} columns; it needs one of each."
        )
    return table
