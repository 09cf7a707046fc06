"""A few rows of a table on a cluster, from which its columns can be inferred."""

from typing import Any

import dask
import numpy as np
from scipy import sparse

from nade._columns.discovery.inference import requested_kinds
from nade._columns.discovery.parts import FEW_VALUES
from nade._data.dtypes import is_labelled
from nade._data.tables import Table, as_table
from nade._data.values import missing_in
from nade._utils.arrays import Array

# About this many cells are gathered at random, from all partitions.
SURVEY_CELLS = 2**21


def survey(parts: list[Any], n_columns: int, wanted: Any, seed: int) -> tuple[Table, int]:
    """Those rows, and how many there are in all. ``wanted`` is the ``columns`` option."""
    n_each = max(16, SURVEY_CELLS // (n_columns * len(parts)))
    tasks = [dask.delayed(_pick)(part, n_each, wanted, [seed, i]) for i, part in enumerate(parts)]
    samples, lengths = zip(*dask.compute(*tasks), strict=True)
    return as_table(_stack(samples)), sum(lengths)


def _pick(part: Any, n_rows: int, wanted: Any, seed: list[int]) -> tuple[Any, int]:
    if not part.shape[0]:
        return part, 0
    table = as_table(part)
    chosen = [np.random.default_rng(seed).permutation(table.n_rows)[:n_rows]]
    for j, kind in enumerate(requested_kinds(table, wanted)):
        labelled = kind == "categorical" or (kind == "auto" and is_labelled(table.dtype(j)))
        if kind == "key":
            chosen.append(_last_key(table.column(j)))
        elif kind != "ignore":
            chosen.append(_witnesses(table.column(j), labelled))
    rows = table.data if sparse.issparse(part) else getattr(part, "iloc", part)
    return rows[np.unique(np.concatenate(chosen))], table.n_rows


def _last_key(values: Array) -> Array:
    """The row from which a counter goes on"""
    present = np.flatnonzero(~missing_in(values))
    lengths = [len(key) if isinstance(key, str) else 0 for key in values[present].tolist()]
    longest = present[np.equal(lengths, max(lengths, default=0))]
    return longest[np.argsort(values[longest])[-1:]]


def _witnesses(values: Array, labelled: bool) -> Array:
    """A row for each label, for a missing value, for each extreme and for a fraction"""
    missing = missing_in(values)
    present = np.flatnonzero(~missing)
    if values.dtype == object:
        found = np.array(list({v: i for i, v in enumerate(values[present])}.values()), int)
    else:
        distinct, found = np.unique(values[present], return_index=True)
        if not labelled and len(distinct) > FEW_VALUES:
            spread = np.linspace(0, len(distinct) - 1, FEW_VALUES + 1).astype(int)
            fractions = distinct % 1 != 0 if distinct.dtype.kind == "f" else [False]
            found = found[[*spread, np.argmax(fractions)]]
    return np.concatenate([present[found], np.flatnonzero(missing)[:1]])


def _stack(parts: tuple[Any, ...]) -> Any:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(parts)
    if isinstance(parts[0], np.ndarray):
        return np.ma.concatenate(parts)  # type: ignore[no-untyped-call, unused-ignore]
    from dask.dataframe.dispatch import concat  # it joins categories that differ between parts

    return concat(list(parts))
