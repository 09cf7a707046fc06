"""All the columns of a model: whole tables to and from rows of variables."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from nade._columns.base import Column
from nade._columns.equations import Equation
from nade._columns.kinds.bits import threshold, unthresholded
from nade._columns.kinds.keys import Key
from nade._core.bits import as_bits, plain_bits
from nade._core.encoder import Encoder
from nade._data.forms import Form
from nade._data.matching import match, position_of
from nade._data.tables import Filling, Records, Table, Which
from nade._data.values import missing_in
from nade._networks.heads import Head, Variables, variable_dtype
from nade._utils.arrays import Array, Doubles, Indices, Mask, Rows
from nade._utils.cached import cached_property, without_cache
from nade._utils.options import check_choice, draw_seed
from nade._utils.registry import stored

# Up to so many rows are quicker to read as Python's values than as arrays.
FEW_ROWS = 16


class Encoded(NamedTuple):
    rows: Array  # uint8 if every column is binary, and float64 if not
    unseen: Mask | None  # which variables stand in for a value never seen in training, if any do


@stored("Columns")
@dataclass(frozen=True, repr=False)
class Columns:
    """A fitted model's ``columns_``: a sequence of Column, indexed by name or by position."""

    items: tuple[Column, ...]
    form: Form
    binarize: float | None = None
    context: tuple[int, ...] = ()  # ascending: the columns that are read, and have no probability

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.items)

    def __getitem__(self, key: Any) -> Column:
        return self.items[self.position(key)]

    def __deepcopy__(self, memo: object) -> "Columns":
        return self

    __getstate__ = without_cache

    def __repr__(self) -> str:
        lines = [
            f"{c.name!s:<20} {c.kind:<12} {c.summary}{self._follows(j)}{', missing' * c.missing}"
            + ", context" * (j in self.context)
            for j, c in enumerate(self)
        ]
        return "\n".join(lines if len(lines) <= 60 else [*lines[:30], "...", *lines[-30:]])

    def _follows(self, j: int) -> str:
        names = ", ".join(str(self.names[k]) for k in self.needs[j])
        return f", follows {names}" if names else ""

    def position(self, key: Any) -> int:
        return position_of(key, self._positions)

    @cached_property
    def names(self) -> tuple[Any, ...]:
        return tuple(column.name for column in self)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def places(self) -> tuple[slice, ...]:
        """Each column's variables in a row"""
        ends = accumulate((column.n_variables for column in self), initial=0)
        return tuple(slice(*pair) for pair in pairwise(ends))

    @cached_property
    def owners(self) -> Indices:
        """Each variable's column"""
        return np.repeat(np.arange(len(self)), [column.n_variables for column in self])

    @cached_property
    def modelled(self) -> tuple[int, ...]:
        """The columns that are not ignored"""
        return tuple(j for j, column in enumerate(self) if column.n_variables)

    @cached_property
    def scored(self) -> tuple[int, ...]:
        """The columns that are neither ignored nor context"""
        return tuple(sorted(set(self.modelled) - set(self.context)))

    @cached_property
    def in_context(self) -> Mask:
        """An entry for each variable, from its column"""
        return np.isin(self.owners, self.context)

    @cached_property
    def key_columns(self) -> dict[int, Key]:
        return {j: column for j, column in enumerate(self) if isinstance(column, Key)}

    @cached_property
    def _ignored(self) -> frozenset[int]:
        return frozenset(range(len(self))) - set(self.modelled)

    @cached_property
    def heads(self) -> dict[int, Head]:
        each = (h for c, at in zip(self, self.places, strict=True) for h in c.heads(at.start))
        return {variable: head for variable, head in enumerate(each) if head is not None}

    @cached_property
    def needs(self) -> tuple[tuple[int, ...], ...]:
        """For each column, the others that must come before it"""
        found: list[set[int]] = [set() for _ in self]
        for variable, head in self.heads.items():
            found[self.owners[variable]].update(self.owners[list(head.needs)].tolist())
        return tuple(tuple(sorted(others - {j})) for j, others in enumerate(found))

    @cached_property
    def equations(self) -> list[Equation]:
        """One for each column that is a sum or a product"""
        pairs = zip(self.places, self, strict=True)
        return [found for at, column in pairs if (found := column.equation(at.stop - 1))]

    @cached_property
    def sums(self) -> dict[int, dict[int, float]]:
        """The terms of each variable that is a sum"""
        return {each.total: each.terms for each in self.equations if not each.factor}

    @cached_property
    def n_states(self) -> float:
        """How many different rows there can be"""
        return math.prod(math.inf if c.is_numeric else float(c.n_outcomes) for c in self)

    @cached_property
    def unseen_scores(self) -> Doubles:
        """An entry for each variable, from its column"""
        scores = [self.items[j].unseen_score / self.items[j].n_variables for j in self.owners]
        return np.where(self.in_context, 0.0, scores)

    @property
    def holds_bits(self) -> bool:
        """Whether all columns are bits in one coding, so that any other value is a mistake"""
        return self._low is not None

    @cached_property
    def _low(self) -> int | None:
        """0 or -1, if every column holds either that or 1"""
        lows = {column.labels[0] if column.is_numeric_binary else None for column in self}
        low = lows.pop()
        return None if lows or low is None else int(low)

    def order(self, ordering: Any, rng: np.random.Generator | None = None) -> Indices:
        """The modelled columns, as the ``ordering`` option has them, but with the context first"""
        if isinstance(ordering, str):
            check_choice("ordering, unless a list of columns,", ordering, ("auto", "random"))
            order = np.array(self.modelled)
            shuffled = ordering == "random"
            return self.in_turn(
                np.random.default_rng(rng).permutation(order) if shuffled else order
            )
        try:
            positions = [j for j in map(self.position, ordering) if self.items[j].n_variables]
        except (TypeError, ValueError) as error:
            raise ValueError(f"ordering must list every column once. {error}") from error
        positions += sorted(set(self.context) - set(positions))
        if tuple(sorted(positions)) != self.modelled:
            raise ValueError(f"ordering must list each of the {len(self.modelled)} columns once.")
        return self._context_first(np.array(positions))

    def _context_first(self, order: Indices) -> Indices:
        return order[np.argsort(~np.isin(order, self.context), kind="stable")]

    def in_turn(self, order: Indices) -> Indices:
        """The order, with any column that follows others held back until they have come"""
        order = self._context_first(order)
        if not any(self.needs):
            return order
        waiting, done = order.tolist(), {}
        while waiting:
            j = next(j for j in waiting if all(k in done for k in self.needs[j]))
            waiting.remove(j)
            done[j] = True
        return np.array(list(done))

    def out_of_turn(self, order: Indices) -> list[int]:
        rank = {j: place for place, j in enumerate(order.tolist())}
        return [j for j in rank if any(rank[k] > rank[j] for k in self.needs[j])]

    def variables(self, order: Indices) -> Variables:
        offsets = np.array([0.0 if c.is_numeric else c.typical for c in self])[self.owners]
        own, context = self.variable_order(order), tuple(np.flatnonzero(self.in_context).tolist())
        return Variables(self.heads, offsets, own, self.owners, self._describe, context=context)

    def variable_order(self, order: Indices) -> Indices:
        rank = np.zeros(len(self), np.intp)
        rank[order] = np.arange(len(order))
        return np.argsort(rank[self.owners], kind="stable")

    def _describe(self, variable: int) -> str:
        column = self.items[self.owners[variable]]
        return f"{column.name!r} is {column.kind}"

    def column_order(self, variable_order: Indices) -> Indices:
        return np.array(list(dict.fromkeys(self.owners[variable_order].tolist())))

    def by_column(self, terms: Doubles) -> Doubles:
        """Sums of (rows, variables) over each column's variables"""
        if len(self.modelled) == len(self) == terms.shape[1]:
            return terms
        return np.column_stack([terms[:, place].sum(axis=1) for place in self.places])

    def last_variables(self, rows: Array) -> Doubles:
        """(rows, columns), with NaN for an ignored one"""
        numbers = np.full((len(rows), len(self)), np.nan)
        numbers[:, self.modelled] = rows[:, [self.places[j].stop - 1 for j in self.modelled]]
        return numbers

    def from_last_variables(self, numbers: Doubles) -> Array:
        variables = [self.items[j].variables_of(numbers[:, j]) for j in self.modelled]
        return np.hstack(variables).astype(variable_dtype(self.heads))

    def check(self, X: Any, by_name: bool = False, optional: Collection[int] = ()) -> Table:
        """X as a table of these columns. An array is matched by position."""
        may_lack = self._ignored, {*optional, *self._ignored}
        return match(X, self.names, self.form.is_frame, by_name, may_lack)

    def check_options(self, binarize: float | None, bounds: Any, source: str) -> None:
        """Options that these columns were not inferred with must not be ignored in silence."""
        if binarize is not None and binarize != self.binarize:
            raise ValueError(f"binarize={binarize}, but {source} has binarize={self.binarize}.")
        for key, pair in dict(bounds or {}).items():
            if not self[key].keeps_bounds(*pair):
                raise ValueError(f"bounds= gives column {key!r} {pair}, but {source} does not.")

    def leading(self, n_columns: int) -> "Columns":
        """The first few, on their own. Kept, as a predictor reads each call's features by them."""
        if n_columns not in self._leading:
            self._leading[n_columns] = replace(self, items=self.items[:n_columns], context=())
        return self._leading[n_columns]

    @cached_property
    def _leading(self) -> dict[int, "Columns"]:
        return {}

    def in_form_of(self, table: Table) -> "Columns":
        """These columns, with the names and dtypes of a table that has passed ``check``"""
        items = (c.stored_as(table.name(j), table.dtype(j)) for j, c in enumerate(self))
        return replace(self, items=tuple(items), form=table.form)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder([column.coding for column in self], self.names, self.binarize)

    def plain_rows(self, X: Any, most_rows: int) -> Array | None:
        """Of an array or a list of records as it stands, with no Python for any cell. None leaves X
        to ``check`` and ``encode``, as it must for whatever they would convert or refuse."""
        if self._low is not None and type(X) is np.ndarray:
            return plain_bits(X, self._low, self.binarize, len(self.items), most_rows)
        rows = self._encoder.plain(X, self.form.is_frame, most_rows)
        return rows if rows is None or self.heads else rows.astype(np.uint8)

    def encode(
        self,
        table: Table,
        on_unknown: str | None = None,
        *,
        allow_missing: bool = False,
        only: Collection[int] | None = None,
        adapting: bool = False,
        any_coding: bool = False,
    ) -> Encoded:
        """With ``on_unknown``, an unseen value is an error whose message ends in that advice.
        Missing values may be exempt from that, as may a new sign in a column that is ``adapting``.
        All but some columns may be left unread. With ``any_coding``, bits may hold other values
        too."""
        matrix = table.matrix() if self._low is not None or type(table) is Table else None
        if (
            matrix is not None
            and self._low is not None
            and (bits := as_bits(matrix, self._low, self.binarize)) is not None
        ):
            return Encoded(bits, None)
        rows, unseen = np.zeros((table.n_rows, len(self.owners))), None
        left: Iterable[int] = self.modelled if only is None else only
        if matrix is not None and only is None and table.n_rows:
            unread = self._encoder.matrix(matrix, rows)
            left = [j for j in left if unread[j]]
        elif table.n_rows <= FEW_ROWS or isinstance(table, Records):
            left = self._encoder.cells(table.listed(), left, rows)
        for j in left:
            column, place = self.items[j], self.places[j]
            values = threshold(column.name, column.read(table, j), self.binarize)
            odd = self._encoder.column(j, column.vetted(values), rows)
            if odd.any():
                unseen = np.zeros(rows.shape, bool) if unseen is None else unseen
                unseen[:, place] = odd[:, None]
            if on_unknown is not None:
                odd = odd | column.forbids(rows[:, place], adapting)
            elif any_coding:
                continue
            if odd.any() and not (allow_missing and missing_in(values[odd]).all()):
                self.vet_unseen(column, values[odd], on_unknown)
        return Encoded(rows.astype(variable_dtype(self.heads), copy=False), unseen)

    def vet_unseen(self, column: Column, values: Array, on_unknown: str | None) -> None:
        present = values[~missing_in(values)].tolist()
        if present and self._low is not None:
            # In a table of bits this is another coding or scale, not a rare label.
            raise ValueError(
                f"Column {column.name!r} is binary, with the values {self._low} and 1, but holds "
                f"{present[0]!r}. Recode it, or fit with binarize= or columns=."
            )
        if on_unknown is not None:
            value = repr(present[0]) if present else "a missing value (NaN)"
            raise ValueError(
                f"Column {column.name!r} holds {value}, which it never did in training. "
                + on_unknown
            )

    def decode(
        self,
        rows: Array,
        given: Mapping[int, Array] | None = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """A table in the form that fit was given, less the ignored columns. The values that are
        ``given`` for some columns are kept as they are, and other keys are drawn from ``rng``."""
        if self._low is not None and not self.form.is_frame and not given:
            bits = 2 * rows.view(np.int8) - 1 if self._low else rows
            return self.form.from_matrix(bits.astype(self.form.dtype, copy=False))
        values = {j: self.items[j].decode(rows[:, self.places[j]]) for j in self.scored}
        values |= given or {}
        for j, key in self.key_columns.items():
            if j not in values and rng is not None:
                values[j] = key.draw(range(len(rows)), len(rows), draw_seed(rng))
        return self.form.build(
            [(self.names[j], values[j], self.items[j].dtype) for j in sorted(values)]
        )

    def fill(self, table: Table, rows: Array, missing: Mask) -> Any:
        """A copy of the table, with the (rows, columns) of ``missing`` taken from these
        variables"""
        alike = self.form.container.partition(" ")[0] == table.form.container.partition(" ")[0]
        fillings = {}
        for j in np.flatnonzero(missing.any(axis=0)).tolist():
            column = self.items[j]
            values = column.decode(rows[missing[:, j], self.places[j]])
            if self.binarize is not None:
                values = unthresholded(values, self.binarize)
            borrowed = alike or table.form.container in ("records", "array")
            fillings[j] = Filling(missing[:, j], values, column.dtype if borrowed else None)
        return table.filled(fillings)


class EncodedRows:
    """Rows that are encoded only as they are asked for"""

    def __init__(
        self, columns: Columns, table: Table, on_unknown: str | None, adapting: bool = False
    ) -> None:
        self.columns, self.table, self.on_unknown, self.adapting = (
            columns,
            table,
            on_unknown,
            adapting,
        )

    def __len__(self) -> int:
        return self.table.n_rows

    def __getitem__(self, which: Which) -> Array:
        table = self.table.take(which)
        return self.columns.encode(table, self.on_unknown, adapting=self.adapting).rows

    def check(self) -> None:
        """One pass over them all, so that a bad value fails at once"""
        for chunk in self.table.chunks():
            self[chunk]

    def checked(self) -> Rows:
        """Keeps the result of that pass, unless the table is one that must not be made dense."""
        if not self.table.fits_in_memory:
            self.check()
            return self
        rows = np.empty((len(self), len(self.columns.owners)), variable_dtype(self.columns.heads))
        for chunk in self.table.chunks():
            rows[chunk] = self[chunk]
        return rows
