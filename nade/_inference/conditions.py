"""What ``given`` may say of a column: a value, a set of values, or a range."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from typing import Any, SupportsFloat

import numpy as np

from nade._columns.base import Column
from nade._columns.kinds.labels import Categorical
from nade._columns.kinds.numbers import Number
from nade._columns.schema import Columns
from nade._core.heads import Role
from nade._data.values import from_list
from nade._inference.branches import Branch, alternatives
from nade._networks.heads import variable_dtype
from nade._networks.protocol import Evidence
from nade._utils.arrays import Array, Doubles


@dataclass(frozen=True)
class Between:
    """A range of numbers or times, both ends included, to pass in ``given``.

    Parameters
    ----------
    low, high : number, time or None
        None is an open end.

    See Also
    --------
    NADE.sample : Draws rows that meet conditions.

    Examples
    --------
    >>> import numpy as np, nade
    >>> model = nade.NADE(4, random_state=0).fit(np.random.default_rng(0).normal(size=(200, 1)))
    >>> rows = model.sample(100, random_state=0, given={0: nade.Between(1, None)})
    >>> print(rows.min() >= 1)
    True
    """

    low: Any = None
    high: Any = None


def require_context(columns: Columns, held: Collection[int]) -> None:
    if absent := [columns.names[j] for j in columns.context if j not in held]:
        raise ValueError(
            f"The model cannot draw its context, and given= lacks {absent[:5]}. Pass a value for "
            "each such column, or a frame of them, with None for one that is not known."
        )


def context_of(
    columns: Columns, given: Mapping[Any, Any], n_rows: int
) -> tuple[dict[int, Array], dict[Any, Any]]:
    """The values of each column of the context, one or one for each row, and the rest of given"""
    context, rest = {}, {}
    for key, value in given.items():
        if (j := columns.position(key)) not in columns.context:
            rest[key] = value
            continue
        column = columns.items[j]
        if isinstance(value, Between | Set | Mapping) or j in context:
            raise ValueError(
                f"Column {column.name!r} is context, so given= must have one value for it, or a "
                f"list with one for each row; got {value!r}."
            )
        cells = list(value) if _is_several(value) else [value]
        n_rows = len(cells) if n_rows == 1 and cells else n_rows
        if len(cells) not in (1, n_rows):
            raise ValueError(
                f"given has {len(cells)} values for column {column.name!r}, but {n_rows} rows are "
                "to be drawn."
            )
        single = column.one_value(cells[0]) if len(cells) == 1 else None
        context[j] = from_list(cells, column.name) if single is None else single
    require_context(columns, context)
    return context, rest


def impose_context(
    columns: Columns, context: Mapping[int, Array], evidence: Evidence, on_unknown: str | None
) -> None:
    """In place. A value that training never showed is left FREE, to be summed out."""
    for j, values in context.items():
        column, place = columns.items[j], columns.places[j]
        variables, unseen = column.encode(values)
        if (odd := unseen | (column.forbids(variables) & bool(on_unknown))).any():
            columns.vet_unseen(column, values[odd], on_unknown)
        evidence.rows[:, place] = variables
        evidence.roles[:, place] = np.where(unseen, Role.FREE, Role.KNOWN)[:, None]


def _is_several(value: Any) -> bool:
    """Whether a condition lists several values. A tuple does not: it might be meant as a range, and
    can be a label."""
    listed = isinstance(value, Collection) and not isinstance(value, str | tuple)
    return listed and getattr(value, "ndim", 1) != 0


def evidence_of(columns: Columns, given: Mapping[Any, Any]) -> tuple[Evidence, list[Branch]]:
    """Of one row. Thresholded columns are given as they are sampled: as 0 or 1."""
    rows = np.zeros((1, len(columns.owners)), variable_dtype(columns.heads))
    roles, limits, branches = np.full(rows.shape, Role.FREE, np.uint8), None, []
    # The least and the greatest of each given column's last variable
    ranges: dict[int, Doubles] = {}
    for key, condition in given.items():
        j = columns.position(key)
        column, place = columns.items[j], columns.places[j]
        if not column.n_variables:
            raise ValueError(f"Cannot condition on column {column.name!r}, which is not modelled.")
        if j in ranges:
            raise ValueError(f"given has two conditions for column {column.name!r}.")
        if isinstance(condition, Between) and isinstance(column, Number):
            limits = np.tile([-np.inf, np.inf], (*rows.shape, 1)) if limits is None else limits
            roles[0, place], limits[0, place] = Role.PRESENT, _limits(column, condition)
            ranges[j] = limits[0, place.stop - 1]
            continue
        variables = _variables(column, condition)
        ranges[j] = np.array([variables[:, -1].min(), variables[:, -1].max()])
        if len(variables) == 1:
            roles[0, place], rows[0, place] = Role.KNOWN, variables[0]
        else:
            branches.append(alternatives(1, place, variables))
    _check_orders(columns, ranges, roles[0])
    return Evidence(rows, roles, limits), branches


def is_pooled(column: Column) -> bool:
    return isinstance(column, Categorical) and column.pooled


def rare_options(column: Column, condition: Any) -> Array:
    """The labels in a condition that share the outcome of rare and new ones"""
    if not is_pooled(column):
        return np.empty(0, object)
    options = sorted(condition, key=repr) if _is_several(condition) else [condition]
    values = np.concatenate([column.one_value(value).astype(object) for value in options])
    rare: Array = values[column.encode(values)[0][:, 0] == len(column.labels) - 1]
    return rare


def _check_orders(columns: Columns, ranges: dict[int, Doubles], roles: Array) -> None:
    """A given value may be out of order, but none is drawn so from a range."""
    for j, own in ranges.items():
        column = columns.items[j]
        if not isinstance(column, Number) or roles[columns.places[j].start] != Role.PRESENT:
            continue
        for variable, side, margin in column.window.orders:
            k = int(columns.owners[variable])
            if k in ranges and (side * own).max() - (side * ranges[k]).min() < margin:
                first, last = (columns.names[each] for each in (k, j)[::side])
                raise ValueError(
                    f"The conditions on columns {first!r} and {last!r} cannot both be met, as "
                    f"{last!r} always followed {first!r} in training."
                )


def _limits(column: Number, condition: Between) -> Doubles:
    limits = column.limits(*column.range_of(condition.low, condition.high))
    if limits is None or not (column.step or np.ptp(limits) or limits[0, 0] in column.scale.atoms):
        raise ValueError(
            f"Cannot condition column {column.name!r} on {condition}, in which it has no "
            f"probability. In training it was {column.summary}."
        )
    return limits


def _variables(column: Column, condition: Any) -> Doubles:
    """(alternatives, variables)"""
    if isinstance(condition, Between):
        if any(isinstance(label, str) for label in column.labels):
            raise ValueError(f"Column {column.name!r} holds text, so give it a set, not a range.")
        low, high = condition.low, condition.high
        if not all(isinstance(end, SupportsFloat | None) for end in (low, high)):
            raise ValueError(f"Column {column.name!r} holds numbers, but {condition} does not.")
        options = [
            x for x in column.labels if (low is None or x >= low) and (high is None or x <= high)
        ]
    else:
        options = list(condition) if _is_several(condition) else [condition]
    if not options:
        raise ValueError(f"Cannot condition column {column.name!r} on {condition}: no value fits.")
    found = []
    for value in options:
        try:
            variables, unseen = column.encode(column.one_value(value))
        except TypeError:
            raise ValueError(
                f"Cannot condition column {column.name!r} on {condition!r}. Give it a value, a set "
                "of values, or one nade.Between(low, high)."
            ) from None
        if unseen[0] or column.forbids(variables, adapting=True)[0]:
            raise ValueError(
                f"Cannot condition column {column.name!r} on {value!r}, which it never held in "
                "training."
            )
        found.append(variables[0])
    return np.unique(found, axis=0)  # sorted, as a set's own order changes from run to run
