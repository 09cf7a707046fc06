"""Times are exact, and keep their cycles and their order."""

import datetime
import itertools

import numpy as np
import pandas as pd
import pytest
import twin

from nade import NADE, Between

QUICK = {"n_hidden": 8, "max_iter": 8, "early_stopping": False, "random_state": 0}


def rng():
    return np.random.default_rng(0)


def jittered(X, **options):
    model = NADE(**QUICK | {"max_iter": 1, "dtype": "float64"} | options).fit(X)
    return model.with_parameters(model.parameters_ + rng().normal(0, 0.2, len(model.parameters_)))


def support(column, zone=None):
    ticks = np.arange(column.scale.low, column.scale.high + 1, column.scale.resolution)
    times = pd.DatetimeIndex(ticks.astype(np.int64).view("M8[us]"))
    return times.tz_localize("UTC").tz_convert(zone) if zone else times


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.slow
def test_a_timestamp_with_every_cycle_is_normalised_and_sampled_as_scored(zone):
    hours = pd.date_range("2021-03-05", "2023-11-20", freq="h", tz=zone, unit="us")
    X = pd.DataFrame({"at": hours[rng().integers(len(hours), size=1500)]})
    X.loc[:99, "at"] = pd.NaT
    model = jittered(X)
    assert model.columns_["at"].n_variables == 4
    times = support(model.columns_["at"], zone).insert(0, pd.NaT)
    p = np.exp(model.score_samples(pd.DataFrame({"at": times})))
    assert 1 - 1e-9 < p.sum() < 1 + 1 / len(X)  # with the tails, where no time is drawn
    drawn = times.get_indexer(model.sample(60_000, 0)["at"])
    twin.assert_follows(np.bincount(drawn, minlength=len(p)), p / p.sum())


@pytest.mark.parametrize("ordering", [["order", "arrival"], ["arrival", "order"]])
def test_two_ordered_dates_are_normalised_together(ordering):
    order = pd.Timestamp("2023-12-01") + pd.to_timedelta(rng().integers(90, size=800), "D")
    X = pd.DataFrame(
        {"order": order, "arrival": order + pd.to_timedelta(rng().poisson(2, 800) + 1, "D")}
    )
    model = jittered(X, ordering=ordering)
    pairs = itertools.product(pd.date_range("2023-11-01", "2024-04-01", unit="us"), repeat=2)
    states = pd.DataFrame(pairs, columns=X.columns)
    samples = model.sample(20_000, 0)
    assert (samples.arrival > samples.order).all()
    p = np.exp(model.score_samples(states[states.arrival > states.order]))
    assert 1 - 1e-9 < p.sum() < 1 + 8 / len(X)  # each of the four tails holds about a row


def test_hours_and_weekdays_follow_the_local_clocks(trips_model, trips):
    rows = trips_model.sample(3000, 0)
    assert rows.dtypes.equals(trips.dtypes)
    assert rows.start.dt.hour.between(8, 17).mean() > 0.98
    assert (rows.start.dt.day_of_week < 5).mean() > 0.99
    assert (rows.end > rows.start).all()
    assert (rows.end - rows.start < pd.Timedelta("31min")).mean() > 0.98


def test_seasons_are_learnt():
    days = pd.date_range("1995", "2024")
    X = pd.DataFrame({"day": rng().choice(days[days.month.isin([7, 12])], 2000)})
    assert (
        NADE(**QUICK | {"max_iter": 20}).fit(X).sample(2000, 0).day.dt.month.isin([7, 12]).mean()
        > 0.85
    )


@pytest.mark.parametrize("freq", ["MS", "QS", "W-TUE", pd.offsets.MonthEnd()])
def test_months_and_weeks_stay_on_their_days(freq):
    days = pd.date_range("2015", "2024", freq=freq)
    model = NADE(**QUICK).fit(pd.DataFrame({"day": rng().choice(days, 500)}))
    assert model.sample(500, 0).day.isin(pd.date_range("2005", "2034", freq=freq)).all()
    usual, odd = model.score_samples(pd.DataFrame({"day": [days[9], days[9] + pd.Timedelta("2D")]}))
    assert odd < usual - 8


def test_a_later_time_keeps_its_own_cycle_and_its_lag():
    order = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng().integers(10**7, size=2000), "s")
    delay = pd.to_timedelta(rng().integers(1, 4, 2000), "D") + pd.to_timedelta(
        rng().integers(540, 1020, 2000), "min"
    )
    X = pd.DataFrame({"order": order, "arrival": order.floor("D") + delay})
    rows = NADE(**QUICK | {"max_iter": 20}).fit(X).sample(2000, 0)
    assert (rows.arrival > rows.order).all()
    assert (rows.arrival - rows.order < pd.Timedelta("5D")).mean() > 0.95
    assert rows.arrival.dt.hour.between(9, 16).mean() > 0.95


