"""Reads and builds Arrow tables. This module implements ``frames.Library``."""

import contextlib
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nade._data.dtypes import Dtype, core, family, keeps
from nade._data.values import LARGEST_INTEGER, Listed, as_objects, from_list, missing_in, tidy
from nade._utils.arrays import Array, Indices

CONTAINERS = {
    pa.Table: "pyarrow",
    pa.RecordBatch: "pyarrow batch",
    pa.ChunkedArray: "pyarrow chunks",
    pa.Array: "pyarrow array",
}
LISTED = {
    getattr(pa, name)().id
    for name in ("bool_", "string", "large_string", "float32", "float64", "int32", "int64")
}
# Files of format 1 have these, and other names in capitals.
FORMAT_1_NAMES = {"Boolean": "bool", "Categorical": Dtype("dictionary", ("string", "int32", None))}

INTERVAL, DAY = pa.month_day_nano_interval(), 86_400 * 10**6
# A reader gives its rows once, and fit_transform or fit_predict asks twice.
_drained: "WeakKeyDictionary[Any, Any]" = WeakKeyDictionary()


def from_capsule(X: Any) -> Any:
    """The table or the column behind Arrow's C stream or C array interface"""
    if isinstance(X, pa.RecordBatchReader):
        if X not in _drained:
            _drained[X] = X.read_all()
        return _drained[X]
    column = pa.chunked_array(X if hasattr(X, "__arrow_c_stream__") else [pa.array(X)])
    if not pa.types.is_struct(column.type):
        return column
    return pa.table(column.flatten(), schema=pa.schema(list(column.type)))


def container_of(X: Any) -> str | None:
    return next((name for kind, name in CONTAINERS.items() if isinstance(X, kind)), None)


def as_frame(X: Any) -> Any:
    if isinstance(X, pa.RecordBatch):
        return pa.Table.from_batches([X])
    return X if isinstance(X, pa.Table) else pa.table({"": X})


def in_container(frame: Any, container: str) -> Any:
    match container:
        case "pyarrow batch":
            return frame.combine_chunks().to_batches()[0]
        case "pyarrow chunks":
            return frame.column(0)
        case "pyarrow array":
            return frame.column(0).combine_chunks()
    return frame


def names(frame: Any) -> tuple[Any, ...]:
    return tuple(frame.column_names)


def take(frame: Any, which: slice | Indices) -> Any:
    if isinstance(which, slice):
        return frame[which]
    return pa.table([take_from(column, which) for column in frame.columns], schema=frame.schema)


def take_from(column: Any, index: Indices) -> Any:
    """Arrow has no kernel that takes from views or runs, or joins dictionaries of views."""
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return _encoded(_decoded(column).take(index).combine_chunks(), describe_column(column))
    if kind == pa.string_view() or pa.types.is_run_end_encoded(kind):
        return _encoded(_decoded(column).take(index).combine_chunks(), describe_type(kind))
    return column.take(index)


def _decoded(column: Any) -> Any:
    """The same values, with no dictionary, runs or views"""
    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return _decoded(pc.run_end_decode(column))
    if pa.types.is_dictionary(kind):
        chunks = column.chunks or [pa.nulls(0, kind)]
        return pa.chunked_array([_decoded(c.dictionary).take(c.indices) for c in chunks])
    return _retyped(column, pa.large_string()) if kind == pa.string_view() else column


def _retyped(texts: Any, kind: Any) -> Any:
    try:
        return texts.cast(kind)
    except pa.ArrowNotImplementedError:  # older releases cast no views
        array = pa.array(texts.to_pylist(), kind)
        return array if isinstance(texts, pa.Array) else pa.chunked_array([array])


