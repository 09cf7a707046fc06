"""The deep kernels: equal to their twin, rightly differentiated, normalised, sampled as scored."""

import itertools

import numpy as np
import pandas as pd
import pytest
import twin
from deep_twin import Twin, all_states, counts_of, jittered

from nade._core.masked import Masked
from nade._core.masks import KNOWN, MASKS, masked
from nade._data.tables import as_table
from nade._utils.threads import SERIAL

rng_of = np.random.default_rng


def labels(sizes, n_rows=150):
    return rng_of(0).integers(sizes, size=(n_rows, len(sizes)))


# The widths leave a part of a vector over, and the tables a part of a run of places.
CASES = {
    "any order, bits": (labels([2] * 11), {"widths": (19, 19, 6)}),
    "any order, labels": (labels([3, 2, 5, 2, 4]), {"widths": (4, 70, 70), "scale": 0.25}),
    "any order, one layer": (labels([2, 3, 2]), {"widths": (9,)}),
    "one order, bits": (labels([2] * 19), {"ordering": "random"}),
    "one order, labels": (labels([3, 2, 5, 2]), {"ordering": [2, 0, 3, 1]}),
    "image": (labels([2] * 20), {"image_shape": (4, 5)}),
    "dilated": (labels([2] * 96), {"image_shape": (6, 16), "widths": (3, 3, 3, 2), "scale": 0.3}),
    "one pixel wide": (labels([2] * 5), {"image_shape": (5, 1)}),
    "colour": (labels([2] * 54), {"image_shape": (3, 9, 2), "scale": 0.3}),
    "palette": (labels([3] * 12), {"image_shape": (3, 4), "columns": "categorical"}),
}
each_case = pytest.mark.parametrize("X, options", CASES.values(), ids=CASES)


@pytest.mark.usefixtures("instruction_set")
@each_case
def test_scores_match_the_twin(X, options):
    exact = jittered(X, **options)
    expected = Twin(exact).score(X[:37])
    twin.assert_close(exact.score_samples(X[:37]), expected, 1e-12)
    twin.assert_close(exact.score_columns(X[:37]).sum(axis=1), expected, 1e-12)
    twin.assert_close(jittered(X, **options, dtype="float32").score_samples(X[:37]), expected, 1e-5)


@each_case
def test_the_gradient_matches_finite_differences_of_the_twin(X, options):
    model, weights, X = jittered(X, **options), rng_of(1).normal(size=70), X[:70]
    direction = rng_of(2).normal(size=(1, len(model.parameters_)))
    expected = twin.finite_differences(
        lambda theta: np.mean(weights * Twin(model.with_parameters(theta)).score(X)),
        model.parameters_,
        direction,
        1e-4,
    )
    twin.assert_close(direction @ model.gradient(X, weights), expected, 1e-7)


def totals(n_rows=400):
    """Two counts, a gap in one, and nearly their sum"""
    terms = rng_of(2).integers(0, 22, (n_rows, 2)).astype(float)
    X = np.c_[terms, terms.sum(axis=1) + 3 * (rng_of(3).random(n_rows) < 0.1)]
    X[:40, 1] = np.nan
    return X


@pytest.fixture(params=["table, any order", "table, one order", "8-bit colour"])
def numeric(request, trips):
    if request.param == "8-bit colour":
        X = labels([256] * 18).astype(np.uint8)
        return jittered(X, scale=0.1, image_shape=(2, 3, 3)), X
    X = trips[:300].assign(label=np.resize(["a", "b", None], 300), bit=trips.tip[:300] > 1)
    X.loc[::7, "tip"] = np.nan
    options = {} if "any" in request.param else {"ordering": "auto"}
    return jittered(X, scale=0.1, **options), X


@pytest.mark.usefixtures("instruction_set")
def test_the_gradient_of_every_kind_matches_finite_differences(numeric):
    model, X = numeric[0], numeric[1][:40]
    directions = rng_of(0).normal(size=(3, len(model.parameters_)))
    expected = twin.finite_differences(
        lambda theta: model.with_parameters(theta).score(X), model.parameters_, directions, 1e-5
    )
    twin.assert_close(directions @ model.gradient(X), expected, 1e-6)


def variables_of(model, X):
    return model.columns_.encode(as_table(X)).rows


def masked_scores(network, rows, weights, theta=None):
    out = np.empty((len(rows), 1))
    Masked(network.layout, network.theta if theta is None else theta, rows, weights).score(out)
    return out[:, 0]


