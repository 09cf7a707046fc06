"""On a real cluster of two processes."""

import os
import signal
import sys
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
import twin
from scipy import sparse

import nade
from nade import NADE
from nade._data.tables import as_table
from nade._networks.shallow.moments import Factors
from nade._solvers.batch import Batch
from nade._training.run import Run
from nade.dask._survey import survey

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
RemoteBatch = pytest.importorskip("nade.dask._remote").RemoteBatch
SHORT = {"n_hidden": 16, "early_stopping": False, "random_state": 0}


@pytest.fixture(scope="module")
def client():
    method = "forkserver" if sys.platform == "linux" else "spawn"
    if method == "forkserver":  # which imports the libraries once for all the workers
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["nade.dask", "dask.dataframe", "distributed"])
        forkserver.ensure_running()
    with dask.config.set({"distributed.worker.multiprocessing-method": method}):
        cluster = distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        with cluster, distributed.Client(cluster) as client:
            yield client


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_scores_are_lazy_and_exact(teacher, bits, people_model, people):
    scores = nade.dask.score_samples(teacher, da.from_array(bits, ((700, 0, 1300), 4)))
    np.testing.assert_array_equal(scores.compute(), teacher.score_samples(bits))
    scores = nade.dask.score_samples(people_model, dd.from_pandas(people[::2], 3)).compute()
    np.testing.assert_array_equal(scores, people_model.score_samples(people[::2]))
    assert scores.index.equals(people[::2].index)
    failing = nade.dask.score_samples(teacher, da.full((4, 10), 7))
    with pytest.raises(ValueError, match="Column 0"):
        failing.compute()


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_samples_are_repeatable_and_differ_between_partitions(teacher, bits, people_model, people):
    lazy = nade.dask.sample(teacher, 2500, partition_size=1000)
    rows = lazy.compute()
    np.testing.assert_array_equal(lazy.compute(), rows)
    assert lazy.shape == rows.shape == (2500, 10)
    assert (rows[:1000] != rows[1000:2000]).any()
    np.testing.assert_allclose(rows.mean(axis=0), bits.mean(axis=0), atol=0.07)
    frame = nade.dask.sample(people_model, 50, 0, given={"age": 40}, partition_size=20).compute()
    assert frame.index.tolist() == list(range(50))
    assert frame.columns.equals(people.columns)
    assert (frame["age"] == 40).all()


@pytest.mark.usefixtures("in_process")
def test_a_fit_on_sorted_partitions_matches_one_machine(teacher, bits):
    X = teacher.sample(8000, 1)
    X = X[np.lexsort(X.T)]
    options = {"n_hidden": 16, "l1": 0.5, "tol": 0.01, "random_state": 0}
    local = NADE(**options).fit(X)
    spread = nade.dask.fit(NADE(**options), da.from_array(X, ((5000, 3000), -1)))
    assert spread.converged_
    assert spread.score(bits) == pytest.approx(local.score(bits), rel=0.01)


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_a_frame_with_values_that_only_one_partition_has(people, monkeypatch):
    monkeypatch.setattr("nade.dask._survey.SURVEY_CELLS", 1000)
    X = people.copy()
    X.loc[1400, "job"], X.loc[7, "income"], X.loc[900, "gain"] = "rare", np.nan, -3
    lazy = dd.from_pandas(X, 3)
    model = nade.dask.fit(NADE(**SHORT, max_iter=2, handle_unknown="error"), lazy, X_val=lazy)
    assert model.validation_scores_[-1] == pytest.approx(model.score(X))
    assert isinstance(model.sample(), pd.DataFrame)


@pytest.mark.slow
def test_a_worker_killed_mid_fit_changes_nothing(client, bits, monkeypatch):
    X, step = da.from_array(bits, (500, -1)), Run.step
    expected = nade.dask.fit(NADE(**SHORT, max_iter=3), X).parameters_
    before = set(client.run(os.getpid).values())

    def kill_and_step(run, *arguments):
        if run.n_steps == 3:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[holder], getattr(signal, "SIGKILL", signal.SIGTERM))
        step(run, *arguments)

    monkeypatch.setattr(Run, "step", kill_and_step)
    np.testing.assert_array_equal(nade.dask.fit(NADE(**SHORT, max_iter=3), X).parameters_, expected)
    client.wait_for_workers(2, timeout=60)
    assert set(client.run(os.getpid).values()) != before


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_an_ensemble_on_joblibs_dask_backend(bits):
    ensemble = nade.NADEEnsemble(NADE(**SHORT, max_iter=2), 2, n_jobs=2)
    with joblib.parallel_config(backend="dask"):
        spread = ensemble.fit(bits).score(bits)
    assert spread == ensemble.set_params(n_jobs=1).fit(bits).score(bits)


