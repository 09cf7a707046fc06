"""What a column's values were stored as, in a form that a model file can hold.

That is a library's own name for a plain dtype; (labels, whether they are ordered, their dtype) for
a fixed set of labels; or a Dtype.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Array
from nade._utils.registry import stored

TIMES = ("datetime", "date", "duration", "time")
# The first argument of each of these is the dtype inside it.
WRAPPERS = ("object", "arrow", "sparse", "dictionary", "runs", "interval", "required")
ALIASES = {"double": "float64", "float": "float32", "halffloat": "float16", "boolean": "bool"}


@stored("Dtype")
@dataclass(frozen=True)
class Dtype:
    """
    name        arguments
    datetime    unit, zone or None
    date        unit
    duration    unit
    time        unit
    decimal     precision, scale, bits
    object      dtype: Python objects of that kind
    arrow       dtype: pandas' ArrowDtype
    sparse      dtype, fill value
    dictionary  dtype, the indices' dtype, the labels if they are ordered and otherwise None
    runs        dtype, the run ends' dtype: Arrow's run-end encoding
    interval    dtype: a duration, as Arrow's months, days and nanoseconds
    required    dtype: an Arrow field that is not nullable
    """

    name: str
    arguments: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"{self.name}[{', '.join(map(str, self.arguments))}]"


def core(dtype: Any) -> Any:
    while isinstance(dtype, Dtype) and dtype.name in WRAPPERS:
        dtype = dtype.arguments[0]
    return dtype


def family(dtype: Any) -> str | None:
    """One of TIMES, "decimal", or None"""
    inner = core(dtype)
    return inner.name if isinstance(inner, Dtype) else None


def zone_of(dtype: Any) -> str | None:
    return core(dtype).arguments[1] if family(dtype) == "datetime" else None


def is_labelled(dtype: Any) -> bool:
    """Whether the dtype says that its values are labels, even if they are numbers"""
    while isinstance(dtype, Dtype) and dtype.name in WRAPPERS:
        if dtype.name == "dictionary":
            return family(dtype) is None
        dtype = dtype.arguments[0]
    return isinstance(dtype, tuple)


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy dtype behind a name such as "int8", "UInt16" or "bool[pyarrow]", or else float64"""
    own = str(core(dtype)).removesuffix("[pyarrow]").lower()
    name = ALIASES.get(own, own).replace("int128", "int64")
    return np.dtype(name if re.fullmatch(r"(u?int|float)(8|16|32|64)|bool", name) else "float64")


def holds(dtype: np.dtype[Any], values: Array) -> bool:
    """Whether a cast keeps the values, but for a float's rounding"""
    if dtype.kind in "OmM" or values.dtype.kind in "OmM":
        return dtype.kind in ("O", values.dtype.kind)
    with np.errstate(invalid="ignore"):
        return dtype.kind == "f" or np.array_equal(values.astype(dtype), values)


def keeps(dtype: Any, values: Array) -> bool:
    """False where a library would cast these values to this dtype with loss, or not at all"""
    name = str(core(dtype)).lower()
    numeric = family(dtype) == "decimal" or name.startswith(
        ("int", "uint", "float", "double", "halffloat", "bool")
    )
    if values.dtype.kind in "mM":
        return family(dtype) in (("datetime", "date") if values.dtype.kind == "M" else TIMES[2:])
    present = [v for v in values.tolist() if v is not None] if values.dtype == object else None
    if family(dtype) in TIMES or name == "null":
        return present == [] or (present is None and bool(np.isnan(values).all()))
    if present is not None:
        return not (numeric and any(isinstance(value, str) for value in present))
    return holds(numpy_dtype(dtype), values[~np.isnan(values)])
