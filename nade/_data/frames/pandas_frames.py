"""Reads and builds pandas frames. This module implements ``frames.Library``."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nade._data import values as canonical
from nade._data.dtypes import Dtype, family, keeps
from nade._data.frames import library
from nade._data.values import (
    LARGEST_INTEGER,
    Listed,
    as_label,
    as_objects,
    from_list,
    missing_in,
    tidy,
)
from nade._utils.arrays import Array, Indices
from nade._utils.values import zone, zone_name


def container_of(X: Any) -> str | None:
    if isinstance(X, pd.DataFrame):
        return "pandas"
    return "pandas series" if isinstance(X, pd.Series) else None


def as_frame(X: Any) -> Any:
    return X.to_frame(X.name) if isinstance(X, pd.Series) else X


def in_container(frame: Any, container: str) -> Any:
    return frame if container == "pandas" else frame.iloc[:, 0]


def names(frame: Any) -> tuple[Any, ...]:
    return tuple(frame.columns.tolist())


def take(frame: Any, which: slice | Indices) -> Any:
    if isinstance(which, slice) or not any(isinstance(d, pd.ArrowDtype) for d in frame.dtypes):
        return frame.iloc[which]
    # pandas cannot take from every Arrow type that it can hold.
    columns = {
        j: pd.arrays.ArrowExtensionArray(_arrow().take_from(c.array.__arrow_array__(), which))
        if isinstance(c.dtype, pd.ArrowDtype)
        else pd.Series(c.array[which], dtype=c.dtype)
        for j, (_, c) in enumerate(frame.items())
    }
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1).set_axis(frame.index[which])


def matrix(frame: Any) -> Array | None:
    plain = all(isinstance(d, np.dtype) and d.kind in "biuf" for d in set(frame.dtypes))
    cells: Array | None = frame.to_numpy() if plain else None
    return cells if cells is not None and cells.dtype != object else None


def values(frame: Any, j: int) -> Array:
    column = frame.iloc[:, j]
    return _values(column.array, column.name)


def listed(frame: Any) -> Listed:
    try:
        columns = zip(frame.to_numpy(object).T.tolist(), frame.dtypes.tolist(), strict=True)
    except NotImplementedError:  # an Arrow type that pandas can only hold
        return {}
    return {j: cells for j, (cells, dtype) in enumerate(columns) if _lists_as_read(dtype)}


def _lists_as_read(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return True
    if isinstance(dtype, pd.CategoricalDtype):  # times among its labels are read as text
        return dtype.categories.dtype.kind in "biuf" or dtype.categories.inferred_type == "string"
    return not isinstance(dtype, pd.ArrowDtype | pd.SparseDtype)


def _values(array: Any, name: Any) -> Array:
    dtype = array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        labels = [*map(as_label, dtype.categories.tolist())]
        missing = array.codes < 0
        cells: Array = from_list(labels + [None] * bool(missing.any()), name)[array.codes]
        return cells
    if isinstance(dtype, pd.ArrowDtype):
        return _arrow().column_values(array.__arrow_array__(), name)  # type: ignore[no-any-return]
    if isinstance(dtype, pd.DatetimeTZDtype):
        return tidy(np.asarray(array.tz_convert(None)), name)
    if isinstance(dtype, pd.StringDtype):
        return tidy(array.to_numpy(object, na_value=None), name)
    if dtype.kind in "iuf" and isinstance(dtype.na_value, type(pd.NA)) and array.isna().any():
        numbers: Array = array.to_numpy(dtype.type if dtype.kind == "f" else float, na_value=np.nan)
        if dtype.kind == "f" or not (np.abs(numbers) >= LARGEST_INTEGER).any():
            return numbers
        return tidy(array.to_numpy(object), name)
    return tidy(np.asarray(array), name)


def describe(frame: Any, j: int) -> Any:
    column = frame.iloc[:, j]
    if isinstance(column.dtype, pd.ArrowDtype):
        return Dtype("arrow", (_arrow().describe_column(column.array.__arrow_array__()),))
    return (
        canonical.describe(column.to_numpy()) if column.dtype == object else _describe(column.dtype)
    )


def _describe(dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        labels = dtype.categories
        return tuple(labels.tolist()), bool(dtype.ordered), _describe(labels.dtype)
    if isinstance(dtype, pd.ArrowDtype):
        return Dtype("arrow", (_arrow().describe_type(dtype.pyarrow_dtype),))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Dtype("datetime", (dtype.unit, zone_name(dtype.tz)))
    if isinstance(dtype, pd.SparseDtype):
        return Dtype("sparse", (_describe(dtype.subtype), dtype.fill_value))
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return canonical.describe(np.empty(0, dtype))
    return f"string[{dtype.storage}]" if dtype.name == "string" else str(dtype)


def _native(dtype: Any) -> Any:
    if not isinstance(dtype, Dtype):
        return dtype
    match dtype.name, dtype.arguments:
        case "datetime", (unit, None):
            return f"datetime64[{unit}]"
        case "datetime", (unit, name):
            return pd.DatetimeTZDtype(unit, zone(name) if name[0] in "+-" else name)
        case "duration", (unit,):
            return f"timedelta64[{unit}]"
        case "arrow", (inner,):
            return pd.ArrowDtype(_arrow().native(inner))
        case "sparse", (inner, fill):
            return pd.SparseDtype(_native(inner), fill)
    return object


def series(name: Any, values: Array, dtype: Any) -> Any:
    with contextlib.suppress(TypeError, ValueError, NotImplementedError):
        if isinstance(dtype, tuple):
            return _categorical(values, *dtype)
        if isinstance(dtype, Dtype) and dtype.name == "arrow":
            arrow = _arrow().series(name, values, dtype.arguments[0])
            return pd.Series(pd.arrays.ArrowExtensionArray(arrow))
        if dtype == "object" or (isinstance(dtype, Dtype) and dtype.name == "object"):
            return pd.Series(as_objects(values, dtype), dtype=object)
        if keeps(dtype, values) and not (dtype == "bool" and missing_in(values).any()):
            if family(dtype) == "datetime" and dtype.name == "datetime" and dtype.arguments[1]:
                return (
                    pd.Series(values, dtype="M8[us]").dt.tz_localize("UTC").astype(_native(dtype))
                )
            return pd.Series(values, dtype=_native(dtype))
    return pd.Series(values)


def _categorical(values: Array, labels: Any, ordered: bool, label_dtype: Any) -> Any:
    """A label that the categories lack is added after them."""
    codes = {as_label(label): code for code, label in enumerate(labels)}
    present = values[~missing_in(values)].tolist()
    extra = [label for label in dict.fromkeys(present) if label not in codes]
    codes |= {label: len(labels) + k for k, label in enumerate(extra)}
    found = np.full(len(values), -1)
    found[~missing_in(values)] = [codes[label] for label in present]
    categories = pd.Index(labels, dtype=_native(label_dtype), tupleize_cols=False)
    if extra:
        categories = categories.append(pd.Index(extra))
    return pd.Series(pd.Categorical.from_codes(found, categories, ordered))


def build(columns: Sequence[tuple[Any, Array, Any]]) -> Any:
    return pd.DataFrame({name: series(name, *rest) for name, *rest in columns})


def splice(frame: Any, j: int, values: Array, index: Indices) -> Any | None:
    old = frame.iloc[:, j]
    if isinstance(old.dtype, pd.ArrowDtype):
        whole = _arrow().spliced(old.array.__arrow_array__(), values, index)
        return None if whole is None else pd.Series(pd.arrays.ArrowExtensionArray(whole))
    new = series(old.name, values, describe(frame, j))
    if isinstance(old.dtype, pd.CategoricalDtype):
        old = old.cat.set_categories(new.cat.categories)
    elif isinstance(old.dtype, pd.DatetimeTZDtype) and isinstance(new.dtype, pd.DatetimeTZDtype):
        new = new.astype(old.dtype)  # the same zone, from the same library
    return pd.concat([old, new]).take(index) if new.dtype == old.dtype else None


def replace(frame: Any, columns: dict[int, Any]) -> Any:
    copy = frame.copy()
    for j, column in columns.items():
        copy.isetitem(j, column.set_axis(copy.index))
    return copy


def _arrow() -> Any:
    return library("pyarrow")
