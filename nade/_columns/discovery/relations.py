"""Finds the columns that are close to a weighted sum of earlier ones, and the times that always
follow others. Such a column's head gets a second part, for its residual."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeGuard

import numpy as np

from nade._columns.base import Column
from nade._columns.discovery.grids import precision_of
from nade._columns.discovery.parts import fit_residual
from nade._columns.kinds.numbers import Number
from nade._columns.kinds.times import DAY, Datetime, Time
from nade._columns.schema import Columns
from nade._networks.heads import Head, Logistics, Variables, Window
from nade._utils.arrays import Array, Doubles, Indices, Mask

FEWEST_ROWS, MOST_ROWS, MOST_COLUMNS, MOST_PARENTS = 30, 8192, 256, 32
MOST_COLUMNS_BOTH_WAYS = 48
# A relation must save this many nats a row. A network learns looser ones by itself.
GAIN = 1.5
# A least-squares fit is followed up if it leaves less than this share of the variance.
PROMISING = 0.4
# A robust fit keeps the rows within this many median residuals.
TRIM, TRIM_ROUNDS = 3, 6
# A resistant fit rests on this share of the rows, and replaces a robust one if it saves these nats.
CORE, CORE_ROUNDS, CLEARLY = 0.6, 8, 0.5
NEIGHBOURS = 16
# An exact sum's residual is as wide as so many of a term's floats, so that it can be integrated.
FEWEST_FLOATS = 32
# A time that precedes another in no more than this share of the rows follows it but for mistakes.
MISTAKES = 0.02
# A time that stays this close to its place after another needs no calendar of its own.
CLOSE = DAY / 4


class Relation(NamedTuple):
    parents: dict[int, float]  # coefficients, by column
    gain: float


def relate(columns: Columns, numbers: Doubles, order: Indices) -> Columns:
    """``numbers`` has each column's last variable, for a fair sample of the rows."""
    items = list(unrelated(columns).items)
    usable = [j for j in order.tolist() if _is_linear(items[j])]
    if len(numbers) < FEWEST_ROWS or len(usable) > MOST_COLUMNS:
        return replace(columns, items=tuple(items))
    numeric = {j: column for j in usable if _has_parts(column := items[j])}
    found = _relations(numbers, usable, numeric)
    for j in numeric.keys() - found.keys():
        if lag := _usual_lag(numbers, j, usable[: usable.index(j)], items):
            found[j] = lag
    for j, relation in found.items():
        if isinstance(column := numeric[j], Datetime):
            lags = _residuals(numbers, j, relation.parents)
            if np.ptp(np.nanquantile(lags, [0.025, 0.975])) < CLOSE:
                items[j] = column.without_calendar(numbers[:, j])
    last_variables = np.cumsum([column.n_variables for column in items]) - 1
    for j in reversed(numeric):
        column = items[j]
        assert isinstance(column, Number)
        orders = _orders(numbers, j, usable[: usable.index(j)], items)
        variables = tuple(
            (int(last_variables[other]), side, margin) for other, side, margin in orders
        )
        heads = _own_heads(_ordered(column, variables))
        if j in found:
            heads = _with_relation(column, heads, numbers, j, found[j], last_variables)
        items[j] = column.with_heads(heads)
        for other, side, margin in orders:
            items[other] = _leaving_room(items[other], column.window, side, margin)
    return replace(columns, items=tuple(items))


def _has_parts(column: Column) -> TypeGuard[Number]:
    return isinstance(column, Number) and isinstance(column.scale, Logistics)


def _relations(
    numbers: Doubles, usable: list[int], numeric: dict[int, Number]
) -> dict[int, Relation]:
    def searched(j: int, among: list[int]) -> Relation | None:
        return _search(numbers, j, among, numeric[j]) if among else None

    found = {j: own for j in numeric if (own := searched(j, usable[: usable.index(j)]))}
    # A small term hardly shows in a regression on its total, so a total that comes before its
    # terms is regressed on them, and the relation is solved for the last.
    for j in numeric if len(usable) <= MOST_COLUMNS_BOTH_WAYS else ():
        free = [k for k in usable if k != j and k not in found]
        if j not in found and (relation := searched(j, free)):
            last = max([j, *relation.parents], key=usable.index)
            if last != j and last in numeric:
                solved = _solved({j: -1.0} | relation.parents, last)
                if own := _worthwhile(numbers, last, numeric[last], solved):
                    found[last] = own
    return found


def _solved(terms: dict[int, float], j: int) -> dict[int, float]:
    """Column j's parents, from the coefficients of a sum that is near a constant"""
    return {k: -c / terms[j] for k, c in terms.items() if k != j}


