"""Decides each column's kind from its training values, by the rule in docs/tables.md."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nade._columns.base import Column, Survey, fewest_rows, refuse_infinity
from nade._columns.discovery.counting import count
from nade._columns.discovery.numbers import infer_number
from nade._columns.discovery.parts import FEW_VALUES
from nade._columns.discovery.relations import MOST_ROWS, relate, unrelated
from nade._columns.kinds.bits import threshold
from nade._columns.kinds.ignored import Ignored
from nade._columns.kinds.keys import Key
from nade._columns.kinds.labels import Binary, Categorical, are_whole, rare_labels
from nade._columns.kinds.numbers import Integer, Number, Real
from nade._columns.kinds.times import Datetime, Duration
from nade._columns.schema import Columns
from nade._core.bits import as_bits
from nade._data.dtypes import is_labelled, numpy_dtype
from nade._data.matching import position_of
from nade._data.misread import check_reading
from nade._data.tables import Table
from nade._data.text_checks import complaint
from nade._data.values import missing_in
from nade._utils.arrays import Array, Doubles
from nade._utils.memory import check_memory
from nade._utils.options import check_choice
from nade._utils.warnings import warn_user

KINDS: dict[str, type[Column]] = {
    cls.kind: cls for cls in (Binary, Categorical, Integer, Real, Datetime, Duration, Ignored, Key)
}
# Text is an identifier if it has more than 20 different values, in this share of its cells.
IDENTIFIER_SHARE = 0.8
COLUMN_BYTES, MOST_LEVELS = 1000, 2**16


def infer_columns(
    table: Table,
    wanted: Any = "auto",
    binarize: float | None = None,
    bounds: Any = None,
    ordering: Any = "auto",
    pooled: bool = False,
) -> Columns:
    """``wanted`` is the ``columns`` option. ``pooled`` columns, such as pixels, are all alike.
    Structure counts rows, never their weights: a heavy row is no evidence of a point mass."""
    if isinstance(wanted, Columns):
        wanted.check_options(binarize, bounds, "columns=")
        columns = wanted.in_form_of(table)
        if isinstance(ordering, str):
            return columns
        return unrelated(columns, columns.out_of_turn(columns.order(ordering)))
    check_memory(
        COLUMN_BYTES * table.n_columns, f"A model of {table.n_columns:,} columns", "Drop some"
    )
    kinds, limits = requested_kinds(table, wanted), requested_bounds(table, bounds)
    if set(kinds) <= {"ignore", "key"}:
        raise ValueError("columns= ignores every column, which leaves nothing to model.")
    if binarize is not None:
        if set(kinds) - {"auto", "binary", "ignore"}:
            raise ValueError("binarize makes every column binary, so columns= can name no other.")
        kinds = [kind if kind == "ignore" else "binary" for kind in kinds]
    plain = set(kinds) <= {"auto", "binary"} and not limits
    if plain and (bits := _columns_of_bits(table, binarize)):
        return Columns(tuple(bits), table.form, binarize)
    check_reading(table, kinds)
    if pooled:
        return Columns(_pooled(table, kinds, binarize, limits), table.form, binarize)
    items = [
        _infer(table, j, kind, binarize, limits.get(j, (None, None)))
        for j, kind in enumerate(kinds)
    ]
    columns = Columns(tuple(items), table.form, binarize)
    if len(columns) == 1 or not columns.heads:
        return columns
    order = columns.order("auto" if isinstance(ordering, str) else ordering)
    return relate(columns, sample_of(columns, table), order)


def extended(known: Columns, table: Table, kinds: list[str]) -> Columns:
    """The fitted columns, and then the rest of the table's, with these kinds"""
    more = (_infer(table, j, kind, None, (None, None)) for j, kind in enumerate(kinds, len(known)))
    columns = Columns((*known.items, *more), table.form).in_form_of(table)
    return relate(columns, sample_of(columns, table), columns.order("auto"))


def sample_of(columns: Columns, table: Table) -> Doubles:
    """Each column's last variable, for as many random rows as relations are looked for in"""
    n_rows = min(MOST_ROWS, 8 * table.chunk_rows)
    some = np.random.default_rng(0).permutation(table.n_rows)[:n_rows]
    return columns.last_variables(columns.encode(table.take(some)).rows)


def column_of(survey: Survey, values: Array, n_more_missing: int) -> Column:
    """Inferred afresh from these values, under the survey's name and dtype"""
    missing = missing_in(values)
    distinct, counts = count(values[~missing])
    n_missing = float(missing.sum() + n_more_missing)
    survey = survey._replace(distinct=distinct, counts=counts, n_missing=n_missing)
    return _column(_choose_kind(survey, values), survey)


def _positions(table: Table) -> dict[Any, int]:
    return {table.name(j): j for j in range(table.n_columns)}


def requested_kinds(table: Table, wanted: Any) -> list[str]:
    kinds = ["auto"] * table.n_columns
    if isinstance(wanted, str):
        kinds = [wanted] * table.n_columns
    elif isinstance(wanted, Mapping):
        positions = _positions(table)
        for key, kind in wanted.items():
            kinds[position_of(key, positions)] = kind
    elif isinstance(wanted, list | tuple | np.ndarray) and len(wanted) == table.n_columns:
        kinds = list(wanted)
    else:
        raise ValueError(
            "columns must be a kind, a kind for each column, a dict of kinds by column, or a "
            f"fitted columns_; got {wanted!r}."
        )
    for kind in [wanted] if isinstance(wanted, str) else kinds:
        check_choice("A kind in columns", kind, ("auto", *KINDS))
    return kinds