def test_bad_arguments_are_refused(teacher, bits):
    with pytest.raises(ValueError, match="Dask array"):
        nade.dask.score_samples(teacher, bits)
    with pytest.raises(ValueError, match="backend='dask'"):
        nade.dask.fit(nade.NADEEnsemble(), da.from_array(bits))
    with pytest.raises(ValueError, match="X_val has no rows"):
        nade.dask.fit(NADE(), da.from_array(bits), da.from_array(bits[:0]))
    with pytest.raises(TypeError, match=r"nade\.dask"):
        teacher.score(dd.from_pandas(pd.DataFrame(bits), 2))


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("in_process")
def test_labels_that_dask_turns_into_text_keep_their_scores():
    X = pd.DataFrame({"flag": [True, True, False, None] * 50, "code": [1, 2, "n/a", 2.5] * 50})
    lazy, local = dd.from_pandas(X, 2), NADE(**SHORT, max_iter=2).fit(X)
    for model in (local, nade.dask.fit(NADE(**SHORT, max_iter=2), lazy)):
        model.handle_unknown = "error"
        scores = nade.dask.score_samples(model, lazy).compute()
        np.testing.assert_array_equal(scores, model.score_samples(X))
    assert set(nade.dask.sample(local, 200, 0).compute()["flag"]) == {True, False, None}


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_samples_of_a_model_of_other_frames(library):
    build = getattr(pytest.importorskip(library), "DataFrame" if library == "polars" else "table")
    model = NADE(**SHORT, max_iter=1).fit(build({"a": ["x", "y"] * 9, "b": [1, None, 2] * 6}))
    rows = nade.dask.sample(model, 99, 0).compute()
    assert (set(rows["a"]), set(rows["b"].dropna())) == ({"x", "y"}, {1, 2})


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: np.ma.masked_equal(X, 0)])
def test_sparse_and_masked_chunks(form, bits):
    lazy = da.from_array(bits.astype(int), (700, -1)).map_blocks(form, meta=form(bits[:0]))
    model = nade.dask.fit(NADE(**SHORT, max_iter=1), lazy)
    scores = nade.dask.score_samples(model, lazy).compute()
    np.testing.assert_array_equal(scores, model.score_samples(form(bits)))


@pytest.mark.usefixtures("in_process")
def test_few_rows_are_gathered_yet_the_columns_are_those_of_all(monkeypatch):
    monkeypatch.setattr("nade.dask._survey.SURVEY_CELLS", 300)
    X = np.random.default_rng(0).normal(size=(3000, 2))
    X[:, 1] = np.arange(3000) // 30
    options = {**SHORT, "max_iter": 1, "columns": {1: "categorical"}}
    sizes, infer = [], nade._estimators.reader.infer_columns
    monkeypatch.setattr(
        "nade._estimators.reader.infer_columns",
        lambda t, *rest: sizes.append(t.n_rows) or infer(t, *rest),
    )
    spread = nade.dask.fit(NADE(**options), da.from_array(X, (1000, -1))).columns_
    local = NADE(**options).fit(X).columns_
    assert sizes[0] < 400
    assert spread[1].labels == local[1].labels
    # A number's depends on its range, whose ends are means of the outermost rows that were read.
    assert (np.abs(spread.unseen_scores - local.unseen_scores) < [0.15, 0.01]).all()


