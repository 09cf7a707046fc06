"""The head of a number: a mixture of logistics and atoms. src/heads/logistics.pyx computes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from nade._core import logistics, sites
from nade._networks.warp import Warp
from nade._utils.arrays import Doubles
from nade._utils.registry import stored

OPEN = -math.inf, math.inf
# With no bin, no component's scale is less than this share of the resolution.
FINEST = 0.3
N_QUANTILES = 17


@stored("Window")
@dataclass(frozen=True)
class Window:
    """The values that a number may take: those from ``low`` to ``high``, which are declared or the
    dtype's, and, unless ``step`` is 0, on the grid phase + step * k. The period and the orders
    narrow that, row by row."""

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
    # The column's inferred bounds. They cut short the first part in a period that holds one.
    span: tuple[float, float] = OPEN

    def floor(self, values: Any) -> Any:
        return self._snapped(np.floor, values, 1e-6)

    def ceiling(self, values: Any) -> Any:
        return self._snapped(np.ceil, values, -1e-6)

    def nearest(self, values: Any) -> Any:
        return self._snapped(np.floor, values, logistics.ROUNDS_UP)

    def alike(self, a: Any, b: Any) -> Any:
        """Whether they differ by no more than rounding: a thousandth of a step, as in the core"""
        return np.abs(a - b) <= 1e-3 * self.step

    def _snapped(self, rounding: Any, values: Any, lift: float) -> Any:
        if not self.step:
            return values
        if self.step % 1 == 0 and abs(lift) < 0.5:  # whole steps have no rounding to allow for
            lift = 0
        return self.phase + self.step * rounding((values - self.phase) / self.step + lift)


@stored("Part")
@dataclass(frozen=True)
class Part:
    """Logistics and atoms for the residual: the variable, less what its parents predict.

    The prediction is the parents' weighted sum; or, with a ``factor``, that times the product of
    the parents to those powers; or, with ``keys``, the entry whose key is the weighted sum.

    Components lie on the warped scale. Component k has the mean centres[k] + units[k] * its output,
    within ``reach``, and the scale scales[k] * exp(its output), from finest[k] to ``widest``. So
    outputs of order 1 suit a cluster of any width.

    Each is truncated to ``bounds``, and no draw crosses those. At a distance d beyond one, the
    score is that at the bound times (1 + d / tail)^-2, which adds about 1 / n to the total mass.

    Before the warp, a piecewise-linear map may stretch level i to the interval from edges[2 i] to
    edges[2 i + 1], and squeeze what lies between levels. So values that repeat share the
    components' mass, and new values keep the Good-Turing share of it.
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
    bounds: tuple[float, float] = OPEN
    tails: tuple[float, float] = 1.0, 1.0
    levels: tuple[float, ...] = ()  # ascending
    edges: tuple[float, ...] = ()
    factor: float = 0.0
    keys: tuple[float, ...] = ()  # ascending
    entries: tuple[float, ...] = ()
    held: bool = False  # whether its input stays within the reach, as the trend of a time does

    @property
    def resolution(self) -> float:
        """What a part with no bin was fitted with"""
        slope = self.warp.slope(self.warp.inverse(np.array(self.centres[:1])))
        return float(self.finest[0] / FINEST / slope[0])

    @property
    def end_atoms(self) -> tuple[float, float]:
        """An atom at an end of the training range is also the input of all values beyond it."""
        if self.parents or not self.atoms:
            return OPEN
        ends = np.array(self.atoms)[[0, -1]]
        beyond = (self.warp(ends) - self.reach) * [-1, 1] > -1e-12
        low, high = np.where(beyond, ends, OPEN).tolist()
        return low, high


@stored("Logistics")
@dataclass(frozen=True)
class Logistics:
    """A variable is a number in the user's units, or NaN for a missing value.

    Its distribution is a mixture of the parts' atoms and logistics, within the window. A part is
    left out of a row in which its parents predict nothing, or nothing within the window.

    A whole number has the mass of its bin and its atoms. A float with a bin of width d has the
    density (F(x + d / 2) - F(x - d / 2)) / d, with each atom a triangle of base 2 d: on the grid
    that is its probability over d, and between values it is continuous and integrates to 1. A float
    with no bin has the density, or else its atom's probability.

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
    labelled: bool = False  # whether its best guess is its likeliest atom, and not its mean
    rounded: bool = False  # whether a float is read as the nearest on its grid, as in format 2
    # Whether no training row broke its relation. Where that predicts a value beyond the first
    # part's bounds, the network is extrapolating, and the first part's logits get the penalty.
    exact: bool = False

    is_numeric: ClassVar[bool] = True

    @property
    def low(self) -> float:
        return max(self.window.low, self.window.span[0])

    @property
    def high(self) -> float:
        return min(self.window.high, self.window.span[1])

    @property
    def bin_width(self) -> float:
        return self.resolution if self.window.step or self.parts[0].levels else 0.0

    @property
    def extent(self) -> float:
        """The unit of distance beyond the window"""
        return self.high - self.low + self.resolution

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
