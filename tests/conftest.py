import gc
import sys

import numpy as np
import pandas as pd
import pytest
import twin

import nade
from nade._core import dispatch


def pytest_collection_finish():
    """The libraries' objects never die, so the garbage collector need not visit them again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def bytecode_for_subprocesses(tmp_path_factory):
    """Where no bytecode is kept, each process that a test starts would compile SciPy again."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.dont_write_bytecode:
            patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


@pytest.fixture(params=dispatch.AVAILABLE)
def instruction_set(request, monkeypatch):
    """Models made during the test use each set that this processor runs."""
    monkeypatch.setattr(dispatch, "IN_USE", request.param)


@pytest.fixture(scope="session")
def teacher():
    return nade.NADE.from_weights(**twin.random_weights(10, 8, scale=2))


@pytest.fixture(scope="session")
def bits(teacher):
    rows = teacher.sample(2000, random_state=0)
    rows.flags.writeable = False
    return rows


@pytest.fixture(scope="session")
def people():
    rng, n = np.random.default_rng(0), 1500
    job = rng.choice(["médecin", "教師", "smith"], n, p=[0.2, 0.3, 0.5])
    age = 20 + rng.poisson(np.where(job == "médecin", 30, 12))
    return pd.DataFrame(
        {
            "job": job,
            "age": age.astype("int16"),
            "income": np.exp(rng.normal(age / 10, 0.3)),
            "gain": np.where(rng.random(n) < 0.8, 0, rng.exponential(500, n)),
            "owner": rng.random(n) < age / 70,
            "city": pd.Categorical(rng.choice(["a", "b", None], n), ["b", "a", "z"], ordered=True),
            "visits": pd.array(np.where(rng.random(n) < 0.2, None, rng.poisson(60, n)), "Int32"),
            "planet": "earth",
        }
    )


@pytest.fixture(scope="session")
def people_model(people):
    return nade.NADE(32, l1=0.5, tol=0.005, random_state=0).fit(people)


@pytest.fixture(scope="session")
def trips():
    """On weekdays from 8 to 18 by the local clocks, which change in March"""
    rng, n = np.random.default_rng(0), 2000
    days = pd.bdate_range("2024-02-01", "2024-05-31")
    start = pd.Series(rng.choice(days, n) + rng.integers(8 * 3600, 18 * 3600, n).astype("m8[s]"))
    start = start.astype("M8[s]").dt.tz_localize("Europe/Paris")
    fare, tip = np.round(rng.lognormal(2, 0.5, n) * 2) / 2, rng.gamma(2, 1, n).round(2)
    tip[rng.random(n) < 0.3] = 0
    return pd.DataFrame(
        {
            "start": start,
            "end": start + rng.integers(1, 1800, n).astype("m8[s]"),
            "fare": fare,
            "tip": tip,
            "total": (fare + tip + rng.choice([0.3, 2.8], n)).round(2),
        }
    )


@pytest.fixture(scope="session")
def trips_model(trips):
    return nade.NADE(32, l1=1, max_iter=20, early_stopping=False, random_state=0).fit(trips)
