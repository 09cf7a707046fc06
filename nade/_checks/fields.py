"""Three tables, read into one set of columns on which they can be compared."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nade._data.dtypes import is_labelled
from nade._data.tables import Table, as_table
from nade._data.values import OTHER, missing_in
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property

# A label is rare in fewer training rows than both of these.
FEWEST_ROWS, LEAST_SHARE = 5, 0.01
FEWEST_TO_COMPARE = 10
SIDES = ("samples", "X_train", "X_test")
KINDS = {"M": "datetime", "m": "duration", "O": "label", "b": "label"}
HOLDS = {"label": "text", "number": "numbers", "datetime": "dates", "duration": "durations"}


class Parts(NamedTuple):
    """Where each table's rows lie in a Field"""

    samples: slice
    train: slice
    test: slice


@dataclass(frozen=True)
class Field:
    """A column of the three tables, end to end"""

    name: Any
    kind: str  # "label", "number", "datetime" or "duration"
    values: Doubles  # seconds for a time, NaN if missing. Labels count up from the commonest.
    parts: Parts
    labels: tuple[str, ...] = ()

    @property
    def train(self) -> Doubles:
        return self.values[self.parts.train]

    @cached_property
    def codes(self) -> Indices:
        """A code for each different value, with one for those that are missing"""
        return np.unique(self.values, return_inverse=True)[1]

    @cached_property
    def n_common(self) -> int:
        """How many labels are not rare"""
        counts = np.bincount(self.train[~np.isnan(self.train)].astype(np.intp))
        return int(np.sum(counts >= min(FEWEST_ROWS, LEAST_SHARE * len(self.train))))

    @cached_property
    def pooled(self) -> Doubles:
        """The values, with one for all the labels that are rare or new"""
        if self.kind != "label":
            return self.values
        pool = min(self.n_common, self.labels.index(OTHER))
        return np.where(self.values >= self.n_common, pool, self.values)

    @cached_property
    def rare(self) -> Mask:
        """Where it holds a label that a few training rows have"""
        if self.kind != "label":
            return np.zeros(len(self.values), bool)
        own = (self.values >= self.n_common) & (self.values != self.labels.index(OTHER))
        return np.asarray(own & np.isin(self.values, self.train))

    @cached_property
    def is_key(self) -> bool:
        """Different in every training row, and either text or a counter"""
        train = self.train
        if len(train) * LEAST_SHARE <= 1 or len(np.unique(train)) < len(train):
            return False
        real = self.values[self.parts.train.start :]
        counts = self.kind == "number" and (real % 1 == 0).all() and np.ptp(real) < 2 * len(real)
        return bool(self.kind == "label" or counts)

    def show(self, value: float) -> str:
        if np.isnan(value):
            return "missing"
        if self.kind == "label":
            return repr(self.labels[int(value)])
        if self.kind == "datetime":
            return str(np.datetime64(round(value), "s")).replace("T", " ")
        return f"{value:.10g}{' s' * (self.kind == 'duration')}"


def read(samples: Any, train: Any, test: Any) -> tuple[list[Field], list[Any]]:
    """The columns that the samples have, and the names of the others"""
    tables = [as_table(X) for X in (samples, train, test)]
    for side, table in zip(SIDES, tables, strict=True):
        if table.n_rows < FEWEST_TO_COMPARE:
            raise ValueError(
                f"{side} has {table.n_rows} rows, and a comparison needs {FEWEST_TO_COMPARE}."
            )
    drawn, known, _ = tables
    every = [known.name(j) for j in range(known.n_columns)]
    names = every if drawn.names is None or known.names is None else list(drawn.names)
    places = [_places(side, table, known, names) for side, table in zip(SIDES, tables, strict=True)]
    ends = np.cumsum([0, *(table.n_rows for table in tables)]).tolist()
    parts = Parts(*map(slice, ends[:-1], ends[1:]))
    fields = []
    for k in np.argsort(places[1]).tolist():
        columns = [table.column(at[k]) for table, at in zip(tables, places, strict=True)]
        fields.append(_field(names[k], columns, known.dtype(places[1][k]), parts))
    return fields, [name for j, name in enumerate(every) if j not in set(places[1])]