@pytest.mark.usefixtures("in_process")
def test_a_remote_batch_gives_what_its_rows_give_in_one_place(people_model, people):
    network, rng = people_model._fitted.network, np.random.default_rng(0)
    rows = people_model.columns_.encode(as_table(people)).rows
    parts = [dask.delayed(rows[:900]), dask.delayed(rows[900:])]
    segments, none = [(parts[0], 880, 100), (parts[1], 5, 28)], np.empty(0)
    remote = RemoteBatch(rows, none, none, 1500, 0.01, segments=segments)
    mass = np.full(128, 1 / 128)
    local = Batch(rows[np.r_[880:900, 0:80, 905:933]], mass, mass, 1500, 0.01)
    twin.assert_close(remote.gradient(network), local.gradient(network), 1e-5)
    for name in ("curvature", "w_diagonal", "input_sum", "inputs"):
        ours, theirs = (
            getattr(Factors(*b.moments(network, 0).arrays), name) for b in (remote, local)
        )
        twin.assert_close(ours, theirs, 1e-5)
    labels = NADE(**SHORT, max_iter=1).fit(people[["job", "city"]])
    network, rows = labels._fitted.network, rows[:, [0, 5]].copy()
    remote = replace(remote, segments=[(dask.delayed(rows), 0, 100), (dask.delayed(rows), 100, 28)])
    vector = rng.normal(size=len(network.theta))
    expected = replace(local, rows=rows[:128]).fisher_product(network, vector)
    twin.assert_close(remote.fisher_product(network, vector), expected, 1e-5)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("dtype", ["object", "string", "category"])
def test_samples_with_text_go_to_parquet(people, dtype, tmp_path):
    model = NADE(**SHORT, max_iter=1).fit(people.astype({"job": dtype, "planet": dtype}))
    lazy = nade.dask.sample(model, 60, 0, partition_size=25)
    lazy.to_parquet(tmp_path / "rows")
    assert pd.read_parquet(tmp_path / "rows")["job"].tolist() == lazy.compute()["job"].tolist()


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("solver", ["adam", nade.NaturalGradient(curvature="cg")])
def test_times_relations_and_an_ignored_column_with_any_solver(trips, solver):
    X = dd.from_pandas(trips[:600].assign(id=[f"n{i}" for i in range(600)]), 3)
    model = nade.dask.fit(NADE(**SHORT, max_iter=1, solver=solver, columns={"id": "ignore"}), X)
    assert model.columns_.needs == ((), (0,), (), (), (2, 3), ())
    assert nade.dask.sample(model, 9, 0).compute().dtypes.equals(trips.dtypes)


def deep(solver, **options):
    settings = {"l1": 0.1, "batch_size": 100, "early_stopping": False, "random_state": 0}
    return nade.DeepNADE((16, 16), solver=solver, **settings | options)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    "solver, options",
    [
        (nade.NaturalGradient(learning_rate=0.1), {"n_orderings": 2}),
        (nade.NaturalGradient(learning_rate=0.1), {"image_shape": (2, 5)}),
        (nade.Adam(0.02), {"n_orderings": 2}),
    ],
)
def test_a_deep_fit_matches_one_machine(bits, solver, options):
    X = bits[np.lexsort(bits.T)]
    spread = nade.dask.fit(deep(solver, max_iter=3, **options), da.from_array(X, (1100, -1)))
    local = deep(solver, max_iter=3, **options).fit(X)
    assert spread.score(X) == pytest.approx(local.score(X), rel=0.03)


@pytest.mark.slow
@pytest.mark.usefixtures("client")
def test_a_deep_model_of_a_frame_on_a_cluster(people):
    lazy = dd.from_pandas(people[:400], 2)
    model = nade.dask.fit(deep("natural", max_iter=1, n_orderings=2), lazy)
    scores = nade.dask.score_samples(model, lazy).compute()
    np.testing.assert_array_equal(scores, model.score_samples(people[:400]))
    rows = nade.dask.sample(model, 30, 0, given={"age": 40}, partition_size=20).compute()
    assert rows["age"].tolist() == [40] * 30


def test_it_takes_its_turn_with_other_training(monkeypatch):
    model, held = nade.NADE(2, max_iter=1, early_stopping=False), []
    monkeypatch.setattr(
        "nade.dask._training.survey",
        lambda *arguments: held.append(model._training_lock().locked()) or survey(*arguments),
    )
    nade.dask.fit(model, da.from_array(np.arange(120).reshape(40, 3) % 2))
    assert held == [True] and not model._training_lock().locked()


@pytest.mark.usefixtures("in_process")
def test_a_context_is_fitted_scored_and_given():
    x = np.random.default_rng(0).normal(size=(600, 2)).cumsum(axis=1)
    lazy = da.from_array(x, (200, -1))
    model = nade.dask.fit(NADE(4, context=1, tol=0.02, l1=0.5, random_state=0), lazy, lazy)
    assert nade.dask.score_samples(model, lazy).mean().compute() == pytest.approx(-1.07, abs=0.2)
    rows = nade.dask.sample(model, 400, 0, given={1: 2.0}, partition_size=300).compute()
    assert rows.mean(axis=0) == pytest.approx([1, 2], abs=0.3)