def variables_of(columns: Columns, order: Indices) -> Variables:
    return columns.variables(order)._replace(
        arranged=lambda order: columns.variable_order(columns.in_turn(order)),
        both_ways=partial(_both_ways, columns),
    )


def _both_ways(columns: Columns, rows: Array) -> dict[int, Head]:
    """A term that has no relation of its own gets that of a total, solved for it. A time that
    another must follow must precede it. Each holds only where the others are known first."""
    numbers, items = columns.last_variables(rows[:MOST_ROWS]), list(columns.items)
    last_variables = np.cumsum([column.n_variables for column in items]) - 1
    for j, total in enumerate(columns):
        if not _has_parts(total):
            continue
        parents = total.relation[0] if total.relation else ()
        terms = {j: -1.0} | {int(columns.owners[variable]): c for variable, c in parents}
        for k in list(terms)[1:]:
            term, solved = items[k], _solved(terms, k)
            if (
                _has_parts(term)
                and not term.relation
                and np.isfinite(_residuals(numbers, k, solved)).sum() >= FEWEST_ROWS
                and (relation := _worthwhile(numbers, k, term, solved))
            ):
                heads = _with_relation(term, _own_heads(term), numbers, k, relation, last_variables)
                items[k] = term.with_heads(heads)
        for variable, side, margin in total.window.orders:
            leader, order = items[columns.owners[variable]], (int(last_variables[j]), -side, margin)
            assert isinstance(leader, Number)
            items[columns.owners[variable]] = _ordered(leader, (*leader.window.orders, order))
            items[j] = _leaving_room(items[j], leader.window, -side, margin)
    return replace(columns, items=tuple(items)).heads


def _ordered(column: Number, orders: tuple[tuple[int, int, float], ...]) -> Number:
    return column.with_heads(
        [replace(head, window=replace(head.window, orders=orders)) for head in _own_heads(column)]
    )


def _leaving_room(leader: Column, follower: Window, side: int, margin: float) -> Number:
    """A time stops where the one that must lie beyond it still has a value left."""
    assert isinstance(leader, Number)
    low, high = leader.window.low, leader.window.high
    if side > 0:
        high = min(high, max(leader.window.floor(follower.high - margin), leader.bounds[1]))
    else:
        low = max(low, min(leader.window.ceiling(follower.low + margin), leader.bounds[0]))
    heads = []
    for head in reversed(_own_heads(leader)):
        low, high = (float(head.window.floor(end)) for end in (low, high))
        heads.append(replace(head, window=replace(head.window, low=low, high=high)))
    return leader.with_heads(heads[::-1])


def unrelated(columns: Columns, which: list[int] | None = None) -> Columns:
    """Without the relations of these columns, or of all"""
    items = list(columns.items)
    for j in range(len(items)) if which is None else which:
        column = items[j]
        if _has_parts(column):
            heads = _own_heads(_ordered(column, ()))
            items[j] = column.with_heads([replace(head, parts=head.parts[:1]) for head in heads])
    return replace(columns, items=tuple(items))


def _own_heads(column: Number) -> list[Logistics]:
    return [*getattr(column, "calendar", ()), column.scale]


def _is_linear(column: Column) -> bool:
    """Whether its variable is a linear function of its value, as that of evenly spaced labels is"""
    labels = column.labels
    if column.is_numeric or column.missing or not 2 <= len(labels) <= 64:
        return column.is_numeric
    return not any(isinstance(x, str) for x in labels) and len(set(np.diff(labels))) == 1


def _residuals(numbers: Doubles, j: int, parents: dict[int, float]) -> Doubles:
    """Summed in the core's order, so that they carry the same rounding"""
    shift = np.zeros(len(numbers))
    for parent, coefficient in parents.items():
        shift += coefficient * numbers[:, parent]
    residuals: Doubles = numbers[:, j] - shift
    return residuals


