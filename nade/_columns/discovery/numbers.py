"""Fits a column of numbers or times to its training values."""

import math
from dataclasses import replace

import numpy as np

from nade._columns.base import Survey, fewest_rows, unseen_score
from nade._columns.discovery.bounds import OUTERMOST, disguised, without_extremes
from nade._columns.discovery.calendars import in_months, time_grid, with_calendar
from nade._columns.discovery.counting import count
from nade._columns.discovery.grids import MOST_STEPS, Grid, find_grid
from nade._columns.discovery.levels import bin_width, has_levels
from nade._columns.discovery.parts import are_few, fit_part, resolution_of, with_atoms
from nade._columns.kinds.labels import are_whole
from nade._columns.kinds.numbers import LARGEST_REAL, Integer, Number, Real
from nade._columns.kinds.times import YEAR, Datetime, Time
from nade._data.values import LARGEST_INTEGER
from nade._networks.logistics import Logistics, Window
from nade._utils.arrays import Doubles
from nade._utils.warnings import warn_user

# In a range of fewer steps, a bin's mass is taken from its edges and not from its density.
NARROW = 1e7


def infer_number(kind: type[Number], survey: Survey) -> Number:
    blank = kind(survey.name, survey.dtype, (), survey.n_missing > 0, 0.0, 0.0)
    if not len(survey.distinct):
        raise ValueError(f"Column {blank.name!r} has no values, so it cannot be {kind.kind}.")
    if isinstance(blank, Datetime):
        blank = in_months(blank, survey)
    numbers, counts = count(blank.numbers(survey.distinct), survey.counts)
    low, high = blank.range_of(*survey.bounds)
    if not low <= numbers[0] <= numbers[-1] <= high:
        odd = survey.distinct[[0 if numbers[0] < low else -1]].tolist()[0]
        raise ValueError(f"Column {blank.name!r} holds {odd}, outside its bounds {survey.bounds}.")
    blank = replace(blank, declared=(low, high), kind_is_declared=survey.declared)
    return _fitted(blank, numbers, counts, survey.n_missing, roomy=False)


def refitted(column: Number, numbers: Doubles, n_rows: float) -> Number:
    """For a stream that has moved to these, with NaN for a missing value, and may move on"""
    present = numbers[~np.isnan(numbers)].clip(*column.declared)
    if isinstance(column, Integer) and not are_whole(present):
        column = Real(
            column.name, "float64", column.labels, column.missing, 0, 0, declared=column.declared
        )
    n_missing = len(numbers) - len(present)
    fitted = _fitted(column, *count(present), n_missing, roomy=True)
    return replace(fitted, unseen_score=unseen_score(n_rows, fitted.extent))


