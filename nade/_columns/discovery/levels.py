"""Finds the numbers that only ever take certain values, such as codes, clock times and flags."""

import numpy as np

from nade._utils.arrays import Doubles

# This share of the rows must hold a value that three or more do. Copies of rows give no such share.
REPEATED = 0.75
# A smooth distribution through the values would have to spill this share of the rows between them.
SPILT = 0.25


def has_levels(values: Doubles, counts: Doubles, step: float) -> bool:
    """From different values, ascending. A value's count less 1 estimates its neighbours'."""
    if len(values) < 2:
        return False
    capped = np.minimum(counts, np.sort(counts)[-2])  # a popular value says nothing of the others
    n_rows, rates = counts.sum(), (np.minimum(counts[1:], counts[:-1]) - 1).clip(0)
    n_empty = np.round(np.diff(values) / step) - 1 if step else n_rows
    # Among many values, a few wide spaces are no evidence: they lie between clusters.
    spilt = np.minimum(rates * n_empty, n_rows * max(SPILT / 5, 2 / len(values))).sum()
    return bool(capped[counts >= 3].sum() >= REPEATED * capped.sum() and spilt >= SPILT * n_rows)


def fit_levels(
    values: Doubles, counts: Doubles, masses: Doubles, step: float, width: float
) -> Doubles:
    """A Part's edges. Each value that repeats gets a length in proportion to its mass. The spaces
    between share that of the values seen once, and of one more row: the Good-Turing estimate."""
    repeated = counts >= 2
    levels, lengths = values[repeated], np.maximum(masses[repeated], 1)
    singles = np.bincount(np.searchsorted(levels, values[~repeated]), minlength=len(levels) + 1)[
        1:-1
    ]
    is_open = np.diff(levels) > 1.5 * step
    spaces = singles / 2 + is_open * (singles.sum() / 2 + 1) / max(is_open.sum(), 1)
    ranks = np.cumsum([0, *np.column_stack([lengths, [*spaces, 0]]).ravel()[:-1]])
    # A coarse quantile function turns ranks into lengths that are near the values' own.
    knots = np.unique(np.linspace(0, len(levels) - 1, 25).round().astype(int))
    middles = (ranks[::2] + ranks[1::2]) / 2
    edges: Doubles = np.interp(
        ranks,
        [0, *middles[knots], ranks[-1]],
        [levels[0] - width / 2, *levels[knots], levels[-1] + width / 2],
    )
    return edges
