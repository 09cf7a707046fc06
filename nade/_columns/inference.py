"""Decides each column's kind from its training values, by the rule in docs/tables.md."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nade._arrays import Array, Doubles
from nade._columns.column import KINDS, Column, gaps_in, refuse_infinity, refuse_text, unseen_score
from nade._columns.frames import numpy_dtype
from nade._columns.scales import LARGEST_INTEGER, fit_scale
from nade._columns.schema import Columns, position_of, threshold, to_bits
from nade._columns.tables import Table
from nade._options import check_choice

MOST_INTEGER_LABELS = 20
# Text is an identifier if it has more than 20 different values, in this share of its cells.
IDENTIFIER_SHARE = 0.8


def infer_columns(
    table: Table,
    wanted: Any = "auto",
    binarize: float | None = None,
    weights: Doubles | None = None,
) -> Columns:
    """``wanted`` is the ``columns`` option."""
    if isinstance(wanted, Columns):
        if binarize is not None and binarize != wanted.binarize:
            raise ValueError(f"binarize={binarize}, but columns= has binarize={wanted.binarize}.")
        return wanted.in_form_of(wanted.check(table))
    kinds = requested_kinds(table, wanted)
    if binarize is not None:
        if set(kinds) - {"auto", "binary"}:
            raise ValueError("binarize makes every column binary, so columns= can name no other.")
        kinds = ["binary"] * table.n_columns
    items = _columns_of_bits(table, binarize) if set(kinds) <= {"auto", "binary"} else None
    if items is None:
        # A typical row counts once, whatever the scale of the weights.
        counts = np.ones(table.n_rows) if weights is None else weights / np.median(weights)
        items = [
            _infer(table.name(j), table.dtype(j), table.column(j), counts, kind, binarize)
            for j, kind in enumerate(kinds)
        ]
    return Columns(tuple(items), table.form, binarize)


def bit_column(name: Any, dtype: Any, low: int, typical: bool, n_rows: int) -> Column:
    return Column(name, "binary", dtype, (low, 1), False, float(typical), unseen_score(n_rows, 2))


def requested_kinds(table: Table, wanted: Any) -> list[str]:
    kinds = ["auto"] * table.n_columns
    if isinstance(wanted, str):
        kinds = [wanted] * table.n_columns
    elif isinstance(wanted, Mapping):
        positions = {table.name(j): j for j in range(table.n_columns)}
        for key, kind in wanted.items():
            kinds[position_of(key, positions)] = kind
    elif isinstance(wanted, list | tuple | np.ndarray) and len(wanted) == table.n_columns:
        kinds = list(wanted)
    else:
        raise ValueError(
            "columns must be a kind, a kind for each column, a dict of kinds by column, or a "
            f"fitted columns_; got {wanted!r}."
        )
    for kind in kinds:
        check_choice("A kind in columns", kind, ("auto", *KINDS))
    return kinds


def _columns_of_bits(table: Table, binarize: float | None) -> list[Column] | None:
    """If every cell is 0 or 1, or every cell -1 or 1. One pass by rows, however wide the table."""
    for low in (0, -1):
        ones = np.zeros(table.n_columns, np.int64)
        for slab in table.slabs():
            matrix = table.take(slab).matrix()
            if matrix is None or (bits := to_bits(matrix, low, binarize)) is None:
                break
            ones += bits.sum(axis=0, dtype=np.int64)
        else:
            return [
                bit_column(table.name(j), table.dtype(j), low, 2 * n > table.n_rows, table.n_rows)
                for j, n in enumerate(ones.tolist())
            ]
    return None


def _infer(
    name: Any, dtype: Any, values: Array, weights: Doubles, kind: str, binarize: float | None
) -> Column:
    values = threshold(name, values, binarize)
    gaps = gaps_in(values)
    present, missing = values[~gaps], bool(gaps.any())
    if values.dtype != object:
        refuse_infinity(name, present)
    distinct, counts = _count(present, weights[~gaps])
    if kind == "auto":
        kind = _choose_kind(name, dtype, distinct, counts, missing)
    if kind in ("integer", "real"):
        refuse_text(name, kind, present)
        return _numeric_column(name, dtype, kind, distinct, counts, missing)

    labels = tuple(distinct.tolist())
    if distinct.dtype.kind == "f" and _are_whole(distinct):
        labels = tuple(map(int, labels))
    commonest = labels[int(counts.argmax())] if labels else None
    if kind == "binary":
        labels = _binary_labels(name, labels, missing)
    typical = labels.index(commonest) if labels else 0
    score = unseen_score(len(values), len(labels))
    return Column(name, kind, dtype, labels, missing, float(typical), score)


def _count(present: Array, weights: Doubles) -> tuple[Array, Array]:
    if present.dtype != object:
        distinct, codes = np.unique(present, return_inverse=True)
        return distinct, np.bincount(codes, weights)
    ordered = sorted(set(present.tolist()), key=lambda value: (isinstance(value, str), value))
    index = {value: code for code, value in enumerate(ordered)}
    plain = [value.item() if isinstance(value, np.generic) else value for value in ordered]
    return np.array(plain, object), np.bincount([index[v] for v in present.tolist()], weights)


def _are_whole(distinct: Array) -> bool:
    numbers = distinct.astype(np.float64)
    return bool(np.all((numbers == np.round(numbers)) & (np.abs(numbers) < LARGEST_INTEGER)))


def _choose_kind(name: Any, dtype: Any, distinct: Array, counts: Array, missing: bool) -> str:
    is_text = distinct.dtype == object
    if is_text and len(distinct) > max(20, IDENTIFIER_SHARE * counts.sum()):
        raise ValueError(
            f"Column {name!r} has {len(distinct)} different texts in {counts.sum():.0f} cells, "
            "like an identifier, a date or free text. Drop it, convert it to numbers, or pass "
            f"columns={{{name!r}: 'categorical'}}."
        )
    labelled = is_text or isinstance(dtype, tuple)
    if not missing and len(distinct) <= 2:
        values = set(distinct.tolist())
        if values <= {0, 1} or values <= {-1, 1} or (labelled and len(values) == 2):
            return "binary"
    if labelled or len(distinct) <= 1:
        return "categorical"
    if distinct.dtype.kind == "f" and not _are_whole(distinct):
        return "real"
    # Labels only where values repeat enough for most of those that can occur to have been seen
    few = len(distinct) <= min(MOST_INTEGER_LABELS, max(2, counts.sum() / 5))
    return "categorical" if few else "integer"


def _binary_labels(name: Any, labels: tuple[Any, ...], missing: bool) -> tuple[Any, ...]:
    if missing:
        raise ValueError(
            f"Column {name!r} has a missing value (NaN), so it cannot be binary. Fill the gaps, or "
            "let it be categorical, without binarize."
        )
    for pair in ((0, 1), (-1, 1)):
        if set(labels) <= set(pair):
            return pair
    if len(labels) != 2:
        odd = next((label for label in labels if label not in (0, 1)), labels[0])
        raise ValueError(
            f"Column {name!r} is not binary: it has {len(labels)} different values, among them "
            f"{odd!r}. Pass binarize=, or give it another kind in columns=."
        )
    return labels


def _numeric_column(
    name: Any, dtype: Any, kind: str, distinct: Array, counts: Array, missing: bool
) -> Column:
    if not len(distinct):
        raise ValueError(f"Column {name!r} has no values, so it cannot be {kind}.")
    if kind == "integer" and not _are_whole(distinct):
        raise ValueError(
            f"Column {name!r} cannot be integer: its values must be whole and below 2**53 in size. "
            f"Drop it if it is an identifier, or pass columns={{{name!r}: 'real'}}."
        )
    numbers = distinct.astype(np.float64)
    if np.abs(numbers).max() > 1e150:
        raise ValueError(f"Column {name!r} holds values beyond 1e150 in size. Rescale it.")
    scale = fit_scale(numbers, counts, kind == "integer", numpy_dtype(dtype), missing)
    median = numbers[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    bounds = float(numbers[0]), float(numbers[-1])
    score = unseen_score(int(counts.sum()), bounds[1] - bounds[0] + scale.resolution)
    return Column(name, kind, dtype, (), missing, float(median), score, bounds, scale)
