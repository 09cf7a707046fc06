"""What ``given`` may say of a column: a value, a set of values, or a range."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._columns.base import Column
from nade._columns.numbers import Number
from nade._columns.schema import Columns
from nade._core.heads import Role
from nade._inference.branches import Branch, alternatives
from nade._networks.heads import cell_dtype
from nade._networks.protocol import Evidence
from nade._utils.arrays import Doubles


@dataclass(frozen=True)
class Between:
    """A range of numbers or times, both ends included, to pass in ``given``.

    Parameters
    ----------
    low, high : number, time or None
        None is an open end.
    """

    low: Any = None
    high: Any = None


def evidence_of(columns: Columns, given: Mapping[Any, Any]) -> tuple[Evidence, list[Branch]]:
    """Of one row. Thresholded columns are given as they are sampled: as 0 or 1."""
    rows = np.zeros((1, len(columns.owners)), cell_dtype(columns.heads))
    roles, limits, branches = np.full(rows.shape, Role.FREE, np.uint8), None, []
    for key, condition in given.items():
        j = columns.position(key)
        column, place = columns.items[j], columns.places[j]
        if not column.n_cells:
            raise ValueError(f"Cannot condition on column {column.name!r}, which is ignored.")
        if isinstance(condition, Between) and isinstance(column, Number):
            limits = np.tile([-np.inf, np.inf], (*rows.shape, 1)) if limits is None else limits
            roles[0, place], limits[0, place] = Role.PRESENT, _limits(column, condition)
        elif len(cells := _cells(column, condition)) == 1:
            roles[0, place], rows[0, place] = Role.KNOWN, cells[0]
        else:
            branches.append(alternatives(1, place, cells))
    return Evidence(rows, roles, limits), branches


def _limits(column: Number, condition: Between) -> Doubles:
    limits = column.limits(*column.range_of(condition.low, condition.high))
    if limits is None or (not column.step and limits[-1, 0] == limits[-1, 1]):
        raise ValueError(
            f"Cannot condition column {column.name!r} on {condition}, in which it has no "
            f"probability. In training it was {column.summary}."
        )
    return limits


def _cells(column: Column, condition: Any) -> Doubles:
    """(alternatives, cells)"""
    if isinstance(condition, Between):
        if any(isinstance(label, str) for label in column.labels):
            raise ValueError(f"Column {column.name!r} holds text, so give it a set, not a range.")
        low, high = condition.low, condition.high
        options = [
            x for x in column.labels if (low is None or x >= low) and (high is None or x <= high)
        ]
    else:
        is_array = isinstance(condition, np.ndarray) and condition.ndim > 0
        several = is_array or isinstance(condition, Set | list | range)
        options = list(condition) if several else [condition]
    if not options:
        raise ValueError(f"Cannot condition column {column.name!r} on {condition}: no value fits.")
    found = []
    for value in options:
        cells, unseen = column.encode(column.one_value(value))
        if unseen[0] or column.forbids(cells)[0]:
            raise ValueError(
                f"Cannot condition column {column.name!r} on {value!r}, which it never held in "
                "training."
            )
        found.append(cells[0])
    return np.unique(found, axis=0)  # sorted, as a set's own order changes from run to run