def requested_bounds(table: Table, bounds: Any) -> dict[int, tuple[Any, Any]]:
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping) or not all(
        isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in bounds.values()
    ):
        raise ValueError(f"bounds must be a dict of (low, high) by column; got {bounds!r}.")
    positions = _positions(table)
    return {position_of(key, positions): (pair[0], pair[1]) for key, pair in bounds.items()}


def _columns_of_bits(table: Table, binarize: float | None) -> list[Column] | None:
    """If every cell is 0 or 1, or every cell -1 or 1. One pass by rows, however wide the table."""
    for low in (0, -1):
        ones = np.zeros(table.n_columns, np.int64)
        for chunk in table.chunks():
            matrix = table.take(chunk).matrix()
            if matrix is None or (bits := as_bits(matrix, low, binarize)) is None:
                break
            ones += bits.sum(axis=0, dtype=np.int64)
        else:
            n_rows = table.n_rows
            return [
                Binary.of_bits(table.name(j), table.dtype(j), low, 2 * n > n_rows, n_rows)
                for j, n in enumerate(ones.tolist())
            ]
    return None


def _infer(
    table: Table,
    j: int,
    kind: str,
    binarize: float | None,
    bounds: tuple[Any, Any],
) -> Column:
    if kind == "ignore":
        return Ignored.named(table.name(j))
    survey, values = _survey(table, j, kind, binarize, bounds)
    return _column(_choose_kind(survey, values) if kind == "auto" else kind, survey)


def _column(kind: str, survey: Survey) -> Column:
    cls = KINDS[kind]
    return infer_number(cls, survey) if issubclass(cls, Number) else cls.infer(survey)


def _pooled(
    table: Table,
    kinds: list[str],
    binarize: float | None,
    limits: dict[int, tuple[Any, Any]],
) -> tuple[Column, ...]:
    """One column, from the values of all. Levels stay numbers however few they are, and no sample
    leaves their range."""
    if len(set(kinds)) > 1 or len(set(limits.values())) > 1 or 0 < len(limits) < len(kinds):
        raise ValueError("With image_shape, columns= and bounds= must treat all pixels alike.")
    kind, distinct, counts, n_missing = kinds[0], np.empty(0, np.uint8), np.empty(0), 0.0
    for j in range(table.n_columns):
        survey = _survey(table, j, kind, binarize, (None, None))[0]
        if survey.distinct.dtype.kind not in "biuf":
            raise ValueError(
                f"With image_shape, every column must hold numbers: {survey.name!r} does not."
            )
        distinct, counts = count(
            np.append(distinct, survey.distinct), np.append(counts, survey.counts)
        )
        n_missing += survey.n_missing
        if len(distinct) > MOST_LEVELS:
            raise ValueError(
                f"With image_shape, pixels may have {MOST_LEVELS:,} different values, and these "
                "have more. Round them to 8 or 16 bits."
            )
    # Only as many rows' worth of evidence as the table has, for neighbours are much alike
    share = 1 / table.n_columns
    survey = survey._replace(distinct=distinct, counts=counts * share, n_missing=n_missing * share)
    kind = _choose_kind(survey, distinct) if kind == "auto" else kind
    ends = (
        tuple(distinct[[0, -1]].tolist())
        if KINDS[kind].is_numeric and len(distinct) > 1
        else (None, None)
    )
    column = _column(kind, survey._replace(bounds=limits.get(0, ends)))
    if isinstance(column, Number):
        column = replace(column, labels=(), scale=replace(column.scale, labelled=False))
        # A brighter image is no error.
        column = column if limits else replace(column, declared=Number.declared)
    return tuple(column.stored_as(table.name(j), table.dtype(j)) for j in range(table.n_columns))


def _survey(
    table: Table,
    j: int,
    kind: str,
    binarize: float | None,
    bounds: tuple[Any, Any],
) -> tuple[Survey, Array]:
    name = table.name(j)
    values = threshold(name, table.column(j), binarize)
    refuse_infinity(name, values)
    missing = missing_in(values)
    distinct, counts = count(values[~missing])
    n_missing, declared = float(missing.sum()), kind != "auto"
    return Survey(
        name, table.dtype(j), distinct, counts, n_missing, len(missing), declared, bounds
    ), values


def _choose_kind(survey: Survey, values: Array) -> str:
    name, distinct, total = survey.name, survey.distinct, survey.counts.sum()
    if distinct.dtype.kind in "mM" and len(distinct):
        return "datetime" if distinct.dtype.kind == "M" else "duration"
    labelled = is_labelled(survey.dtype)
    if is_text := distinct.dtype == object and any(isinstance(x, str) for x in distinct):
        dirt = None if labelled else complaint(survey.name, survey.distinct, survey.counts, values)
        if len(distinct) > max(20, IDENTIFIER_SHARE * total):
            raise ValueError(
                dirt
                or f"Column {name!r} has {len(distinct)} different texts in {total:.0f} cells, "
                f"like an identifier or free text. Pass columns={{{name!r}: 'key'}} to draw new "
                "identifiers, 'ignore' to leave it out, or 'categorical' to learn its labels."
            )
        if dirt:
            warn_user(dirt, UserWarning)
    labelled |= is_text
    found = set(distinct[:3].tolist())
    is_flag = found <= {0, 1} or found <= {-1, 1}
    if not survey.n_missing and (is_flag or (labelled and len(found) == 2)):
        return "categorical" if rare_labels(survey).any() else "binary"
    if labelled or is_flag or (len(found) == 1 and total >= fewest_rows(survey.n_rows)):
        return "categorical"
    # Integers are read as floats where some are missing, and from objects.
    holds_integers = survey.dtype == "object" or numpy_dtype(survey.dtype).kind in "iu"
    if distinct.dtype.kind == "f" and not (holds_integers and are_whole(distinct)):
        return "real"
    return "integer" if are_whole(distinct) or len(distinct) > FEW_VALUES else "categorical"