def _places(side: str, table: Table, known: Table, names: list[Any]) -> list[int]:
    """By name where both it and the training table have names, and otherwise by position"""
    if table.names is None or known.names is None:
        if table.n_columns != known.n_columns:
            raise ValueError(
                f"{side} has {table.n_columns} columns and X_train has {known.n_columns}. Without "
                "names on both, columns are matched by position."
            )
        table = known
    positions = {table.name(j): j for j in range(table.n_columns)}
    if absent := [name for name in names if name not in positions]:
        raise ValueError(f"{side} has no column {absent[0]!r}. Drop it from all three tables.")
    return [positions[name] for name in names]


def _field(name: Any, columns: list[Array], dtype: Any, parts: Parts) -> Field:
    kinds = [None if missing_in(f).all() else KINDS.get(f.dtype.kind, "number") for f in columns]
    kind = kinds[1] or kinds[2] or kinds[0] or "number"
    if kind == "number" and is_labelled(dtype):
        kind = "label"
    for side, values, own in zip(SIDES, columns, kinds, strict=True):
        are_truths = own == "label" and not any(isinstance(f, str) for f in values.tolist())
        converts = (kind, own) == ("label", "number") or (kind == "number" and are_truths)
        if own not in (None, kind) and not converts:
            raise ValueError(
                f"Column {name!r} holds {HOLDS[kind]} in X_train, but {HOLDS[str(own)]} in {side}. "
                "Convert one of them."
            )
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError(f"Column {name!r} of {side} holds infinity. Replace it with NaN.")
    if kind == "label":
        return _labelled(name, columns, parts)
    numbers = np.concatenate([_numbers(values) for values in columns])
    if any(values.dtype == np.float32 for values in columns):  # a copy may have been through it
        numbers = _as_printed(numbers.clip(-3e38, 3e38).astype(np.float32))
    return Field(name, kind, numbers, parts)


def _numbers(values: Array) -> Doubles:
    if values.dtype.kind in "mM":
        return np.where(np.isnat(values), np.nan, values.view(np.int64) / 1e6)
    return values.astype(np.float64)


def _as_printed(narrow: Array) -> Doubles:
    """So that 0.1 in single precision is 0.1 in double"""
    distinct, codes = np.unique(narrow, return_inverse=True)
    return distinct.astype(str).astype(np.float64)[codes]


def _labelled(name: Any, columns: list[Array], parts: Parts) -> Field:
    """One generator writes True or 7 where another writes 1.0 or "7", so all go by their text."""
    are_truths = all(isinstance(f, bool | np.bool_ | None) for f in columns[1].tolist())

    def text(value: Any) -> str:
        if not isinstance(value, str) and value % 1 == 0:
            return str(bool(value) if are_truths and value in (0, 1) else int(value))
        return str(value)

    missing = np.concatenate([missing_in(values) for values in columns])
    cells = np.concatenate([values.astype(object) for values in columns])[~missing].tolist()
    texts = {cell: text(cell) for cell in set(cells)}
    labels = sorted({*texts.values(), OTHER})
    index = {label: code for code, label in enumerate(labels)}
    codes = np.full(len(missing), len(labels))
    codes[~missing] = [index[texts[cell]] for cell in cells]
    counts = np.bincount(codes[parts.train], minlength=len(labels) + 1)[:-1]
    order = np.argsort(-counts, kind="stable")
    ranks = np.append(np.argsort(order), np.nan)
    return Field(name, "label", ranks[codes], parts, tuple(labels[k] for k in order))


def printable(name: Any) -> str:
    """A name with a line break or a terminal's escape in it is quoted."""
    if isinstance(name, int):
        return f"column {name}"
    return str(name) if str(name).isprintable() else repr(str(name))