def _entropy(values: Doubles, resolution: float) -> float:
    """From the share of the values in a window around each. Ties are as wide as the resolution."""
    x = np.sort(values[~np.isnan(values)])
    index = np.arange(len(x))
    low, high = (x[np.clip(index + side * NEIGHBOURS // 2, 0, len(x) - 1)] for side in (-1, 1))
    low, high = low - resolution / 2, high + resolution / 2
    inside = np.searchsorted(x, high, "right") - np.searchsorted(x, low)
    return float(np.mean(np.log(np.maximum(high - low, resolution) * len(x) / inside)))


def _search(numbers: Doubles, j: int, earlier: list[int], column: Number) -> Relation | None:
    sample = numbers[~np.isnan(numbers[:, j])][:2048, [*earlier, j]]
    whole = ~np.isnan(sample).any(axis=1)
    if whole.sum() >= max(len(sample) / 4, FEWEST_ROWS):
        sample = sample[whole]
    if len(sample) < FEWEST_ROWS:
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
        return _worthwhile(numbers, j, column, parents)

    best = fitted(np.ones(len(z), bool), _terms(z, known))
    if len(earlier) < min(MOST_COLUMNS_BOTH_WAYS, CORE * len(z) / 8):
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
    for _ in range(CORE_ROUNDS):
        kept = errors <= np.quantile(errors, CORE)
        gram = np.einsum("ni,nj->ij", design[kept], design[kept])
        solution = np.linalg.lstsq(gram, np.einsum("ni,n->i", design[kept], z[kept, -1]))[0]
        errors = np.abs(z[:, -1] - np.einsum("ni,i->n", design, solution))
    core: Mask = errors <= TRIM * np.quantile(errors, CORE) + 1e-9
    return core


def _worthwhile(
    numbers: Doubles, j: int, column: Number, parents: dict[int, float]
) -> Relation | None:
    values = numbers[~np.isnan(numbers[:, j]), j]
    resolution = column.step or float(np.median(precision_of(values)))

    def cost(parents: dict[int, float]) -> float:
        return _entropy(_residuals(numbers[:2048], j, parents), resolution) if parents else math.inf

    parents = _simplified(parents, cost)
    gain = _entropy(values[:2048], resolution) - cost(parents)
    return Relation(parents, gain) if gain > GAIN else None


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
        kept = errors <= TRIM * np.median(errors[moving] if moving.any() else errors) + 1e-12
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


def _orders(
    numbers: Doubles, j: int, earlier: list[int], items: list[Column]
) -> tuple[tuple[int, int, float], ...]:
    """(column, side, margin), as a Window has them by variable"""
    return tuple(
        (other, side, float(least > 0))
        for other, lags in _lags(numbers, j, earlier, items)
        for side in (1, -1)
        if (least := (side * lags).min()) >= 0
    )


def _usual_lag(
    numbers: Doubles, j: int, earlier: list[int], items: list[Column]
) -> Relation | None:
    """Where a few mistakes rule out an order, the lag has an edge at 0, which a residual keeps
    however little it saves."""
    column, found = items[j], []
    for other, lags in _lags(numbers, j, earlier, items):
        assert isinstance(column, Time)
        if 0 < min(np.mean(lags < 0), np.mean(lags > 0)) <= MISTAKES:
            gain = _entropy(numbers[:, j], column.step) - _entropy(lags, column.step)
            found.append(Relation({other: 1.0}, gain))
    return max((own for own in found if own.gain > 0), key=lambda own: own.gain, default=None)


def _lags(
    numbers: Doubles, j: int, earlier: list[int], items: list[Column]
) -> Iterator[tuple[int, Doubles]]:
    """Of a time behind each earlier one whose numbers count the same thing"""
    column = items[j]
    for other in earlier:
        if isinstance(column, Time) and column.counts_as(items[other]):
            lags = numbers[:, j] - numbers[:, other]
            if len(lags := lags[~np.isnan(lags)]) >= FEWEST_ROWS:
                yield other, lags


def _with_relation(
    column: Number,
    heads: list[Logistics],
    numbers: Doubles,
    j: int,
    relation: Relation,
    last_variables: Array,
) -> list[Logistics]:
    """A coarser variable follows the same relation: its bin holds the finer bins of its period."""
    parents = tuple((int(last_variables[k]), c) for k, c in relation.parents.items())
    residuals = _residuals(numbers, j, relation.parents)
    kept = ~np.isnan(residuals)
    values, weights = numbers[kept, j], np.ones(np.count_nonzero(kept))
    variables, shifts = column.variables_of(values), values - residuals[kept]
    largest = max(
        np.quantile(np.abs(c * numbers[kept, k]), 0.99) for k, c in relation.parents.items()
    )
    noise = max(float(np.median(precision_of(values))), FEWEST_FLOATS * float(np.spacing(largest)))
    odds = 1 / np.clip(math.exp(-relation.gain), 1e-3, 0.2)
    related = []
    for k, head in enumerate(heads):
        step, is_last = head.window.step, k == len(heads) - 1
        own = residuals[kept]
        if not is_last:
            own = variables[:, k + 1] - shifts - (step - heads[k + 1].window.step) / 2
        part = fit_residual(own, weights, step, noise, parents, is_last)
        part = replace(part, shares=tuple(float(odds * share) for share in part.shares))
        missing_odds = head.gap_share / (1 - head.gap_share) * (1 + odds)
        related.append(
            replace(
                head,
                parts=(head.parts[0], part),
                gap_share=float(missing_odds / (1 + missing_odds)),
            )
        )
    return related
