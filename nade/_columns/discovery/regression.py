"""Finds the numbers that are close to a weighted sum or a product of other columns."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nade._columns.discovery.grids import precision_of
from nade._columns.equations import predicted
from nade._columns.kinds.numbers import Number
from nade._utils.arrays import Array, Doubles, Mask

FEWEST_ROWS, MOST_PARENTS = 30, 32
# The searches whose cost grows with the square of the columns stop at so many.
MOST_COLUMNS_PAIRED = 48
# A relation must save this many nats a row. A network learns looser ones by itself.
GAIN = 1.5
# A least-squares fit is followed up if it leaves less than this share of the variance.
PROMISING = 0.4
# A robust fit keeps the rows within this many median residuals.
TRIM, TRIM_ROUNDS = 3, 6
# A resistant fit rests on this share of the rows, and replaces a robust one if it saves these nats.
CORE, CORE_ROUNDS, CLEARLY = 0.6, 8, 0.5
NEIGHBOURS = 16


class Relation(NamedTuple):
    """A prediction from other columns, as a Part defines it, and the nats a row that it saves"""

    parents: dict[int, float]  # coefficients or exponents, by column
    gain: float = 0.0
    factor: float = 0.0
    keys: tuple[float, ...] = ()
    entries: tuple[float, ...] = ()

    def residuals(self, numbers: Doubles, j: int) -> Doubles:
        shift = predicted(numbers, self.parents.items(), self.factor)
        if self.keys:
            at = np.searchsorted(self.keys, shift).clip(max=len(self.keys) - 1)
            shift = np.where(np.take(self.keys, at) == shift, np.take(self.entries, at), np.nan)
        residuals: Doubles = numbers[:, j] - np.where(np.isfinite(shift), shift, np.nan)
        return residuals


def entropy(values: Doubles, resolution: float) -> float:
    """From the share of the values in a window around each. Ties are as wide as the resolution."""
    x = np.sort(values[~np.isnan(values)])
    index = np.arange(len(x))
    low, high = (x[np.clip(index + side * NEIGHBOURS // 2, 0, len(x) - 1)] for side in (-1, 1))
    low, high = low - resolution / 2, high + resolution / 2
    inside = np.searchsorted(x, high, "right") - np.searchsorted(x, low)
    return float(np.mean(np.log(np.maximum(high - low, resolution) * len(x) / inside)))


def find_sum(numbers: Doubles, j: int, earlier: list[int], column: Number) -> Relation | None:
    sample = numbers[~np.isnan(numbers[:, j])][:2048, [*earlier, j]]
    whole = ~np.isnan(sample).any(axis=1)
    if whole.sum() >= max(len(sample) / 4, FEWEST_ROWS):
        sample = sample[whole]
    if len(sample) < FEWEST_ROWS or not earlier:
        return None
    known = ~np.isnan(sample)
    centres = np.array(
        [np.median(x[k]) if k.any() else 0 for x, k in zip(sample.T, known.T, strict=True)]
    )
    z = np.where(known, sample - centres, 0)
    scales = np.abs(z).mean(axis=0)
    if not scales[-1]:
        return None
    z /= np.where(scales, scales, 1)

    def fitted(rows: Mask, chosen: list[int]) -> Relation | None:
        rows = rows & known[:, chosen].all(axis=1)
        if not chosen or rows.sum() < max(FEWEST_ROWS, 4 * len(chosen)):
            return None
        slopes = _robust_fit(z[rows][:, [*chosen, -1]])[0] * scales[-1] / scales[chosen]
        parents = dict(zip([earlier[k] for k in chosen], slopes.tolist(), strict=True))
        return worthwhile(numbers, j, column, parents)

    best = fitted(np.ones(len(z), bool), _terms(z, known))
    if len(earlier) < min(MOST_COLUMNS_PAIRED, CORE * len(z) / 8):
        core = _core(z)
        own = fitted(core, _select(z[core], PROMISING))
        if own and own.gain > (best.gain if best else GAIN) + CLEARLY:
            return own
    return best


def _terms(z: Doubles, known: Mask) -> list[int]:
    chosen = _select(z[(np.abs(z) < 20).all(axis=1) | (len(z) < 200)], PROMISING)
    rows = known[:, chosen].all(axis=1)
    if not chosen or rows.sum() < FEWEST_ROWS:
        return []
    # Rows that break the relation hid some of its terms, and lent weight to others.
    inliers = z[rows][_robust_fit(z[rows][:, [*chosen, -1]])[1]]
    return _select(inliers, 1.0) or chosen


def _core(z: Doubles) -> Mask:
    """The rows that keep a relation, by least trimmed squares from those nearest the medians. A
    few wild cells, such as a lost decimal point, draw plain least squares to themselves."""
    sizes = np.abs(z)
    usual = np.array([np.median(size[size > 0]) if size.any() else 1 for size in sizes.T])
    design, errors = np.column_stack([z[:, :-1], np.ones(len(z))]), (sizes / usual).max(axis=1)
    last = int(CORE * (len(z) - 1))
    for _ in range(CORE_ROUNDS):
        kept = errors <= np.partition(errors, last)[last]
        gram = np.einsum("ni,nj->ij", design[kept], design[kept])
        solution = np.linalg.lstsq(gram, np.einsum("ni,n->i", design[kept], z[kept, -1]))[0]
        errors = np.abs(z[:, -1] - np.einsum("ni,i->n", design, solution))
    core: Mask = errors <= TRIM * np.quantile(errors, CORE) + 1e-9
    return core


def worthwhile(
    numbers: Doubles, j: int, column: Number, parents: dict[int, float]
) -> Relation | None:
    """The sum with these coefficients, simplified, if it saves enough"""
    cost = _cost(numbers, j, column)
    parents = _simplified(parents, lambda own: cost(Relation(own)) if own else math.inf)
    gain = cost(Relation({})) - cost(Relation(parents))
    return Relation(parents, gain) if gain > GAIN else None


def _cost(numbers: Doubles, j: int, column: Number) -> Callable[[Relation], float]:
    """The entropy of column j's residuals"""
    numbers = numbers[~np.isnan(numbers[:, j])][:2048]
    resolution = column.step or float(np.median(precision_of(numbers[:, j])))

    def cost(relation: Relation) -> float:
        residuals = relation.residuals(numbers, j)
        few = np.count_nonzero(~np.isnan(residuals)) < FEWEST_ROWS
        return math.inf if few else entropy(residuals, resolution)

    return cost


