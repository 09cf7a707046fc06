"""Durations, times of day, dates and timestamps. Their numbers count microseconds.

A timestamp has a variable for each cycle that its range shows: the start of its year, of its week
and of its day, and then the time itself. Each is drawn within the period before it, so the
variables stand for the time one to one, and the network sees the season, the weekday and the hour.
"""

import datetime
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nade._columns.base import Coding, Column
from nade._columns.kinds.numbers import Number
from nade._data.dtypes import Dtype, core, family, zone_of
from nade._data.tables import Table
from nade._data.values import MICROSECOND, describe, from_list, missing_in
from nade._networks.heads import Head
from nade._networks.logistics import Logistics
from nade._utils.arrays import Array, Doubles
from nade._utils.registry import stored
from nade._utils.values import zone

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86_400 * 10**6
WEEK, MONTH, YEAR = 7 * DAY, 2_629_746 * SECOND, 31_556_952 * SECOND  # the Gregorian means
FIRST_MONDAY = 4 * DAY
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
# Python's years 1 to 9999
EARLIEST, LATEST = -719_162 * DAY, 2_932_897 * DAY - SECOND
# The whole seconds that 64 bits of nanoseconds hold
MOST_NANOSECONDS = 2**63 // 10**9 * SECOND


@dataclass(frozen=True)
class Time(Number):
    code: ClassVar[str]  # NumPy's
    example: ClassVar[str]

    def numbers(self, values: Array) -> Doubles:
        missing = missing_in(values)
        if values.dtype.kind != self.code:
            if missing.all():
                return np.full(len(values), np.nan)
            raise ValueError(
                f"Column {self.name!r} is a {self.kind}, but holds "
                f"{values[~missing].tolist()[0]!r}. Convert it, for example with {self.example}."
            )
        # A dtype's very last instant often stands for "never", and a float would round past it.
        ticks, (low, high) = values.view(np.int64), self._capacity()
        within = ticks.clip(int(low), int(high))
        return np.where(missing, np.nan, np.where(np.abs(ticks - within) < SECOND, within, ticks))

    @property
    def coding(self) -> Coding:
        return super().coding._replace(convert=self._plain_number)

    def _plain_number(self, value: Any) -> float | None:
        raise NotImplementedError

    def counts_as(self, other: Column) -> bool:
        """Whether the greater of the two columns' numbers is the later time"""
        return other.kind == self.kind

    def decode(self, variables: Array) -> Array:
        missing = np.isnan(variables[:, -1])
        ticks = np.round(np.nan_to_num(variables[:, -1])).astype(np.int64)
        return np.where(missing, np.iinfo(np.int64).min, ticks).view(f"{self.code}8[us]")

    @property
    def unit(self) -> int:
        if family(self.dtype) == "date":
            return DAY
        units = {"ms": 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "D": DAY, "W": WEEK}
        return units.get(core(self.dtype).arguments[0], 1) if family(self.dtype) else 1

    def _capacity(self) -> tuple[float, float]:
        if family(self.dtype) == "time":
            return 0.0, DAY - 1.0
        fine = family(self.dtype) and core(self.dtype).arguments[0] == "ns"
        return (-MOST_NANOSECONDS, MOST_NANOSECONDS) if fine else (-9.2e18, 9.2e18)

    def _shown(self, number: float) -> str:
        return str(self.decode(np.array([[number]])).tolist()[0])

    def _shown_step(self) -> str:
        return str(datetime.timedelta(microseconds=self.step))


