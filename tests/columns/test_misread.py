"""A misread file is named by its cause, the remedy that is named works, and clean tables pass."""

import io
import re
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nade._columns.discovery.inference import infer_columns
from nade._data.tables import as_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N, rng = 120, np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "city": rng.choice(["Lyon", "Orléans", "Graz"], N),
        "units": rng.integers(1, 2500, N),
        "price": rng.lognormal(6, 1, N).round(2),
    }
)
TEXT = SALES.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)


def said(X, **options):
    with pytest.raises((ValueError, UserWarning)) as caught:
        infer_columns(as_table(X), **options)
    return str(caught.value)


def read(text, **options):
    return pd.read_csv(io.BytesIO(text.encode()), **options)


def written(spell, **options):
    return SALES.assign(price=SALES.price.map(spell)).to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("text", "first", "remedy"),
    [
        *((SALES.to_csv(index=False, sep=s), {}, {"sep": s}) for s in ";\t| "),
        (TEXT, {"sep": ";"}, {"sep": ","}),
        (SALES.to_csv(index=False, sep=";", decimal=","), {}, {"sep": ";"}),
        (SALES.to_csv(index=False, sep=";", decimal=","), {"sep": ";"}, {"decimal": ","}),
        (written("{:,}".format), {}, {"thousands": ","}),
        (
            written(lambda x: f"{x:,}".translate({44: 46, 46: 44})),
            {},
            {"decimal": ",", "thousands": "."},
        ),
        ("sep=,\n" + TEXT, {}, {"skiprows": 1}),
        (SALES.to_csv(), {}, {"index_col": 0}),
        ("Sales\n" + TEXT, {}, {"header": 1}),
        ("Sales,,\n,,\n\n" + TEXT, {}, {"header": 2}),
        (f"{HEADER}\n,pieces,EUR\n{BODY}", {}, {"skiprows": [1]}),
        (HEADER + "\n" + BODY.replace("\n", ",\n"), {}, {"index_col": False}),
        (BODY, {}, {"header": None}),
        (TEXT, {"encoding": "latin-1"}, {"encoding": "utf-8"}),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value),
)
def test_the_option_that_is_named_reads_the_file(text, first, remedy):
    message = said(read(text, **first))
    assert all(f"{key}={value!r}" in message for key, value in remedy.items())
    options = first | remedy | ({"decimal": ","} if re.search(r";\d+,\d", text) else {})
    np.testing.assert_array_equal(read(text, **options), SALES)


TOTALS = f"{SALES.units.sum()},{SALES.price.sum():.1f}\n"
DAYS = pd.Timestamp("2023-06-01") + pd.to_timedelta(rng.integers(900, size=N), "D")


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (read(TEXT + ",,\n" * 3), r"empty rows \(3, from row 120"),
        (read(TEXT + "," + TOTALS), "Row 120 seems to hold totals"),
        (read(TEXT + "," + TOTALS).iloc[np.roll(range(N + 1), 9)], "Row 8 seems to hold totals"),
        (read(TEXT + "Grand total," + TOTALS)[60:], "Row 60 seems to hold totals"),
        (read(TEXT + TEXT), "Row 120 repeats the header"),
        (read(TEXT.replace("\n", ",\n")), "'Unnamed: 3' is empty"),
        (pl.read_csv(SALES.to_csv().encode()), "an index that was saved"),
        (pl.read_csv(SALES.to_csv(sep=";").encode()), "semicolons"),
        (read(TEXT.replace("Orléans", unicodedata.normalize("NFD", "Orléans"), 1)), "'NFC'"),
        (read(TEXT.replace("Lyon", "Ly\u200bon", 1)), "a character that does not show"),
        (read(written("{} kg".format)), r"removesuffix\('kg'\)"),
        (read(written("${}".format)), r"cannot read '\$'"),
        (pd.DataFrame({"ZIP code": [2134, 10001, 94110] * 9}), "2134 has lost its leading zero"),
        (pd.DataFrame({"d": DAYS.strftime("%Y%m%d").astype(int)}), "format='%Y%m%d'"),
        (pd.DataFrame({"d": DAYS.strftime("%Y%m").astype(float)}), "format='%Y%m'"),
        (pd.DataFrame({"d": DAYS.strftime("%d/%m/%Y")}), "dayfirst="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(X, cause):
    assert re.search(cause, said(X))


@pytest.mark.parametrize(
    "X",
    [
        SALES,
        SALES.mask(rng.random(SALES.shape) < 0.4),
        SALES.assign(units=SALES.units.where(SALES.index != 3, 10**6)),
        SALES.set_index(["city", "units"]),
        SALES[["units", "price"]].stack(),
        SALES.set_axis(["a;b", "c|d|e", "f, g, h"], axis=1),
        pd.DataFrame({"City, State": ["Reno, NV", "Waco, TX"] * 20}),
        pd.DataFrame({"the first name": ["Ann Lee Ray", "Bo Li Wu"] * 20}),
        pd.DataFrame({"zip": ["02134", "10001", "94110", "00501"] * 10}),
        pd.DataFrame(
            {"version": ["1.2.3", "1.10.0", "2.0.1"] * 9, "term": ["36 m", "60 m", "9 m"] * 9}
        ),
        pd.DataFrame({"C": ["C", None, "C"] * 9, "Go": ["Go", "Go", None] * 9}),
        pd.DataFrame(rng.random((N, 3)), columns=["0.25", "0.5", "0.75"]),
        pd.DataFrame(rng.negative_binomial(0.1, 0.2, (N, 60))).add_prefix("word"),
        pd.DataFrame({"id": 20_240_101 + np.arange(N), "n": rng.integers(190_001, 210_012, N)}),
    ],
    ids=lambda _: "",
)
def test_an_ordinary_table_passes(X):
    assert len(infer_columns(as_table(X))) == as_table(X).n_columns


def test_declared_columns_are_taken_as_they_are():
    infer_columns(as_table(read(SALES.to_csv(sep=";"))), "categorical")
    infer_columns(as_table(read(SALES.to_csv())), {"Unnamed: 0": "ignore"})


@pytest.mark.parametrize(("fitted", "later"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_label_is_found_however_its_accents_are_stored(fitted, later):
    tables = [as_table(SALES.city.str.normalize(form)) for form in (fitted, later)]
    columns = infer_columns(tables[0])
    np.testing.assert_array_equal(*(columns.encode(table, "").rows for table in tables))
