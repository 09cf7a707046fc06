"""All the columns of a model: whole tables to and from rows of cells."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from nade._arrays import Array, Doubles, Rows
from nade._columns import frames
from nade._columns.column import Column, gaps_in, refuse_infinity
from nade._columns.tables import Form, FrameTable, Table, Which, as_table
from nade._storage import stored


class Encoded(NamedTuple):
    rows: Array  # uint8 if every column is binary, and float64 if not
    unseen: Array | None  # which cells stand in for a value never seen in training, if any do


@stored("Columns")
@dataclass(frozen=True, repr=False)
class Columns:
    """A fitted model's ``columns_``: a sequence of Column, indexed by name or by position."""

    items: tuple[Column, ...]
    form: Form
    binarize: float | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.items)

    def __getitem__(self, key: Any) -> Column:
        return self.items[self.position(key)]

    def __deepcopy__(self, memo: object) -> "Columns":
        return self

    def __repr__(self) -> str:
        lines = [f"{column.name!s:<20} {column.kind:<12} {_summary(column)}" for column in self]
        return "\n".join(lines if len(lines) <= 60 else [*lines[:30], "...", *lines[-30:]])

    def position(self, key: Any) -> int:
        return position_of(key, self._positions)

    @cached_property
    def names(self) -> tuple[Any, ...]:
        return tuple(column.name for column in self)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def all_binary(self) -> bool:
        return all(column.kind == "binary" for column in self)

    @property
    def cell_dtype(self) -> type[np.uint8 | np.float64]:
        return np.uint8 if self.all_binary else np.float64

    @cached_property
    def n_states(self) -> float:
        """How many different rows there can be"""
        return math.prod(math.inf if c.scale else float(c.n_outcomes) for c in self)

    @cached_property
    def unseen_scores(self) -> Doubles:
        return np.array([column.unseen_score for column in self])

    @cached_property
    def _low(self) -> int | None:
        """0 or -1, if every column holds either that or 1"""
        lows = {column.labels[0] if column.is_numeric_binary else None for column in self}
        low = lows.pop()
        return None if lows or low is None else int(low)

    def check(self, X: Any) -> Table:
        """X as a table, if it has these columns. An array is matched by position."""
        table = as_table(X)
        names = table.names
        if names is not None and self.form.is_frame and not _same_names(names, self.names):
            raise ValueError(_name_mismatch(self.names, names))
        if table.n_columns != len(self.items):
            raise ValueError(
                f"X has {table.n_columns} features, but estimator is expecting {len(self)} "
                "features as input: one for each column that it was fitted on."
            )
        return table

    def in_form_of(self, table: Table) -> "Columns":
        """These columns, with the names and dtypes of a table that has passed ``check``"""
        items = (replace(c, name=table.name(j), dtype=table.dtype(j)) for j, c in enumerate(self))
        return replace(self, items=tuple(items), form=table.form)

    def encode(
        self,
        table: Table,
        refusal: str | None = None,
        *,
        allow_gaps: bool = False,
        ignore: int | None = None,
    ) -> Encoded:
        """With ``refusal``, an unseen value is an error whose message ends in that advice.
        Gaps may be exempt from that, and one column may be left unread."""
        matrix = None if self._low is None else table.matrix()
        if matrix is not None and (bits := to_bits(matrix, self._low, self.binarize)) is not None:
            return Encoded(bits, None)
        rows = np.zeros((table.n_rows, len(self)), self.cell_dtype)
        unseen = np.zeros(rows.shape, bool)
        for j, column in enumerate(self):
            if j != ignore:
                values = threshold(column.name, table.column(j), self.binarize)
                rows[:, j], unseen[:, j] = column.encode(values)
                odd = values[unseen[:, j]]
                if len(odd) and not (allow_gaps and gaps_in(odd).all()):
                    self._vet_unseen(column, odd, refusal)
        return Encoded(rows, unseen if unseen.any() else None)

    def _vet_unseen(self, column: Column, values: Array, refusal: str | None) -> None:
        present = values[~gaps_in(values)].tolist()
        if present and self._low is not None:
            # In a table of bits this is another coding or scale, not a rare label.
            raise ValueError(
                f"Column {column.name!r} is binary, with the values {self._low} and 1, but holds "
                f"{present[0]!r}. Recode it, or fit with binarize= or columns=."
            )
        if refusal is not None:
            value = repr(present[0]) if present else "a missing value (NaN)"
            raise ValueError(
                f"Column {column.name!r} holds {value}, which it never did in training. {refusal}"
            )

    def decode(self, rows: Array) -> Any:
        """A table in the form that fit was given"""
        if self.form.is_frame:
            return frames.build(
                self.form.container,
                {c.name: (c.decode(rows[:, j]), c.dtype) for j, c in enumerate(self)},
            )
        if self._low is not None:
            return self.form.from_matrix(2 * rows.view(np.int8) - 1 if self._low else rows)
        columns = [column.decode(rows[:, j]) for j, column in enumerate(self)]
        matrix = np.empty(rows.shape, _wide_enough(self.form.dtype, columns))
        for j, values in enumerate(columns):
            matrix[:, j] = values
        return replace(self.form, dtype=matrix.dtype.name).from_matrix(matrix)

    def fill(self, table: Table, rows: Array, gaps: Array) -> Any:
        """A copy of the table with its gaps taken from these rows of cells"""
        filled = {}
        for j in np.flatnonzero(gaps.any(axis=0)).tolist():
            values, new = table.column(j), self.items[j].decode(rows[gaps[:, j], j])
            filled[j] = values.astype(np.result_type(values, new))
            filled[j][gaps[:, j]] = new
        if isinstance(table, FrameTable):
            return frames.replace_columns(
                table.data, {table.name(j): self._retype(table, j, v) for j, v in filled.items()}
            )
        dtype = _wide_enough(table.form.dtype, filled.values())
        matrix = np.array(table.take(slice(None)).data, dtype)
        for j, values in filled.items():
            matrix[gaps[:, j], j] = values[gaps[:, j]]
        return replace(table.form, dtype=matrix.dtype.name).from_matrix(matrix)

    def _retype(self, table: Table, j: int, values: Array) -> tuple[Array, Any]:
        """A column of nothing but gaps has no dtype of its own to keep."""
        borrow = self.form == table.form and gaps_in(table.column(j)).all()
        return values, self.items[j].dtype if borrow else table.dtype(j)