@stored("columns.duration")
@dataclass(frozen=True)
class Duration(Time):
    """A time of day is the duration since midnight."""

    kind = "duration"
    code, example = "m", "pandas.to_timedelta"

    def _plain_number(self, value: Any) -> float | None:
        return float(value // MICROSECOND) if type(value) is datetime.timedelta else None


@stored("columns.datetime")
@dataclass(frozen=True)
class Datetime(Time):
    calendar: tuple[Logistics, ...] = ()  # the heads of the variables before the last
    # For the first or the last days of months: the days to add for the first. A number is then
    # the month's index times MONTH.
    months: int | None = None
    month_zone: str | None = None  # whose midnights those days begin at

    kind = "datetime"
    code, example = "M", "pandas.to_datetime"

    def counts_as(self, other: Column) -> bool:
        own = self.months, self.month_zone
        return isinstance(other, Datetime) and (other.months, other.month_zone) == own

    def local_times(self, numbers: Doubles) -> Array:
        """As the clocks of its zone show them"""
        times = self.decode(numbers[:, None])
        local: Array = times + utc_offsets(times, zone_of(self.dtype), local=False)
        return local

    def _shown(self, number: float) -> str:
        return str(self.local_times(np.array([number])).tolist()[0])

    def _shown_step(self) -> str:
        if self.months is None:
            return super()._shown_step()
        return "1 month" if self.step == MONTH else f"{self.step / MONTH:g} months"

    @property
    def unit(self) -> int:
        return super().unit if self.months is None else MONTH

    def _capacity(self) -> tuple[float, float]:
        low, high = super()._capacity()
        return max(low, EARLIEST), min(high, LATEST)

    @property
    def n_variables(self) -> int:
        return len(self.calendar) + 1

    def heads(self, first_variable: int) -> list[Head | None]:
        """A finer variable's first parent is the variable before it, wherever the column stands."""
        placed: list[Head | None] = [(*self.calendar, self.scale)[0]]
        for variable, head in enumerate((*self.calendar, self.scale)[1:], first_variable):
            first = replace(head.parts[0], parents=((variable, 1.0),))
            window = replace(head.window, parent=variable)
            placed.append(replace(head, window=window, parts=(first, *head.parts[1:])))
        return placed

    def with_heads(self, heads: list[Logistics]) -> Self:
        return replace(self, calendar=tuple(heads[:-1]), scale=heads[-1])

    def stored_as(self, name: Any, dtype: Any) -> Self:
        if family(dtype) in ("datetime", "date"):
            self._check_zone(dtype)
        return super().stored_as(name, dtype if family(dtype) else self.dtype)

    def read(self, table: Table, j: int) -> Array:
        values = table.column(j)
        if values.dtype.kind == "M" and not missing_in(values).all():
            self._check_zone(table.dtype(j))
        return values

    def one_value(self, value: Any) -> Array:
        if isinstance(value, str):
            try:
                value = datetime.datetime.fromisoformat(value)
            except ValueError:
                raise ValueError(
                    f"Column {self.name!r} is a datetime, and {value!r} is no ISO date."
                ) from None
        values = from_list([value], self.name)
        if values.dtype.kind == "M":
            self._check_zone(describe(np.array([value], object)))
        return values

    def _check_zone(self, given: Dtype) -> None:
        own = zone_of(self.dtype)
        if (own is None) != (zone_of(given) is None):
            raise ValueError(
                f"Column {self.name!r} was fitted "
                + (f"in the time zone {own}, but" if own else "without a time zone, but")
                + f" these times have {zone_of(given) or 'none'}. Use tz_localize to "
                + ("give them theirs." if own else "drop it.")
            )

    @property
    def _guesses_median(self) -> bool:
        return True

    def numbers(self, values: Array) -> Doubles:
        if self.months is None or values.dtype.kind != "M":
            return super().numbers(values)
        moved = values + utc_offsets(values, self.month_zone, local=False)
        moved += np.timedelta64(self.months, "D")
        months = moved.astype("M8[M]")
        # Any other day stays within its month, and off the grid.
        numbers = months.view(np.int64) * float(MONTH)
        numbers += 0.9 * (moved - months).view(np.int64)
        return np.where(missing_in(values), np.nan, numbers)

    def _plain_number(self, value: Any) -> float | None:
        if not isinstance(value, datetime.datetime) or self.months is not None:
            return None
        # pandas' subclasses also stand for missing values, and for years that the base class cannot
        # hold.
        if not 1 < value.year < 9999 or (value.tzinfo is None) != (zone_of(self.dtype) is None):
            return None
        # By the base class, which is quick and drops pandas' nanoseconds
        epoch = EPOCH if value.tzinfo else NAIVE_EPOCH
        return float(datetime.datetime.__sub__(value, epoch) // MICROSECOND)

    @property
    def coding(self) -> Coding:
        windows = (head.window for head in (*self.calendar, self.scale))
        return super().coding._replace(grids=tuple((w.step, w.phase) for w in windows))

    def variables_of(self, last_variables: Doubles) -> Doubles:
        return self._encoder.split(np.asarray(last_variables, np.float64))

    def decode(self, variables: Array) -> Array:
        if self.months is None:
            return super().decode(variables)
        index, rest = np.divmod(np.nan_to_num(variables[:, -1]), MONTH)
        times = index.astype(np.int64).view("M8[M]") + np.round(rest / 0.9).astype("m8[us]")
        times -= np.timedelta64(self.months, "D")
        times -= utc_offsets(times, self.month_zone, local=True)
        return np.where(np.isnan(variables[:, -1]), np.datetime64("NaT", "us"), times)


def utc_offsets(times: Array, name: str | None, local: bool) -> Array:
    """How far the zone is ahead of UTC at these times, which are ``local`` or else in UTC"""
    if name is None:
        return np.zeros(len(times), "m8[us]")
    ticks = times.view(np.int64).clip(EARLIEST + 2 * DAY, LATEST - 2 * DAY)
    distinct, codes = np.unique(ticks, return_inverse=True)
    own, moments = zone(name), (EPOCH + tick * MICROSECOND for tick in distinct.tolist())
    found = [(t.replace(tzinfo=own) if local else t.astimezone(own)).utcoffset() for t in moments]
    offsets: Array = np.array(found, "m8[us]")[codes]
    return offsets
