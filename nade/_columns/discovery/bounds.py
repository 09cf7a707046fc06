"""How far beyond its training range a column may go."""

import numpy as np

from nade._utils.arrays import Doubles

# The room beyond an end is this many times the width of the outermost cells. Under an exponential
# tail, one new cell in 6,000 n falls outside it. A sharp edge stays sharp.
ROOM, OUTERMOST = 3, 10
# Shares, hours, minutes, angles and percentages. A column that comes this near one stops there.
NATURAL_LIMITS, NEAR = (1, 24, 60, 90, 100, 180, 360), 0.87


def inferred_bounds(
    values: Doubles, counts: Doubles, step: float, resolution: float, natural: bool, roomy: bool
) -> tuple[float, float]:
    """From different values, ascending. The room is at most the range, and all of it if ``roomy``.
    A column that has kept one sign keeps it, and with ``natural`` it keeps a natural limit too."""
    width = max(values[-1] - values[0], 0 if step else resolution)

    def upper(values: Doubles, counts: Doubles) -> float:
        top, from_top = float(values[-1]), np.cumsum(counts[::-1])
        room = width
        if from_top[-1] >= 4 * OUTERMOST and not roomy:
            room = min(width, ROOM * (top - values[::-1][np.searchsorted(from_top, OUTERMOST)]))
        for limit in NATURAL_LIMITS if natural and values[0] >= -max(top, 1) else ():
            is_share = limit == 1 and values[0] >= 0 and step < 1
            if top <= limit <= top + room and (is_share or top >= NEAR * limit):
                return limit - step / 2 * (top < limit)
        return float(min(top + room, 0) if natural and top <= 0 else top + room)

    low = -upper(-values[::-1], counts[::-1])
    return low + 0.0, upper(values, counts)
