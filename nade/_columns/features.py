"""What the detector judges of a row: labels, standardised numbers, and the cycles of times.

Tomorrow's date is always new, so a time is split into its date, which is read and not judged, and
its season, weekday and time of day. A time that keeps near an earlier one is judged by its lag.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from nade._columns.discovery.calendars import FEWEST_PERIODS
from nade._columns.kinds.numbers import Number
from nade._columns.kinds.times import DAY, FIRST_MONDAY, WEEK, YEAR, Datetime
from nade._columns.schema import Columns
from nade._utils.arrays import Array, Doubles
from nade._utils.registry import stored

Terms: TypeAlias = tuple[tuple[int, float], ...]  # (variable, coefficient)

# Noise would hide a relation that leaves less than this share of a number's deviation.
TIGHT = 0.05
# The lag between unrelated times varies more than either does. A follower's is under this share.
FOLLOWS = 0.9
# A date further than this from the training rows' is a placeholder, such as 1970 or 9999.
WILD_DATE = 25 * YEAR


@stored("Feature")
@dataclass(frozen=True)
class Feature:
    """(a weighted sum of variables - centre) / deviation, or the phase of a time in a period.
    The first term is of the feature's own column."""

    terms: Terms
    role: Literal["label", "number", "date", "cycle"]
    centre: float = 0.0
    deviation: float = 1.0
    period: int = 0
    usual: tuple[float, float] = (-math.inf, math.inf)  # any other date is read as the nearer end
    # A date counts whole steps of this back from the last, so it says nothing of any cycle.
    grain: int = 0

    @property
    def is_derived(self) -> bool:
        """Whether it is more than one variable, clipped and standardised"""
        return bool(self.terms[1:] or self.period or self.grain)

    def derived(self, columns: Columns, rows: Array) -> Doubles:
        """Its values, before they are standardised"""
        sums = _summed(rows, self.terms)
        if not self.period:
            (first, last), sums = self.usual, sums.clip(*self.usual)
            if self.grain:
                steps = np.minimum(
                    (last - sums) // self.grain, round((last - first) / self.grain) - 1
                )
                sums = last - (steps + 0.5) * self.grain
            return sums
        column = self._column(columns)
        assert isinstance(column, Datetime)
        ticks = (
            column.local_times(np.nan_to_num(sums)).view(np.int64) - FIRST_MONDAY
        ) % self.period
        phases = ticks // DAY if self.role == "label" else ticks / self.period
        return np.where(np.isnan(sums), np.nan, phases)

    def tame_range(self, columns: Columns) -> tuple[float, float]:
        """Of its own variable. Beyond it lies what was declared impossible, or a date that no
        passing of time explains."""
        column = self._column(columns)
        if self.period or not isinstance(column, Number):
            return -math.inf, math.inf
        low = max(column.declared[0], self.usual[0] - WILD_DATE)
        return low, min(column.declared[1], self.usual[1] + WILD_DATE)

    def _column(self, columns: Columns) -> object:
        return columns.items[columns.owners[self.terms[0][0]]]


def features_of(columns: Columns, rows: Array) -> tuple[Feature, ...]:
    found = [each for j in columns.modelled for each in _features(columns, rows, j)]
    scored = (each for each in found if columns.owners[each.terms[0][0]] in columns.scored)
    if all(feature.role == "date" for feature in scored):  # there is nothing else to judge
        found = [
            replace(each, role="number", usual=Feature.usual) if each.role == "date" else each
            for each in found
        ]
    return tuple(found)


def _features(columns: Columns, rows: Array, j: int) -> Iterator[Feature]:
    column, own = columns.items[j], ((columns.places[j].stop - 1, 1.0),)
    if not isinstance(column, Number):
        yield Feature(own, "label")
        return
    times = {
        columns.places[k].stop - 1: columns.items[k]
        for k in columns.modelled
        if isinstance(columns.items[k], Datetime)
    }

    def number(terms: Terms) -> Feature:
        return Feature(terms, "number", *_scale(_summed(rows, terms), column.scale.resolution))

    feature = plain = number(own)
    if isinstance(column, Datetime):
        lags = [
            lag
            for other, leader in times.items()
            if other < own[0][0] and column.counts_as(leader)
            if (lag := number((*own, (other, -1.0)))).deviation
            < FOLLOWS * max(plain.deviation, number(((other, 1.0),)).deviation)
        ]
        feature = min(lags, key=lambda lag: lag.deviation, default=plain)
    if terms := columns.sums.get(total := own[0][0]):
        residual = number((*own, *((other, -c) for other, c in terms.items())))
        grows = total not in times and any(other in times for other in terms)
        if grows or residual.deviation < TIGHT * feature.deviation:
            feature = residual
    if isinstance(column, Datetime):
        low, high = _quantiles(_summed(rows, feature.terms), [0.01, 0.99])
        longest = (high - low) / FEWEST_PERIODS
        periods = [period for period in (YEAR, WEEK, DAY) if 2 * column.step <= period <= longest]
        for period in periods:
            yield Feature(own, "label" if period == WEEK else "cycle", period=period)
        if feature is plain:
            feature = replace(
                feature, role="date", usual=(low, high), grain=max(periods, default=0)
            )
    yield feature


def _summed(rows: Array, terms: Terms) -> Doubles:
    (own, _), *others = terms
    sums: Doubles = rows[:, own].astype(np.float64) + sum(c * rows[:, k] for k, c in others)
    return sums


def _quantiles(values: Doubles, levels: list[float]) -> list[float]:
    present = values[~np.isnan(values)]
    found: list[float] = np.quantile(present if len(present) else 0.0, levels).tolist()
    return found


def _scale(values: Doubles, resolution: float) -> tuple[float, float]:
    """The median, and the deviation of a normal whose mean distance from it is the same"""
    present = values[~np.isnan(values)]
    if not len(present):
        return 0.0, math.inf
    low, median, high = np.quantile(present, [0.01, 0.5, 0.99], method="nearest").tolist()
    # A few wild values must not set the scale for all the others.
    distances = np.abs(present - median).clip(max=10 * (high - low) or None)
    return median, max(float(distances.mean()) * math.sqrt(math.pi / 2), resolution / 100)
