"""Single columns: their values out of arrays and data frames, and back into frames."""

import contextlib
import datetime
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from nade._arrays import Array

TRUTHS = {bool, np.bool_}
NUMBERS = (Real, Decimal, np.bool_)
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def tidy(values: Array, name: Any) -> Array:
    """Numbers with NaN for a gap or, for text and for booleans with gaps, objects with None."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        raise _time_error(name)
    values = values.astype(object)
    kinds = set(map(type, values))
    if any(issubclass(kind, TIMES) for kind in kinds):
        raise _time_error(name)
    gaps = {type(None), type(getattr(sys.modules.get("pandas"), "NA", None))}
    for kind in kinds - gaps:
        if not issubclass(kind, (str, *NUMBERS)):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but every cell of the argument must be "
                "a string or a number. Convert it, for example with astype(str)."
            )
    if kinds != {str}:
        values[[type(value) in gaps or value != value for value in values]] = None
    if kinds <= TRUTHS:
        return values.astype(bool)
    truths = kinds & TRUTHS and all(value is None or type(value) in TRUTHS for value in values)
    return values if truths or any(issubclass(k, str) for k in kinds) else values.astype(np.float64)


def _time_error(name: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or times. Convert it to numbers, such as days since a "
        "start, or drop it."
    )


def values(series: nw.Series[Any]) -> Array:
    dtype = series.dtype
    if dtype.is_temporal():
        raise _time_error(series.name)
    if dtype.is_nested():
        raise TypeError(f"Column {series.name!r} holds lists or records. Expand it, or drop it.")
    return tidy(series.to_numpy(), series.name)


def describe_dtype(series: nw.Series[Any]) -> Any:
    """A name or, for a fixed set of labels, (labels, whether they are ordered, their dtype)."""
    if series.implementation.is_pandas():
        return _describe_pandas(series.to_native().dtype)
    if isinstance(series.dtype, nw.Enum):
        return tuple(series.dtype.categories), True, "String"
    name = type(series.dtype).__name__
    return {"Decimal": "Float64", "Unknown": "Float64", "Object": "String"}.get(name, name)


def _describe_pandas(dtype: Any) -> Any:
    if dtype.name == "category":
        labels = dtype.categories
        return tuple(labels.tolist()), bool(dtype.ordered), _describe_pandas(labels.dtype)
    if dtype.name == "string":
        return f"string[{dtype.storage}]"
    if hasattr(dtype, "subtype"):  # sparse
        return str(dtype.subtype)
    return str(dtype)


def build(library: str, columns: dict[Any, tuple[Array, Any]]) -> Any:
    """A frame of the named (values, dtype)."""
    module = import_module(library)
    if library == "pandas":
        return module.DataFrame({name: _pandas_series(*pair) for name, pair in columns.items()})
    return nw.from_dict(
        {name: _series(name, *pair, module) for name, pair in columns.items()}
    ).to_native()


def replace_columns(frame: nw.DataFrame[Any], columns: dict[Any, tuple[Array, Any]]) -> Any:
    """A copy of the frame with these (values, dtype) in place of its own."""
    if not frame.implementation.is_pandas():
        module = frame.implementation.to_native_namespace()
        new: Sequence[Any] = [_series(name, *pair, module) for name, pair in columns.items()]
        return frame.clone().with_columns(*new).to_native()
    copy = frame.to_native().copy()
    for name, pair in columns.items():
        copy[name] = _pandas_series(*pair).set_axis(copy.index)
    return copy


def holds(dtype: np.dtype[Any], values: Array) -> bool:
    """Whether a cast keeps the values, but for a float's rounding"""
    if dtype.kind == "O" or values.dtype == object:
        return dtype.kind == "O"
    with np.errstate(invalid="ignore"):
        return dtype.kind == "f" or np.array_equal(values.astype(dtype), values)


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy dtype behind a name such as "int8", "UInt16" or "bool[pyarrow]", or else float64"""
    name = str(dtype).lower().removesuffix("[pyarrow]").removesuffix("ean")
    return np.dtype(name if re.fullmatch(r"(u?int|float)(8|16|32|64)|bool", name) else "float64")


def _keeps(dtype: Any, values: Array) -> bool:
    """False where a library would cast numbers with loss, and without a word"""
    if values.dtype == object:
        return not str(dtype).lower().startswith(("int", "uint", "float", "double"))
    return holds(numpy_dtype(dtype), values[~np.isnan(values)])


def _pandas_series(values: Array, dtype: Any) -> Any:
    """In the given dtype if that can hold the values, and otherwise in their own"""
    pandas = import_module("pandas")
    with contextlib.suppress(TypeError, ValueError, NotImplementedError):
        if isinstance(dtype, tuple):
            labels, ordered, label_dtype = dtype
            codes = {label: code for code, label in enumerate(labels)}
            categories = pandas.Index(labels, dtype=label_dtype)
            found = [-1 if v is None or v != v else codes.get(v, -2) for v in values.tolist()]
            return pandas.Series(pandas.Categorical.from_codes(found, categories, ordered))
        if _keeps(dtype, values):
            return pandas.Series(values, dtype=dtype)
    return pandas.Series(values)


def _series(name: str, values: Array, dtype: Any, module: Any) -> nw.Series[Any]:
    """As ``_pandas_series``, for the other libraries"""
    series = nw.new_series(
        name, values.tolist() if values.dtype == object else values, backend=module
    )
    if values.dtype.kind == "f":
        series = series.fill_nan(None)
    with contextlib.suppress(nw.exceptions.NarwhalsError, NotImplementedError):
        if _keeps(dtype, values):
            return series.cast(
                nw.Enum(dtype[0]) if isinstance(dtype, tuple) else getattr(nw, dtype)()
            )
    return series
