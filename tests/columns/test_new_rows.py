"""Only what is declared is hard: rows that are later, larger or a little off are still right."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nade import NADE, Between

SHORT = {"n_hidden": 16, "max_iter": 12, "early_stopping": False, "l1": 1, "random_state": 0}
rng_of = np.random.default_rng


def fitted(X, **options):
    return NADE(**SHORT | options).fit(X[:, None] if X.ndim == 1 else X)


def shifts(first_day, n_rows, seed, zone=None):
    """Four weeks of shifts that start near 9 by the local clocks, and are longer at weekends"""
    rng = rng_of(seed)
    days = pd.Timestamp(first_day) + pd.to_timedelta(rng.integers(28, size=n_rows), "D")
    start = days + pd.to_timedelta(rng.normal(540, 20, n_rows).round(), "min")
    pay = (100 + 50 * (days.day_of_week >= 5) + rng.normal(0, 5, n_rows)).round(1)
    end = start + pd.to_timedelta(rng.normal(240, 15, n_rows).round(), "min")
    return pd.DataFrame(
        {"start": start.tz_localize(zone), "end": end.tz_localize(zone), "pay": pay}
    )


@pytest.fixture(scope="module", params=[None, "Europe/Paris"])
def rota(request):
    return fitted(shifts("2024-01-08", 1200, 0, request.param)), request.param


@pytest.mark.parametrize("first_day", ["2024-02-05", "2024-07-01", "2031-03-03", "2019-05-06"])
def test_cycles_and_lags_hold_at_any_date(rota, first_day):
    model, zone = rota
    now, then = (shifts(day, 400, 1, zone) for day in ("2024-01-08", first_day))
    terms = [model.score_columns(rows).mean(axis=0) for rows in (now, then)]
    np.testing.assert_allclose(terms[1][1:], terms[0][1:], atol=0.25)
    night = then.assign(start=then.start - pd.Timedelta("6h"), end=then.end - pd.Timedelta("6h"))
    assert model.score(night) < model.score(then) - 5

    filled = model.impute(then[:60].assign(end=then.end[:60].where([False] * 60), pay=np.nan), 0)
    assert (filled.end - filled.start).between("225min", "255min").all()
    assert (filled.pay - then.pay[:60]).abs().mean() < 7


def test_a_range_of_later_times_keeps_the_hour(rota):
    model, zone = rota
    low, high = (pd.Timestamp(day, tz=zone) for day in ("2025-06-02", "2025-06-30"))
    rows = model.sample(400, 0, given={"start": Between(low, high)})
    assert rows.start.between(low, high).all() and (rows.end > rows.start).all()
    assert rows.start.dt.hour.between(8, 9).mean() > 0.97 and rows.start.dt.day.nunique() > 24


@pytest.mark.parametrize("n_days", [400, 1096])
def test_a_season_holds_in_later_years(n_days):
    def weather(first, seed):
        day = pd.date_range(first, periods=n_days)
        warmth = -10 * np.cos(2 * np.pi * day.day_of_year.to_numpy() / 365)
        return pd.DataFrame({"day": day, "c": warmth + rng_of(seed).normal(size=len(day))})

    model, later = fitted(weather("2019", 0), max_iter=40), weather("2027", 1)
    assert (model.impute(later[::9].assign(c=np.nan), 0).c - later.c[::9]).std() < 2.5


def test_a_total_follows_terms_beyond_their_range():
    a, b = rng_of(0).gamma(4, 5, (2, 600)).round(2)
    model = fitted(np.c_[a, b, a + b].round(2))
    X = np.c_[a + 500, b, a + b + 500][:40].round(2)
    assert model.score_columns(X)[:, 2].min() > np.log(100) - 0.1
    np.testing.assert_allclose(model.impute(X * [1, 1, np.nan], 0), X, atol=1e-9)
    assert np.isclose(model.impute(X * [np.nan, 1, 1], 0, draw=True), X).all(axis=1).mean() > 0.8


def test_the_next_whole_number_has_a_place():
    rooms = rng_of(0).integers(1, 7, 600)
    model = fitted(np.c_[rooms, 40 * rooms + rng_of(1).integers(-9, 10, 600)], max_iter=30)
    terms = model.score_columns([[6, 240], [7, 280], [8, 320], [30, 1200]])[:, 0]
    assert (np.diff(terms) < 0).all() and terms[1] > -11
    assert model.impute([[7, np.nan]], 0)[0, 1] > 255
    assert model.columns_[0].labels == (1, 2, 3, 4, 5, 6) and model.sample(3000, 0)[:, 0].max() == 6
    assert model.column_proba([[0, 121]], 0)[0].argmax() == 2


@pytest.mark.parametrize("mean, deviation", [(3, 1), (0.8, 0.05), (21, 1), (330, 10), (-3, 1)])
def test_a_smooth_density_has_no_cliff(mean, deviation):
    model = fitted(mean + deviation * rng_of(3).normal(size=150).clip(-2.9, 2.9))
    scores = model.score_samples(mean + deviation * np.linspace(-15, 15, 6001)[:, None])
    assert np.abs(np.diff(scores)).max() < 0.3


FLOATS = {
    "whole": rng_of(0).normal(50, 8, 500).round(),
    "few whole": rng_of(0).normal(0, 2, 500).round(),
    "counts near 0": 1.0 * rng_of(0).poisson(0.7, 500),
    "tenths": rng_of(0).gamma(3, 1, 500).round(1),
    "logarithms of counts": np.log(1 + rng_of(0).poisson(20, 500)),
    "standardised flag": stats.zscore(rng_of(0).random(500) < 0.3),
}


@pytest.mark.parametrize("values", FLOATS.values(), ids=FLOATS)
def test_floats_integrate_to_one_and_come_back_as_they_were(values):
    model, width = fitted(values), np.ptp(values)
    x = np.linspace(values.min() - 1.3 * width, values.max() + 1.3 * width, 20_001)
    assert np.trapezoid(np.exp(model.score_samples(x[:, None])), x) == pytest.approx(1, abs=0.02)
    assert np.isin(model.sample(2000, 0), values).mean() > 0.95


def test_a_float_scores_its_probability_over_the_step_and_is_continuous_between():
    counts = rng_of(0).poisson(9, 500)
    whole, halves = fitted(counts), fitted(counts / 2)
    at = np.arange(3, 16)[:, None]
    np.testing.assert_allclose(
        halves.score_samples(at / 2), whole.score_samples(at) + np.log(2), atol=1e-3
    )
    assert np.abs(np.diff(halves.score_samples(np.linspace(2, 7, 1001)[:, None]))).max() < 0.03


def column(kind, rng, n):
    return {
        "normal": lambda: rng.normal(size=n),
        "rounded": lambda: rng.normal(size=n).round(1),
        "skewed": lambda: rng.lognormal(size=n) - 1,
        "rating": lambda: rng.integers(1, 6, n) * 1.0,
        "spiked": lambda: rng.normal(size=n).round(2) * (rng.random(n) < 0.6),
    }[kind]()


@pytest.mark.parametrize(
    "kind, seed", [("normal", 0), ("rounded", 1), ("skewed", 0), ("rating", 1), ("spiked", 0)]
)
@pytest.mark.slow
def test_an_affine_map_changes_the_answers_only_as_it_changes_the_truth(kind, seed):
    rng = rng_of(seed)
    x = column(kind, rng, 900)
    X = np.c_[x, x + rng.normal(size=900)]
    model, asked = fitted(X[:600]), X[600:640] * [1, np.nan]
    scale = rng.choice([-1, 1]) * 10 ** rng.uniform(-4, 4)
    for a, b in [(scale, scale * rng.normal(0, 50)), (1 / x.std(), -x.mean() / x.std())]:
        mapped = X * [a, 1] + [b, 0]
        other = fitted(mapped[:600])
        assert other.score(mapped[600:]) + np.log(abs(a)) == pytest.approx(
            model.score(X[600:]), abs=0.06
        )
        guesses = other.impute(asked * [a, 1] + [b, 0], 0)[:, 1]
        assert np.abs(guesses - model.impute(asked, 0)[:, 1]).mean() < 0.2
        drawn = (other.sample(1000, 0)[:, 0] - b) / a
        assert stats.ks_2samp(drawn.round(6), model.sample(1000, 1)[:, 0].round(6)).statistic < 0.08


def test_the_summary_has_the_bounds_that_are_in_force():
    X = pd.DataFrame({"age": rng_of(0).integers(20, 60, 500), "stars": np.resize([1, 2, 3], 500)})
    age, stars = repr(fitted(X, bounds={"age": (None, 120)}).columns_).splitlines()
    assert "to 120 (declared)" in age and "drawn from 1 to 3," in stars
