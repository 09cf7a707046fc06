"""Gives each column's head what the earlier columns say of it: a second part for a number's
residual from a sum, a product or a lookup; an order; or a rule for a label."""

import math
from dataclasses import replace
from functools import partial
from typing import TypeGuard

import numpy as np

from nade._columns.base import Column
from nade._columns.discovery.calendars import without_calendar
from nade._columns.discovery.grids import precision_of
from nade._columns.discovery.parts import fit_residual
from nade._columns.discovery.regression import (
    CLEARLY,
    FEWEST_ROWS,
    MOST_COLUMNS_PAIRED,
    Relation,
    find_product,
    find_sum,
    worthwhile,
)
from nade._columns.discovery.rules import (
    find_label_rule,
    find_lag,
    find_lookup,
    find_orders,
    is_key,
    only_keys,
)
from nade._columns.kinds.labels import Categorical
from nade._columns.kinds.numbers import Number
from nade._columns.kinds.times import DAY, Datetime, Time
from nade._columns.schema import Columns
from nade._networks.heads import Head, Softmax, Variables
from nade._networks.logistics import Logistics
from nade._utils.arrays import Array, Doubles, Indices

MOST_ROWS, MOST_COLUMNS = 8192, 256
# An exact sum's residual is as wide as so many of a term's floats, so that it can be integrated.
FEWEST_FLOATS = 32
# A time that stays this close to its place after another needs no calendar of its own.
CLOSE = DAY / 4


def relate(columns: Columns, numbers: Doubles, order: Indices) -> Columns:
    """``numbers`` has each column's last variable, for a fair sample of the rows."""
    items, turn = list(unrelated(columns).items), order.tolist()
    usable = [j for j in turn if _is_linear(items[j])]
    if len(numbers) < FEWEST_ROWS or len(usable) > MOST_COLUMNS:
        return replace(columns, items=tuple(items))
    keys = [j for j in turn if is_key(items[j])][:MOST_COLUMNS]
    given, known = numbers, only_keys(numbers, items)
    numbers = _without_sentinels(given, items)

    def before(j: int, among: list[int]) -> list[int]:
        earlier = set(turn[: turn.index(j)])
        return [k for k in among if k in earlier]

    numeric = {j: column for j in usable if _has_parts(column := items[j])}
    found = _relations(numbers, usable, numeric)
    for j in numeric:
        own = None if j in found else find_lag(numbers, j, before(j, usable), items)
        if j not in found or not _is_exact(found[j].residuals(numbers, j), numeric[j]):
            own = find_lookup(known, numbers[:, j], before(j, keys), items) or own
        found |= {j: own} if own else {}
    for j, relation in found.items():
        if isinstance(column := numeric[j], Datetime):
            lags = relation.residuals(numbers, j)
            if np.ptp(np.nanquantile(lags, [0.025, 0.975])) < CLOSE and column.calendar:
                items[j] = without_calendar(column, given[:, j])

    last_variables = np.cumsum([column.n_variables for column in items]) - 1
    for j in numeric:
        column = items[j]
        assert isinstance(column, Number)
        # An exact relation keeps any order that its terms imply, and follows them out of it.
        implied = j in found and not isinstance(column, Time)
        implied = implied and _is_exact(found[j].residuals(numbers, j), column)
        orders = [] if implied else find_orders(given, j, before(j, usable), items)
        heads = _own_heads(
            _ordered(
                column, tuple((int(last_variables[k]), side, margin) for k, side, margin in orders)
            )
        )
        if j in found:
            heads = _with_relation(column, heads, numbers, j, found[j], last_variables)
        items[j] = column.with_heads(heads)
    for j in keys:
        # A bit is left to the network, which learns a rule of two outcomes readily.
        if type(column := items[j]) is Categorical and (
            rule := find_label_rule(known, j, before(j, keys), items)
        ):
            rule = replace(rule, parent=int(last_variables[rule.parent]))
            items[j] = replace(column, scale=Softmax(column.n_outcomes, column.missing, rule))
    return replace(columns, items=tuple(items))


def _without_sentinels(numbers: Doubles, items: list[Column]) -> Doubles:
    """With NaN for an extreme time that a twentieth of the rows hold, among times that seldom
    repeat: such as 9999-12-31 for "still open", it follows nothing."""
    numbers = numbers.copy()
    for x in (x for x, column in zip(numbers.T, items, strict=True) if isinstance(column, Time)):
        values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
        for end in (0, -1) if len(values) >= FEWEST_ROWS else ():
            if counts[end] >= max(len(x) / 20, 8 * np.median(counts)):
                x[x == values[end]] = np.nan
    return numbers


def _is_exact(residuals: Doubles, column: Number) -> bool:
    residuals = residuals[~np.isnan(residuals)]
    return bool(np.median(np.abs(residuals - np.median(residuals))) < column.scale.resolution / 2)


def _has_parts(column: Column) -> TypeGuard[Number]:
    return isinstance(column, Number) and isinstance(column.scale, Logistics)


