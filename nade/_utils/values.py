"""Column names, labels and bounds that JSON lacks, to and from a list that it has."""

import datetime
import os
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from nade._utils.arrays import Array


def spell(value: Any) -> list[Any] | None:
    """The value as a list that ``parse`` turns back, or None if it is of no type listed here"""
    if type(value).__module__.startswith("pandas"):
        match type(value).__name__:
            case "Timestamp":
                return ["Timestamp", value.to_datetime64(), zone_name(value.tzinfo)]
            case "Timedelta":
                return ["Timedelta", value.to_timedelta64()]
            case "Period":
                return ["Period", value.ordinal, value.freqstr]
            case "Interval":
                return ["Interval", value.left, value.right, value.closed]
            case "NAType" | "NaTType":
                return [type(value).__name__]
    match value:
        case datetime.datetime() if value.tzinfo is not None:
            return ["datetime", value.isoformat(), zone_name(value.tzinfo)]
        case datetime.datetime():
            return ["datetime", value.isoformat(), None]
        case datetime.date():
            return ["date", value.isoformat()]
        case datetime.time():
            return ["time", value.isoformat()]
        case datetime.timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case np.datetime64() | np.timedelta64():
            return ["numpy", value.dtype.str[1:], int(value.view(np.int64))]
        case Decimal():
            return ["decimal", str(value)]
        case bytes():
            return ["bytes", value.hex()]
    return None


def parse(kind: str, *parts: Any) -> Any:
    match kind:
        case "Timestamp":
            stamp = import_module("pandas").Timestamp(parts[0])
            return stamp.tz_localize("UTC").tz_convert(zone(parts[1])) if parts[1] else stamp
        case "Timedelta" | "Interval":
            return getattr(import_module("pandas"), kind)(*parts)
        case "Period":
            return import_module("pandas").Period(ordinal=parts[0], freq=parts[1])
        case "NAType" | "NaTType":
            return getattr(import_module("pandas"), kind.removesuffix("Type"))
        case "datetime":
            moment = datetime.datetime.fromisoformat(parts[0])
            return moment.astimezone(zone(parts[1])) if parts[1] else moment
        case "date" | "time":
            return getattr(datetime, kind).fromisoformat(parts[0])
        case "timedelta":
            return datetime.timedelta(*parts)
        case "numpy" if parts[0][0] in "mM":
            return np.int64(parts[1]).view(parts[0])
        case "decimal":
            return Decimal(parts[0])
        case "bytes":
            return bytes.fromhex(parts[0])
    raise ValueError(f"unknown kind of value {kind!r}")


def zone_name(tzinfo: Any) -> str | None:
    """A name in the IANA database, or an offset such as "+05:30" """
    if tzinfo is None:
        return None
    if name := getattr(tzinfo, "key", None) or getattr(tzinfo, "zone", None):  # zoneinfo, pytz
        return str(name)
    if "zoneinfo/" in (file := getattr(tzinfo, "_filename", "")):  # dateutil
        return file.partition("zoneinfo/")[2]
    if tzinfo.utcoffset(None) is None and (name := _namesake(_Clocks.of(tzinfo))):
        return name
    offset = datetime.datetime(2000, 1, 1, tzinfo=tzinfo).strftime("%z")
    return "UTC" if offset == "+0000" else f"{offset[:3]}:{offset[3:5]}"


@dataclass(frozen=True)
class _Clocks:
    """A zone without a name, such as dateutil's tzlocal(), which may not even have a hash"""

    fingerprint: tuple[str, ...]
    tzinfo: datetime.tzinfo = field(compare=False)

    @classmethod
    def of(cls, tzinfo: datetime.tzinfo) -> "_Clocks":
        months = (datetime.datetime(2024, month, 20, tzinfo=tzinfo) for month in (1, 3, 7, 10))
        return cls((repr(tzinfo), *(moment.strftime("%z%Z") for moment in months)), tzinfo)


@lru_cache
def _namesake(clocks: _Clocks) -> str | None:
    """The IANA zone whose clocks agree with these most often, and if it can, this machine's own"""
    days = [datetime.datetime(2025, 1, 15, 12) - datetime.timedelta(7 * k) for k in range(1300)]

    def offsets(tzinfo: datetime.tzinfo, some: list[datetime.datetime]) -> Array:
        return np.array([day.replace(tzinfo=tzinfo).utcoffset() for day in some], "m8[s]")

    own, seasons = offsets(clocks.tzinfo, days), slice(0, 27, 26)
    local = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime")
    agreements = {
        name: (np.sum(offsets(ZoneInfo(name), days) == own), local.endswith(name))
        for name in sorted(available_timezones() - {"localtime"})
        if (offsets(ZoneInfo(name), days[seasons]) == own[seasons]).all()
    }
    return max(agreements, key=agreements.__getitem__, default=None)


def zone(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.UTC
    if name[0] in "+-":
        offset = datetime.datetime.strptime(name, "%z").tzinfo
        assert offset is not None
        return offset
    return ZoneInfo(name)
