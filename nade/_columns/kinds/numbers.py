"""Integer and real columns. A variable is the number itself, or NaN for a missing value."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nade._columns.base import Column, Survey, refuse_infinity, snapped, unseen_score
from nade._columns.discovery.bounds import inferred_bounds
from nade._columns.discovery.grids import ROUND_NUMBERS, Grid, as_written, find_grid
from nade._columns.discovery.parts import N_QUANTILES, count, fit_part, resolution_in, resolution_of
from nade._columns.kinds.labels import are_whole
from nade._data.dtypes import core, family, numpy_dtype
from nade._data.values import LARGEST_INTEGER, from_list, is_missing, is_plain_number, missing_in
from nade._networks.heads import Head, Logistics, Window
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.warnings import warn_user

LARGEST_REAL = 1e150
MOST_LANDMARKS = 4
# In a range of fewer steps, a bin's mass is taken from its edges and not from its density.
NARROW = 1e7


@dataclass(frozen=True)
class Number(Column):
    """``scale`` is the head of its last variable: Logistics or, in a file of format 1,
    Gaussians."""

    declared: tuple[float, float] = (-math.inf, math.inf)  # by bounds=

    is_numeric = True
    is_whole: ClassVar[bool] = True  # whether a score is a probability, and not a density
    has_natural_limits: ClassVar[bool] = True
    multiples: ClassVar[Sequence[int]] = ROUND_NUMBERS  # of its unit, to try as a grid

    @classmethod
    def infer(cls, survey: Survey) -> "Number":
        blank = cls(survey.name, survey.dtype, (), survey.n_missing > 0, 0.0, 0.0)._shaped(survey)
        if not len(survey.distinct):
            raise ValueError(f"Column {blank.name!r} has no values, so it cannot be {cls.kind}.")
        numbers, counts = count(blank.numbers(survey.distinct), survey.counts)
        low, high = blank.range_of(*survey.bounds)
        if not low <= numbers[0] <= numbers[-1] <= high:
            odd = survey.distinct[[0 if numbers[0] < low else -1]].tolist()[0]
            raise ValueError(
                f"Column {blank.name!r} holds {odd}, outside its bounds {survey.bounds}."
            )
        return replace(blank, declared=(low, high))._fitted(
            numbers, counts, survey.n_missing, survey.declared, roomy=False
        )

    def refitted(self, numbers: Doubles, weights: Doubles, n_rows: float) -> "Number":
        """For a stream that has moved to these, with NaN for a missing value, and may move on"""
        missing = np.isnan(numbers)
        values, counts = count(numbers[~missing].clip(*self.declared), weights[~missing])
        declared_real = not self.step and are_whole(np.array(self.bounds))
        fitted = self._fitted(values, counts, float(weights[missing].sum()), declared_real, True)
        return replace(fitted, unseen_score=unseen_score(n_rows, fitted._extent))

    def _shaped(self, survey: Survey) -> Self:
        """With whatever ``numbers`` needs to know"""
        return self

    def _fitted(
        self, values: Doubles, counts: Doubles, n_missing: float, declared: bool, roomy: bool
    ) -> "Number":
        grid = self._grid(values, counts, declared)
        window = Window(-math.inf, math.inf, *grid)
        inside = replace(window, **self._ends(window, self._widest()))
        values, counts = count(np.clip(window.nearest(values), inside.low, inside.high), counts)
        resolution = grid.step or resolution_of(values)
        own = inferred_bounds(values, counts, grid.step, resolution, self.has_natural_limits, roomy)
        ends = [end if math.isfinite(end) else b for end, b in zip(self.declared, own, strict=True)]
        window = replace(window, **self._ends(window, np.clip(ends, inside.low, inside.high)))
        n_rows = float(counts.sum() + n_missing)
        head = Logistics(
            window,
            (fit_part(values, counts, grid.step, resolution),),
            self.missing,
            (n_missing + 0.5) / (n_rows + 1),
            self.is_whole,
            unseen_score(n_rows, 1),
            resolution,
        )
        median = float(values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])
        ranged = replace(self, bounds=(float(values[0]), float(values[-1])), scale=head)
        return replace(ranged, typical=median, unseen_score=unseen_score(n_rows, ranged._extent))

    @staticmethod
    def _ends(window: Window, ends: Any) -> dict[str, Any]:
        return {"low": float(window.ceiling(ends[0])), "high": float(window.floor(ends[1]))}

    @property
    def _extent(self) -> float:
        return float(self.bounds[1] - self.bounds[0] + self.scale.resolution)

    def _widest(self) -> tuple[float, float]:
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

    def _grid(self, values: Doubles, counts: Doubles, declared: bool) -> Grid:
        raise NotImplementedError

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
        return self.is_whole, self.missing, self.step, not self.step and self.scale.atoms

    @property
    def summary(self) -> str:
        low, high, *atoms = map(self._shown, (*self.bounds, *self.scale.atoms[:5]))
        text = f"{low} to {high}, resolution {self._shown_step()}"
        if atoms and self.n_variables == 1:
            text += ", point masses at " + ", ".join(atoms) + ", ..." * (len(self.scale.atoms) > 5)
        return text

    def _shown(self, number: float) -> str:
        return f"{number:.0f}" if self.is_whole else f"{number:g}"

    def _shown_step(self) -> str:
        return f"{self.scale.resolution:.3g}"

    def heads(self, first_variable: int) -> list[Head | None]:
        return [self.scale]

    def with_heads(self, heads: list[Logistics]) -> Self:
        return replace(self, scale=heads[-1])

    def numbers(self, values: Array) -> Doubles:
        """With NaN for a missing value"""
        if values.dtype.kind in "OmM":
            present = values[~missing_in(values)]
            if values.dtype != object and len(present):
                raise ValueError(f"Column {self.name!r} is {self.kind}, but holds dates or times.")
            for text in (value for value in present if isinstance(value, str | bool | np.bool_)):
                raise ValueError(
                    f"Column {self.name!r} is {self.kind}, but holds the text {text!r}. Convert it "
                    "to numbers, with NaN for a missing value."
                )
            return np.where(missing_in(values), np.nan, values.astype(object)).astype(np.float64)
        refuse_infinity(self.name, values)
        return snapped(values, self.scale.atoms if self.scale and not self.step else ())

    @property
    def relation(self) -> tuple[tuple[tuple[int, float], ...], Doubles] | None:
        if not isinstance(self.scale, Logistics) or len(self.scale.parts) == 1:
            return None
        part = self.scale.parts[1]
        quantiles = part.quantiles[:: 1 + (len(part.quantiles) == N_QUANTILES)]
        marks = np.array([*quantiles, *part.atoms[:8]])
        return part.parents, np.unique([marks - self._slack, marks + self._slack])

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
        return half if self.step else min(half, 3 * resolution_in(self.scale.parts[1]))

    @property
    def reach(self) -> tuple[float, float]:
        """Its window or, where that is open, a range that holds nearly all that it draws"""
        (least, most), window = self.bounds, self.window
        low, high = least - 10 * self._extent, most + 10 * self._extent
        return float(window.ceiling(max(window.low, low))), float(
            window.floor(min(window.high, high))
        )

    def spread(self, n_bins: int) -> Doubles:
        """The edges of bins that held about equal shares of the training values"""
        plain = self.n_variables == 1 and isinstance(self.scale, Logistics)
        known = self.scale.parts[0].quantiles if plain else self.bounds
        return np.interp(np.linspace(0, 1, n_bins + 1), np.linspace(0, 1, len(known)), known)

    def landmarks(self) -> Doubles:
        """Cuts on both sides of its ends and of its heaviest point masses"""
        atoms = np.array(self.scale.atoms if self.n_variables == 1 else ())
        if isinstance(self.scale, Logistics) and len(atoms):
            atoms = atoms[np.argsort(self.scale.parts[0].shares[-len(atoms) :])[-MOST_LANDMARKS:]]
        points = np.unique([*atoms, *self.bounds])
        return np.concatenate([points + side * self.scale.resolution / 2 for side in (-1, 1)])

    def log_unit_of(self, values: Doubles) -> Doubles:
        """What turns the score of each into the log-probability of a bin one resolution wide"""
        atoms = () if self.step else self.scale.atoms
        is_mass = np.isnan(values) | np.isin(values, atoms) | self.is_whole
        return np.where(is_mass, 0.0, math.log(self.scale.resolution))

    def count_strays(self, numbers: Doubles) -> int:
        """Of those that lie outside its window or off its grid"""
        window = self.window
        nearest = window.nearest(numbers)
        stray = (nearest < window.low - self.step / 2) | (nearest > window.high + self.step / 2)
        off_grid = np.abs(nearest - numbers) > 1e-3 * self.step
        return int(np.count_nonzero(stray | (off_grid & (off_grid.mean() > 0.1))))

    def encode(self, values: Array) -> tuple[Doubles, Mask]:
        numbers = self.numbers(values)
        unseen = np.isnan(numbers) & (not self.missing)
        if not isinstance(self.scale, Logistics):
            numbers = np.round(numbers) if self.is_whole else numbers
            unseen |= (numbers < self.scale.low) | (numbers > self.scale.high)
        numbers[unseen] = self.typical
        return self.variables_of(numbers), unseen

    def encode_plain(self, value: Any) -> Sequence[float] | None:
        number = self._plain_number(value)
        if number is None:
            return (math.nan,) * self.n_variables if self.missing and is_missing(value) else None
        low, high, atoms = self._plain_range
        if not low <= number <= high:
            return None
        for atom in atoms:
            if 0 < abs(number - atom) <= 1e-6 * abs(atom) + 1e-37:  # it may be ``snapped``
                return None
        return (
            (number,)
            if self.n_variables == 1
            else self.variables_of(np.array([number]))[0].tolist()
        )

    def _plain_number(self, value: Any) -> float | None:
        return float(value) if is_plain_number(value) else None

    @cached_property
    def _plain_range(self) -> tuple[float, float, tuple[float, ...]]:
        if not isinstance(self.scale, Logistics):
            return math.inf, -math.inf, ()
        return *self._allowed(False), () if self.step else self.scale.atoms

    def _allowed(self, adapting: bool) -> tuple[float, float]:
        low, high = self._widest()
        keeps_sign = self.has_natural_limits and self.bounds[0] >= 0 and self.window.low >= 0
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
            low <= self.window.low + self.step / 2 and self.window.high - self.step / 2 <= high
        )

    def limits(self, low: float, high: float) -> Doubles | None:
        """(variables, 2): the range of each variable, unless no value that it draws lies in this
        one"""
        window = self.window
        low, high = window.ceiling(max(low, window.low)), window.floor(min(high, window.high))
        return self.variables_of(np.array([low, high])).T if low <= high + self.step / 2 else None

    def tally(self, variables: Array, owners: Indices, weights: Doubles, n_owners: int) -> Doubles:
        """The mean within the training range, less the median"""
        moved = np.nan_to_num(variables[:, -1].clip(self.bounds[0], self.bounds[1]) - self.typical)
        return np.bincount(owners, weights * moved, n_owners)[:, None].astype(np.float64)

    def guess(self, tally: Doubles) -> Doubles:
        return self.variables_of(self.rounded(self.typical + tally[:, 0]))

    def rounded(self, guesses: Array) -> Array:
        values: Array = self.window.nearest(guesses.clip(self.bounds[0], self.bounds[1]))
        return values


@stored("columns.integer")
@dataclass(frozen=True)
class Integer(Number):
    kind = "integer"

    def refitted(self, numbers: Doubles, weights: Doubles, n_rows: float) -> Number:
        if are_whole(numbers[~np.isnan(numbers)]):
            return super().refitted(numbers, weights, n_rows)
        real = Real(self.name, "float64", (), self.missing, 0, 0, self.bounds, self.scale)
        return replace(real, declared=self.declared).refitted(numbers, weights, n_rows)

    def _grid(self, values: Doubles, counts: Doubles, declared: bool) -> Grid:
        if not are_whole(values):
            raise ValueError(
                f"Column {self.name!r} cannot be integer: its values must be whole and below 2**53 "
                f"in size. If it is an identifier, pass columns={{{self.name!r}: 'ignore'}}, and "
                "otherwise 'real'."
            )
        grid = find_grid(values, counts, 1.0)
        # From 2^52 on a float has no halves to round by, so steps are counted from the middle.
        if grid.step == 1 and np.abs(values).max() >= LARGEST_INTEGER / 2:
            if values[-1] - values[0] < NARROW:
                warn_user(
                    f"Column {self.name!r} holds close integers beyond 2**52, whose probabilities "
                    "can be up to twice too high. Subtract a constant from it.",
                    UserWarning,
                )
            return Grid(1.0, float((values[0] + values[-1]) // 2))
        return grid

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
    kind = "real"
    is_whole = False

    def _grid(self, values: Doubles, counts: Doubles, declared: bool) -> Grid:
        if np.abs(values).max() > LARGEST_REAL:
            raise ValueError(f"Column {self.name!r} holds values beyond 1e150 in size. Rescale it.")
        if declared and np.all(values % 1 == 0):  # whole numbers are declared real for a density
            return Grid()
        return find_grid(values, counts)

    def decode(self, variables: Array) -> Array:
        numbers: Doubles = variables[:, -1]
        if not self.step:
            return numbers
        # A value that was given, and not drawn, may be off the grid.
        rounded = as_written(numbers, Grid(self.step, self.window.phase))
        return np.where(np.abs(rounded - numbers) < 1e-3 * self.step, rounded, numbers)
