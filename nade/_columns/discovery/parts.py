"""Fits the fixed part of a number's head: its atoms, its warp, and where its components start."""

import math
from dataclasses import replace

import numpy as np

from nade._columns.discovery.bounds import soft_bounds
from nade._columns.discovery.counting import count
from nade._columns.discovery.grids import lattice_of, precision_of
from nade._columns.discovery.levels import has_levels, level_ranks, matched_edges, rough_edges
from nade._networks.logistics import FINEST, N_QUANTILES, Part
from nade._networks.warp import Warp
from nade._utils.arrays import Array, Doubles

MOST_ATOMS, MOST_ISLANDS = 48, 24
# Where values are so few, and each this common on average, all that repeat have an atom.
FEW_VALUES, REPEATS = 24, 5
# A warp must gain this many nats a row over a straight line, which keeps linear relations linear.
WARP_GAIN = 0.02
SAMPLE_SIZE = 2048
# A gap parts two islands if it is this many times as wide as the points on both its sides. Among
# evenly spread points that has a chance of (1 + ratio)^(-2 points) = 2e-5.
ISLAND_RATIO, SHORE_POINTS = 2, 5
WIDE_SHARE = 0.01
# The components at an island's ends cover this much less of it, which lets an edge be sharp.
EDGE = 0.7
LOGISTIC_SCALE = 0.55  # of a logistic of variance 1


def n_components(n_rows: float) -> int:
    return int(np.clip(round(n_rows**0.25), 2, 10))


def n_knots(n_rows: float) -> int:
    return int(np.clip(round(n_rows**0.5 / 8), 0, 16)) * (n_rows > 1500)


def resolution_of(values: Doubles) -> float:
    """Of different values with no grid: the lower quartile of the gaps between
    neighbours"""
    if len(values) == 1:
        return 1e-3 * abs(float(values[0])) or 1.0
    gap = float(np.quantile(np.diff(values), 0.25, method="lower"))
    return max(gap, float(np.median(precision_of(values))), 1e-150)


def are_few(counts: Doubles) -> bool:
    return bool(len(counts) <= min(FEW_VALUES, max(2, counts.sum() / REPEATS)))


def fit_residual(
    residuals: Doubles,
    counts: Doubles,
    step: float,
    least_resolution: float,
    atoms: bool = True,
    levels: bool = False,
) -> Part:
    if step and atoms:
        phase = lattice_of(residuals, step)
        residuals = phase + step * np.round((residuals - phase) / step)
    values, counts = count(residuals, counts)
    # Residuals that are mostly alike are exact, however far apart the others lie.
    spacing = resolution_of(values) if 2 * len(values) > len(residuals) else 0
    resolution = step or max(least_resolution, spacing)
    levels = levels and has_levels(values, counts, step)
    part = fit_part(values, counts, step, resolution, float(atoms), levels, signed=True)
    rounding = 0 if step else 4 * least_resolution  # which an exact relation's new rows may carry
    return replace(part, bounds=(part.bounds[0] - rounding, part.bounds[1] + rounding))


