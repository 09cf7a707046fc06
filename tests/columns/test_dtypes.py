"""Seeded random columns of every dtype of every library, with and without gaps, go in and come
back as they were."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import nade
from nade import NADE
from nade._columns.discovery.inference import infer_columns
from nade._data.tables import as_table

QUICK = {"n_hidden": 0, "solver": "adam", "max_iter": 1, "early_stopping": False, "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore:The effective sample size")
N, EPOCH = 60, dt.datetime(2021, 1, 1)


def moment(rng):
    return EPOCH + dt.timedelta(seconds=int(rng.integers(10**8)))


def span(rng):
    return dt.timedelta(seconds=int(rng.integers(86_400)))


MAKERS = {
    "bool": lambda rng: bool(rng.integers(2)),
    "code": lambda rng: int(rng.integers(2, 6)),
    "int": lambda rng: int(rng.integers(127)),
    "large": lambda rng: 2**60 + int(rng.integers(3)),
    "real": lambda rng: float(rng.normal()),
    "decimal": lambda rng: Decimal(int(rng.integers(99_999))).scaleb(-2),
    "text": lambda rng: str(rng.choice(["a", "é", "None"])),
    "date": lambda rng: moment(rng).date(),
    "moment": moment,
    "zoned": lambda rng: moment(rng).replace(tzinfo=dt.UTC).astimezone(ZoneInfo("Asia/Tehran")),
    "span": span,
    "clock": lambda rng: (EPOCH + span(rng)).time(),
    "interval": lambda rng: pd.Interval(k := int(rng.integers(3)), k + 1),
    "day": lambda rng: pd.Timestamp(2020, 1, int(rng.integers(1, 4))),
}
ARROW = {
    "bool": [pa.bool_()],
    "code": [pa.int8(), pa.dictionary(pa.int16(), pa.int64())],
    "int": [pa.int8(), pa.uint16(), pa.int64(), pa.float32()],
    "large": [pa.int64(), pa.uint64()],
    "real": [pa.float32(), pa.float64()],
    "decimal": [pa.decimal128(5, 2), pa.decimal256(50, 20)],
    "text": [
        pa.string(),
        pa.large_string(),
        pa.dictionary(pa.int8(), pa.string()),
        pa.dictionary(pa.int32(), pa.string(), True),
    ],
    "date": [pa.date32(), pa.date64()],
    "moment": [pa.timestamp("s"), pa.timestamp("ns")],
    "zoned": [pa.timestamp("ms", "Asia/Tehran"), pa.timestamp("us", "-03:30")],
    "span": [pa.duration("s"), pa.duration("ns")],
    "clock": [pa.time32("s"), pa.time64("ns")],
}
PANDAS = {
    "bool": ["bool", "boolean", "category", "Sparse[bool]"],
    "code": ["Int8", "category", "float32"],
    "int": ["int8", "uint64", "UInt8", "Int64", "float16", "Sparse[float64]"],
    "large": ["Int64", "UInt64"],
    "real": ["float32", "float64", "Float32", "Float64", pd.SparseDtype(float, 0.0)],
    "text": [
        "string[python]",
        "string[pyarrow]",
        "category",
        pd.CategoricalDtype(["z", "é", "None", "a"], True),
    ],
    "moment": ["datetime64[s]", "datetime64[ns]"],
    "zoned": ["datetime64[ms, Asia/Tehran]", "datetime64[ns, UTC]", "datetime64[us, UTC+05:30]"],
    "span": ["timedelta64[s]", "timedelta64[ns]"],
    "interval": ["category"],
    "day": ["category"],
}
POLARS = {
    "bool": [pl.Boolean],
    "code": [pl.UInt8],
    "int": [pl.Int8, pl.UInt64, pl.Int128],
    "large": [pl.Int64, pl.Int128],
    "real": [pl.Float32, pl.Float64],
    "decimal": [pl.Decimal(5, 2)],
    "text": [pl.String, pl.Categorical, pl.Enum(["z", "é", "None", "a"])],
    "date": [pl.Date],
    "moment": [pl.Datetime("ms"), pl.Datetime("ns")],
    "zoned": [pl.Datetime("us", "Asia/Tehran")],
    "span": [pl.Duration("ms"), pl.Duration("ns")],
    "clock": [pl.Time],
}
NUMPY = {"moment": ["M8[s]", "M8[ns]"], "date": ["M8[D]"], "span": ["m8[s]"], "real": ["f4"]}
OBJECTS = {kind: [object] for kind in ARROW}
NO_MISSING = ("bool", "int8", "uint64", "Sparse[bool]")

# name: (dtypes, a table of one column, its dtype, its cells)
LIBRARIES = {
    "pandas": (
        PANDAS,
        lambda cells, d: pd.DataFrame({"c": pd.Series(cells, dtype=object).astype(d)}),
        lambda X: X.c.dtype,
        lambda X: X.c.tolist(),
    ),
    "pandas objects": (
        OBJECTS,
        lambda cells, d: pd.Series(cells, dtype=object, name="c"),
        lambda X: (X.name, {type(v) for v in X.dropna()}),
        list,
    ),
    "pandas arrow": (
        ARROW,
        lambda cells, d: pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(pa.array(cells, d))}),
        lambda X: X.c.dtype,
        lambda X: X.c.tolist(),
    ),
    "polars": (
        POLARS,
        lambda cells, d: pl.DataFrame([pl.Series("c", cells, d)]),
        lambda X: X.schema,
        lambda X: X["c"].to_list(),
    ),
    "arrow": (
        ARROW,
        lambda cells, d: pa.table({"c": pa.array(cells, d)}),
        lambda X: X.schema,
        lambda X: X["c"].to_pylist(),
    ),
    "numpy": (
        NUMPY,
        lambda cells, d: np.array(cells, d)[:, None],
        lambda X: X.dtype,
        lambda X: X[:, 0].tolist(),
    ),
    "structured": (
        NUMPY,
        lambda cells, d: np.array([(c,) for c in cells], [("c", d)]),
        lambda X: X.dtype,
        lambda X: X["c"].tolist(),
    ),
    "records": (
        OBJECTS,
        lambda cells, d: [{"c": c} for c in cells],
        lambda X: {type(r["c"]) for r in X} - {type(None)},
        lambda X: [r["c"] for r in X],
    ),
}


def marks(library, place):
    """The quick run has each library's first dtype of each kind."""
    return [pytest.mark.slow] * (place > 0 or library in ("pandas arrow", "structured"))


