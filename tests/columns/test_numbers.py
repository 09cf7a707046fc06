"""Grids, bounds and relations are part of the model."""

import numpy as np
import pandas as pd
import pytest

from nade import NADE, Between

QUICK = {"n_hidden": 4, "max_iter": 3, "early_stopping": False, "random_state": 0}
N = 2000


def rng():
    return np.random.default_rng(0)


def fitted(values, **options):
    return NADE(**QUICK | options).fit(np.column_stack([values]))


@pytest.mark.parametrize("n_off", [0, 20])
@pytest.mark.parametrize(
    "step, phase, dtype",
    [
        (0.01, 0, "f8"),
        (0.01, 0, "f4"),
        (0.5, 0, "f8"),
        (0.05, 0, "f8"),
        (1, 0.99, "f8"),
        (500, 0, "i8"),
        (977, 3, "i8"),
        (1 / 3, 0.1, "f8"),
    ],
)
def test_samples_stay_on_the_grid_even_if_a_few_cells_are_off_it(step, phase, dtype, n_off):
    values = phase + step * rng().lognormal(4, 0.6, N).round()
    values[:n_off] += step * rng().uniform(0.1, 0.9, n_off)
    samples = fitted(values.astype(dtype)).sample(500, 0)
    ticks = (samples - phase) / step
    assert np.abs(ticks - ticks.round()).max() < 1e-4
    assert len(np.unique(samples)) > 80
    if step != 1 / 3:
        is_round = samples == samples.astype(float).round(2).astype(dtype)
        assert (is_round | np.isin(samples, values)).all()


@pytest.mark.parametrize(
    "values, step",
    [
        (rng().normal(size=N), 0),
        (rng().normal(size=N).astype("f4"), 0),
        (1e-20 * rng().normal(size=N), 0),
        (np.r_[np.zeros(N), rng().gamma(2, 9, 30).round(2)], 0.01),
        (np.r_[[0] * 900, [5.76] * 90, [2.64] * 9, 1.01, 3.02, 4.04, 7.77, 9.08, 6.1, 8.12], 0.01),
        (np.array([3, 5, 9, 21]), 1),
    ],
)
def test_no_grid_is_found_by_chance(values, step):
    assert fitted(values).columns_[0].step == step


def test_popular_values_keep_their_mass():
    values = rng().lognormal(2, 0.7, N).round(2)
    values[:200], values[200:240] = 52, 5.76
    samples = fitted(values).sample(10_000, 0)
    assert [(samples == 52).mean(), (samples == 5.76).mean()] == pytest.approx(
        [0.1, 0.02], rel=0.25
    )


def test_a_value_between_the_grids_is_unusual_only_in_a_whole_column():
    whole, cents = fitted(rng().integers(11_000, 12_000, N)), fitted(rng().random(N).round(2))
    assert whole.score([[11_442.4]]) < whole.score([[11_442]]) - 10
    assert cents.score_samples([[0.503], [0.5]]) == pytest.approx([0, 0], abs=0.3)


@pytest.mark.parametrize(
    "values, low, high",
    [
        (rng().integers(24, size=600), 0, 23),
        (rng().normal(14, 4, N).clip(0, 23.5).round(1), 0, 23.5),
        (rng().random(N), 0, 1.02),
        (-rng().exponential(size=N), -np.inf, 0),
        (rng().standard_cauchy(N), -np.inf, np.inf),
        (np.r_[np.zeros(N), rng().lognormal(1, 2, 20)], 0, np.inf),
        (rng().normal(size=5), -np.inf, np.inf),
    ],
)
def test_samples_keep_signs_and_sharp_edges_and_stay_within_a_range_of_the_range(values, low, high):
    model = fitted(values)
    wild = model.with_parameters(model.parameters_ + 5)  # every component is as wide as can be
    samples, room = wild.sample(20_000, 0), np.ptp(values)
    assert max(low, values.min() - room) <= samples.min()
    assert samples.max() <= min(high, values.max() + room)


