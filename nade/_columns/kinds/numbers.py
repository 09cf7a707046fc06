"""Integer and real columns. A variable is the number itself, or NaN for a missing value."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nade._columns.base import Coding, Column, refuse_infinity
from nade._columns.equations import Equation
from nade._data.dtypes import core, family, numpy_dtype
from nade._data.values import LARGEST_INTEGER, from_list, missing_in
from nade._networks.heads import Head
from nade._networks.logistics import N_QUANTILES, OPEN, Logistics, Window
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property
from nade._utils.registry import stored

LARGEST_REAL = 1e150
MOST_LANDMARKS, MOST_STATES = 4, 32


@dataclass(frozen=True)
class Number(Column):
    """``scale`` is the head of its last variable: Logistics or, in a file of format 1,
    Gaussians."""

    declared: tuple[float, float] = OPEN  # by bounds=
    kind_is_declared: bool = False  # by columns=

    is_numeric = True
    is_whole: ClassVar[bool] = True  # whether a score is a probability, and not a density

    @property
    def extent(self) -> float:
        return float(self.bounds[1] - self.bounds[0] + self.scale.resolution)

    @property
    def allowed(self) -> tuple[float, float]:
        """What the dtype can hold, and bounds= allows"""
        low, high = self._capacity()
        return max(low, self.declared[0]), min(high, self.declared[1])

    def _capacity(self) -> tuple[float, float]:
        dtype = numpy_dtype(self.dtype)
        if family(self.dtype) == "decimal":
            precision, places = core(self.dtype).arguments[:2]
            high = min(10.0 ** (precision - places) - 10.0**-places, LARGEST_INTEGER**2)
        elif dtype.kind == "f":
            high = min(float(np.finfo(dtype).max), LARGEST_REAL**2)
        else:
            whole = np.iinfo(dtype if dtype.kind in "iu" and self.is_whole else np.int64)
            return float(whole.min), float(whole.max)
        return -high, high

    @property
    def step(self) -> float:
        """Of its grid, or 0"""
        return float(self.window.step)

    @property
    def window(self) -> Window:
        window: Window = self.scale.window
        return window

    @property
    def support(self) -> Hashable:
        return self.is_whole, self.missing, self.step, self._lone_atoms

    @cached_property
    def _lone_atoms(self) -> tuple[float, ...]:
        """Those that no bin holds, and that a value must hit exactly"""
        if not self.step:
            return tuple(self.scale.atoms)
        atoms = np.array(self.scale.atoms if self.n_variables == 1 else ())
        return tuple(atoms[~self.window.alike(self.window.nearest(atoms), atoms)].tolist())

    @property
    def outcomes(self) -> Doubles:
        return np.array([*self.scale.atoms, *[np.nan] * self.missing])

    @property
    def states(self) -> Doubles:
        """Only where a score is a probability, and the bounds hold few values"""
        low, high, step = self.scale.low, self.scale.high, self.step
        listed = (
            step
            and (self.is_whole or self.scale.resolution == step == 1)
            and high - low < MOST_STATES * step
        )
        if not listed or self.n_variables > 1 or self.scale.needs or self._lone_atoms:
            return np.empty(0)
        return np.append(np.arange(low, high + step / 2, step), [np.nan] * self.missing)

    @property
    def keys(self) -> Doubles:
        return np.array(self.scale.atoms) if self.labels else self._levels

    def counts_as(self, other: Column) -> bool:
        """Whether the two columns' numbers can be compared"""
        return isinstance(other, Integer | Real)

    @property
    def summary(self) -> str:
        ends = min([self.scale.low, *self._lone_atoms]), max([self.scale.high, *self._lone_atoms])
        low, high = (
            self._shown(end) + " (declared)" * math.isfinite(declared)
            for end, declared in zip(ends, self.declared, strict=True)
        )
        text = f"drawn from {low} to {high}, resolution {self._shown_step()}"
        if self.scale.atoms and self.n_variables == 1:
            text += ", point masses at " + ", ".join(map(self._shown, self.scale.atoms[:5]))
            text += ", ..." * (len(self.scale.atoms) > 5)
        return text + f", {len(self._levels)} values that repeat" * bool(len(self._levels))

    @cached_property
    def _levels(self) -> Doubles:
        plain = self.n_variables == 1 and isinstance(self.scale, Logistics)
        return np.array(self.scale.parts[0].levels if plain else ())

    def _shown(self, number: float) -> str:
        return f"{number:.0f}" if self.is_whole else f"{number:g}"

    def _shown_step(self) -> str:
        return f"{self.scale.resolution:.3g}"

    def heads(self, first_variable: int) -> list[Head | None]:
        return [self.scale]

    def with_heads(self, heads: list[Logistics]) -> Self:
        return replace(self, scale=heads[-1])

    def numbers(self, values: Array) -> Doubles:
        """The values as floats, with NaN for a missing one"""
        if values.dtype.kind in "OmM":
            present = values[~missing_in(values)]
            if values.dtype != object and len(present):
                raise ValueError(f"Column {self.name!r} is {self.kind}, but holds dates or times.")
            # One reader gives "7" where another gives 7, and a label is found either way.
            printed = {str(label) for label in self.labels}
            for text in (
                x for x in present if isinstance(x, str | bool | np.bool_) and x not in printed
            ):
                raise ValueError(
                    f"Column {self.name!r} is {self.kind}, but holds the text {text!r}. Convert it "
                    "to numbers, with NaN for a missing value."
                )
            return np.where(missing_in(values), np.nan, values.astype(object)).astype(np.float64)
        refuse_infinity(self.name, values)
        return values.astype(np.float64)

    def equation(self, last_variable: int) -> Equation | None:
        if not isinstance(self.scale, Logistics) or len(self.scale.parts) == 1:
            return None
        if (part := self.scale.parts[1]).keys:
            return None
        quantiles = part.quantiles[:: 1 + (len(part.quantiles) == N_QUANTILES)]
        marks = np.array([*quantiles, *part.atoms[:8]])
        cuts = np.unique([marks - self._slack, marks + self._slack])
        return Equation(last_variable, dict(part.parents), part.factor, cuts)

    def is_usual(self, residuals: Doubles) -> Mask:
        """Whether each lies among the bulk of its relation's or, where those tie, at one of them"""
        part = self.scale.parts[1]
        if len(part.quantiles) == N_QUANTILES:
            return np.asarray((part.quantiles[1] <= residuals) & (residuals <= part.quantiles[-2]))
        return np.asarray((np.abs(residuals[:, None] - part.quantiles) < self._slack).any(axis=1))

    @cached_property
    def _slack(self) -> float:
        """How near to a residual counts as at it. Off a grid, a sum may be finer than its terms."""
        half = float(self.scale.resolution) / 2
        return half if self.step else min(half, 3 * self.scale.parts[1].resolution)

    @property
    def reach(self) -> tuple[float, float]:
        """Its bounds or, where those are far out, a range that holds nearly all that it draws"""
        (least, most), window = self.bounds, self.window
        low = max(self.scale.low, least - 10 * self.extent)
        high = min(self.scale.high, most + 10 * self.extent)
        return float(window.ceiling(low)), float(window.floor(high))

    def spread(self, n_bins: int) -> Doubles:
        """The edges of bins that held about equal shares of the training values"""
        plain = self.n_variables == 1 and isinstance(self.scale, Logistics)
        known = self.scale.parts[0].quantiles if plain else self.bounds
        return np.interp(np.linspace(0, 1, n_bins + 1), np.linspace(0, 1, len(known)), known)

    @cached_property
    def interquartile_range(self) -> float:
        _, lower, _, upper, _ = self.spread(4)
        return float(upper - lower)

    def landmarks(self) -> Doubles:
        """Cuts on both sides of its ends and of its heaviest point masses"""
        atoms = np.array(self.scale.atoms if self.n_variables == 1 else ())
        if isinstance(self.scale, Logistics) and len(atoms):
            atoms = atoms[np.argsort(self.scale.parts[0].shares[-len(atoms) :])[-MOST_LANDMARKS:]]
        points = np.unique([*atoms, *self.bounds])
        return np.concatenate([points + side * self.scale.resolution / 2 for side in (-1, 1)])

    def log_unit_of(self, values: Doubles) -> Doubles:
        """What turns the score of each into the log-probability of a bin one resolution wide"""
        atoms = () if self.step or len(self._levels) else self.scale.atoms
        is_mass = np.isnan(values) | np.isin(values, atoms) | self.is_whole
        return np.where(is_mass, 0.0, math.log(self.scale.resolution))

    def count_strays(self, numbers: Doubles) -> int:
        """Of those that it would not draw: outside its bounds, or off its grid or its levels"""
        nearest, low, high = self.window.nearest(numbers), self.scale.low, self.scale.high
        stray = (nearest < low - self.step / 2) | (nearest > high + self.step / 2)
        nearest = _nearest_of(self._levels, numbers) if len(self._levels) else nearest
        off_grid = np.abs(nearest - numbers) > 1e-3 * self.scale.resolution
        stray |= off_grid & (off_grid.mean() > 0.1)
        return int(np.count_nonzero(stray & ~np.isin(numbers, self._lone_atoms)))

    @property
    def coding(self) -> Coding:
        old = not isinstance(self.scale, Logistics)  # format 1 scores nothing beyond its bounds
        return Coding(
            ((self.step, self.window.phase),),
            self.typical,
            self._lone_atoms,
            missing=self.missing,
            rounded=old and self.is_whole,
            window=(self.window.low, self.window.high),
            seen=(self.scale.low, self.scale.high) if old else OPEN,
            plain=self._allowed(False),
        )

    def vetted(self, values: Array) -> Array:
        return self.numbers(values)

    def _allowed(self, adapting: bool) -> tuple[float, float]:
        low, high = self.allowed
        keeps_sign = self.kind != "datetime" and self.bounds[0] >= 0 and self.scale.low >= 0
        return max(low, 0) if keeps_sign and not adapting else low, high

    def forbids(self, variables: Doubles, adapting: bool = False) -> Mask:
        low, high = self._allowed(adapting)
        outside: Mask = (variables[:, -1] < low) | (variables[:, -1] > high)
        return outside

    def one_value(self, value: Any) -> Array:
        return from_list([value], self.name)

    def range_of(self, low: Any, high: Any) -> tuple[float, float]:
        """Ends that the user wrote out, as numbers. None is an open end."""

        def number(end: Any, open_end: float) -> float:
            if end is None or (isinstance(end, float | np.floating) and math.isinf(end)):
                return open_end if end is None else float(end)
            if math.isnan(found := float(self.numbers(self.one_value(end))[0])):
                raise ValueError(f"A range for column {self.name!r} ends in a missing value.")
            return found

        low, high = number(low, -math.inf), number(high, math.inf)
        if (dtype := numpy_dtype(self.dtype)).kind != "f":
            return low, high
        # The float32 of 0.3 is a little more, and must still lie within an end of 0.3.
        with np.errstate(over="ignore"):
            held = np.nan_to_num(np.array([low, high]).astype(dtype)).tolist()
        return min(low, held[0]), max(high, held[1])

    def keeps_bounds(self, low: Any, high: Any) -> bool:
        low, high = self.range_of(low, high)
        return bool(
            low <= self.scale.low + self.step / 2 and self.scale.high - self.step / 2 <= high
        )

    def limits(self, low: float, high: float) -> Doubles | None:
        """(variables, 2): the range of each variable, unless it can hold no value in this one"""
        window = self.window
        low, high = window.ceiling(max(low, window.low)), window.floor(min(high, window.high))
        return self.variables_of(np.array([low, high])).T if low <= high + self.step / 2 else None

    def tally(self, variables: Array, owners: Indices, weights: Doubles, n_owners: int) -> Doubles:
        """The weight nearest to each label, or else the guess less the typical value"""
        if self._guesses_median and not self.labels:
            order, owners = np.lexsort((variables[:, -1], owners)), np.unique(owners)
            middles = np.searchsorted(np.cumsum(weights[order]), np.arange(len(owners)) + 0.5)
            variables, weights = variables[order[middles]], np.ones(len(owners))
        numbers, n = np.nan_to_num(variables[:, -1], nan=self.typical), max(len(self.labels), 1)
        if self.labels:
            atoms = np.array(self.scale.atoms)
            owners = owners * n + np.searchsorted(atoms, _nearest_of(atoms, numbers))
        else:
            weights = weights * (self._tamed(numbers) - self.typical)
        sums = np.bincount(owners, weights, n_owners * n)
        return sums.reshape(n_owners, n).astype(np.float64, copy=False)

    @property
    def _guesses_median(self) -> bool:
        """One far candidate in a thousand would drag a time's mean off by hours, and a total's
        off its terms."""
        return isinstance(self.scale, Logistics) and len(self.scale.parts) > 1

    def guess(self, tally: Doubles) -> Doubles:
        if self.labels:
            return self.variables_of(self.outcomes[tally.argmax(axis=1)])
        return self.variables_of(self.rounded(self.typical + tally[:, 0]))

    def _tamed(self, numbers: Array) -> Array:
        """Clipped, because the tails of format 1's heads have no mean"""
        low, high = OPEN if isinstance(self.scale, Logistics) else self.bounds
        return numbers.clip(low, high)

    def rounded(self, guesses: Array) -> Array:
        if self.labels:
            return guesses
        window, levels = self.window, self._levels
        values: Array = window.nearest(self._tamed(guesses).clip(window.low, window.high))
        if len(levels) and not self.scale.needs:
            return _nearest_of(levels, values)
        return values


