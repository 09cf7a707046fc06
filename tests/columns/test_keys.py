"""A key column comes back new and different, in its dtype and pattern, and is never stored."""

import string
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nade
import nade.dask

QUICK = {"n_hidden": 2, "max_iter": 1, "early_stopping": False, "random_state": 0}
N, rng = 300, np.random.default_rng(0)
X = rng.normal(size=N)


def words(alphabet, length):
    return ["".join(word) for word in rng.choice([*alphabet], (N, length))]


def fit(keys, frame=pd.DataFrame):
    table = frame({"x": X[: len(keys)], "id": keys})
    return nade.NADE(**QUICK, columns={"id": "key"}).fit(table), table


UUIDS = [str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in range(N)]
PATTERNS = {
    r"100\d{3}|101\d{3}": 100_001 + np.arange(N),
    r"[1-9]\d{8}": rng.integers(10**8, 10**9, N),
    r"\d{1,19}": rng.integers(-(2**63), 2**63, N),
    r"\d{1,20}": rng.integers(2**64, size=N, dtype=np.uint64),
    r"\d{3,4}\.0": np.where(np.arange(N) % 9, np.arange(N), np.nan),
    r"INV-2024-00\d{4}": [f"INV-2024-{k:06}" for k in range(N)],
    r"user[1-9]\d{2,3}@example\.com": [f"user{k}@example.com" for k in range(N)],
    r"AB-\d{6}": [f"AB-{k:06}" for k in rng.permutation(10**6)[:N]],
    r"[A-Z]{2}\d\d [A-Z]{3}": [
        f"{w[:2]}{k % 100:02} {w[2:]}" for k, w in enumerate(words(string.ascii_uppercase, 5))
    ],
    r"[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}": UUIDS,
    r"[\dA-Za-z]{11}": words(string.ascii_letters + string.digits, 11),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_keys_are_new_and_different_and_not_in_the_file(pattern, tmp_path):
    model, table = fit(PATTERNS[pattern])
    model.save(tmp_path / "model")
    drawn = nade.load(tmp_path / "model").sample(1500, 0)
    assert drawn.dtypes.equals(table.dtypes) and drawn.equals(model.sample(1500, 0))
    assert drawn.id.is_unique and not set(drawn.id) & set(table.id)
    assert drawn.id.astype(str).str.fullmatch(pattern).all()
    stored = (tmp_path / "model").read_bytes()
    assert not any(key.encode() in stored for key in map(str, table.id) if len(key) > 5)
    np.testing.assert_array_equal(model.score_samples(table), model.score_samples(table[["x"]]))


@pytest.mark.parametrize(
    "keys",
    [
        [a + b for a in string.ascii_lowercase for b in "abcdefghij"] + ["zzz"],
        [f"{k:02}" for k in range(100)],
        ["Zoë Ray", "Li", "Ann-Marie", "José Vo"],
        ["", "-", "--"],
        [7],
    ],
    ids=lambda keys: str(keys[0]),
)
def test_a_pattern_that_is_full_or_unclear_still_gives_new_keys(keys):
    drawn = fit(keys)[0].sample(1000, 0).id
    assert drawn.is_unique and not set(drawn) & set(keys)


@pytest.mark.parametrize(
    ("frame", "keys"),
    [
        (pd.DataFrame, pd.Categorical(UUIDS)),
        (pl.DataFrame, pl.Series(UUIDS, dtype=pl.Enum(UUIDS))),
        (pa.table, pa.array(pd.Categorical(UUIDS, ordered=True))),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_a_dtype_that_lists_the_keys_is_not_stored(frame, keys, tmp_path):
    model, table = fit(keys, frame)
    again = nade.NADE(**QUICK, columns=model.columns_).fit(table)
    ignoring = nade.NADE(**QUICK, columns={"id": "ignore"}).fit(table)
    for fitted in (model, again, nade.NADE(**QUICK, columns=ignoring.columns_).fit(table)):
        fitted.save(tmp_path / "model")
        assert UUIDS[0].encode() not in (tmp_path / "model").read_bytes()
    assert len(set(np.asarray(again.sample(400, 0)["id"]))) == 400


def test_the_users_own_keys_are_kept_and_each_seed_has_others():
    model, table = fit(UUIDS)
    assert model.impute(table.assign(x=np.nan), 0).id.tolist() == UUIDS
    assert model.sample(given=table[["id"]], random_state=0).id.tolist() == UUIDS
    drawn = [model.sample(9, 1, {"x": nade.Between(0, 9)}), model.sample(given=table[["x"]])]
    assert pd.concat([table, model.sample(9, 0), *drawn]).id.is_unique


@pytest.mark.parametrize("keys", [np.arange(N), PATTERNS[r"AB-\d{6}"]], ids=["counter", "random"])
def test_keys_differ_across_dask_partitions(keys):
    drawn = nade.dask.sample(fit(keys)[0], 3000, 0, partition_size=500).compute(scheduler="sync")
    assert drawn.id.is_unique and not set(drawn.id) & set(keys)


def test_what_cannot_be_a_key_is_refused_and_the_refusal_of_identifiers_names_the_kind():
    with pytest.raises(ValueError, match="text or whole numbers"):
        fit(X)
    with pytest.raises(ValueError, match="int8, has no room for 100 new keys"):
        fit(np.arange(60, dtype=np.int8))[0].sample(100)
    with pytest.raises(ValueError, match="'id': 'key'"):
        nade.NADE(**QUICK).fit(pd.DataFrame({"id": UUIDS}))
