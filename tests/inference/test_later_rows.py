"""Imputation and conditions where what is known lies beyond training, or is a rare label"""

import numpy as np
import pandas as pd
import pytest

from nade import NADE, Between, DeepNADE, NADEImputer

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The effective sample size"),
]
SHORT = {"max_iter": 12, "early_stopping": False, "random_state": 0}
both = pytest.mark.parametrize("model", ["shallow", "deep"], indirect=True)


def jobs(n, seed):
    rng = np.random.default_rng(seed)
    seconds = 86400 * rng.integers(35, size=n) + rng.integers(8 * 3600, 16 * 3600, n)
    began = pd.Timestamp("2023-05-01") + pd.to_timedelta(seconds, "s")
    parts, labour = rng.gamma(4, [[10], [25]], (2, n)).round(2)
    firms = [f"firm {k}" if k % 4 == 0 else "ab"[k % 2] for k in range(n)]
    return pd.DataFrame(
        {
            "began": began,
            "ended": began + pd.to_timedelta(rng.integers(1200, 2400, n), "s"),
            "parts": parts,
            "labour": labour,
            "bill": (parts + labour).round(2),
            "firm": firms,
        }
    )


@pytest.fixture(scope="module")
def model(request):
    density = NADE(16, **SHORT) if request.param == "shallow" else DeepNADE((32,), **SHORT)
    return density.fit(jobs(600, 0))


def later(weeks):
    X = jobs(40, 1)
    return X.assign(**{name: X[name] + pd.Timedelta(weeks=weeks) for name in ("began", "ended")})


@both
@pytest.mark.parametrize("weeks", [8, 200, -20])
@pytest.mark.parametrize("name", ["began", "ended"])
def test_one_end_is_filled_from_the_other_at_any_date(model, name, weeks):
    X = later(weeks)
    filled = model.impute(X.assign(**{name: pd.NaT}).astype(X.dtypes), 0)
    assert (filled["ended"] - filled["began"]).dt.total_seconds().between(1200, 2400).mean() > 0.9


@both
@pytest.mark.parametrize("name", ["began", "ended"])
@pytest.mark.parametrize("spread", [0, 4])
def test_draws_keep_their_lag_given_a_later_time(model, name, spread):
    noon, hours = pd.Timestamp("2024-02-06 12:00"), pd.Timedelta(hours=spread)
    drawn = model.sample(200, 0, given={name: Between(noon, noon + hours) if spread else noon})
    assert drawn[name].between(noon, noon + hours).all()
    assert (drawn["ended"] - drawn["began"]).dt.total_seconds().between(1100, 2500).mean() > 0.9


@both
@pytest.mark.parametrize("name", ["parts", "labour", "bill"])
@pytest.mark.parametrize("draw", [False, True])
def test_a_sum_holds_for_a_term_larger_than_any_in_training(model, name, draw):
    X = jobs(40, 1)
    X[["parts", "bill"]] += 900
    filled = model.impute(X.assign(**{name: np.nan}), 0, draw=draw)
    assert ((filled[name] - X[name]).abs() < 1).mean() > 0.85


@both
def test_rare_and_new_labels_come_back_as_they_were_given(model):
    X = jobs(40, 1).assign(firm=["firm 4", "a new one", "a", None] * 10, labour=np.nan)
    known = X["firm"].notna()
    for found in (model.impute(X, 0), model.sample(given=X[["firm"]])):
        assert found["firm"][known].tolist() == X["firm"][known].tolist()
        assert found["firm"][~known].isin(["a", "b", "(other)"]).all()
    assert set(model.sample(9, 0, given={"firm": "a new one"})["firm"]) == {"a new one"}
    options = {"a", "firm 4", "a new one"}
    assert set(model.sample(200, 0, given={"firm": options})["firm"]) == options


def test_a_column_that_never_had_a_value_is_pointed_out():
    X = np.c_[np.arange(30.0), np.full(30, np.nan)]
    with pytest.warns(UserWarning, match="Column 1 had no value"):
        NADEImputer(NADE(0, max_iter=1)).fit_transform(X)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ignored_column_that_is_absent_is_empty_after_set_output(library):
    pytest.importorskip(library)
    X = jobs(30, 0)[["parts", "firm", "labour"]]
    imputer = NADEImputer(NADE(0, max_iter=1, columns={"firm": "ignore"})).fit(X)
    imputer.set_output(transform=library)
    X = X.drop(columns="firm")
    for given in (X, X.to_dict("records"), X.to_numpy()):
        filled = imputer.transform(given)
        assert list(filled.columns) == ["parts", "firm", "labour"]
        assert list(filled["labour"]) == list(X["labour"])
        assert pd.isna(list(filled["firm"])).all()


def test_the_imputer_follows_its_weights():
    X = np.repeat([[0.0], [10.0]], 100, axis=0) + np.random.default_rng(0).normal(size=(200, 1))
    imputer = NADEImputer(NADE(0), random_state=0)
    imputer.fit(X, sample_weight=np.repeat([0.9, 0.1], 100))
    assert imputer.transform([[np.nan]])[0, 0] == pytest.approx(1, abs=0.8)


def test_a_start_is_drawn_before_a_later_end_that_depends_on_more():
    X = jobs(600, 0)[["parts", "began", "ended"]]
    X["ended"] += pd.to_timedelta((200 * X["parts"]).round(), "s")
    end = pd.Timestamp("2024-02-06 15:00")
    drawn = NADE(16, **SHORT).fit(X).sample(100, 0, given={"ended": end})
    rest = (end - drawn["began"]).dt.total_seconds() - 200 * drawn["parts"]
    assert rest.between(1000, 2600).mean() > 0.9