def _encoded(plain: Any, dtype: Any) -> Any:
    """The inverse of _decoded, for an array"""
    match getattr(dtype, "name", None):
        case "dictionary":
            inner, index, labels = dtype.arguments
            known = pa.array(labels or (), plain.type)
            coded = pa.concat_arrays([known, plain]).dictionary_encode()[len(known) :]
            indices = coded.indices.cast(pa.type_for_alias(index))
            dictionary = _encoded(coded.dictionary, inner)
            return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=labels is not None)
        case "runs":
            return pc.run_end_encode(plain, pa.type_for_alias(dtype.arguments[1]))
        case "interval" if pa.types.is_duration(plain.type):
            ticks = plain.cast(pa.int64()).to_pylist()
            parts = (None if t is None else (0, t // DAY, t % DAY * 1000) for t in ticks)
            return pa.array(parts, INTERVAL)
    is_text = pa.types.is_large_string(plain.type)
    return _retyped(plain, pa.string_view()) if dtype == "string_view" and is_text else plain


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def matrix(frame: Any) -> Array | None:
    if not all(_is_number(kind) or kind == pa.bool_() for kind in set(frame.schema.types)):
        return None
    cells = np.column_stack([column.to_numpy() for column in frame.columns])
    return cells if cells.dtype != object else None


def values(frame: Any, j: int) -> Array:
    return column_values(frame.column(j), frame.field(j).name)


def listed(frame: Any) -> Listed:
    return {j: c.to_pylist() for j, c in enumerate(frame.columns) if c.type.id in LISTED}


def column_values(column: Any, name: Any) -> Array:
    column = _decoded(column)
    kind = column.type
    if pa.types.is_nested(getattr(kind, "storage_type", kind)):
        raise TypeError(f"Column {name!r} holds lists or records. Expand it, or drop it.")
    if kind == INTERVAL:  # DuckDB's durations
        cells = column.to_pylist()
        if any(cell and cell.months for cell in cells):
            raise ValueError(f"Column {name!r} counts months or years. Convert it to integers.")
        return np.array([c and c.days * DAY + c.nanoseconds // 1000 for c in cells], "m8[us]")
    if pa.types.is_time(kind):
        ticks = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
        return tidy(ticks.cast(pa.duration(kind.unit)).to_numpy(), name)
    if _is_number(kind) or family(describe_type(kind)) in ("datetime", "date", "duration"):
        found = tidy(column.to_numpy(), name)
        rounded = pa.types.is_integer(kind) and found.dtype.kind == "f"
        if not (rounded and (np.abs(found) >= LARGEST_INTEGER).any()):
            return found
    return from_list(column.to_pylist(), name)


def describe(frame: Any, j: int) -> Any:
    dtype = describe_column(frame.column(j))
    return dtype if frame.field(j).nullable else Dtype("required", (dtype,))


def describe_column(column: Any) -> Any:
    """The order of an ordered dictionary is in the column, and not in its type."""
    if not (pa.types.is_dictionary(column.type) and column.type.ordered):
        return describe_type(column.type)
    labels = (label for chunk in column.chunks for label in chunk.dictionary.to_pylist())
    return describe_type(column.type, tuple(x for x in dict.fromkeys(labels) if x is not None))


def describe_type(kind: Any, labels: tuple[Any, ...] | None = None) -> Any:
    if pa.types.is_dictionary(kind):
        labels = labels or (() if kind.ordered else None)
        return Dtype("dictionary", (describe_type(kind.value_type), str(kind.index_type), labels))
    if pa.types.is_run_end_encoded(kind):
        return Dtype("runs", (describe_type(kind.value_type), str(kind.run_end_type)))
    if kind == INTERVAL:
        return Dtype("interval", (Dtype("duration", ("us",)),))
    if pa.types.is_timestamp(kind):
        return Dtype("datetime", (kind.unit, kind.tz))
    if pa.types.is_date(kind):
        return Dtype("date", ("D" if kind == pa.date32() else "ms",))
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        return Dtype("time" if pa.types.is_time(kind) else "duration", (kind.unit,))
    if pa.types.is_decimal(kind):
        return Dtype("decimal", (kind.precision, kind.scale, kind.bit_width))
    return str(kind)


def native(dtype: Any) -> Any:
    if not isinstance(dtype, Dtype):
        return pa.type_for_alias(dtype.lower())
    match dtype.name, dtype.arguments:
        case "date", (unit,):
            return pa.date32() if unit == "D" else pa.date64()
        case "time", (unit,):
            return pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
        case "decimal", (precision, scale, bits):
            return getattr(pa, f"decimal{bits}")(precision, scale)
    return (pa.timestamp if dtype.name == "datetime" else pa.duration)(*dtype.arguments)


def series(name: Any, values: Array, dtype: Any) -> Any:
    dtype = FORMAT_1_NAMES.get(dtype, dtype)
    if isinstance(dtype, Dtype) and dtype.name == "required":
        array = series(name, values, dtype.arguments[0])
        return array.fill_null(np.nan) if pa.types.is_floating(array.type) else array
    inner = core(dtype)
    return _encoded(_plain(values, "large_string" if inner == "string_view" else inner), dtype)


def _plain(values: Array, dtype: Any) -> Any:
    with contextlib.suppress(pa.ArrowException, ValueError, AttributeError):
        if missing_in(values).all():
            return pa.nulls(len(values), native(dtype))
        if keeps(dtype, values):
            if values.dtype == object or family(dtype) in ("decimal", "time", "date"):
                return pa.array(as_objects(values, dtype).tolist(), native(dtype))
            return pa.array(values, from_pandas=True).cast(native(dtype), safe=False)
    return pa.array(values, from_pandas=True)


def build(columns: Sequence[tuple[Any, Array, Any]]) -> Any:
    arrays = [series(*column) for column in columns]
    fields = [
        pa.field(name, array.type, getattr(dtype, "name", None) != "required")
        for (name, _, dtype), array in zip(columns, arrays, strict=True)
    ]
    return pa.table(arrays, schema=pa.schema(fields))


def splice(frame: Any, j: int, values: Array, index: Indices) -> Any | None:
    return spliced(frame.column(j), values, index)


def spliced(old: Any, values: Array, index: Indices) -> Any | None:
    new = series(None, values, describe_column(old))
    return take_from(pa.chunked_array([*old.chunks, new]), index) if new.type == old.type else None


def replace(frame: Any, columns: dict[int, Any]) -> Any:
    for j, column in columns.items():
        frame = frame.set_column(j, frame.field(j).with_type(column.type), column)
    return frame
