"""The heads other than Bernoulli: their settings, and the outputs that they start from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from scipy.special import logit

from nade._core import labels, logistics, sites
from nade._networks.warp import Warp
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.registry import stored


class Head(Protocol):
    is_numeric: ClassVar[bool]

    @property
    def needs(self) -> tuple[int, ...]:
        """The variables that it reads itself, which must be drawn before its own"""

    @property
    def own_inputs(self) -> list[int]:
        """Those of its inputs that depend on no other column"""

    def compiled(self) -> sites.Head: ...

    def marginal_outputs(self, variables: Doubles) -> Doubles: ...


class Variables(NamedTuple):
    """What a table asks of a network. A column has one variable, or several in a row, or none."""

    heads: dict[int, Head]  # by variable, where that is not a bit
    offsets: Doubles  # by variable: what is subtracted from a bit, or the label that has no input
    order: Indices
    columns: Indices  # by variable: the column that it belongs to
    describe: Callable[[int], str] = str  # says what a variable's column is, for an error
    # For a network of many orders: the variables for an order of the columns, with any that follows
    # others held back; and from some rows, heads that know each relation from all its ends.
    arranged: Callable[[Indices], Indices] | None = None
    both_ways: Callable[[Array], dict[int, Head]] | None = None
    context: tuple[int, ...] = ()  # those that are read and not modelled. They come first

    @property
    def scored(self) -> Indices:
        """The order, less the context: the variables that have outputs"""
        return self.order[len(self.context) :]

    def n_active(self, rows: Array) -> float:
        """The mean number of variables in a row that are not at rest: how much a row has to say"""
        share = np.nan_to_num(rows.mean(axis=0))
        share = np.minimum(share, 1 - share)
        share[list(self.heads)] = 1
        return max(float(share.sum()), 4)


def compile_sites(
    order: Indices, offsets: Doubles, heads: Mapping[int, Head], context: tuple[int, ...] = ()
) -> sites.Sites:
    compiled = {j: head.compiled() for j, head in heads.items()}
    return sites.Sites(order.tolist(), offsets.tolist(), compiled, labels.Bernoulli(), context)


def variable_dtype(heads: Mapping[int, Head]) -> type[np.uint8 | np.float64]:
    return np.float64 if heads else np.uint8


def marginal_outputs(heads: Mapping[int, Head], order: Indices, rows: Array) -> Doubles:
    """The outputs, in this order, of the independent model of these rows"""
    share = np.asarray(np.nansum(rows, axis=0, dtype=np.float64) + 0.5) / (len(rows) + 1)
    return np.concatenate(
        [
            heads[j].marginal_outputs(rows[:, j]) if j in heads else logit(share[[j]])
            for j in order.tolist()
        ]
    )


def log_shares(counts: Array) -> Doubles:
    smoothed: Doubles = counts + 0.5
    return np.log(smoothed / float(smoothed.sum()))


@stored("Softmax")
@dataclass(frozen=True)
class Softmax:
    """A variable is the index of a label. Every label but the column's offset has an input."""

    n_labels: int
    missing: bool  # whether the last label stands for a missing value

    is_numeric: ClassVar[bool] = False
    needs: ClassVar[tuple[int, ...]] = ()

    @property
    def own_inputs(self) -> list[int]:
        return list(range(self.n_labels - 1))

    def compiled(self) -> sites.Head:
        return labels.Softmax(self.n_labels, self.missing)

    def marginal_outputs(self, variables: Doubles) -> Doubles:
        known = variables[~np.isnan(variables)].astype(np.intp)
        return log_shares(np.bincount(known, minlength=self.n_labels))