CASES = [
    pytest.param(name, kind, dtype, id=f"{name}-{kind}-{dtype}", marks=marks(name, k))
    for name, (dtypes, *_) in LIBRARIES.items()
    for kind in dtypes
    for k, dtype in enumerate(dtypes[kind])
]


def through_parquet(X):
    pq.write_table(pa.table(X), file := pa.BufferOutputStream())
    return pq.read_table(pa.BufferReader(file.getvalue()))


def arrow_backed(X):
    return pa.table(X).to_pandas(types_mapper=pd.ArrowDtype)


def as_intervals(X):
    """As DuckDB gives durations"""
    cells = [v and (0, v.days, v.seconds * 10**9) for v in X["c"].to_pylist()]
    return pa.table({"c": pa.array(cells, pa.month_day_nano_interval())})


# (the library that it leads to, the conversion, the library that it starts from, the kinds)
CONVERSIONS = [
    ("arrow", pa.table, "polars", ["text", "zoned", "clock", "decimal"]),
    ("arrow", pa.table, "pandas", ["text", "code", "zoned"]),
    ("arrow", through_parquet, "pandas", ["text"]),
    ("arrow", lambda X: pa.concat_tables([X[:0], X[:9], X[9:]]), "arrow", ["text"]),
    ("arrow", lambda X: pa.table({"c": pc.run_end_encode(X["c"])}), "arrow", ["real", "date"]),
    ("arrow", as_intervals, "arrow", ["span"]),
    ("polars", pl.from_arrow, "arrow", ["text", "date", "clock"]),
    ("polars", pl.from_pandas, "pandas", ["text"]),
    ("pandas", arrow_backed, "polars", ["text"]),
    ("pandas", lambda X: arrow_backed(X).astype("category"), "arrow", ["bool", "large"]),
    ("pandas", lambda X: X.to_pandas(), "arrow", ["text", "decimal", "clock"]),
]
CONVERTED = [
    pytest.param(
        source,
        kind,
        dtype,
        (target, convert),
        id=f"{source}-{dtype}-to-{target}",
        marks=marks(source, k),
    )
    for target, convert, source, kinds in CONVERSIONS
    for kind in kinds
    for k, dtype in enumerate(LIBRARIES[source][0][kind])
]


