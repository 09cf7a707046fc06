"""Fits the fixed part of a numeric column's head: its resolution, point masses and warp."""

from typing import Any

import numpy as np

from nade._arrays import Array, Doubles
from nade._heads import Mixture

LARGEST_INTEGER = 2.0**53
MOST_ATOMS = 48
# A warp must gain this many nats a row over a straight line, which keeps linear relations linear.
WARP_GAIN = 0.02
# The warp straightens at this many times the farthest value's distance from its origin. A logarithm
# without end would turn a wide component's samples into astronomical numbers.
KNOT_REACH = 4


def fit_scale(
    values: Doubles, counts: Array, integer: bool, dtype: np.dtype[Any], missing: bool
) -> Mixture:
    """From a column's different values, ascending, and how often each occurs."""
    is_atom = _integer_spikes(values, counts) if integer else _real_spikes(values, counts)
    plain = ~is_atom if np.count_nonzero(~is_atom) >= 2 else np.ones(len(values), bool)
    resolution = 1.0 if integer else _resolution(values[plain])
    if integer:
        whole = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
        low, high = max(whole.min, -LARGEST_INTEGER), min(whole.max, LARGEST_INTEGER)
    else:
        high = min(1e300, float(np.finfo(dtype if dtype.kind == "f" else np.float64).max))
        low = -high
    return Mixture(
        n_components(int(counts[plain].sum())),
        integer,
        resolution,
        0.0 if values[0] >= 0 else float(low),
        float(high),
        *_warp(values[plain], counts[plain], resolution),
        tuple(values[is_atom].tolist()),
        missing,
    )


def n_components(n_rows: int) -> int:
    return int(np.clip(round(n_rows**0.25), 2, 10))


def _resolution(values: Doubles) -> float:
    """The lower quartile of the gaps between neighbours: the step that values were rounded to,
    if they were, and otherwise too small to matter."""
    if len(values) == 1:
        return 1e-3 * abs(float(values[0])) or 1.0
    return max(float(np.quantile(np.diff(values), 0.25, method="lower")), 1e-150)


def _real_spikes(values: Doubles, counts: Array) -> Array:
    """Far commoner than both neighbours, and in a hundredth of the cells. A tenth, unless it is
    zero or an end, where values repeat anyway: uneven rounding makes small spikes too."""
    padded = np.pad(counts, 1)
    repeating = len(values) < counts.sum() / 2
    share = np.where(
        (values != 0) & (values > values[0]) & (values < values[-1]) & repeating, 0.1, 0.01
    )
    spikes: Array = (counts >= 8 * np.maximum(padded[:-2], padded[2:])) & (
        counts >= np.maximum(8, share * counts.sum())
    )
    return spikes


def _integer_spikes(values: Doubles, counts: Array) -> Array:
    """The commonest of the values that stand well clear of both adjacent integers"""
    adjacent = np.diff(values) == 1
    beside = np.maximum(np.r_[0, counts[:-1] * adjacent], np.r_[counts[1:] * adjacent, 0])
    spikes: Array = counts >= np.maximum(2 * beside + 8, counts.sum() / 2000)
    spikes[np.argsort(-counts * spikes, kind="stable")[MOST_ATOMS:]] = False
    return spikes


def _warp(
    values: Doubles, counts: Array, resolution: float
) -> tuple[float, float, float, float, float]:
    """(origin, spread, knot, mean, deviation) of the warp that makes the column most Gaussian.

    It is a straight line within ``spread`` of the origin and a logarithm beyond, so an origin in
    the middle tames two heavy tails and one at an end undoes a skew.
    """
    cumulative = np.cumsum(counts)
    size = int(np.clip(cumulative[-1], len(values), 4096))
    sample = values[
        np.searchsorted(cumulative, np.linspace(cumulative[-1] / size / 2, cumulative[-1], size))
    ]
    lower, middle, upper = np.quantile(sample, [0.25, 0.5, 0.75])
    width = max(upper - lower, resolution)
    spreads = np.maximum(width * 2.0 ** np.arange(-3, 4), resolution)
    straight = middle, 1e3 * (values[-1] - values[0] + resolution)
    candidates = [(origin, s) for origin in (middle, values[0], values[-1]) for s in spreads]
    if values[0] >= 0:
        candidates += [(0.0, max(s, resolution)) for s in np.quantile(sample, [0, 0.01, 0.1])]

    def moments(origin: float, spread: float) -> tuple[float, float, float]:
        ratio = (sample - origin) / spread
        warped, slope = np.arcsinh(ratio), 1 / (spread * np.hypot(1, ratio))
        deviation = np.hypot(warped.std(), resolution * np.median(slope) / 4)
        return np.log(slope).mean() - np.log(deviation), warped.mean(), deviation

    best = max(candidates, key=lambda candidate: moments(*candidate)[0])
    origin, spread = best if moments(*best)[0] > moments(*straight)[0] + WARP_GAIN else straight
    _, mean, deviation = moments(origin, spread)
    knot = KNOT_REACH * (np.abs(values - origin).max() + resolution) / spread
    return float(origin), float(spread), float(knot), float(mean), float(deviation)