class EncodedRows:
    """Rows that are encoded only as they are asked for"""

    def __init__(self, columns: Columns, table: Table, refusal: str | None) -> None:
        self.columns, self.table, self.refusal = columns, table, refusal

    def __len__(self) -> int:
        return self.table.n_rows

    def __getitem__(self, which: Which) -> Array:
        return self.columns.encode(self.table.take(which), self.refusal).rows

    def check(self) -> None:
        """One pass over them all, so that a bad value fails at once"""
        for slab in self.table.slabs():
            self[slab]

    def checked(self) -> Rows:
        """Keeps the result of that pass, unless the table is one that must not be made dense."""
        if not self.table.fits_in_memory:
            self.check()
            return self
        rows = np.empty((len(self), len(self.columns)), self.columns.cell_dtype)
        for slab in self.table.slabs():
            rows[slab] = self[slab]
        return rows


def _wide_enough(dtype: Any, columns: Iterable[Array]) -> Any:
    misfits = [values for values in columns if not frames.holds(np.dtype(dtype), values)]
    return np.result_type(dtype, *misfits)


def to_bits(matrix: Array, low: int | None, binarize: float | None) -> Array | None:
    """The cells as C-ordered bytes, if each is 1 or ``low`` or can be thresholded"""
    if binarize is not None:
        valid, ones = bool(np.isfinite(matrix).all()), matrix > binarize
    elif low == 0 and matrix.itemsize == 1 and matrix.view(np.uint8).max() <= 1:
        valid, ones = True, matrix
    else:
        ones = matrix == 1
        valid = np.count_nonzero(ones) + np.count_nonzero(matrix == low) == matrix.size
    return np.ascontiguousarray(ones).view(np.uint8) if valid else None


def threshold(name: Any, values: Array, binarize: float | None) -> Array:
    if binarize is None:
        return values
    if values.dtype == object:
        raise ValueError(f"binarize needs numbers, but column {name!r} holds text.")
    refuse_infinity(name, values)
    return np.where(np.isnan(values), np.nan, values > binarize)


def position_of(key: Any, positions: dict[Any, int]) -> int:
    """A name wins over a position."""
    if key in positions:
        return positions[key]
    if isinstance(key, Integral) and 0 <= int(key) < len(positions):
        return int(key)
    raise ValueError(f"There is no column {key!r}.")


def _same_names(given: tuple[Any, ...], fitted: tuple[Any, ...]) -> bool:
    """By their text too, because a name can be NaN"""
    return given == fitted or repr(given) == repr(fitted)


def _name_mismatch(fitted: Sequence[Any], given: Sequence[Any]) -> str:
    """In scikit-learn's words, which its users and its checks know."""
    message = "The feature names should match those that were passed during fit.\n"
    unseen, absent = set(given) - set(fitted), set(fitted) - set(given)
    for title, names in [
        ("Feature names unseen at fit time:", unseen),
        ("Feature names seen at fit time, yet now missing:", absent),
    ]:
        if names:
            message += title + "".join(f"\n- {name}" for name in sorted(names, key=str)[:5]) + "\n"
    if not (unseen or absent):
        moved = next(name for name, due in zip(given, fitted, strict=True) if name != due)
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Column {moved!r} is out of place. "
    return message + "Rename, drop or reorder the columns of X to match columns_.names."


def _summary(column: Column) -> str:
    if column.scale is None:
        shown = ", ".join(map(repr, column.labels[:5]))
        text = shown if len(column.labels) <= 5 else f"{shown}, ... ({len(column.labels)} labels)"
    else:
        text = "{:g} to {:g}".format(*column.bounds) + f", resolution {column.scale.resolution:.3g}"
        if column.scale.atoms:
            text += ", point masses at " + ", ".join(f"{a:g}" for a in column.scale.atoms[:5])
            text += ", ..." * (len(column.scale.atoms) > 5)
    return text + ", missing" * column.missing