@stored("Window")
@dataclass(frozen=True)
class Window:
    """The values that a number may take: those from ``low`` to ``high`` and, unless ``step`` is 0,
    on the grid phase + step * k. The other fields narrow that, row by row."""

    low: float
    high: float
    step: float = 0.0
    phase: float = 0.0
    # It lies in the period that begins at this variable's value, and is missing if that is one.
    parent: int | None = None
    period: float = 0.0
    # (start, shift), ascending: from that value of the parent on, the first part is shifted too.
    clock: tuple[tuple[float, float], ...] = ()
    # (variable, side, margin): it lies at least the margin above that variable, or for a side of -1
    # below.
    orders: tuple[tuple[int, int, float], ...] = ()
    # The (step, phase) of the finer variables of its column, finest first. Orders hold for that
    # one.
    finer: tuple[tuple[float, float], ...] = ()

    def floor(self, values: Any) -> Any:
        return self._snapped(np.floor, values, 1e-6)

    def ceiling(self, values: Any) -> Any:
        return self._snapped(np.ceil, values, -1e-6)

    def nearest(self, values: Any) -> Any:
        return self._snapped(np.floor, values, 0.5003)  # as the core rounds

    def _snapped(self, rounding: Any, values: Any, lift: float) -> Any:
        if not self.step:
            return values
        if self.step % 1 == 0 and abs(lift) < 0.5:  # whole steps have no rounding to allow for
            lift = 0
        return self.phase + self.step * rounding((values - self.phase) / self.step + lift)


@stored("Part")
@dataclass(frozen=True)
class Part:
    """Logistics and atoms for the residual: the variable, less a weighted sum of its parents.

    Atoms are in the variable's units, and all else on the warped scale. Component k has the mean
    centres[k] + units[k] * its output, within ``reach``, and the scale scales[k] * exp(its output),
    from finest[k] to ``widest``. So outputs of order 1 suit a cluster of any width.
    """

    parents: tuple[tuple[int, float], ...]  # (variable, coefficient)
    warp: Warp
    centres: tuple[float, ...]
    units: tuple[float, ...]
    scales: tuple[float, ...]
    finest: tuple[float, ...]
    bin_widths: tuple[float, ...]  # of the grid, at each centre
    widest: float
    reach: tuple[float, float]
    atoms: tuple[float, ...]  # ascending
    shares: tuple[float, ...]  # to start from: of the components, then of the atoms
    knots: tuple[float, ...]  # of the piecewise-linear inputs
    quantiles: tuple[float, ...]  # of the residual in training, in the variable's units


@stored("Logistics")
@dataclass(frozen=True)
class Logistics:
    """A variable is a number in the user's units, or NaN for a missing value.

    Its distribution is a mixture of the parts' atoms and logistics, each truncated to the window.
    A part is left out of a row in which one of its parents is missing. On a grid, a value has the
    mass of its bin and its atoms; otherwise it has the density, or else its atom's probability.

    Outputs: the logits of the components, of the atoms and of a missing value; the means; the log
    scales.
    Inputs: each part's warped residual, its shares of the knots, and its atoms; then a missing
    value.
    """

    window: Window
    parts: tuple[Part, ...]
    missing: bool
    gap_share: float
    strict: bool  # whether a score on the grid is a probability, which no value between them has
    penalty: float  # added to the score of the nearest value, for one that has no probability
    resolution: float

    is_numeric: ClassVar[bool] = True

    @property
    def low(self) -> float:
        return self.window.low

    @property
    def high(self) -> float:
        return self.window.high

    @property
    def atoms(self) -> tuple[float, ...]:
        return self.parts[0].atoms

    @property
    def log_unit(self) -> float:
        return 0.0 if self.strict else math.log(self.resolution)

    @property
    def needs(self) -> tuple[int, ...]:
        parents = [variable for part in self.parts for variable, _ in part.parents]
        return tuple(sorted({*parents, *(variable for variable, _, _ in self.window.orders)}))

    @property
    def own_inputs(self) -> list[int]:
        sizes = [1 + len(part.knots) + len(part.atoms) for part in self.parts]
        return [*range(sizes[0]), *[sum(sizes)] * self.missing]

    def compiled(self) -> sites.Head:
        return logistics.Logistics(self)

    def marginal_outputs(self, variables: Doubles) -> Doubles:
        sizes = [len(part.centres) for part in self.parts]
        shares: Sequence[float] = [
            *(s for part, k in zip(self.parts, sizes, strict=True) for s in part.shares[:k]),
            *(s for part, k in zip(self.parts, sizes, strict=True) for s in part.shares[k:]),
            *[self.gap_share / (1 - self.gap_share)] * self.missing,
        ]
        return np.concatenate([np.log(shares), np.zeros(2 * sum(sizes))])