def _fitted(column: Number, seen: Doubles, rows: Doubles, n_missing: float, roomy: bool) -> Number:
    """From different values, ascending, and the number of rows that hold each"""
    declared = column.kind_is_declared
    smooth = declared and not column.is_whole and are_whole(seen)  # as the user has asked
    window = Window(-math.inf, math.inf, *(Grid() if smooth else _grid(column, seen, rows)))
    low, high = column.allowed
    window = replace(window, low=float(window.ceiling(low)), high=float(window.floor(high)))
    n_rows, step = float(rows.sum() + n_missing), window.step

    def on_grid(values: Doubles, counts: Doubles) -> tuple[Doubles, Doubles]:
        return count(np.clip(window.nearest(values), window.low, window.high), counts)

    # Too few values to hide an extreme among, in a table that is large enough to make them rare
    if rows.sum() < OUTERMOST and rows.max() < fewest_rows(n_rows):
        others = disguised(seen, rows, YEAR if isinstance(column, Datetime) else 0)
        seen, rows = on_grid(others, np.full(len(others), rows.sum() / len(others)))

    # A popular float that is off the grid, as 0 is among prices that end in .99, stays as it is.
    stray = ~window.alike(window.nearest(seen), seen) & (not column.is_whole)
    stray &= rows >= max(fewest_rows(n_rows), 2)
    values, counts = on_grid(*without_extremes(*on_grid(seen[~stray], rows[~stray]), n_rows))
    resolution = step or resolution_of(values)
    levels = not smooth and has_levels(values, counts, step)
    if levels and not column.is_whole:
        resolution = bin_width(values, counts, step)
    is_time = isinstance(column, Datetime)
    part = fit_part(values, counts, step, resolution, levels=levels, signed=is_time, roomy=roomy)
    part = with_atoms(part, seen[stray], rows[stray] / rows.sum())

    ends = np.where(np.isfinite(column.declared), column.declared, part.bounds)
    ends = ends.clip(window.low, window.high)
    span = float(window.ceiling(ends[0])), float(window.floor(ends[1]))
    labelled = not (declared or isinstance(column, Time)) and bool(part.atoms)
    labelled = labelled and are_few(counts) and bool(step or part.levels)
    head = Logistics(
        replace(window, span=span),
        (replace(part, bounds=span, held=is_time),),
        column.missing,
        (n_missing + 0.5) / (n_rows + 1),
        column.is_whole,
        unseen_score(n_rows, 1),
        resolution,
        labelled,
    )
    median = float(values[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])
    known = (*values[[0, -1]].tolist(), *seen[stray].tolist())
    column = replace(column, bounds=(min(known), max(known)), scale=head, typical=median)
    if isinstance(column, Real):
        column = _spelt(column, seen, rows)
    labels = column.decode(np.array(part.atoms)[:, None]) if labelled else np.empty(0)
    column = replace(
        column,
        labels=tuple((labels.astype(np.int64) if are_whole(labels) else labels).tolist()),
        unseen_score=unseen_score(n_rows, column.extent),
    )
    return with_calendar(column, *on_grid(seen, rows)) if isinstance(column, Datetime) else column


def _grid(column: Number, values: Doubles, counts: Doubles) -> Grid:
    largest = np.abs(values).max()
    if isinstance(column, Time):
        return time_grid(column, values, counts)
    if isinstance(column, Real):
        if largest > LARGEST_REAL:
            raise ValueError(
                f"Column {column.name!r} holds values beyond 1e150 in size. Rescale it."
            )
        return find_grid(
            values, counts, float(are_whole(values) and largest < MOST_STEPS), strays=True
        )
    if not are_whole(values):
        raise ValueError(
            f"Column {column.name!r} cannot be integer: its values must be whole and below 2**53 "
            f"in size. If it is an identifier, pass columns={{{column.name!r}: 'ignore'}}, and "
            "otherwise 'real'."
        )
    grid = find_grid(values, counts, 1.0)
    # From 2^52 on a float has no halves to round by, so steps are counted from the middle.
    if grid.step == 1 and largest >= LARGEST_INTEGER / 2:
        if values[-1] - values[0] < NARROW:
            warn_user(
                f"Column {column.name!r} holds close integers beyond 2**52, whose probabilities "
                "can be up to twice too high. Subtract a constant from it.",
                UserWarning,
            )
        return Grid(1.0, float((values[0] + values[-1]) // 2))
    return grid


def _spelt(column: Real, values: Doubles, counts: Doubles) -> Real:
    """With the repeated values whose last bits differ from those that the grid would give them"""
    column = replace(column, spellings=())
    if not column.step:
        return column
    written = column.decode(column.window.nearest(values)[:, None])
    near = column.window.alike(written, values) & (counts >= 2)
    near &= (written >= column.bounds[0] - column.step / 2) & (
        written <= column.bounds[1] + column.step / 2
    )
    order = np.flatnonzero(near)[np.argsort(-counts[near], kind="stable")]
    commonest = order[np.unique(written[order], return_index=True)[1]]
    held = column.as_held(written[commonest])
    return replace(column, spellings=tuple(values[commonest][held != values[commonest]].tolist()))