def fit_part(
    values: Doubles,
    counts: Doubles,
    step: float,
    resolution: float,
    atoms: float = 0.5,
    levels: bool = False,
    signed: bool = False,
    roomy: bool = False,
) -> Part:
    """From different values, ascending and on the grid if there is one, and their counts. Where
    they are few, ``atoms`` is the share of the mass that starts in atoms. With the rest in the
    components, neighbours learn together, and the next value has a place. ``levels`` is what
    ``has_levels`` says of them."""
    binned, excess = bool(step or levels), np.zeros(len(values))
    if few := atoms and binned and are_few(counts):
        excess = atoms * counts * (counts >= 2)
    elif atoms and binned:
        ticks = np.round((values - values[0]) / step) if step else np.arange(len(values))
        excess = _grid_spikes(ticks, counts)
    elif atoms:
        excess = _lone_spikes(values, counts)
    rest = counts - excess
    n_smooth, is_atom = float(rest.sum()), excess > 0
    places, spreads, edges = values, np.full(len(values), resolution), np.empty(0)
    if levels:
        repeated, ranks = counts >= 2, level_ranks(values, counts, rest, step)
        edges = rough_edges(values[repeated], ranks, resolution)
        middles = (edges[::2] + edges[1::2]) / 2
        places = values + np.interp(values, values[repeated], middles - values[repeated])
        spreads[repeated] = np.diff(edges)[::2]
    sample = _sample(places, rest if np.count_nonzero(rest) >= 2 else counts, spreads)
    warp = _warp(sample, values[0], values[-1], resolution)
    t = warp(sample)
    most = 2 + len(values) // 4 if few else math.inf
    centres, units, deviations, shares = _components(
        t, int(min(n_components(n_smooth), most)), n_smooth > 0
    )
    widths = float(np.median(spreads)) * warp.slope(warp.inverse(centres))
    # A bin may take all the mass. With no bin, that would win likelihood from ties.
    flattest = float(resolution * warp.slope(values[[0, -1]]).min())
    finest = np.full(len(centres), 0.02 * flattest) if binned else FINEST * widths
    first, last = warp(values[[0, -1]]).tolist()
    total, whole = float(counts.sum()) + 0.5, _sample(values, counts, np.zeros(len(values)))
    at = np.linspace(0.005, 0.995, 0 if few else n_knots(n_smooth))
    part = Part(
        (),
        warp,
        _floats(centres),
        _floats(np.maximum(units, finest)),
        _floats(np.maximum(LOGISTIC_SCALE * deviations, 1.5 * finest)),
        _floats(finest),
        _floats(widths * binned),
        float(max(2.0, (last - first) / 4, 3 * finest.max())),
        (first, last),
        _floats(values[is_atom]),
        _floats(np.append(shares * (n_smooth + 0.5), excess[is_atom]) / total),
        _floats(np.unique(np.quantile(t, at))) if len(at) > 2 else (),
        _floats(np.unique(np.quantile(whole, np.linspace(0, 1, N_QUANTILES), method="nearest"))),
        *soft_bounds(values, counts, step, resolution, signed, roomy),
        _floats(values[counts >= 2]) if levels else (),
        _floats(edges),
    )
    return replace(part, edges=_floats(matched_edges(part, ranks))) if levels else part


def with_atoms(part: Part, atoms: Doubles, shares: Doubles) -> Part:
    n, atoms = len(part.centres), np.append(part.atoms, atoms)
    order = np.argsort(atoms)
    shares = np.append(part.shares[n:], shares)[order]
    return replace(part, atoms=_floats(atoms[order]), shares=part.shares[:n] + _floats(shares))


def _floats(array: Array) -> tuple[float, ...]:
    return tuple(map(float, array))


def _sample(values: Doubles, counts: Doubles, spreads: Doubles) -> Doubles:
    """Evenly spaced quantiles, with each value's rows spread over its own width"""
    cumulative = np.cumsum(counts)
    size = int(np.clip(cumulative[-1], max(int(np.count_nonzero(counts)), 2), SAMPLE_SIZE))
    points = (np.arange(min(size, SAMPLE_SIZE)) + 0.5) * (cumulative[-1] / min(size, SAMPLE_SIZE))
    index = np.minimum(np.searchsorted(cumulative, points), len(values) - 1)
    offsets = 0.5 - (cumulative[index] - points) / counts[index]
    sample: Doubles = values[index] + spreads[index] * offsets
    return np.sort(sample)


def _lone_spikes(values: Doubles, counts: Doubles) -> Doubles:
    """Far commoner than both neighbours, and in a hundredth of the cells. A tenth, unless it is
    zero or an end, where values repeat anyway: uneven rounding makes small spikes too."""
    padded = np.pad(counts, 1)
    repeating = len(values) < counts.sum() / 2
    share = np.where(
        (values != 0) & (values > values[0]) & (values < values[-1]) & repeating, 0.1, 0.01
    )
    spikes = (counts >= 8 * np.maximum(padded[:-2], padded[2:])) & (
        counts >= np.maximum(8, share * counts.sum())
    )
    excess: Doubles = counts * spikes
    return excess


