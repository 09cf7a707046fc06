"""The one form in which a column's values pass between tables and columns.

That is numbers with NaN for a missing value; datetime64[us] in UTC or timedelta64[us], with NaT; or
objects with None, for text, for booleans with missing values, and for integers with missing values
that a float would round.
"""

import datetime
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from nade._data.dtypes import Dtype, core, family
from nade._utils.arrays import Array, Mask
from nade._utils.values import zone, zone_name
from nade._utils.warnings import warn_user

Listed: TypeAlias = dict[int, Sequence[Any]]  # by column

OTHER = "(other)"  # stands for all of a column's rare labels
LARGEST_INTEGER = 2.0**53
FEWEST_TO_JUDGE = 20  # cells, to tell short durations from the short ones among long
TRUTHS = {bool, np.bool_}
PLAIN = (str, Real, np.bool_)
FAMILIES: dict[str, tuple[type, ...]] = {
    "datetime": (datetime.datetime, np.datetime64),
    "date": (datetime.date,),
    "duration": (datetime.timedelta, np.timedelta64),
    "time": (datetime.time,),
}
MICROSECOND, MIDNIGHT = datetime.timedelta(microseconds=1), datetime.datetime.min


def tidy(values: Array, name: Any) -> Array:
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        return _in_microseconds(values, name)
    values = values.astype(object)
    kinds = set(map(type, values))
    missing = _missing_types()
    # A pass in Python is spared where missing values are None already, or are to stay NaN.
    if not (kinds <= {str, int, bool, NoneType} or kinds <= {float, NoneType}):
        values[[type(v) in missing or _is_nan(v) for v in values]] = None
        kinds = set(map(type, values))
    kinds -= missing
    if any(_family_of(kind) for kind in kinds):
        return _times(values, name)
    for kind in kinds:
        if not issubclass(kind, (*PLAIN, Decimal)):
            raise TypeError(
                f"Column {name!r} holds a {kind.__name__}, but every cell of the argument must be "
                "a string or a number, or else a date or a time. Convert it, for example with "
                f"astype(str), or pass columns={{{name!r}: 'ignore'}}."
            )
    if kinds and kinds <= TRUTHS:
        return values if missing_in(values).any() else values.astype(bool)
    if any(issubclass(kind, str) for kind in kinds):
        return values
    numbers = values.astype(np.float64)
    whole = all(issubclass(kind, Integral) for kind in kinds)
    return values if whole and (np.abs(numbers) >= LARGEST_INTEGER).any() else numbers


def from_list(cells: list[Any], name: Any) -> Array:
    return tidy(np.fromiter(cells, object, len(cells)), name)


def missing_in(values: Array) -> Mask:
    missing: Mask = np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values)
    return missing


def as_label(value: Any) -> Any:
    """A category that is neither text nor a number, such as an interval, goes by its text."""
    if value is None or isinstance(value, PLAIN):
        return value
    # pandas turns the whole ends of intervals into floats wherever a missing value is near.
    return re.sub(r"\.0\b", "", str(value)) if hasattr(value, "closed") else str(value)


def describe(values: Array) -> Any:
    """The dtype of a NumPy column. Objects are known by the first that is present."""
    if values.dtype.kind in "mM":
        unit = np.datetime_data(values.dtype)[0]
        kind = values.dtype.kind
        return Dtype("datetime", (unit, None)) if kind == "M" else Dtype("duration", (unit,))
    if values.dtype != object:
        return "object" if values.dtype.kind in "UT" else values.dtype.name
    missing = _missing_types()
    first = next((v for v in values if type(v) not in missing and not _is_nan(v)), None)
    if isinstance(first, Decimal):
        places = (-int(v.as_tuple()[2]) for v in values if isinstance(v, Decimal) and v.is_finite())
        return Dtype("object", (Dtype("decimal", (38, max(0, *places, 0), 128)),))
    match _family_of(type(first)):
        case None:
            return "object"
        case "datetime":
            inner = Dtype("datetime", ("us", zone_name(getattr(first, "tzinfo", None))))
        case other:
            inner = Dtype(other, ("D" if other == "date" else "us",))
    return Dtype("object", (inner,))


def as_objects(values: Array, dtype: Any) -> Array:
    """Python's own dates, times and decimals, where the dtype has them, with None for a missing
    value"""
    cells, kind = values.tolist(), family(dtype)
    if kind == "decimal" and values.dtype != object:
        places = core(dtype).arguments[1]
        cells = [None if v != v else _decimal(v, places) for v in cells]
    elif values.dtype.kind == "M" and kind == "date":
        cells = values.astype("M8[D]").tolist()
    elif values.dtype.kind == "m" and kind == "time":
        cells = [None if v is None else (MIDNIGHT + v).time() for v in cells]
    elif values.dtype.kind == "M" and kind == "datetime" and (name := core(dtype).arguments[1]):
        cells = [v and v.replace(tzinfo=datetime.UTC).astimezone(zone(name)) for v in cells]
    return np.fromiter(cells, object, len(cells))


def _decimal(value: float, places: int) -> Decimal:
    """By its shortest text, so that a fine scale shows no binary rounding"""
    sign, digits, exponent = Decimal(repr(round(value, places))).as_tuple()
    shift = int(exponent) + places
    return Decimal((sign, (digits + (0,) * shift)[: len(digits) + shift] or (0,), -places))


def _is_nan(value: Any) -> bool:
    return np.isscalar(value) and bool(value != value)


def _missing_types() -> set[type]:
    pandas = sys.modules.get("pandas")
    return {type(getattr(pandas, name, None)) for name in ("NA", "NaT")} | {NoneType}


def _family_of(kind: type) -> str | None:
    return next((name for name, kinds in FAMILIES.items() if issubclass(kind, kinds)), None)


def _in_microseconds(values: Array, name: Any) -> Array:
    if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        raise ValueError(f"Column {name!r} counts months or years. Convert it to integers.")
    times = values.astype(f"{values.dtype.kind}8[us]", copy=False)
    if values.dtype == "m8[ns]" and len(values) >= FEWEST_TO_JUDGE:
        lost = np.abs(values - times) * 100 > np.abs(values)
        if lost.mean() > 0.25:
            warn_user(
                f"Column {name!r} holds durations so short that their nanoseconds matter, but "
                "times are read to the microsecond. Convert it to integers.",
                UserWarning,
            )
    return times


def _times(values: Array, name: Any) -> Array:
    def sort_of(value: Any) -> tuple[str | None, bool]:
        kind = _family_of(type(value))
        return "datetime" if kind == "date" else kind, getattr(value, "tzinfo", None) is not None

    first = next(v for v in values if _family_of(type(v)))
    kind, aware = sort = sort_of(first)
    for value in values:
        if value is not None and sort_of(value) != sort:
            raise ValueError(
                f"Column {name!r} holds both {first!r} and {value!r}. Make its cells all dates, "
                "all times of day or all durations, and give a time zone to all or to none."
            )
    cells = values.tolist()
    if kind == "time":
        if aware:
            raise ValueError(f"Column {name!r} holds times of day with a zone. Drop the zone.")
        cells = [v and datetime.datetime.combine(MIDNIGHT, v) - MIDNIGHT for v in cells]
    elif aware:
        cells = [v and v.astimezone(datetime.UTC).replace(tzinfo=None) for v in cells]
    return np.array(cells, "M8[us]" if kind == "datetime" else "m8[us]")
