"""Finds the numbers that only ever take certain values, such as codes, clock times and flags."""

import numpy as np
from scipy.special import expit

from nade._columns.discovery.grids import ON_GRID
from nade._networks.logistics import Part
from nade._utils.arrays import Doubles

# This share of the rows must hold a value that three or more do. Copies of rows give no such share.
REPEATED = 0.75
# A smooth distribution through the values would have to spill this share of the rows between them.
SPILT = 0.25


def has_levels(values: Doubles, counts: Doubles, step: float) -> bool:
    """From different values, ascending. A value's count less 1 estimates its neighbours'."""
    repeated = np.flatnonzero(counts >= 2)
    if len(repeated) < 2:
        return False
    capped = np.minimum(counts, np.sort(counts)[-2])  # a popular value says nothing of the others
    n_rows, rates = counts.sum(), np.minimum(counts[repeated[1:]], counts[repeated[:-1]]) - 1
    n_empty = np.round(np.diff(values[repeated]) / step) - np.diff(repeated) if step else n_rows
    # Among many values, a few wide spaces are no evidence: they lie between clusters.
    spilt = np.minimum(rates * n_empty, n_rows * max(SPILT / 5, 2 / len(repeated))).sum()
    return bool(capped[counts >= 3].sum() >= REPEATED * capped.sum() and spilt >= SPILT * n_rows)


def bin_width(values: Doubles, counts: Doubles, step: float) -> float:
    """Of a float with levels: with no grid, the median distance between neighbouring levels.

    A few odd cells can tip a column onto a far finer grid, which would raise all its scores. So a
    grid's step grows to that distance as the share of cells that keep the distance nears ON_GRID.
    """
    levels, sizes = values[counts >= 2], counts[counts >= 2]
    spacing = float(
        np.quantile(np.diff(levels), 0.5, method="inverted_cdf", weights=sizes[1:] * sizes[:-1])
    )
    if not step:
        return spacing
    ticks = np.round((values - values[counts.argmax()]) / step)
    n_steps = round(spacing / step)
    off = np.average(ticks % n_steps != 0, weights=counts) / (1 - ON_GRID)
    return step * float(n_steps ** np.interp(off, [1, 3], [1, 0]))


def level_ranks(values: Doubles, counts: Doubles, masses: Doubles, step: float) -> Doubles:
    """The shares of the mass below the two edges of each value that repeats. The spaces between
    share that of the values seen once, and of one more row: the Good-Turing estimate."""
    repeated = counts >= 2
    levels, lengths = values[repeated], np.maximum(masses[repeated], 1)
    singles = np.bincount(np.searchsorted(levels, values[~repeated]), minlength=len(levels) + 1)[
        1:-1
    ]
    is_open = np.diff(levels) > 1.5 * step
    spaces = singles / 2 + is_open * (singles.sum() / 2 + 1) / max(is_open.sum(), 1)
    ranks: Doubles = np.cumsum([0, *np.column_stack([lengths, [*spaces, 0]]).ravel()[:-1]])
    return ranks / float(ranks[-1])


def rough_edges(levels: Doubles, ranks: Doubles, width: float) -> Doubles:
    """By a coarse quantile function, so that the latent scale stays near the values' own"""
    knots = np.unique(np.linspace(0, len(levels) - 1, 17).round().astype(int))
    middles = (ranks[::2] + ranks[1::2]) / 2
    ends = levels[0] - width / 2, levels[-1] + width / 2
    edges: Doubles = np.interp(ranks, [0, *middles[knots], 1], [ends[0], *levels[knots], ends[1]])
    return edges


def matched_edges(part: Part, ranks: Doubles) -> Doubles:
    """The quantiles of the part's starting mixture, which then gives each level its own share"""
    edges = np.array(part.edges)
    places = np.union1d(edges, np.linspace(edges[0], edges[-1], 1024))
    below = expit((part.warp(places)[:, None] - part.centres) / part.scales)
    below = (
        (below - below[0])
        / np.maximum(below[-1] - below[0], 1e-300)
        @ part.shares[: len(part.centres)]
    )
    matched: Doubles = np.interp(ranks * below[-1], below, places)
    return matched
