"""A Library."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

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
    return pa.table([_take(column, which) for column in frame.columns], schema=frame.schema)


def _take(column: Any, index: Indices) -> Any:
    if column.type == pa.string_view():  # which Arrow cannot take from
        return column.cast(pa.large_string()).take(index).cast(column.type)
    return column.take(index)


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
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_nested(kind):
        raise TypeError(f"Column {name!r} holds lists or records. Expand it, or drop it.")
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
    field, column = frame.field(j), frame.column(j)
    labels = None
    if pa.types.is_dictionary(field.type) and field.type.ordered:
        labels = tuple(column.combine_chunks().dictionary.to_pylist())
    dtype = describe_type(field.type, labels)
    return dtype if field.nullable else Dtype("required", (dtype,))


def describe_type(kind: Any, labels: tuple[Any, ...] | None = None) -> Any:
    if pa.types.is_dictionary(kind):
        labels = labels or (() if kind.ordered else None)
        return Dtype("dictionary", (describe_type(kind.value_type), str(kind.index_type), labels))
    if pa.types.is_timestamp(kind):
        return Dtype("datetime", (kind.unit, kind.tz))
    if pa.types.is_date(kind):
        return Dtype("date", ("D" if kind == pa.date32() else "ms",))
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        return Dtype("time" if pa.types.is_time(kind) else "duration", (kind.unit,))
    if pa.types.is_decimal(kind):
        return Dtype("decimal", (kind.precision, kind.scale, kind.bit_width))
    return str(kind)


def _native(dtype: Any) -> Any:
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
        return series(name, values, dtype.arguments[0])
    if isinstance(dtype, Dtype) and dtype.name == "dictionary":
        return _dictionary(series(name, values, core(dtype)), *dtype.arguments[1:])
    with contextlib.suppress(pa.ArrowException, ValueError, AttributeError):
        if missing_in(values).all():
            return pa.nulls(len(values), _native(dtype))
        if keeps(dtype, values):
            if values.dtype == object or family(dtype) in ("decimal", "time", "date"):
                return pa.array(as_objects(values, dtype).tolist(), _native(dtype))
            return pa.array(values, from_pandas=True).cast(_native(dtype), safe=False)
    return pa.array(values, from_pandas=True)


def _dictionary(plain: Any, index: str, labels: tuple[Any, ...] | None) -> Any:
    known = pa.array(labels or (), plain.type)
    encoded = pa.concat_arrays([known, plain]).dictionary_encode()[len(known) :]
    indices = encoded.indices.cast(pa.type_for_alias(index))
    return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, ordered=labels is not None)


def build(columns: Sequence[tuple[Any, Array, Any]]) -> Any:
    arrays = [series(*column) for column in columns]
    fields = [
        pa.field(name, array.type, getattr(dtype, "name", None) != "required")
        for (name, _, dtype), array in zip(columns, arrays, strict=True)
    ]
    return pa.table(arrays, schema=pa.schema(fields))


def splice(frame: Any, j: int, values: Array, index: Indices) -> Any | None:
    old, new = frame.column(j), series(None, values, describe(frame, j))
    return _take(pa.chunked_array([*old.chunks, new]), index) if new.type == old.type else None


def replace(frame: Any, columns: dict[int, Any]) -> Any:
    for j, column in columns.items():
        frame = frame.set_column(j, frame.field(j).with_type(column.type), column)
    return frame