def _nearest_of(ascending: Doubles, numbers: Array) -> Doubles:
    found: Doubles = ascending[np.searchsorted(ascending[:-1] + np.diff(ascending) / 2, numbers)]
    return found


@stored("columns.integer")
@dataclass(frozen=True)
class Integer(Number):
    kind = "integer"

    def _capacity(self) -> tuple[float, float]:
        low, high = super()._capacity()
        return max(low, -LARGEST_INTEGER), min(high, LARGEST_INTEGER)

    def decode(self, variables: Array) -> Array:
        numbers, missing = variables[:, -1], np.isnan(variables[:, -1])
        if (missing.any() and self.dtype != "object") or (numbers[~missing] % 1).any():
            return numbers
        whole = np.nan_to_num(numbers).astype(np.int64)
        return np.where(missing, np.array(None), whole) if missing.any() else whole


@stored("columns.real")
@dataclass(frozen=True)
class Real(Number):
    # Repeated values, ascending, whose last bits differ from those of their place on the grid
    spellings: tuple[float, ...] = ()

    kind = "real"
    is_whole = False

    def as_held(self, numbers: Doubles) -> Doubles:
        """After a round trip through its dtype"""
        dtype = numpy_dtype(self.dtype)
        return numbers.astype(dtype).astype(np.float64) if dtype.kind == "f" else numbers

    def decode(self, variables: Array) -> Array:
        numbers: Doubles = variables[:, -1]
        if not self.step:
            return numbers
        written = _as_written(numbers, self.window)
        if self.spellings:
            spelt = _nearest_of(np.array(self.spellings), written)
            written = np.where(self.window.alike(spelt, written), spelt, written)
        # A value that was given, and not drawn, may be off the grid.
        return np.where(self.window.alike(written, numbers), written, numbers)


def _as_written(values: Doubles, window: Window) -> Doubles:
    """Values of the grid as decimals or fractions, without the rounding of phase + step * k"""
    step, phase = window.step, window.phase
    places = max(len(np.format_float_positional(x).partition(".")[2]) for x in (step, phase))
    if 10.0**-places * 1e12 > step:
        return np.round(values, places) + 0.0
    if not phase and (parts := round(1 / step)) and step == 1 / parts:
        return np.round(values * parts) / float(parts) + 0.0
    return values
