"""What a stream remembers of its rows, and what that says about its columns' scales."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from nade._columns.discovery.growth import has_strayed
from nade._columns.kinds.numbers import Number
from nade._columns.schema import Columns
from nade._utils.arrays import Array, Doubles

MOST_CELLS, FEWEST_ROWS, MOST_ROWS = 2**20, 512, 8192
# Unless the stream is sorted, it remembers about this many of its latest rows.
HORIZON = 2048
# A column has moved if its distribution function has, by this much. Below this many rows, chance
# would do the same.
MOVED, FEWEST_JUDGED = 0.35, 64
# All that a sorted stream brings lies beyond the components' reach, so less of it is too much.
MOVED_WHILE_SORTED = 0.08
# A stream is sorted once so many nats speak against chance, of which one batch may give half, and
# until so many batches running are out of order.
SORTED_NATS, DISORDERS = 16.0, 3


@dataclass(frozen=True)
class Ordering:
    """Watches for a column whose batches lie each beyond the last."""

    extremes: Doubles | None = None  # (2, variables): of the last batch
    n_rows: int = 0
    nats: Doubles | float = 0.0  # (2, variables): for rising, and for falling
    grace: int = 0  # the batches for which it still counts as sorted
    variable: int = 0

    def after(self, rows: Array) -> Self:
        extremes = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        if self.extremes is None or self.extremes.shape != extremes.shape:
            return replace(self, extremes=extremes, n_rows=len(rows), nats=0.0)
        (low, high), (last_low, last_high) = extremes, self.extremes
        in_order = np.array([low >= last_high, high <= last_low])
        moved = np.array([high > last_low, low < last_high])
        n, m = len(rows), self.n_rows
        surprise = min(gammaln(n + m + 1) - gammaln(n + 1) - gammaln(m + 1), SORTED_NATS / 2)
        nats = in_order * (self.nats + surprise * moved)
        if (nats * moved).max() >= SORTED_NATS:
            return type(self)(extremes, n, nats, DISORDERS, int(nats.max(axis=0).argmax()))
        held = nats[:, self.variable].max() >= SORTED_NATS
        return type(self)(extremes, n, nats, max(self.grace - (not held), 0), self.variable)


@dataclass(frozen=True)
class Memory:
    """A sample of the latest rows. Of a sorted stream, a sample of all: its last batch is one end
    of the data, and not what the data has become."""

    rows: Array
    n_rows: float  # that those stand for
    ordering: Ordering = Ordering()
    marks: dict[int, tuple[Doubles, Doubles]] | None = None  # quantiles, and the shares below them

    @property
    def is_sorted(self) -> bool:
        return self.ordering.grace > 0

    def after(self, rows: Array, n_new: float, rng: np.random.Generator) -> Self:
        """``rows`` are a shuffled sample of a batch of ``n_new``."""
        ordering = self.ordering.after(rows)
        n_old = (
            self.n_rows if ordering.grace or np.any(ordering.nats) else min(self.n_rows, HORIZON)
        )
        size = min(capacity(rows.shape[1]), n_old + n_new)
        n_taken = min(len(rows), math.floor(size * n_new / (n_old + n_new) + rng.random()))
        kept = rng.permutation(len(self.rows))[: max(round(size) - n_taken, 0)]
        joined = np.concatenate([self.rows[kept], rows[:n_taken]])
        return replace(self, rows=joined, n_rows=n_old + n_new, ordering=ordering)

    def marked(self, columns: Columns, which: list[int] | None = None) -> Self:
        """Taking these columns' distributions, or all, as those that their scales suit"""
        marks, numbers = dict(self.marks or {}), columns.last_variables(self.rows)
        for j in [j for j, c in enumerate(columns) if c.is_numeric] if which is None else which:
            if len(present := numbers[~np.isnan(numbers[:, j]), j]):
                points = np.quantile(present, [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
                marks[j] = points, _shares_below(present, points)
        return replace(self, marks=marks)

    def unmarked(self, which: list[int]) -> Self:
        return replace(self, marks={j: m for j, m in (self.marks or {}).items() if j not in which})

    def unsuited(self, columns: Columns, strays_only: bool) -> list[int]:
        """The numeric columns whose scales no longer suit these rows"""
        found, numbers = [], columns.last_variables(self.rows)
        most = 1 if strays_only else MOVED_WHILE_SORTED if self.is_sorted else MOVED
        for j, (points, shares) in (self.marks or {}).items():
            column, present = columns.items[j], numbers[~np.isnan(numbers[:, j]), j]
            assert isinstance(column, Number)
            if len(present) >= FEWEST_JUDGED:
                moved = np.abs(_shares_below(present, points) - shares).max() > most
                if moved or has_strayed(column, present):
                    found.append(j)
        return found


def capacity(n_variables: int) -> int:
    return int(np.clip(MOST_CELLS // n_variables, FEWEST_ROWS, MOST_ROWS))


def _shares_below(values: Doubles, points: Doubles) -> Doubles:
    """Ties count half, so that a point mass that grows or shrinks is no move."""
    ordered = np.sort(values)
    below, up_to = np.searchsorted(ordered, points), np.searchsorted(ordered, points, "right")
    return (below + up_to) / (2.0 * len(values))
