"""How far beyond its training range a column is drawn, and how its score falls beyond that."""

import math

import numpy as np

from nade._columns.base import fewest_rows
from nade._columns.discovery.counting import count
from nade._utils.arrays import Doubles

# The room beyond an end is this many times the width of the outermost values, and at most the
# range. Under an exponential tail, about one new value in 100 n falls outside.
ROOM, OUTERMOST = 4, 10

Pair = tuple[float, float]


def disguised(values: Doubles, counts: Doubles, least_spread: float) -> Doubles:
    """For so few values that all are extremes: as many evenly spaced ones, with about the same mean
    and deviation and any one sign. Both are rounded, so that a lone value cannot be read back."""
    mean, largest = float(np.average(values, weights=counts)), float(np.abs(values).max()) or 1.0
    deviation = largest * math.sqrt(np.average(((values - mean) / largest) ** 2, weights=counts))
    spread = float(f"{max(deviation, least_spread or abs(mean) / 4) or 1:.1g}")
    middle = round(2 * mean / spread) * spread / 2
    low, high = middle - 1.5 * spread, middle + 1.5 * spread
    if not least_spread:
        low, high = max(low, 0) if values[0] >= 0 else low, min(high, 0) if values[-1] < 0 else high
    return np.linspace(low, high, max(round(counts.sum()), 3) + 2)[1:-1]


def without_extremes(values: Doubles, counts: Doubles, n_rows: float) -> tuple[Doubles, Doubles]:
    """Microaggregation of both tails: the handful of rows at an end are replaced by as many evenly
    spaced values that run up to their mean, so that no part of a model holds an exact extreme."""
    k = max(min(fewest_rows(n_rows), int(counts.sum() / 5)), 2)
    for _ in range(2 if counts.sum() >= 5 * k else 0):
        values, counts = -values[::-1], counts[::-1]
        if counts[0] < k:
            left = np.diff((np.cumsum(counts) - k).clip(0), prepend=0)
            mean, anchor = values @ ((counts - left) / k), values[np.argmax(left > 0)]
            values, counts = count(
                np.append(values[left > 0], np.linspace(mean, anchor, k, endpoint=False)),
                np.append(left[left > 0], np.ones(k)),
            )
    return values + 0.0, counts


def soft_bounds(
    values: Doubles, counts: Doubles, step: float, resolution: float, signed: bool, roomy: bool
) -> tuple[Pair, Pair]:
    """A Part's bounds and tails, from different values, ascending. With ``roomy`` the room is the
    whole range. Unless they are ``signed``, values that have kept one sign keep it."""
    width = max(values[-1] - values[0], 0 if step else resolution)

    def upper(values: Doubles, counts: Doubles) -> Pair:
        top, ranks = float(values[-1]), np.cumsum(counts[::-1])
        # How far in the outermost rows reach, with ties spread over their bin
        places = np.column_stack([ranks - counts[::-1], ranks]).ravel()
        depths = (top - values[::-1, None] + [0, step]).ravel()
        outer, inner = np.interp([OUTERMOST, 4 * OUTERMOST], places, depths)
        room = width
        if ranks[-1] >= 4 * OUTERMOST and not roomy:
            # The next rows fill about as wide a stretch in a tail, and a wider one at a sharp edge.
            room = min(width, ROOM * outer * (outer / max(outer, inner - outer) if outer else 0))
        bound = float(top + room if signed or top > 0 else min(top + room, 0))
        # The tail holds about as much as one of the outermost rows. Where c of them tie, a scale of
        # step / sqrt(c) leaves the next value 1 / c of their probability.
        return bound, float(
            (bound - top + max(outer - step, 0)) / OUTERMOST + resolution / math.sqrt(counts[-1])
        )

    (low, low_tail), (high, high_tail) = upper(-values[::-1], counts[::-1]), upper(values, counts)
    return (0.0 - low, high), (low_tail, high_tail)
