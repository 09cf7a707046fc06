"""Finds the grid that a column's values were rounded to."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from nade._utils.arrays import Array, Doubles, Mask

# This share of the cells must be on a grid. No popular whole number or time may be off it.
ON_GRID, POPULAR = 0.95, 0.01
# Nats against the values having fallen on it by chance
EVIDENCE = 10.0
# A range holds at most this many steps, so that float64 tells them apart.
MOST_STEPS = 2.0**51
ROUND_NUMBERS = sorted(m * 10**k for m in (1, 2, 5, 25) for k in range(15))


class Grid(NamedTuple):
    """The values phase + step * k. A step of 0 is no grid."""

    step: float = 0.0
    phase: float = 0.0


def precision_of(values: Doubles) -> Doubles:
    """The rounding that each value may carry. Values that float32 holds have been through it."""
    with np.errstate(over="ignore"):
        for kind in (np.float16, np.float32):
            narrow = values.astype(kind)
            if np.array_equal(narrow, values) and not np.all(values * 16 % 1 == 0):
                return np.asarray(np.spacing(np.abs(narrow)), np.float64) / 2
    noise: Doubles = 4 * np.spacing(np.abs(values))
    return noise


def grid_test(counts: Doubles, strays: bool = False) -> Callable[[Mask], bool]:
    """Whether enough of the values that have these counts are on a grid"""
    # A column that is mostly one value would fit any grid through that value.
    weights = np.minimum(counts, np.sort(counts)[-3:][0])
    popular = counts >= max(POPULAR * counts.sum(), 5)
    popular &= not strays
    enough = ON_GRID * weights.sum()
    return lambda on: bool(weights[on].sum() >= enough and on[popular].all())


def find_grid(
    values: Doubles,
    counts: Doubles,
    unit: float = 0,
    multiples: Sequence[int] = ROUND_NUMBERS,
    strays: bool = False,
) -> Grid:
    """From a column's different values, ascending, and how often each occurs. ``unit`` is a step
    that they are known to keep, if there is one. With ``strays``, popular ones may be off it."""
    fits = grid_test(counts, strays)
    found = (Grid(unit), np.ones(len(values), bool)) if unit else _finest(values, counts, fits)
    if found is None:
        return Grid()
    grid, on = found
    ticks = np.round((values - grid.phase) / grid.step).astype(np.int64)
    commonest = ticks[np.argsort(-counts * on, kind="stable")[:12]]
    shared = int(np.gcd.reduce(commonest - commonest[0]))
    for multiple in sorted({shared, *multiples}, reverse=True):
        if 1 < multiple <= ticks[-1] - ticks[0]:
            kept = on & ((ticks - commonest[0]) % multiple == 0)
            if fits(kept) and _evidence(int(kept.sum()), int(on.sum()), multiple) >= EVIDENCE / 2:
                phase = grid.phase + grid.step * int(commonest[0] % multiple)
                return Grid(_tidied(grid.step * multiple), _tidied(phase))
    return grid


def _evidence(n_kept: int, n_values: int, multiple: int) -> float:
    """The log odds that so many of the values are on a coarser grid by design. Any two are."""
    share, chance = n_kept / n_values, 1 / multiple
    odds = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
    return float((n_values - 2) * odds) * (share > chance)


def _finest(
    values: Doubles, counts: Doubles, fits: Callable[[Mask], bool]
) -> tuple[Grid, Mask] | None:
    """So many decimal places, or else evenly spaced values, such as rounded ones standardised"""
    noise, largest = precision_of(values), np.abs(values).max()

    def tried(step: float, phase: float, slack: Doubles) -> Mask | None:
        if not largest < MOST_STEPS * step:
            return None
        ticks = (values - phase) / step
        on: Mask = np.abs(ticks - np.round(ticks)) * step <= slack + 2 * np.spacing(largest)
        if not fits(on):
            return None
        evidence = np.log(np.maximum(step / (2 * slack[on] + 4 * np.spacing(largest)), 1)).sum()
        # In a step of only a few roundings, most values would lie on the grid by chance.
        is_clear = step > 4 * np.median(slack) + 64 * np.spacing(largest)
        return on if evidence >= EVIDENCE and is_clear else None

    # Values too small for a grid's first step all round to 0, which says nothing for it.
    first = -math.floor(math.log10(largest)) if largest else 0
    for places in range(max(first, 0), max(first, 0) + 13):
        if (on := tried(10.0**-places, 0.0, noise)) is not None:
            return Grid(10.0**-places), on
    if len(values) < 6:
        return None
    gaps, anchor = np.diff(values), values[counts.argmax()]
    for share in (0.5, 0.1):
        rough = np.quantile(gaps, share, method="lower")
        step = float(gaps[np.abs(gaps - rough) < 1e-3 * rough].mean())
        ticks = np.round((values - anchor) / step)
        near = np.abs((values - anchor) / step - ticks) < 0.05
        if np.count_nonzero(ticks[near]) >= 4:
            step = float(np.sum((ticks * (values - anchor))[near]) / np.sum(ticks[near] ** 2))
            slack = np.maximum(2 * noise, 1e-6 * step)
            # Sixtieths and the like are exact, and 0 on a grid must not be a rounding below 0.
            for grid in (Grid(1 / max(round(1 / step), 1)), Grid(step), Grid(step, float(anchor))):
                if abs(grid.step / step - 1) < 1e-4 and (on := tried(*grid, slack)) is not None:
                    return grid, on
    return None


def _tidied(number: float) -> float:
    """Without the rounding of a product such as 0.01 * 5"""
    return number if number % 1 == 0 else float(f"{number:.15g}")


def lattice_of(residuals: Array, step: float) -> float:
    """The phase of the grid of this step that holds the residuals, or 0 if none does"""
    turn = np.exp(2j * np.pi * (residuals / step % 1)).mean()
    phase = float(np.angle(turn) / (2 * np.pi)) if abs(turn) > 0.9 else 0.0
    return step * round(phase, 4)
