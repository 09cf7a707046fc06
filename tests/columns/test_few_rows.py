"""Python values and plain arrays are encoded as they stand. That must give the variables and the
errors that their columns give, once converted."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nade._columns.discovery.inference import infer_columns
from nade._columns.kinds.labels import Categorical
from nade._columns.kinds.numbers import Number
from nade._data.tables import FrameTable, Records, Table, as_table

N, ZONE = 200, "Europe/Paris"
rng = np.random.default_rng(0)
TIMES = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10**8, size=N), "s")
TABLE = pd.DataFrame(
    {
        "truth": rng.random(N) < 0.5,
        "text": rng.choice(["a", "7", "True", None], N),
        "code": rng.choice([1, 7, 9], N),
        "fraction": pd.Categorical(rng.choice([0.1, 0.5, 7], N)),
        "count": rng.integers(500, size=N),
        "cents": np.where(rng.random(N) < 0.2, np.nan, rng.integers(9999, size=N) / 100),
        "spiked": np.where(rng.random(N) < 0.3, 0.1, rng.normal(size=N)),
        "moment": TIMES.where(rng.random(N) < 0.9),
        "zoned": TIMES.tz_localize("UTC").tz_convert(ZONE),
        "month": TIMES.to_period("M").to_timestamp(),
        "span": pd.to_timedelta(rng.integers(9999, size=N), "s"),
    }
)
# The clocks went back, so half past two came twice.
TWICE = [pd.Timestamp(f"2021-10-31 0{hour}:30Z").tz_convert(ZONE) for hour in (0, 1)]
ODD = [
    *(None, np.nan, pd.NA, pd.NaT, np.inf, True, np.True_, "a", "7", "new", b"a", Decimal(7)),
    *(0, 1, 7, 7.0, -3, 2**53 + 1, 1e300, 0.1, float(np.float32(0.1)), np.float32(0.1), 0.5),
    *(np.int64(7), np.float64(2.5), dt.date(2022, 3, 1), dt.datetime(2022, 3, 1), dt.time(1)),
    *(dt.timedelta(seconds=-5), pd.Timedelta(1500, "ns"), pd.Timestamp(-1500, unit="ns")),
    *(*TWICE, dt.datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo(ZONE))),
    pd.Timestamp(np.datetime64("20000-01-01", "s")),
]


@pytest.fixture(scope="module")
def columns():
    return infer_columns(as_table(TABLE))


def outcome(columns, X, on_unknown):
    try:
        rows, unseen = columns.encode(columns.check(X), on_unknown)
    except (TypeError, ValueError, NotImplementedError) as error:
        return type(error), str(error)
    return repr(rows.tolist()), unseen is None or unseen.tolist()


@pytest.mark.parametrize("name", TABLE)
@pytest.mark.slow
def test_any_value_has_the_outcome_that_it_has_among_many(columns, name, monkeypatch):
    first, second = TABLE.dropna()[:2].to_dict("records")
    tables = [[first | {name: value}, second][:n] for value in ODD for n in (1, 2)]
    tables += [pd.DataFrame(records) for records in tables[::2]]
    # Each value meets both ways of handling an unseen one, as records of one row and of two.
    cases = [(X, "Refused." if len(X) == 2 else None) for X in tables]
    quick = [outcome(columns, *case) for case in cases]
    plain = [columns.plain_rows(X, 9) for X in tables]
    for cls in (Records, FrameTable):
        monkeypatch.setattr(cls, "listed", lambda table: {})
    assert quick == [outcome(columns, *case) for case in cases]
    assert all(
        rows is None or (repr(rows.tolist()), True) == own
        for rows, own in zip(plain, quick, strict=True)
    )


@pytest.mark.parametrize("binarize", [None, 0.1])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "i8", "u8", "f2", "f4", "f8", "g"])
@pytest.mark.parametrize("names", [["truth"] * 3, ["truth", "code", "fraction", "count", "spiked"]])
def test_an_array_has_the_outcome_of_its_columns(names, dtype, binarize, monkeypatch):
    X = TABLE[names].to_numpy(float)
    columns = infer_columns(
        as_table(X), {2: "categorical"} if not binarize and len(names) > 3 else "auto", binarize
    )
    X = np.abs(X).astype(dtype)
    odd = np.array([2, np.nan, np.inf, -1, 0.1] if X.dtype.kind == "f" else [2**62 + 1]).astype(
        dtype
    )
    tables = [
        X[:9],
        X[::-3],
        np.asfortranarray(X),
        *(np.where(np.eye(len(names)), x, X[: len(names)]).astype(dtype) for x in odd),
    ]
    quick = [outcome(columns, rows, None) for rows in tables]
    for rows, own in zip(tables, quick, strict=True):
        plain = columns.plain_rows(rows, N)
        assert plain is None or (repr(plain.tolist()), True) == own
    monkeypatch.setattr(Table, "matrix", lambda table: None)
    monkeypatch.setattr(Table, "listed", lambda table: {})
    assert quick == [outcome(columns, rows, None) for rows in tables]


@pytest.mark.parametrize(
    "form", [lambda X: X.to_dict("records"), pd.DataFrame, pl.from_pandas, pa.Table.from_pandas]
)
def test_an_ordinary_row_needs_no_arrays(form, monkeypatch):
    table = TABLE[["truth", "text", "code", "count", "cents", "spiked"]]
    columns = infer_columns(as_table(table))
    many = columns.encode(as_table(table)).rows
    monkeypatch.delattr(Number, "vetted")
    monkeypatch.delattr(Categorical, "vetted")
    np.testing.assert_array_equal(columns.encode(as_table(form(table[:9]))).rows, many[:9])
