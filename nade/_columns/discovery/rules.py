"""Finds the rules that training rows keep exactly: orders, and columns that others fix."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from nade._columns.base import Column, fewest_rows, unseen_score
from nade._columns.discovery.bounds import OUTERMOST, ROOM
from nade._columns.discovery.regression import FEWEST_ROWS, MOST_COLUMNS_PAIRED, Relation, entropy
from nade._columns.kinds.labels import Categorical
from nade._columns.kinds.numbers import Number
from nade._columns.kinds.times import Time
from nade._networks.heads import LabelRule
from nade._utils.arrays import Doubles, Indices

# A rule that no more than this share of the rows break holds but for mistakes.
MISTAKES = 0.02

Order = tuple[int, int, float]  # (column, side, margin), as a Window has them by variable


def find_orders(numbers: Doubles, j: int, earlier: list[int], items: list[Column]) -> list[Order]:
    """Times keep any order that they have shown. A number keeps, on each side, the tightest order
    whose edge its rows come up to and that independent columns would often break."""
    column, found = items[j], []
    assert isinstance(column, Number)
    for other, lags in _lags(numbers, j, earlier, items):
        leader = items[other]
        assert isinstance(leader, Number)
        for side in (1, -1):
            if (least := (side * lags).min()) < 0:
                continue
            # A quarter of a step tells "after" from "not before", whatever the rounding.
            margin = min(column.step, leader.step) / 4 * (1 if least > 0 else -1)
            if isinstance(column, Time) or _is_edge(side * numbers[:, j], side * numbers[:, other]):
                found.append((float(np.mean(side * lags)), other, side, margin))
    if isinstance(column, Time):
        return [order[1:] for order in found]
    return [min(own)[1:] for side in (1, -1) if (own := [o for o in found if o[2] == side])]


def _is_edge(above: Doubles, below: Doubles) -> bool:
    both = ~np.isnan(above - below)
    lags = np.sort((above - below)[both])
    n_by_chance = np.searchsorted(np.sort(above[both]), below[both]).mean()
    return bool(n_by_chance >= FEWEST_ROWS and lags[0] <= ROOM * (lags[OUTERMOST] - lags[0]))


def find_lag(numbers: Doubles, j: int, earlier: list[int], items: list[Column]) -> Relation | None:
    """A time that follows another, but for mistakes, keeps its lag however little that saves: the
    lag has an edge at 0, and holds at any date."""
    column, found = items[j], []
    for other, lags in _lags(numbers, j, earlier, items) if isinstance(column, Time) else ():
        assert isinstance(column, Time)
        if min(np.mean(lags < 0), np.mean(lags > 0)) <= MISTAKES:
            gain = entropy(numbers[:, j], column.step) - entropy(lags, column.step)
            found.append(Relation({other: 1.0}, gain))
    return max((own for own in found if own.gain > 0), key=lambda own: own.gain, default=None)


def _lags(
    numbers: Doubles, j: int, earlier: list[int], items: list[Column]
) -> Iterator[tuple[int, Doubles]]:
    """Of a number behind each earlier one that counts the same thing"""
    column = items[j]
    for other in earlier:
        if isinstance(column, Number) and column.counts_as(items[other]):
            lags = numbers[:, j] - numbers[:, other]
            if len(lags := lags[~np.isnan(lags)]) >= FEWEST_ROWS:
                yield other, lags


def is_key(column: Column) -> bool:
    """Whether it has a list of values, by which another column could be looked up"""
    return column.n_variables == 1 and len(column.keys) > 1


def find_lookup(
    numbers: Doubles, values: Doubles, keys: list[int], items: list[Column]
) -> Relation | None:
    """For values that an earlier column fixes, or two of labels. ``numbers`` are ``only_keys``."""
    present = ~np.isnan(values)
    distinct, codes = np.unique(values[present], return_inverse=True)
    if len(distinct) * fewest_rows(len(numbers)) > len(codes) or len(codes) < FEWEST_ROWS:
        return None
    labels = [k for k in keys if not items[k].is_numeric]
    pairs = combinations(labels if len(labels) <= MOST_COLUMNS_PAIRED // 4 else (), 2)
    for parents in (
        *({k: 1.0} for k in keys),
        *({a: 1.0, b: float(items[a].n_outcomes)} for a, b in pairs),
    ):
        sums = sum(c * numbers[present, k] for k, c in parents.items())
        found, groups, sizes = np.unique(sums, return_inverse=True, return_counts=True)
        # The median of each group. An entry must not give away a handful of rows.
        entries = np.sort(groups * len(distinct) + codes)[np.cumsum(sizes) - (sizes + 1) // 2]
        entries %= len(distinct)
        common = (sizes >= max(fewest_rows(len(numbers)), 3)) & ~np.isnan(found)
        own = codes[common[groups]]
        n_varying = len(own) - np.bincount(own, minlength=1).max()
        n_broken = np.count_nonzero(own != entries[groups][common[groups]])
        if (
            n_varying >= FEWEST_ROWS
            and 2 * len(own) >= len(codes)
            and n_broken <= MISTAKES * n_varying
        ):
            table = tuple(found[common].tolist()), tuple(distinct[entries[common]].tolist())
            return Relation(parents, np.inf, 0.0, *table)
    return None


def find_label_rule(
    numbers: Doubles, j: int, keys: list[int], items: list[Column]
) -> LabelRule | None:
    """For a label that an earlier column fixes, or that fixes an earlier column, as a unit fixes
    its firm. ``numbers`` are ``only_keys``, and the rule's parent is a column's position."""
    column, found = items[j], []
    assert isinstance(column, Categorical)
    own = numbers[:, j]
    for k in keys:
        parent = numbers[:, k]
        both = ~np.isnan(own + parent)
        values = items[k].keys
        a, b = np.searchsorted(values, parent[both]), own[both].astype(np.intp)
        if not (_fixes(a, b) or _fixes(b, a)):
            continue
        pairs = np.unique(np.column_stack([a, b]), axis=0)
        used, starts = np.unique(pairs[:, 0], return_index=True)
        allowed = tuple(tuple(group.tolist()) for group in np.split(pairs[:, 1], starts[1:]))
        free = tuple(np.setdiff1d(column.outcomes.astype(np.intp), b).tolist())
        penalty = unseen_score(len(numbers), 1)
        rule = LabelRule(k, tuple(values[used].tolist()), allowed, free, penalty)
        nats_left = np.log([len(group) for group in allowed])[np.searchsorted(used, a)].mean()
        found.append((float(nats_left), k, rule))
    return min(found)[2] if found else None


def _fixes(keys: Indices, values: Indices) -> bool:
    """Whether each key has one value, in rows of which so many could have broken that"""
    if len(keys) < FEWEST_ROWS:
        return False
    table = np.zeros(keys.max() + 1, np.intp)
    table[keys] = values
    if (table[keys] != values).any():
        return False
    n_repeats = len(keys) - np.count_nonzero(np.bincount(keys))
    return bool(n_repeats * (1 - np.bincount(values).max() / len(values)) >= FEWEST_ROWS)


def only_keys(numbers: Doubles, items: list[Column]) -> Doubles:
    """With NaN for all but each column's keys"""
    pairs = zip(numbers.T, items, strict=True)
    return np.array([np.where(np.isin(x, column.keys), x, np.nan) for x, column in pairs]).T