def find_product(numbers: Doubles, j: int, earlier: list[int], column: Number) -> Relation | None:
    """A product or a ratio is a sum of logarithms, with whole coefficients."""
    sizes = np.abs(numbers[np.abs(numbers[:, j]) > 0][:2048])
    earlier = [k for k in earlier if 2 * np.count_nonzero(sizes[:, k] > 0) > len(sizes)]
    sizes = sizes[:, [*earlier, j]]
    logs = np.log(sizes[(sizes > 0).all(axis=1)])
    if not earlier or not (chosen := _select(logs, PROMISING)):
        return None
    chosen = _select(logs[_robust_fit(logs[:, [*chosen, -1]])[1]], 1.0) or chosen
    powers = np.round(_robust_fit(logs[:, [*chosen, -1]])[0]).tolist()
    parents = {earlier[k]: power for k, power in zip(chosen, powers, strict=True) if power}
    if list(parents.values()) in ([], [1]):
        return None
    products = numbers[:, j] - Relation(parents, factor=1.0).residuals(numbers, j)
    if not (kept := np.abs(products) > 0).any():
        return None
    cost, factor = _cost(numbers, j, column), float(np.median(numbers[kept, j] / products[kept]))
    # Of factors that fit equally well, the roundest
    trials = [Relation(parents, factor=float(f"{factor:.{n}g}")) for n in (1, 2, 3, 6, 17)]
    costs = np.array([cost(trial) if trial.factor else math.inf for trial in trials])
    best = int(np.argmax(costs <= costs.min() + 0.02))
    gain = cost(Relation({})) - float(costs[best])
    return trials[best]._replace(gain=gain) if gain > GAIN else None


def _select(z: Doubles, most_left: float) -> list[int]:
    """The columns of z that explain its last, by forward and then backward stepwise regression"""
    if len(z) < FEWEST_ROWS:
        return []
    centred = z - z.mean(axis=0)
    gram = np.einsum("ni,nj->ij", centred, centred)
    total, floors, chosen = gram[-1, -1], 1e-11 * gram.diagonal(), []

    def sweep(k: int) -> None:
        pivot, line = gram[k, k], gram[k].copy()
        gram[:] -= np.outer(line, line) / pivot
        gram[k] = gram[:, k] = line / abs(pivot)
        gram[k, k] = -1 / pivot

    for _ in range(min(MOST_PARENTS, len(z) // 8)):
        free = np.flatnonzero(gram.diagonal()[:-1] > floors[:-1])
        if not len(free):
            break
        chosen.append(int(free[np.argmax(gram[free, -1] ** 2 / gram[free, free])]))
        sweep(chosen[-1])
    while chosen:
        costs = -(gram[chosen, -1] ** 2) / gram[chosen, chosen]
        if costs.min() > 0.1 * max(gram[-1, -1], floors[-1]):
            break
        sweep(chosen.pop(int(costs.argmin())))
    return sorted(chosen) if gram[-1, -1] < most_left * total else []


def _robust_fit(z: Doubles) -> tuple[Doubles, Mask]:
    """The slopes of z's last column on the others, and the rows that they were fitted on"""
    design, kept = np.column_stack([z[:, :-1], np.ones(len(z))]), np.ones(len(z), bool)
    for _ in range(TRIM_ROUNDS):
        solution = np.linalg.lstsq(design[kept], z[kept, -1])[0]
        errors = np.abs(z[:, -1] - np.einsum("ni,i->n", design, solution))
        # Where most rows are at rest, as in a column of zeros, the others must still count.
        moving = np.abs(z[:, -1]) > 0
        cut = TRIM * np.median(errors[moving] if moving.any() else errors) + 1e-12
        kept, before = errors <= cut, kept
        if np.array_equal(kept, before):
            break
    return solution[:-1], kept


def _simplified(
    parents: dict[int, float], cost: Callable[[dict[int, float]], float]
) -> dict[int, float]:
    """With terms dropped and coefficients rounded wherever that costs next to nothing. Least
    squares only comes near the coefficients of an exact sum, whose residuals are then all alike."""

    def rounded(digits: int, keys: Array | list[int]) -> dict[int, float]:
        return parents | {k: float(f"{parents[k]:.{digits}g}") for k in keys}

    best = cost(parents)
    for trial in (rounded(digits, list(parents)) for digits in (6, 3, 2, 1)):
        if (own := cost(trial)) < best + 0.02:
            parents, best = trial, own
    for key in list(parents):
        for trial in (rounded(1, [key]), {k: c for k, c in parents.items() if k != key}):
            if (own := cost(trial)) < best + (0.02 if key in trial else 0.1):
                parents, best = trial, own
    return parents