def test_declared_bounds_hold_for_samples_and_imputations():
    X = pd.DataFrame({"x": rng().normal(size=N).clip(-1.5, 9), "n": rng().poisson(40, N)})
    model = NADE(**QUICK, bounds={"x": (-1.5, None), "n": (0, X.n.max())}).fit(X)
    model = model.with_parameters(model.parameters_ + rng().normal(size=len(model.parameters_)))
    for rows in (model.sample(9000, 0), model.impute(X[:300] * np.nan, 0, draw=True)):
        assert rows.x.min() >= -1.5 and rows.n.max() <= X.n.max()
    with pytest.raises(ValueError, match="'x' on -2"):
        model.sample(given={"x": -2})


@pytest.mark.parametrize(
    "bounds, message",
    [
        ({"age": (0, 30)}, "'age' holds .*outside its bounds"),
        ({"job": (0, 1)}, "'job'"),
        ({"x": (0, 1)}, "no column 'x'"),
        ((0, 1), "dict of"),
    ],
)
def test_bounds_that_cannot_hold_are_named(people, bounds, message):
    with pytest.raises(ValueError, match=message):
        NADE(bounds=bounds).fit(people)


@pytest.mark.parametrize(
    "values",
    [
        rng().normal(100, 5, N).astype("u1"),
        rng().lognormal(3, 2, N),
        rng().normal(5, 1, N).round(2),
        rng().standard_cauchy(N),
    ],
)
def test_further_out_is_never_likelier(values):
    model, steps = fitted(values), np.ptp(values) * np.geomspace(1e-3, 1e9, 300)
    steps = np.ceil(steps) if values.dtype.kind == "u" else steps
    for path in (float(values.max()) + steps, float(values.min()) - steps):
        scores = model.score_samples(path[:, None])
        assert np.isfinite(scores).all() and (np.diff(scores) <= 1e-5).all()
        assert scores[-1] < model.score_samples(values[:, None]).min() - 10


def test_a_negative_amount_scores_low_or_is_refused(people_model, people):
    X = people[:1].assign(income=-1.0)
    assert people_model.score(X) < people_model.score_samples(people).min()
    strict = people_model.with_parameters(people_model.parameters_).set_params(
        handle_unknown="error"
    )
    for call in (strict.score, strict.partial_fit):
        with pytest.raises(ValueError, match=r"Column 'income' holds -1\.0"):
            call(X)


def test_a_total_is_its_terms_and_one_of_its_usual_extras(trips_model):
    rows = trips_model.sample(3000, 0)
    assert (rows.total - rows.fare - rows.tip).round(2).isin([0.3, 2.8]).mean() > 0.99
    assert "follows fare, tip" in repr(trips_model.columns_)


def test_a_missing_term_is_worked_out_from_the_total(trips_model, trips):
    X = trips[:100]
    guess, draw = (trips_model.impute(X.assign(tip=np.nan), 0, draw=d) for d in (False, True))
    assert (X.total - X.fare - draw.tip).round(2).isin([0.3, 2.8]).mean() > 0.95
    assert (guess.tip - X.tip).abs().mean() < 0.8
    start = trips_model.impute(X.assign(start=pd.NaT), 0).start
    assert (X.end - start).between(pd.Timedelta(0), pd.Timedelta("30min")).all()


RELATIONS = {
    "difference": (lambda a, b, noise: a - b, 1e-12),
    "near copy": (lambda a, b, noise: a + 0.004 * noise, 0.02),
    "other units": (lambda a, b, noise: 1.609344e6 * a + 32, 1e-3),
    "with outliers": (lambda a, b, noise: np.where(noise > 2.7, 50, a + 2 * b), 1e-12),
}


