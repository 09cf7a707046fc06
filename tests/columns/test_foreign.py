"""What other libraries promise of their streams, zones, mapped files and workers."""

import os
import pickle
import time
from pathlib import Path

import dask
import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz

import nade
from nade import NADE
from nade._data.tables import MappedTable, as_table
from nade._utils.threads import Workers
from nade._utils.values import zone_name

QUICK = {"n_hidden": 2, "max_iter": 1, "early_stopping": False, "random_state": 0}
rng = np.random.default_rng(0)
TABLE = pa.table({"x": rng.normal(size=60), "c": rng.choice(["a", "b", None], 60)})


class Relation:
    """Like DuckDB's, it has columns and a stream, and no library that nade knows."""

    columns = ("x", "c")

    def __init__(self, data):
        self.data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self.data.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("offer", [Relation, pa.Table.to_reader])
def test_an_arrow_stream_is_its_table(offer):
    model = NADE(**QUICK).fit(offer(TABLE))
    assert model.sample(9, 0).equals(NADE(**QUICK).fit(TABLE).sample(9, 0))
    np.testing.assert_array_equal(model.score_samples(offer(TABLE)), model.score_samples(TABLE))
    imputer = nade.NADEImputer(NADE(**QUICK), random_state=0)
    assert imputer.fit_transform(offer(TABLE)).equals(imputer.transform(TABLE))


@pytest.mark.parametrize("offer", [Relation, pa.Table.to_reader])
def test_targets_may_be_a_stream(offer):
    y = pa.table({"u": np.sin(np.arange(60)), "v": np.arange(60) ** 0.5})
    model = nade.NADERegressor(NADE(**QUICK)).fit(TABLE, offer(y))
    expected = nade.NADERegressor(NADE(**QUICK)).fit(TABLE, y).log_density(TABLE, y)
    np.testing.assert_array_equal(model.log_density(TABLE, offer(y.select(["v", "u"]))), expected)


def test_a_stream_of_one_column_is_that_column():
    np.testing.assert_array_equal(as_table(Relation(TABLE["x"])).column(0), TABLE["x"])


@pytest.mark.parametrize("X", [Path("rows.csv"), iter([[1.0]])])
def test_what_only_leads_to_a_table_is_named(X):
    with pytest.raises(TypeError, match="Read or fetch its rows"):
        as_table(X)


def test_an_ordered_dictionary_in_pandas_keeps_its_order():
    levels = ["low", "unused", "mid", "high"]
    labels = pa.array(pd.Categorical(["high", "mid", "low"] * 20, levels, ordered=True))
    model = NADE(**QUICK).fit(pd.Series(pd.arrays.ArrowExtensionArray(labels)))
    drawn = model.sample(30, 0).array.__arrow_array__()
    assert drawn.chunk(0).dictionary.to_pylist() == levels


def test_a_field_that_is_not_nullable_draws_nan_and_no_null():
    table = pa.table([[1.5, np.nan, 2.5] * 20], pa.schema([("x", pa.float32(), False)]))
    drawn = NADE(**QUICK).fit(table).sample(100, 0)["x"]
    assert drawn.null_count == 0 and np.isnan(drawn).any()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the local zone cannot be set")
@pytest.mark.parametrize("name", ["Europe/Paris", "Australia/Adelaide"])
def test_the_local_zone_gets_its_name(name, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", name)
            time.tzset()
            assert zone_name(tz.tzlocal()) == name
    finally:
        time.tzset()


def test_a_zone_of_rules_keeps_its_clocks():
    name = zone_name(tz.tzstr("EST5EDT,M3.2.0,M11.1.0"))
    days = pd.date_range("2023-01-01 12:00", periods=400)
    assert (days.tz_localize(name) == days.tz_localize("America/New_York")).all()


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(80, 4)).T.copy().T)
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


def test_a_worker_maps_the_same_view_of_a_file(mapped):
    private = np.load(mapped.filename, mmap_mode="c")
    private[0] = 7
    views = [mapped, mapped[::-1, 1:], np.asarray(mapped).T[::2], private]
    tables = [as_table(view) for view in views]
    with joblib.Parallel(2, backend="multiprocessing" if os.name == "posix" else None) as parallel:
        kinds = parallel(map(joblib.delayed(type), tables))
        cells = parallel(map(joblib.delayed(seen), tables))
    assert kinds[:3] == [MappedTable] * 3
    for view, table, found in zip(views, tables, cells, strict=True):
        np.testing.assert_array_equal(found, view)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).data, view)


def seen(table):
    return table.data.tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("hold", [lambda X: X[::-1], pd.DataFrame], ids=["mapped", "frame"])
def test_a_job_sends_its_table_to_other_processes(hold, mapped):
    def predictions(X, n_jobs):
        model = nade.NADERegressor(nade.NADEEnsemble(NADE(**QUICK), 2, n_jobs), random_state=0)
        return model.fit(X, np.arange(80.0)).predict(X[:9])

    with joblib.parallel_config("multiprocessing" if os.name == "posix" else "loky"):
        found = predictions(hold(mapped), 2)
    np.testing.assert_array_equal(found, predictions(np.array(hold(mapped)), 1))


def test_a_dask_task_starts_no_threads_of_its_own(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    task = dask.delayed(lambda: Workers(4).n_threads)()
    assert (task.compute(scheduler="threads"), Workers(4).n_threads) == (1, 4)
