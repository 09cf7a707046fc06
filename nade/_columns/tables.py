"""One way to read rows and columns from an array, a sparse matrix or a data frame."""

import mmap
from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from numpy.lib.array_utils import byte_bounds
from scipy import sparse
from sklearn.utils import check_array

from nade._arrays import Array, Indices
from nade._columns import frames
from nade._storage import stored
from nade._threads import spans

Which: TypeAlias = slice | Indices
# Cells in one slab of a pass over a whole table
SLAB_CELLS = 2**20
# Bytes from which a mapped file may not stay in the system's cache
LARGE_FILE = 2**28


@stored("Form")
@dataclass(frozen=True)
class Form:
    """The kind of table that a user gave, and so gets back"""

    container: str  # "array", "sparse array", "sparse matrix", or a data frame library
    dtype: str | None = None  # where all columns share one

    def from_matrix(self, matrix: Array) -> Any:
        matrix = matrix.astype(self.dtype, copy=False)
        if self.container == "array":
            return matrix
        return (sparse.csr_array if self.container == "sparse array" else sparse.csr_matrix)(matrix)

    @property
    def is_frame(self) -> bool:
        return self.dtype is None


class Table:
    """An array. Subclasses read other containers."""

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
        """What the column's values are stored as, in a form that a model file can hold"""
        return self.form.dtype

    def take(self, which: Which) -> "Table":
        return Table(self.data[which])

    def matrix(self) -> Array | None:
        """All cells, if they are plain numbers"""
        return self.data if self.data.dtype.kind in "biuf" else None

    def column(self, j: int) -> Array:
        """Numbers with NaN for a gap, or objects with None"""
        return frames.tidy(self.data[:, j], self.name(j))

    @property
    def slab_rows(self) -> int:
        return max(1, SLAB_CELLS // self.n_columns)

    def slabs(self) -> list[slice]:
        return spans(self.n_rows, self.slab_rows)


class MappedTable(Table):
    fits_in_memory = False

    def __init__(self, data: Array, file: mmap.mmap) -> None:
        super().__init__(data)
        self.file = file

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
        return frames.tidy(self.data[:, [j]].toarray()[:, 0], j)


class FrameTable(Table):
    def __init__(self, data: nw.DataFrame[Any], names: tuple[Any, ...]) -> None:
        super().__init__(data)
        self.names: tuple[Any, ...] = names

    @property
    def form(self) -> Form:
        return Form(self.data.implementation.value)

    def dtype(self, j: int) -> Any:
        return frames.describe_dtype(self.data.get_column(self.names[j]))

    def take(self, which: Which) -> Table:
        if isinstance(which, slice) and which == slice(0, self.n_rows):
            return self
        return FrameTable(self.data[which, :], self.names)

    def matrix(self) -> Array | None:
        matrix = np.asarray(self.data.to_native())
        return matrix if matrix.dtype.kind in "biuf" else None

    def column(self, j: int) -> Array:
        return frames.values(self.data.get_column(self.names[j]))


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
        return frames.tidy(self.whole.column(j)[self.index], self.name(j))


def as_table(X: Any) -> Table:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return _dense_table(X)
    if isinstance(X, Table):
        return X
    if nw.dependencies.is_into_dataframe(X):
        return _frame_table(X)
    if hasattr(X, "columns"):  # as an array, it would be matched by position
        raise TypeError(
            f"X is a lazy or unknown kind of frame, {type(X).__module__}.{type(X).__name__}. "
            "Compute or collect it first or, for a Dask frame, use the functions of nade.dask."
        )
    if isinstance(X, np.ma.MaskedArray):
        X = (
            np.where(np.ma.getmaskarray(X), np.array(None), X.data)
            if np.ma.is_masked(X)
            else X.data
        )
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or the numbers beside a text would become text too
    data = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if sparse.issparse(data):
        return SparseTable(data)
    return _dense_table(data)


def _dense_table(data: Array) -> Table:
    """A view of a mapped file is on disk too, whatever its class."""
    owner = data.base
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return MappedTable(data, owner) if isinstance(owner, mmap.mmap) else Table(data)


def _frame_table(X: Any) -> Table:
    names = getattr(X, "column_names" if nw.dependencies.is_pyarrow_table(X) else "columns")
    names = tuple(names.tolist() if hasattr(names, "tolist") else names)
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"More than one column is named {repeated[0]!r}. Rename or drop one.")
    table = FrameTable(nw.from_native(X, eager_only=True), names)
    if not (table.n_rows and table.n_columns):
        raise ValueError(
            f"X has {table.n_rows} rows and {table.n_columns} columns; it needs one of each."
        )
    return table