@pytest.mark.parametrize(
    "library, kind, dtype, conversion",
    [
        *(pytest.param(*case.values, None, id=case.id, marks=case.marks) for case in CASES),
        *CONVERTED,
    ],
)
def test_a_dtype_comes_back(library, kind, dtype, conversion, tmp_path):
    target, convert = conversion or (library, lambda X: X)
    _, _, dtype_of, variables_of = LIBRARIES[target]

    def build(cells, dtype):
        return convert(LIBRARIES[library][1](cells, dtype))

    rng = np.random.default_rng(len(str(dtype)))
    cells = [MAKERS[kind](rng) for _ in range(N)]
    gappy = [None if rng.random() < 0.2 else cell for cell in cells]
    for fitted in [cells] if isinstance(dtype, str) and dtype in NO_MISSING else [cells, gappy]:
        X = build(fitted, dtype)
        NADE(**QUICK).fit(X).save(tmp_path / "model")
        model = nade.load(tmp_path / "model").set_params(handle_unknown="error")
        samples = model.sample(100, 0)
        assert type(samples) is type(X) and dtype_of(samples) == dtype_of(X)
        assert any(map(pd.isna, variables_of(samples))) == (fitted is gappy)
        # What was drawn is on the grid and within the bounds, after all its conversions.
        assert model.score_samples(samples).min() > model.score_samples(X).min() - 7

        asked = X if fitted is cells and dtype in NO_MISSING else build(gappy, dtype)
        filled = model.impute(asked, 0)
        assert dtype_of(filled) == dtype_of(asked)
        for before, after in zip(variables_of(asked), variables_of(filled), strict=True):
            assert not pd.isna(after) and (pd.isna(before) or before == after)


@pytest.mark.parametrize("library, kind, dtype", CASES)
def test_a_few_rows_are_encoded_as_many_are(library, kind, dtype):
    build, rng = LIBRARIES[library][1], np.random.default_rng(0)
    cells = [MAKERS[kind](rng) for _ in range(N)]
    if not (isinstance(dtype, str) and dtype in NO_MISSING):
        cells[3::7] = [None] * len(cells[3::7])
    table = as_table(build(cells, dtype))
    columns = infer_columns(table)
    many = columns.encode(table).rows
    for few in [slice(0, 1), slice(3, 4), slice(4, 10), slice(10, 26)]:
        np.testing.assert_array_equal(columns.encode(table.take(few)).rows, many[few])


@pytest.mark.parametrize(
    "kind", ["int", "decimal", "text", "date", "moment", "zoned", "span", "clock"]
)
def test_every_library_gives_the_same_model(kind):
    rng = np.random.default_rng(0)
    cells = [None if rng.random() < 0.2 else MAKERS[kind](rng) for _ in range(N)]
    tables = [
        build(cells, dtypes[kind][0])
        for name, (dtypes, build, *_) in LIBRARIES.items()
        if kind in dtypes and not (kind == "int" and name == "pandas")
    ]
    model = NADE(**QUICK).fit(tables[-1])
    for table in tables:
        np.testing.assert_array_equal(model.score_samples(table), model.score_samples(tables[-1]))


@pytest.mark.parametrize(
    "X",
    [
        pl.Series("c", [1.5, None, 2.5] * 9),
        pa.array([1.5, None, 2.5] * 9),
        pa.chunked_array([[1.5, None], [2.5] * 9]),
        pa.record_batch({"c": ["a", None, "b"] * 9}),
        pa.table(
            {"c": [1, 2, 3] * 9, "d": [1, None, 3] * 9},
            pa.schema([("c", pa.int8(), False), ("d", pa.int8())]),
        ),
    ],
    ids=type,
)
def test_a_container_comes_back(X):
    model = NADE(**QUICK).fit(X)
    for answer in (model.sample(5, 0), model.impute(X, 0)):
        assert type(answer) is type(X)
        assert getattr(answer, "schema", None) == getattr(X, "schema", None)
