"""An order-agnostic network takes the known columns first. Any other is weighted or enumerated."""

import numpy as np
import pytest
import twin
from deep_twin import Twin, all_states, counts_of, jittered, log_mean_exp

import nade

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SIZES = [3, 2, 4, 2]
STATES = all_states(*map(range, SIZES))


@pytest.fixture(scope="module")
def model():
    return jittered(np.random.default_rng(0).integers(SIZES, size=(200, 4)), scale=0.7)


def given_first(model, X, asked, given):
    """The mixture, with the given columns moved to the front of each ordering"""
    exact = Twin(model)
    return log_mean_exp(
        [exact.chain(X, [j for j in order if j in asked], given) for order in exact.orderings]
    )


@pytest.mark.parametrize("asked, given", [([2], []), ([0, 3], []), ([1], [2, 3]), ([0, 2], [3])])
def test_a_marginal_is_exact_and_sums_to_one(model, asked, given):
    scores = model.score_marginal(STATES, asked, given)
    twin.assert_close(scores, given_first(model, STATES, asked, given), 1e-10)
    assert np.exp(scores).mean() * np.prod(np.take(SIZES, asked)) == pytest.approx(1)


@pytest.mark.parametrize("given", [{2: 3}, {0: 1, 3: 0}])
def test_draws_given_values_follow_the_conditional(model, given):
    states = STATES[(STATES[:, list(given)] == list(given.values())).all(axis=1)]
    p = np.exp(given_first(model, states, set(range(4)) - set(given), list(given)))
    twin.assert_follows(counts_of(model.sample(10_000, 0, given=given), states), p)
    gappy = np.tile([given.get(j, np.nan) for j in range(4)], (10_000, 1))
    twin.assert_follows(counts_of(model.impute(gappy, 0, draw=True), states), p)


def test_rows_with_different_gaps_each_get_their_own_likeliest_labels(model):
    hidden = np.random.default_rng(1).random(STATES.shape) < 0.5
    filled, exact = model.impute(np.where(hidden, np.nan, STATES)), Twin(model)
    expected = STATES.copy()
    for i, j in np.argwhere(hidden):
        rows = np.tile(STATES[i], (SIZES[j], 1))
        rows[:, j] = range(SIZES[j])
        expected[i, j] = exact.conditional(rows, j, np.flatnonzero(~hidden[i])).argmax()
    np.testing.assert_array_equal(filled, expected)


def test_a_number_is_imputed_by_its_mean_and_drawn_within_a_range():
    rng = np.random.default_rng(0)
    model = jittered(np.c_[rng.poisson(40, 400), rng.integers(2, size=400)], scale=0.4)
    scale = model.columns_[0].scale
    states = all_states(np.arange(scale.low, scale.high + 1), [1])
    p = np.exp(model.score_marginal(states, 0, 1))
    assert model.impute([[np.nan, 1]])[0, 0] == pytest.approx(p @ states[:, 0], abs=0.6)
    inside = (states[:, 0] >= 35) & (states[:, 0] <= 42)
    drawn = model.sample(10_000, 0, given={0: nade.Between(35, 42), 1: 1})
    twin.assert_follows(counts_of(drawn, states[inside]), p[inside] / p[inside].sum())


@pytest.mark.parametrize("given", [{0: 1, 1: 0, 2: 1}, {3: 0, 5: 1}], ids=["top", "bottom"])
def test_an_image_is_completed_by_its_exact_conditional(given):
    model, states = jittered(twin.random_rows(100, 6), image_shape=(2, 3)), twin.all_rows(6)
    states = states[(states[:, list(given)] == list(given.values())).all(axis=1)]
    p = np.exp(model.score_samples(states))
    twin.assert_follows(counts_of(model.sample(10_000, 0, given=given), states), p / p.sum())