def test_a_time_of_day_stays_in_the_day():
    seconds = rng().normal(0, 9000, 500).astype(int) % 86_400
    X = pd.DataFrame({"at": [datetime.time(s // 3600, s // 60 % 60, s % 60) for s in seconds]})
    hours = np.array([at.hour for at in NADE(**QUICK).fit(X).sample(2000, 0)["at"]])
    assert np.mean((hours < 6) | (hours >= 18)) > 0.9


def test_conditions_and_bounds_take_times(trips_model, trips):
    noon = pd.Timestamp("2024-04-02 12:00", tz="Europe/Paris")
    later = noon + pd.Timedelta("2D")
    assert (trips_model.sample(9, 0, given={"start": noon.tz_convert("UTC")}).start == noon).all()
    assert (
        trips_model.sample(99, 0, given={"start": Between(noon, later)})
        .start.between(noon, later)
        .all()
    )
    bounded = jittered(trips[["end"]], bounds={"end": (None, trips.end.max())})
    assert bounded.sample(5000, 0).end.max() <= trips.end.max()


def test_what_is_ambiguous_names_the_column_and_the_remedy(trips_model, trips):
    for change, message in [
        (trips.start.dt.tz_localize(None), "'start' was fitted in the time zone.*tz_localize"),
        (trips.start.astype(str), "'start' is a datetime.*to_datetime"),
        (1.7e9, "'start' is a datetime"),
    ]:
        with pytest.raises(ValueError, match=message):
            trips_model.score(trips.assign(start=change))
    for options in ({"binarize": 0.5}, {"columns": "real"}, {"columns": "categorical"}):
        with pytest.raises(ValueError, match=r"'start' .*dates or times"):
            NADE(**options).fit(trips)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Los_Angeles"])
@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months_keep_their_local_days_even_if_a_cell_strays(zone, freq):
    months = pd.date_range("2005-01-01", periods=300, freq=freq, tz=zone)
    X = pd.DataFrame({"month": months[rng().integers(100, 190, 400)]})
    X.loc[0, "month"] += pd.Timedelta(days=9)
    model = NADE(**QUICK).fit(X)
    assert model.sample(500, 0).month.isin(months).all()
    scores = model.score_samples(pd.DataFrame({"month": months.tz_convert("Asia/Tokyo")}))
    assert 1 < np.exp(scores).sum() < 1 + 2 / len(X)
    assert "1 month" in repr(model.columns_)


@pytest.mark.parametrize("kind", ["times of day", "months"])
def test_an_order_holds_between_any_two_times_of_a_kind(kind):
    first, lag = rng().integers(100, size=400), rng().geometric(0.03, 400)
    pair = np.c_[first, first + lag]
    X = pd.DataFrame(pair.astype("M8[M]" if kind == "months" else "m8[m]").astype(object))
    drawn = NADE(**QUICK).fit(X).sample(2000, 0)
    assert (drawn[1] > drawn[0]).all()


def test_one_mistake_does_not_undo_an_order():
    random = rng()
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(8e6, size=800), "s")
    lag = np.append(random.exponential(3e6, 799).astype(int), -5000)
    X = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(lag, "s")})
    drawn = NADE(**QUICK).fit(X).sample(4000, 0)
    assert (drawn.end >= drawn.start).mean() > 0.96


@pytest.mark.parametrize(
    "never", [np.datetime64("9999-12-31T23:59:59.999999"), pd.Timestamp.max.to_numpy()]
)
def test_the_last_instant_may_stand_for_never(never):
    times = (np.datetime64("2020-01-01", "s") + rng().integers(9e7, size=400)).astype(never.dtype)
    times[::4] = never
    drawn = NADE(**QUICK).fit(times[:, None]).sample(1000, 0)
    assert drawn.dtype == never.dtype
    assert np.mean(drawn >= never - np.timedelta64(1, "s")) == pytest.approx(0.25, abs=0.07)


def test_times_in_the_wrong_unit_are_pointed_out():
    with pytest.raises(ValueError, match=r"'at'.*years 1 to 9999"):
        NADE(**QUICK).fit(pd.DataFrame({"at": (17 * 10**11 + np.arange(50)).astype("M8[s]")}))
    with pytest.warns(UserWarning, match="'wait'.*nanoseconds"):
        NADE(**QUICK).fit(pd.DataFrame({"wait": rng().integers(50, 900, 50).astype("m8[ns]")}))


def test_the_summary_shows_local_times():
    times = pd.date_range("2024-07-01 09:00", periods=50, freq="min", tz="Europe/Paris")
    model = NADE(**QUICK, bounds={0: (times[0], None)}).fit(times.to_frame())
    assert "from 2024-07-01 09:00:00 (declared) to" in repr(model.columns_)