def _relations(
    numbers: Doubles, usable: list[int], numeric: dict[int, Number]
) -> dict[int, Relation]:
    found: dict[int, Relation] = {}
    plain = [j for j in usable if j in numeric and not isinstance(numeric[j], Time)]
    for j, column in numeric.items():
        own = find_sum(numbers, j, usable[: usable.index(j)], column)
        if j in plain and len(plain) <= MOST_COLUMNS_PAIRED:
            product = find_product(numbers, j, plain[: plain.index(j)], column)
            if product and (not own or product.gain > own.gain + CLEARLY):
                own = product
        found |= {j: own} if own else {}
    # A small term hardly shows in a regression on its total, so a total that comes before its
    # terms is regressed on them, and the relation is solved for the last.
    for j in numeric if len(usable) <= MOST_COLUMNS_PAIRED else ():
        free = [k for k in usable if k != j and k not in found]
        if j not in found and (relation := find_sum(numbers, j, free, numeric[j])):
            last = max([j, *relation.parents], key=usable.index)
            if last != j and last in numeric:
                solved = _solved({j: -1.0} | relation.parents, last)
                if own := worthwhile(numbers, last, numeric[last], solved):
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
    """A term that has no relation of its own gets that of a total, solved for it. A number that
    another must follow must precede it. Each holds only where the others are known first."""
    items = list(columns.items)
    numbers = _without_sentinels(columns.last_variables(rows[:MOST_ROWS]), items)
    last_variables = np.cumsum([column.n_variables for column in items]) - 1
    for j, total in enumerate(columns):
        if not _has_parts(total):
            continue
        parents = columns.sums.get(int(last_variables[j]), {})
        terms = {j: -1.0} | {int(columns.owners[variable]): c for variable, c in parents.items()}
        for k in list(terms)[1:]:
            term, solved = items[k], _solved(terms, k)
            if (
                _has_parts(term)
                and not term.equation(int(last_variables[k]))
                and (relation := worthwhile(numbers, k, term, solved))
            ):
                heads = _with_relation(term, _own_heads(term), numbers, k, relation, last_variables)
                items[k] = term.with_heads(heads)
        for variable, side, margin in total.window.orders:
            leader, order = items[columns.owners[variable]], (int(last_variables[j]), -side, margin)
            assert isinstance(leader, Number)
            items[columns.owners[variable]] = _ordered(leader, (*leader.window.orders, order))
    return replace(columns, items=tuple(items)).heads


def _ordered(column: Number, orders: tuple[tuple[int, int, float], ...]) -> Number:
    return column.with_heads(
        [replace(head, window=replace(head.window, orders=orders)) for head in _own_heads(column)]
    )


def unrelated(columns: Columns, which: list[int] | None = None) -> Columns:
    """Without the relations of these columns, or of all"""
    items = list(columns.items)
    for j in range(len(items)) if which is None else which:
        column = items[j]
        if _has_parts(column):
            heads = _own_heads(_ordered(column, ()))
            items[j] = column.with_heads([replace(head, parts=head.parts[:1]) for head in heads])
        elif isinstance(column, Categorical) and column.scale:
            items[j] = replace(column, scale=None)
    return replace(columns, items=tuple(items))


def _own_heads(column: Number) -> list[Logistics]:
    return [*getattr(column, "calendar", ()), column.scale]


def _is_linear(column: Column) -> bool:
    """Whether its variable is a linear function of its value, as that of evenly spaced labels is"""
    labels = column.labels
    if column.is_numeric or column.missing or not 2 <= len(labels) <= 64:
        return column.is_numeric
    return not any(isinstance(x, str) for x in labels) and len(set(np.diff(labels))) == 1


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
    residuals = relation.residuals(numbers, j)
    kept = ~np.isnan(residuals)
    values, weights = numbers[kept, j], np.ones(np.count_nonzero(kept))
    variables, shifts = column.variables_of(values), values - residuals[kept]
    terms = (
        [shifts]
        if relation.factor or relation.keys
        else [c * numbers[kept, k] for k, c in relation.parents.items()]
    )
    largest = np.quantile(np.abs(terms), 0.99, axis=1).max()
    noise = max(float(np.median(precision_of(values))), FEWEST_FLOATS * float(np.spacing(largest)))
    # The odds on the relation start at what it saves or, if it is exact, at how seldom it fails.
    off = np.abs(residuals[kept] - np.median(residuals[kept])) > max(0.75 * column.step, noise)
    odds = max(math.exp(np.clip(relation.gain, 1.6, 7)), len(off) / (np.count_nonzero(off) + 1))
    related = []
    for k, head in enumerate(heads):
        step, is_last = head.window.step, k == len(heads) - 1
        own = residuals[kept]
        if not is_last:
            own = variables[:, k + 1] - shifts - (step - heads[k + 1].window.step) / 2
        part = fit_residual(own, weights, step, noise, is_last and bool(step or relation.keys))
        part = replace(
            part,
            parents=parents,
            shares=tuple(float(odds * share) for share in part.shares),
            factor=relation.factor,
            keys=relation.keys,
            entries=relation.entries,
        )
        missing_odds = head.gap_share / (1 - head.gap_share) * (1 + odds)
        # A bin wider than the step would blur the relation.
        head = replace(head, resolution=step or head.resolution, exact=not off.any())
        related.append(
            replace(
                head,
                parts=(head.parts[0], part),
                gap_share=float(missing_odds / (1 + missing_odds)),
            )
        )
    return related