@pytest.mark.parametrize("numeric", ["table, any order"], indirect=True)
def test_training_asks_the_very_conditionals_that_scoring_uses(numeric):
    network, rows = numeric[0]._fitted.network, variables_of(*numeric)[:20]
    for member in network.members:
        expected = member.score_variables(rows)
        for t, variable in enumerate(member.order):
            weights = np.zeros(rows.shape)
            weights[:, member.order[:t]], weights[:, variable] = KNOWN, 1
            twin.assert_close(masked_scores(network, rows, weights), expected[:, variable], 1e-10)


@pytest.mark.parametrize("numeric", ["table, any order"], indirect=True)
def test_the_masked_gradient_matches_finite_differences(numeric):
    network, rows = numeric[0]._fitted.network, variables_of(*numeric)[:45]
    asked, weights = masked(network.layout, rows, 0, 0), rng_of(1).normal(size=45 * MASKS)
    directions = rng_of(2).normal(size=(4, len(network.theta)))
    expected = twin.finite_differences(
        lambda theta: weights @ masked_scores(network, *asked, theta),
        network.theta,
        directions,
        1e-5,
    )
    actual = Masked(network.layout, network.theta, *asked).gradient(weights, False)
    twin.assert_close(directions @ actual, expected, 1e-6)


def test_the_masked_gradient_is_on_average_that_of_the_mean_score_over_all_orderings():
    model, X = jittered(labels([2, 3, 2])), labels([2, 3, 2], 2)
    network, n = model._fitted.network, 20_000

    def mean_score(theta):
        moved = Twin(model.with_parameters(theta))
        return np.mean([moved.chain(X, order) for order in itertools.permutations(range(3))])

    directions = rng_of(1).normal(size=(8, len(network.theta)))
    asked = masked(network.layout, np.resize(variables_of(model, X), (n, 3)), 0, 0)
    actual = Masked(network.layout, network.theta, *asked).gradient(
        np.full(n * MASKS, 1 / n), False
    )
    expected = twin.finite_differences(mean_score, network.theta, directions)
    twin.assert_close(directions @ actual, expected, 0.02)


@pytest.mark.parametrize("variable", [0, 1], ids=["bit", "label"])
def test_training_pulls_harder_where_an_outcome_is_unlikely_and_rests_at_the_truth(variable):
    model = jittered(labels([2, 3, 2]), scale=1.5)
    network, rows = (
        model._fitted.network,
        variables_of(model, np.indices([2, 3, 2]).reshape(3, -1).T),
    )
    weights = np.full(rows.shape, KNOWN)
    weights[:, variable] = 1
    p = np.exp(masked_scores(network, rows, weights))

    def gradient(row_weights, training):
        return Masked(network.layout, network.theta, rows, weights).gradient(row_weights, training)

    assert np.abs(gradient(p, True)).max() < 1e-9
    rarest = np.eye(len(rows))[p.argmin()] + 1e-12
    assert (
        1.2 < np.linalg.norm(gradient(rarest, True)) / np.linalg.norm(gradient(rarest, False)) < 9
    )


def test_each_cell_of_a_time_weighs_as_much_as_any_and_follows_its_coarser_ones(trips):
    X = trips[["start", "fare"]][:300]
    model = jittered(X)
    layout = model._fitted.network.layout
    assert layout.n_variables > 2
    _, weights = masked(layout, variables_of(model, X).repeat(50, axis=0), 0, 0)
    np.testing.assert_allclose(weights.clip(0).mean(axis=0) * MASKS, 1, atol=0.04)
    time = weights[:, layout.owners == 0]
    assert (time[:, :-1][time[:, 1:] != 0] == KNOWN).all()


def assert_sampled_as_scored(model, states, tails=1e-9):
    p = np.exp(model.score_samples(states))
    assert 1 - 1e-9 < p.sum() < 1 + tails
    twin.assert_follows(counts_of(model.sample(20_000, 0), states), p / p.sum())


SMALL = {
    "any order": ([2] * 6, {"scale": 0.8}),
    "any order, labels": ([3, 2, 4], {"scale": 0.8}),
    "one order, past one run": ([2] * 9, {"ordering": "random"}),
    "image": ([2] * 9, {"image_shape": (3, 3)}),
    "colour": ([2] * 8, {"image_shape": (2, 2, 2)}),
    "palette": ([3] * 4, {"image_shape": (2, 2), "columns": "categorical"}),
    "levels": ([4] * 4, {"image_shape": (2, 2), "scale": 0.3}),
    "colour levels": ([5] * 3, {"image_shape": (1, 1, 3), "scale": 0.3}),
}


@pytest.mark.parametrize("sizes, options", SMALL.values(), ids=SMALL)
def test_it_sums_to_one_and_is_sampled_as_scored(sizes, options):
    model = jittered(labels(sizes, 1500), **options)
    assert_sampled_as_scored(model, all_states(*map(range, sizes)))