def _grid_spikes(ticks: Array, counts: Doubles) -> Doubles:
    """The count by which the clearest peaks stand above their neighbours on the grid"""
    around = []
    for shift in (-2, -1, 1, 2):
        found = np.minimum(np.searchsorted(ticks, ticks + shift), len(ticks) - 1)
        around.append(counts[found] * (ticks[found] == ticks + shift))
    level = np.sort(around, axis=0)[-2]  # one neighbour may be a peak too
    clearness = (counts - 1.25 * level - 3) / np.sqrt(level + 1)
    spikes = (clearness > 4) & (counts >= counts.sum() / 2000)
    spikes[np.argsort(-(counts - level) * spikes, kind="stable")[MOST_ATOMS:]] = False
    excess: Doubles = (counts - level) * spikes
    return excess


def _warp(sample: Doubles, least: float, most: float, resolution: float) -> Warp:
    """The warp that makes the sample most Gaussian.

    It is a straight line within ``spread`` of the origin and a logarithm beyond, so an origin in
    the middle tames two heavy tails and one at an end undoes a skew. Outside the training range it
    is straight again, so that the density falls there.
    """
    lower, middle, upper = np.quantile(sample, [0.25, 0.5, 0.75])
    spreads = np.maximum(max(upper - lower, resolution) * 2.0 ** np.arange(-3, 4), resolution)
    candidates = [(origin, s) for origin in (middle, least, most) for s in spreads]
    if least >= 0:
        candidates += [(0.0, max(s, resolution)) for s in np.quantile(sample, [0, 0.01, 0.1])]
    origins, widths = np.transpose(candidates)[:, :, None]
    # The ends stay in, for an outlier to count.
    ratios = (sample[np.linspace(0, len(sample) - 1, 512).astype(int)] - origins) / widths
    bent, slopes = np.arcsinh(ratios), 1 / (widths * np.hypot(1, ratios))
    deviations = np.hypot(bent.std(axis=1), resolution * np.median(slopes, axis=1) / 4)
    gains = np.log(slopes).mean(axis=1) - np.log(deviations)
    best, scale = int(gains.argmax()), max(most - least, resolution)
    straight = float(np.hypot(np.std((ratios[0] * widths[0]) / scale) * scale, resolution / 4))
    if gains[best] < WARP_GAIN - np.log(straight):
        return Warp(float(sample.mean()), straight, 0.0, 0.0, 0.0, 1.0)
    origin, spread = map(float, candidates[best])
    low, high = (float((end - origin) / spread) for end in (least, most))
    return Warp(origin, spread, low, high, float(bent[best].mean()), float(deviations[best]))


def _components(t: Doubles, n: int, smooth: bool) -> tuple[Doubles, ...]:
    """(centres, units, deviations, shares): one wide component, and the rest shared out among the
    islands of this ascending sample, each covering a part of its own"""
    found = [(0.0, 1.0, 1.5, WIDE_SHARE)]
    for island in np.split(t, _shores(t)) if smooth else ():
        k = max(1, round((n - 1) * len(island) / len(t)))
        even = np.linspace(0, 1, 2 * k + 1)
        levels = even - EDGE * np.sin(2 * np.pi * even) / (2 * np.pi)
        points = np.quantile(island, 0.01 + 0.98 * levels)
        spread, shares = (
            (points[-1] - points[0]) / 4.65,
            np.diff(levels[::2]) * len(island) / len(t),
        )
        for centre, width, share in zip(points[1::2], np.diff(points[::2]), shares, strict=True):
            deviation = np.clip(width, min(0.3 * spread, 3 * width), spread)
            found.append((centre, min(spread, 10 * width), deviation, share))
    centres, units, deviations, shares = np.transpose(found)
    return centres, units, deviations, shares / shares.sum()


def _shores(t: Doubles) -> Array:
    """Where each island but the first begins"""
    m = SHORE_POINTS
    starts = np.arange(m + 1, len(t) - m)
    sides = t[starts - 1] - t[starts - 1 - m] + t[starts + m] - t[starts]
    ratios = (t[starts] - t[starts - 1]) / np.maximum(sides, 1e-300)
    widest = np.argsort(-ratios, kind="stable")[: MOST_ISLANDS - 1]
    return np.sort(starts[widest[ratios[widest] > ISLAND_RATIO]])
