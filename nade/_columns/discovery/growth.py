"""Fitted columns that later rows have outgrown, and what a network can keep of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nade._columns.base import Column, Survey, unseen_score
from nade._columns.discovery.inference import column_of, sample_of
from nade._columns.discovery.numbers import refitted
from nade._columns.discovery.relations import relate
from nade._columns.kinds.labels import Categorical, rare_labels
from nade._columns.kinds.numbers import Number
from nade._columns.schema import Columns
from nade._data.dtypes import is_labelled
from nade._data.tables import Table
from nade._data.values import OTHER, from_list, missing_in
from nade._utils.arrays import Array, Doubles, Indices

# A column has left its scale if this share of it, and more than two values, would not be drawn.
OUTSIDE = 0.003
# A stream counts the rows of at most this many rare texts in a column, until they earn a label.
MOST_WAITING = 4096


class Growth(NamedTuple):
    columns: Columns
    numbers: Doubles  # the last variables of the remembered rows and then of some new ones
    waiting: Mapping[int, Counter[Any]]  # by column


def has_strayed(column: Number, present: Doubles) -> bool:
    return column.count_strays(present) > max(2, OUTSIDE * len(present))


def grown(before: Growth, table: Table, kinds: list[str], order: Indices, n_rows: float) -> Growth:
    """With room for the table's new labels and missing values. Where no rows are remembered, the
    table stands for all, so a scale that it has left is fitted afresh too.

    ``kinds`` are the requested ones, and ``n_rows`` counts the table's rows and all before them.
    """
    old, numbers, waiting = before.columns, before.numbers, dict(before.waiting)
    changed: dict[int, Column] = {}
    new: Column
    for j in old.modelled:
        column, values = old.items[j], old.items[j].read(table, j)
        if isinstance(column, Number):
            new = _number(column, values, numbers[:, j], n_rows)
        elif isinstance(column, Categorical) and kinds[j] != "binary":
            survey = Survey(column.name, table.dtype(j), values, np.empty(0), 0, round(n_rows))
            waiting[j] = waiting.get(j, Counter()).copy()
            new = _labels(column, survey._replace(declared=kinds[j] != "auto"), waiting[j])
        else:
            continue
        changed |= {} if new is column else {j: new}
    if not changed:
        return Growth(old, numbers, waiting)
    numbers = numbers.copy()
    for j, new in changed.items() if len(numbers) else ():
        if not (column := old.items[j]).is_numeric:
            numbers[:, j] = new.encode(column.decode(numbers[:, [j]]))[0][:, -1]
    unrelated = replace(old, items=tuple(changed.get(j, c) for j, c in enumerate(old)))
    numbers = np.vstack([numbers, sample_of(unrelated, table)])
    return Growth(with_columns(old, changed, numbers, order), numbers, waiting)


def _number(column: Number, values: Array, remembered: Doubles, n_rows: float) -> Number:
    numbers = column.numbers(values)
    missing = np.isnan(numbers)
    if missing.any() and not column.missing:
        numbers = np.concatenate([remembered, numbers, column.bounds * int(missing.all())])
        return refitted(replace(column, missing=True), numbers, n_rows)
    if not len(remembered) and has_strayed(column, numbers[~missing]):
        return refitted(column, numbers, n_rows)
    return column


def _labels(column: Categorical, survey: Survey, waiting: Counter[Any]) -> Column:
    """``survey.distinct`` has the new rows' values, one for each. Updates ``waiting``."""
    values, own = survey.distinct, column.labels[: len(column.labels) - column.pooled]
    missing, odd = missing_in(values), np.ones(len(values), bool)
    if column.labels:
        codes, odd = column.encode(values)
        odd |= column.pooled & (codes[:, 0] == len(own))
    new, has_missing = values[odd & ~missing].tolist(), column.missing or bool(missing.any())
    if not new and has_missing == column.missing:
        return column
    is_text = column.pooled or any(isinstance(label, str) for label in (*own, *new))
    if not (is_text or survey.declared or is_labelled(column.dtype) or is_labelled(survey.dtype)):
        # A flag, a constant or an empty column may turn out to hold numbers or times.
        cells = from_list([*own, *values.tolist()], column.name) if own else values
        found = column_of(survey, cells, n_more_missing=int(column.missing))
        if not isinstance(found, Categorical):
            return found

    waiting.update(new)
    candidates = np.fromiter(waiting, object, len(waiting))
    counts = np.array(list(waiting.values()), float)
    rare = rare_labels(survey._replace(distinct=candidates, counts=counts, dtype=column.dtype))
    earned = [x for x in candidates[~rare].tolist() if not (column.pooled and x == OTHER)]
    for label in (*earned, *(x for x, _ in waiting.most_common()[MOST_WAITING:])):
        del waiting[label]
    pooled = column.pooled or bool(rare.any())
    if not earned and (pooled, has_missing) == (column.pooled, column.missing):
        return column
    whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in earned)
    listed = {*own, *whole} - ({OTHER} if pooled else set())
    labels = (*sorted(listed, key=lambda x: (isinstance(x, str), x)), *[OTHER] * pooled)
    typical = labels.index(column.labels[int(column.typical)]) if column.labels else 0
    dtype, score = column.dtype if own else survey.dtype, unseen_score(survey.n_rows, len(labels))
    return Categorical(column.name, dtype, labels, has_missing, typical, score, pooled=pooled)


def with_columns(
    old: Columns, changed: Mapping[int, Column], numbers: Doubles, order: Indices
) -> Columns:
    """A relation is found again, from these last variables, only where it involves the changed
    columns or its variables have moved."""
    columns = replace(old, items=tuple(changed.get(j, column) for j, column in enumerate(old)))
    involved = {k for j, others in enumerate(old.needs) if others for k in (j, *others)}
    if involved.isdisjoint(changed) and not any(c.is_numeric for c in changed.values()):
        return columns
    related = relate(columns, numbers, order)
    stale = [
        j
        for j in range(len(old))
        if j in changed
        or not changed.keys().isdisjoint(old.needs[j] + related.needs[j])
        or (old.needs[j] and related.places != old.places)
        or related.items[j].n_variables != old.items[j].n_variables
    ]
    items = ((related if j in stale else old).items[j] for j in range(len(old)))
    return replace(old, items=tuple(items))


def inheritance(old: Columns, new: Columns) -> tuple[dict[int, int], dict[int, list[int]]]:
    """The old variable of each new one whose weights still hold, and the outcomes that are new
    among those"""
    kept: dict[int, int] = {}
    new_labels = {}
    for was, now, source, place in zip(old, new, old.places, new.places, strict=True):
        if type(was) is type(now) is Categorical and was.labels and {*was.labels} <= {*now.labels}:
            known = set(was.labels)
            added = [k for k, label in enumerate(now.labels) if label not in known]
            new_labels[place.start] = added + [len(now.labels)] * (now.missing > was.missing)
        elif was != now:
            continue
        kept |= {place.start + k: source.start + k for k in range(now.n_variables)}
    return kept, new_labels
