"""The habits of the libraries around us."""

import multiprocessing
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import nade
from nade import NADE
from nade._utils import memory
from nade._utils.progress import progress_bar
from nade._utils.threads import Workers
from nade.meanfield import BernoulliMixture

QUICK = {"n_hidden": 4, "max_iter": 1, "early_stopping": False}
GREY = np.random.default_rng(0).random((300, 4))


def test_without_a_seed_numpys_global_one_counts(bits):
    def answers(seed):
        np.random.seed(seed)  # noqa: NPY002
        return NADE(**QUICK).fit(bits).sample(20).tobytes()

    assert answers(0) == answers(0) != answers(1)


def test_a_solvers_settings_are_nested_options(bits):
    given = nade.Adam(0.01)
    model = NADE(**QUICK, solver=given).set_params(solver__learning_rate=0.5)
    assert (model.get_params()["solver__learning_rate"], given.learning_rate) == (0.5, 0.01)
    assert clone(model).solver == nade.Adam(0.5)
    ensemble = nade.NADEEnsemble(NADE()).set_params(estimator__solver__radius=0.3)
    assert ensemble.estimator.solver == nade.NaturalGradient(radius=0.3)
    grid = {"solver__learning_rate": [1e-9, 0.1]}
    assert GridSearchCV(NADE(**QUICK), grid, cv=2).fit(bits).best_index_ == 1
    with pytest.raises(ValueError, match="Adam has no setting 'radius'"):
        model.set_params(solver__radius=1)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "first, change",
    [
        ({"binarize": 0.1}, {"binarize": 0.9}),
        ({"binarize": 0.1}, {"binarize": None}),
        ({}, {"binarize": 0.5}),
        ({}, {"columns": {0: "ignore"}}),
        ({}, {"bounds": {0: (0.2, None)}}),
    ],
)
def test_going_on_with_other_columns_is_refused(method, first, change):
    model = NADE(**QUICK, warm_start=True, **first).fit(GREY).set_params(**change)
    with pytest.raises(ValueError, match=next(iter(change))):
        getattr(model, method)(GREY)


@pytest.mark.parametrize("make", [lambda: NADE(4), BernoulliMixture])
def test_concurrent_partial_fits_all_count(make, bits):
    model = make().partial_fit(bits)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, [bits] * 12))
    assert model.n_iter_ == 13


def test_a_divergence_matches_columns_by_name():
    table = pd.DataFrame(GREY[:, :2] < [0.1, 0.9], columns=["a", "b"])
    p, q = (NADE(4, random_state=0).fit(t) for t in (table, table[["b", "a"]]))
    assert nade.symmetric_kl(p, q).value < 0.1


def threads_for(n_jobs):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return Workers(n_jobs).n_threads


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_inside_other_workers(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert joblib.Parallel(2, "threading")(map(joblib.delayed(threads_for), [-1, 8])) == [1, 1]
    assert (threads_for(8), threads_for(-1)) == (8, joblib.cpu_count())
    with joblib.parallel_config(n_jobs=3):
        assert threads_for(None) == 3
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(threads_for, [2]) == 2


def test_a_log_gets_few_lines_of_progress(capsys, monkeypatch):
    clock = iter(np.arange(0, 1e4, 0.1))
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    with progress_bar("job", "steps", 2000, True) as bar:
        for _ in range(2000):
            bar.update()
    assert 2 <= capsys.readouterr().err.count("job") < 10


def test_a_table_too_wide_to_fit_is_refused_before_it_is_read(monkeypatch):
    monkeypatch.setattr("nade._data.tables.SparseTable.take", None)
    monkeypatch.setattr("nade._data.tables.SparseTable.name", None)
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**36)
    for model in (NADE(), NADE(0), nade.NADEEnsemble(), BernoulliMixture()):
        with pytest.raises(ValueError, match="134,217,728 columns"):
            model.fit(sparse.csr_array((2, 2**27)))


@pytest.mark.parametrize("file", ["memory.max", "a/memory.max", "memory/a/b/memory.limit_in_bytes"])
def test_a_containers_limit_is_seen(file, tmp_path, monkeypatch, bits):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(f"{2**28}\n")
    (tmp_path / "own").write_text("0::/a/b\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    with pytest.raises(ValueError, match=r"there are 0\.2\. Lower n_hidden"):
        NADE(10**6).fit(bits)
