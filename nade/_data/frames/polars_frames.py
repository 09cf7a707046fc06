"""Reads and builds Polars frames. This module implements ``frames.Library``."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from nade._data.dtypes import Dtype, family, keeps
from nade._data.values import LARGEST_INTEGER, Listed, as_objects, from_list, missing_in, tidy
from nade._utils.arrays import Array, Indices

LISTED = {pl.Boolean, pl.String, pl.Categorical, pl.Enum, pl.Float32, pl.Float64} | {
    getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}


def container_of(X: Any) -> str | None:
    if isinstance(X, pl.DataFrame):
        return "polars"
    return "polars series" if isinstance(X, pl.Series) else None


def as_frame(X: Any) -> Any:
    return X.to_frame() if isinstance(X, pl.Series) else X


def in_container(frame: Any, container: str) -> Any:
    return frame if container == "polars" else frame.to_series()


def names(frame: Any) -> tuple[Any, ...]:
    return tuple(frame.columns)


def take(frame: Any, which: slice | Indices) -> Any:
    return frame[which]


def matrix(frame: Any) -> Array | None:
    plain = all(_is_plain(dtype) for dtype in set(frame.dtypes))
    cells: Array | None = frame.to_numpy() if plain else None
    return cells if cells is not None and cells.dtype != object else None


def _is_plain(dtype: Any) -> bool:
    return dtype == pl.Boolean or (
        (dtype.is_integer() or dtype.is_float()) and "128" not in str(dtype)
    )


def values(frame: Any, j: int) -> Array:
    column = frame.to_series(j)
    dtype, name = column.dtype, column.name
    if dtype.is_nested():
        raise TypeError(f"Column {name!r} holds lists or records. Expand it, or drop it.")
    if dtype == pl.Time:
        return tidy(column.cast(pl.Duration("ns")).to_numpy(), name)
    if dtype.is_temporal():
        return tidy(column.to_numpy(), name)
    if _is_plain(dtype):
        numbers = tidy(column.to_numpy(), name)
        rounded = dtype.is_integer() and numbers.dtype.kind == "f"
        if not (rounded and (np.abs(numbers) >= LARGEST_INTEGER).any()):
            return numbers.astype(np.float64) if rounded else numbers
    return from_list(column.to_list(), name)


def listed(frame: Any) -> Listed:
    kept = [j for j, dtype in enumerate(frame.dtypes) if type(dtype) in LISTED]
    rows = (frame if len(kept) == frame.width else frame[:, kept]).rows()
    return dict(zip(kept, zip(*rows, strict=True), strict=False))


def describe(frame: Any, j: int) -> Any:
    dtype = frame.to_series(j).dtype
    if isinstance(dtype, pl.Enum):
        return tuple(dtype.categories), True, "String"
    if isinstance(dtype, pl.Datetime):
        return Dtype("datetime", (dtype.time_unit, dtype.time_zone))
    if isinstance(dtype, pl.Duration):
        return Dtype("duration", (dtype.time_unit,))
    if isinstance(dtype, pl.Decimal):
        return Dtype("decimal", (dtype.precision or 38, dtype.scale, 128))
    name = dtype.base_type().__name__
    return {"Date": Dtype("date", ("D",)), "Time": Dtype("time", ("ns",))}.get(name, name)


def _native(dtype: Any) -> Any:
    if isinstance(dtype, tuple):
        return pl.Enum(dtype[0])
    if not isinstance(dtype, Dtype):
        return getattr(pl, {"Object": "String"}.get(dtype, dtype))
    if dtype.name == "decimal":
        return pl.Decimal(*dtype.arguments[:2])
    kind = getattr(pl, dtype.name.capitalize())
    return kind(*dtype.arguments) if dtype.name in ("datetime", "duration") else kind


def series(name: Any, values: Array, dtype: Any) -> Any:
    if values.dtype == object:
        own = pl.Series(name, values.tolist(), strict=False)
    else:
        own = pl.Series(name, values, nan_to_null=True)
    with contextlib.suppress(pl.exceptions.PolarsError, AttributeError, TypeError):
        if missing_in(values).all():
            return pl.Series(name, [None] * len(values), _native(dtype))
        if keeps(dtype, values):
            if family(dtype) in ("decimal", "time"):
                return pl.Series(name, as_objects(values, dtype).tolist(), _native(dtype))
            return own.cast(_native(dtype))
    return own


def build(columns: Sequence[tuple[Any, Array, Any]]) -> Any:
    return pl.DataFrame([series(*column) for column in columns])


def splice(frame: Any, j: int, values: Array, index: Indices) -> Any | None:
    old = frame.to_series(j)
    new = series(old.name, values, describe(frame, j))
    if isinstance(old.dtype, pl.Categorical) and isinstance(new.dtype, pl.Categorical):
        return pl.concat([old.cast(pl.String), new.cast(pl.String)]).gather(index).cast(old.dtype)
    return pl.concat([old, new]).gather(index) if new.dtype == old.dtype else None


def replace(frame: Any, columns: dict[int, Any]) -> Any:
    return frame.clone().with_columns(*columns.values())
