"""Finds a time's grid, and splits a timestamp into the cycles that its range shows."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nade._columns.base import Survey
from nade._columns.discovery.counting import count
from nade._columns.discovery.grids import Grid, find_grid, grid_test
from nade._columns.discovery.levels import has_levels
from nade._columns.discovery.parts import fit_part, fit_residual
from nade._columns.kinds.times import (
    DAY,
    EARLIEST,
    FIRST_MONDAY,
    HOUR,
    LATEST,
    MINUTE,
    SECOND,
    WEEK,
    YEAR,
    Datetime,
    Time,
    utc_offsets,
)
from nade._data.dtypes import zone_of
from nade._networks.logistics import Logistics, Window
from nade._utils.arrays import Doubles

ROUND_TIMES = [
    *(10**k for k in range(7)),
    *(n * unit for n in (1, 2, 5, 10, 15, 30) for unit in (SECOND, MINUTE)),
    *(n * HOUR for n in (1, 2, 3, 6, 12, 24, 168)),
]
# A cycle gets a variable if the range holds this many of its periods: one, less a row or two.
FEWEST_PERIODS = 0.98
FEWEST_MONTHS = 6

Clock = tuple[tuple[float, float], ...]


def time_grid(column: Time, values: Doubles, counts: Doubles) -> Grid:
    unit = column.unit
    return find_grid(values, counts, unit, [t // unit for t in ROUND_TIMES if t % unit == 0])


def in_months(column: Datetime, survey: Survey) -> Datetime:
    """Counting in months, if its dates are the first or the last days of theirs"""
    values, name = survey.distinct, zone_of(column.dtype)
    if values.dtype.kind != "M" or not len(values):
        return column
    if not EARLIEST <= values.view(np.int64)[0] <= values.view(np.int64)[-1] < LATEST + SECOND:
        raise ValueError(
            f"Column {column.name!r} runs from {values[0]} to {values[-1]}, beyond the years 1 "
            "to 9999. Check the unit that it was read in, or blank those cells."
        )
    fits = grid_test(survey.counts)
    for days in (0, 1):
        moved = values + np.timedelta64(days, "D")
        # No zone is a day from UTC, which spares most columns a look at the clocks.
        early = moved - np.timedelta64(1, "D")
        if fits(early.astype("M8[M]") < (early + np.timedelta64(2, "D")).astype("M8[M]")):
            moved = moved + utc_offsets(values, name, local=False)
            on = moved.astype("M8[M]") == moved
            if on.sum() >= FEWEST_MONTHS and fits(on):
                return replace(column, months=days, month_zone=name)
    return column


def with_calendar(column: Datetime, times: Doubles, counts: Doubles) -> Datetime:
    """From a column of one variable, and its different times. Only the coarsest variable has
    bounds in absolute time, so the cycles are read and scored alike at any date."""
    head, window = column.scale, column.window
    offset, clock = _clock(zone_of(column.dtype) if column.months is None else None, *window.span)
    # Years are cut at the range's end, so that the last, whose trend is held, has every season.
    new_year = (column.bounds[1] // WEEK + 2) * WEEK % YEAR
    cycles = [Grid(DAY, -offset), Grid(WEEK, FIRST_MONDAY - offset), Grid(YEAR, new_year)]
    span = times[-1] - times[0]

    # From the finest variable to the coarsest. Each is the start of the period that holds the last.
    heads = [head]
    for grid in (g for g in cycles if 2 * window.step <= g.step <= span / FEWEST_PERIODS):
        finer, step = heads[-1].window, float(grid.step)
        coarse = Window(
            0, 0, step, float(grid.phase), finer=(*finer.finer, (finer.step, finer.phase))
        )
        low, high, first, last = coarse.floor(
            np.array([finer.low, finer.high, *finer.span])
        ).tolist()
        coarse = replace(coarse, low=low, high=high, span=(first, last))
        starts, own_clock = coarse.floor(times), clock if step == DAY else ()
        residuals = times - starts - _shifts(own_clock, starts)
        within = fit_residual(residuals, counts, finer.step, 0, levels=True)
        heads[-1] = replace(
            heads[-1],
            window=replace(finer, period=step, clock=own_clock),
            parts=(replace(within, parents=((-1, 1.0),)),),
            missing=False,
        )
        heads.append(_absolute(head, coarse, starts, counts))
        times = starts
    return column.with_heads(heads[::-1])


def without_calendar(column: Datetime, numbers: Doubles) -> Datetime:
    """With one variable, fitted to a sample of its numbers"""
    times, counts = count(numbers[~np.isnan(numbers)])
    window = replace(column.window, period=0.0, clock=())
    head = _absolute(column.scale, window, window.nearest(times), counts)
    return column.with_heads([replace(head, missing=column.missing)])


def _absolute(head: Logistics, window: Window, times: Doubles, counts: Doubles) -> Logistics:
    times, counts = count(times.clip(*window.span), counts)
    levels = has_levels(times, counts, window.step)
    part = fit_part(times, counts, window.step, window.step, atoms=1, levels=levels)
    part = replace(part, bounds=window.span, held=True)
    return replace(head, window=window, parts=(part,), resolution=window.step)


def _clock(name: str | None, low: float, high: float) -> tuple[float, Clock]:
    """The zone's greatest offset from UTC in this range, and a Window's clock for the others.
    Days are cut by that one offset, so that each has 24 hours and holds a local midnight."""
    if name is None:
        return 0.0, ()
    days, offsets = _clock_changes(name)
    first, last = (np.searchsorted(days, [low / DAY - 1, high / DAY + 1], "right") - 1).clip(0)
    most = float(offsets[first : last + 1].max())
    clock = tuple(zip((days * DAY - most).tolist(), (most - offsets).tolist(), strict=True))
    return most, clock if len(clock) > 1 else ()


@lru_cache(maxsize=16)
def _clock_changes(name: str) -> tuple[Doubles, Doubles]:
    """The days from 1880 to 2100 on whose noon the zone has a new offset from UTC, and those"""
    days = np.arange(-33_000.0, 48_000)
    noons = (days * DAY + DAY // 2).astype("M8[us]")
    offsets = utc_offsets(noons, name, local=False).view(np.int64).astype(np.float64)
    changed = np.diff(offsets, prepend=math.nan) != 0
    return days[changed], offsets[changed]


def _shifts(clock: Clock, starts: Doubles) -> Doubles | float:
    if not clock:
        return 0.0
    changes, shifts = np.transpose(clock)
    found: Doubles = shifts[np.maximum(np.searchsorted(changes, starts, "right") - 1, 0)]
    return found