@pytest.mark.parametrize("relation, precision", RELATIONS.values(), ids=RELATIONS)
def test_a_relation_is_learnt_to_the_precision_that_it_holds(relation, precision):
    a, b, noise = rng().normal(size=(3, N))
    rows = NADE(**QUICK).fit(np.c_[a, noise**3, b, relation(a, b, noise)[::1]]).sample(2000, 0)
    assert np.mean(np.abs(rows[:, 3] - relation(rows[:, 0], rows[:, 2], 0)) < precision) > 0.96


def test_shares_add_up_and_small_counts_are_terms_too():
    shares, counts = rng().dirichlet(np.ones(6), N), rng().integers(4, size=N)
    ages = rng().integers(20, 70, N)
    rows = NADE(**QUICK).fit(np.c_[shares, counts, ages, ages + counts]).sample(2000, 0)
    with_room = rows[rows[:, :5].sum(axis=1) < 1]
    assert len(with_room) > 1700
    assert np.mean(np.abs(with_room[:, :6].sum(axis=1) - 1) < 1e-9) > 0.97
    assert np.mean(rows[:, 6] + rows[:, 7] == rows[:, 8]) > 0.98


def test_a_relation_follows_the_ordering(trips):
    X = trips[["fare", "tip", "total"]]
    model = NADE(**QUICK, ordering=["total", "fare", "tip"]).fit(X)
    assert model.columns_.needs == ((), (0, 2), ())
    given = NADE(**QUICK, columns=model.columns_, ordering=[0, 1, 2]).fit(X)
    assert given.columns_.needs == ((), (), ())
    assert NADE(**QUICK, ordering="random").fit(X).ordering_[-1] == "total"


def test_a_sum_that_is_constant_but_for_rounding():
    shares = rng().dirichlet(np.ones(5), 1000)
    X = np.c_[shares[:, 0], shares.sum(axis=1)]
    model = NADE(**QUICK).fit(X[:500])
    assert model.score_samples(X[500:]).min() > -15
    assert np.abs(model.sample(99, 0, given={0: Between(0.1, 0.2)})[:, 1] - 1).max() < 1e-12


@pytest.mark.parametrize("column", [0, 3])
@pytest.mark.parametrize("wrong", [lambda x: 100 * x, np.negative, lambda x: 0 * x + 9999])
def test_a_few_wild_cells_do_not_hide_a_sum(column, wrong):
    terms = np.random.default_rng(0).lognormal(2, 0.7, (600, 3)).round(2)
    X = np.c_[terms, terms.sum(axis=1)].round(2)
    X[::20, column] = wrong(X[::20, column])
    model = NADE(4, max_iter=1, early_stopping=False, random_state=0).fit(X)
    assert model.columns_.sums == {3: {0: 1, 1: 1, 2: 1}}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("parts", [7, 60, 255])
@pytest.mark.parametrize("seed", range(3))
def test_fractions_come_back_to_the_last_bit(parts, dtype, seed):
    fractions = (np.arange(parts + 1) / parts).astype(dtype)
    X = np.random.default_rng(seed).choice(fractions, (600, 1))
    model = NADE(4, max_iter=1, early_stopping=False, random_state=0).fit(X)
    drawn = model.sample(2000, 0)
    assert np.isin(drawn[drawn <= 1], fractions).all() and (drawn <= 1).mean() > 0.97


def test_a_float32_at_its_bound_is_within_it():
    X = np.minimum(np.random.default_rng(0).random((200, 1)), 0.3).astype(np.float32)
    model = NADE(4, bounds={0: (0, 0.3)}, max_iter=1, early_stopping=False, random_state=0).fit(X)
    assert model.sample(500, 0).max() == np.float32(0.3)


def test_integers_too_large_for_halves_are_on_their_grid():
    X = 2**52 + np.random.default_rng(0).integers(10**12, size=(400, 1))
    model = NADE(4, max_iter=2, early_stopping=False, random_state=0)
    assert model.fit(X).score(X) == pytest.approx(-np.log(1e12), abs=0.3)
    with pytest.warns(UserWarning, match="Subtract a constant"):
        model.fit(2**52 + X % 1000)