def test_8_bit_pixels_sum_to_one_and_are_sampled_as_scored():
    model = jittered(labels([256] * 2, 1500).astype(np.uint8), image_shape=(2, 1))
    p = np.exp(model.score_samples(all_states(range(256), range(256))))
    assert p.sum() == pytest.approx(1, abs=1e-9)
    counts = np.bincount(model.sample(30_000, 0) @ [256, 1], minlength=len(p))
    for axes in [(1, 3), (0, 1), (2, 3)]:  # both pixels coarsely, and each in full
        twin.assert_follows(*(a.reshape([16] * 4).sum(axes).ravel() for a in (counts, p)))


def values_of(column):
    values = np.arange(column.scale.low, column.scale.high + 1) if column.scale else column.labels
    return [*values, *[np.nan] * column.missing]


def test_pixels_with_gaps_sum_to_one_and_are_sampled_as_scored():
    X = np.where(rng_of(1).random((300, 4)) < 0.2, np.nan, labels([4] * 4, 300))
    model = jittered(X, scale=0.3, image_shape=(2, 2))
    assert_sampled_as_scored(model, all_states(*[[0, 1, 2, 3, np.nan]] * 4))


@pytest.mark.parametrize("options", [{"n_orderings": 4}, {"ordering": "auto"}])
def test_a_total_and_its_terms_with_a_gap_sum_to_one_and_are_sampled_as_scored(options):
    model = jittered(totals(), (3, 3), 0.3, **options, bounds={0: (0, 21), 1: (0, 21), 2: (0, 45)})
    assert model.columns_.needs[2] == (0, 1)
    # Beyond each of its bounds, a residual's tail holds about one training row's share.
    states = all_states(*map(values_of, model.columns_))
    assert_sampled_as_scored(model, states, tails=6 / len(totals()))


def test_mixed_columns_with_gaps_sum_to_one_and_are_sampled_as_scored():
    X = np.c_[labels([3, 2], 400), rng_of(1).poisson(30, 400)].astype(float)
    X[::5, 0] = X[::7, 2] = np.nan
    model = jittered(X, scale=0.4, columns=["categorical", "binary", "integer"])
    assert_sampled_as_scored(model, all_states(*map(values_of, model.columns_)))


def test_two_times_in_turn_sum_to_one_and_are_sampled_as_scored_from_either_end():
    def frame(hours):
        times = np.datetime64("2024-03-04", "s") + hours.astype("m8[h]")
        return pd.DataFrame(times, columns=["start", "end"])

    start = 24 * rng_of(0).integers(0, 5, 600) + rng_of(1).integers(8, 18, 600)
    model = jittered(frame(np.c_[start, start + rng_of(2).integers(1, 30, 600)]), (3, 3), 0.2)
    assert model._fitted.network.layout.n_variables > 2
    drawn = (model.sample(20_000, 0) - pd.Timestamp("2024-03-04")) / pd.Timedelta(hours=1)
    states = all_states(range(-100, 220), range(-100, 220))
    states = states[states[:, 0] < states[:, 1]]
    p = np.exp(model.score_samples(frame(states.astype(int))))
    twin.assert_follows(counts_of(drawn.to_numpy(), states), p / p.sum())
    assert 1 - 1e-9 < p.sum() < 1 + 16 / 600  # a row's share for each end of each part


@pytest.mark.parametrize("case", ["one order, labels", "image"])
def test_a_step_is_measured_by_the_divergences_of_the_conditionals(case):
    X, options = CASES[case]
    model = jittered(X, **options)
    moved = model.with_parameters(model.parameters_ * 1.1)
    expected = np.zeros(20)
    for j, column in enumerate(model.columns_):
        for label in column.labels:
            rows = np.where(np.arange(X.shape[1]) == j, label, X[:20])
            p, q = (each.score_columns(rows)[:, j] for each in (model, moved))
            expected += (np.exp(p) - np.exp(q)) * (p - q)
    actual = model._fitted.network.divergences(
        moved._fitted.network, variables_of(model, X[:20]), 0, SERIAL
    )
    twin.assert_close(actual, expected, 1e-9)


def test_an_order_agnostic_step_is_measured_on_average_over_all_orderings():
    model, states = jittered(labels([2, 2])), twin.all_rows(2)
    moved = model.with_parameters(model.parameters_ * 1.1)
    expected = 0
    for j, known in [(0, []), (1, []), (0, [1]), (1, [0])]:
        rows = states[states[:, 1 - j] == 0]
        p, q = (Twin(each).conditional(rows, j, known) for each in (model, moved))
        expected += (np.exp(p) - np.exp(q)) @ (p - q) / 2
    actual = model._fitted.network.divergences(moved._fitted.network, states[[0] * 4000], 0, SERIAL)
    assert actual.mean() == pytest.approx(expected, rel=0.05)
