"""Softmax and mixture heads: normalised, sampled as scored, and rightly differentiated."""

import itertools

import numpy as np
import pytest
import twin
from scipy.integrate import cumulative_simpson
from scipy.special import log_ndtr, logsumexp, softmax

from nade import NADE, symmetric_kl

rng = np.random.default_rng(0)
N = 2000
UNTRAINED = {"n_hidden": 3, "max_iter": 1, "early_stopping": False, "dtype": "float64"}


def gappy(values):
    return np.where(rng.random(N) < 0.2, np.nan, values)


REALS = {
    "normal": rng.normal(size=N),
    "tiny": 1e-9 * rng.normal(3, 2, N),
    "huge": 1e12 * rng.normal(size=N),
    "far from zero": 1e9 + rng.normal(size=N),
    "heavy tails": rng.standard_cauchy(N),
    "amount": rng.exponential(size=N),
    "log-normal": np.exp(4 * rng.normal(size=N)),
    "rounded": np.round(rng.exponential(size=N) * 2) / 2,
    "mostly zero": rng.gamma(2, 100, N) * (rng.random(N) < 0.2),
    "gaps": gappy(rng.normal(size=N)),
}
INTEGERS = {
    "counts": rng.negative_binomial(1, 0.05, N),
    "signed": rng.integers(-40, 40, N),
    "spikes": np.where(rng.random(N) < 0.4, 40, rng.poisson(38, N)),
    "at the top of its dtype": np.minimum(rng.integers(180, 290, N), 255).astype(np.uint8),
    "gaps": gappy(rng.poisson(50, N)),
}


def jittered(X, scale=0.2, **options):
    model = NADE(**UNTRAINED | options, random_state=0).fit(X)
    noise = np.random.default_rng(0).normal(0, scale, len(model.parameters_))
    return model.with_parameters(model.parameters_ + noise)


def probability(model, values):
    return np.exp(model.score_samples(np.asarray(values, float)[:, None]))


@pytest.mark.parametrize("values", REALS.values(), ids=REALS)
def test_a_real_column_is_normalised_and_sampled_as_scored(values):
    model = jittered(values[:, None])
    column, samples = model.columns_[0], model.sample(50_000, 0)[:, 0]
    scale = column.scale
    assert column.kind == "real"
    assert (np.nanmin(samples) >= 0) == (np.nanmin(values) >= 0)

    reach = np.arcsinh(100 * scale.knot)
    grid = scale.origin + scale.spread * np.sinh(np.linspace(-reach, reach, 160_001))
    grid = np.unique(np.maximum(grid, scale.low))
    grid[np.isin(grid, scale.atoms)] += 1e-12
    cumulative = cumulative_simpson(probability(model, grid), x=grid, initial=0)
    cuts = np.unique(np.searchsorted(cumulative, np.linspace(0, cumulative[-1], 40)[1:-1]))
    plain = samples[~np.isin(samples, scale.atoms) & ~np.isnan(samples)]
    observed = np.bincount(np.searchsorted(grid[cuts], plain)).tolist()
    expected = np.diff([0, *cumulative[cuts], cumulative[-1]]).tolist()
    for point in [*scale.atoms, *[np.nan] * column.missing]:
        observed.append(np.isclose(samples, point, 0, 0, equal_nan=True).sum())
        expected.append(probability(model, [point])[0])
    twin.assert_follows(observed, expected)


@pytest.mark.parametrize("values", INTEGERS.values(), ids=INTEGERS)
def test_an_integer_column_is_normalised_and_sampled_as_scored(values):
    model = jittered(values[:, None])
    column, samples = model.columns_[0], model.sample(50_000, 0)[:, 0]
    assert (column.kind, samples.dtype) == ("integer", values.dtype)
    grid = np.arange(max(column.scale.low, -(10**5)), min(column.scale.high, 10**5) + 1)
    expected = probability(model, [*grid, *[np.nan] * column.missing])
    index = np.nan_to_num(samples - grid[0], nan=len(grid)).astype(int)
    assert expected.sum() == pytest.approx(1, abs=1e-8)
    twin.assert_follows(np.bincount(index, minlength=len(expected)), expected)


def test_bin_masses_match_scipy_far_into_both_tails():
    model = jittered(INTEGERS["signed"][:, None], n_hidden=0)
    scale, values = model.columns_[0].scale, np.array([-5e4, -2000, -300, -3, 0, 77, 500, 9000])
    logits, means, log_deviations = model.parameters_.reshape(3, -1)
    low, high = (
        (scale.warp(values + d)[:, None] - means) / np.exp(log_deviations) for d in (-0.5, 0.5)
    )
    near, far = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    expected = logsumexp(near + np.log(-np.expm1(far - near)), b=softmax(logits), axis=1)
    assert expected.min() < -1e4
    np.testing.assert_allclose(model.score_samples(values[:, None]), expected, rtol=1e-8)


LABELS = rng.integers([2, 0, 5, 0], [5, 2, 6, 4], (N, 4)).astype(float)
LABELS[:200, 3] = np.nan
LABEL_STATES = np.array(list(itertools.product([2, 3, 4], [0, 1], [5], [0, 1, 2, 3, np.nan])))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_labels_are_normalised_and_sampled_as_scored(dtype):
    model = jittered(LABELS, 1, dtype=dtype, ordering=[3, 0, 2, 1])
    samples = np.nan_to_num(model.sample(50_000, 0), nan=9)
    counts = [(samples == state).all(axis=1).sum() for state in np.nan_to_num(LABEL_STATES, nan=9)]
    assert sum(counts) == 50_000
    twin.assert_follows(counts, np.exp(model.score_samples(LABEL_STATES)))


def test_a_later_column_is_drawn_given_the_rounded_earlier_one():
    X = np.column_stack([INTEGERS["spikes"], LABELS[:, 1]])
    model = jittered(X, 0.7)
    states = np.array(list(itertools.product(range(3000), [0, 1])))
    counts = np.bincount((model.sample(50_000, 0) @ [2, 1]).astype(int), minlength=6000)
    twin.assert_follows(counts, np.exp(model.score_samples(states)))


MIXED = np.column_stack([LABELS, *REALS.values(), *INTEGERS.values()])


@pytest.mark.usefixtures("instruction_set")
def test_gradient_of_every_kind_matches_finite_differences():
    model, X = jittered(MIXED, 0.03, ordering="random"), MIXED[180:220].copy()
    X[0, [4, 15]] = 40, 3000  # far out in a tail
    theta = model.parameters_
    directions = np.random.default_rng(0).normal(size=(20, len(theta)))
    expected = twin.finite_differences(
        lambda moved: model.with_parameters(moved).score(X), theta, directions, 1e-5
    )
    twin.assert_close(directions @ model.gradient(X), expected, 1e-6)
    single = NADE(**UNTRAINED | {"dtype": "float32"}, ordering=model.ordering_).fit(MIXED)
    twin.assert_close(single.with_parameters(theta).gradient(X), model.gradient(X), 1e-4)


def test_fisher_of_labels_is_the_covariance_of_the_score():
    model = jittered(LABELS, 1)
    p = np.exp(model.score_samples(LABEL_STATES))
    gradients = np.array([model.gradient(row[None]) for row in LABEL_STATES])
    actual = model.fisher(LABEL_STATES, p) @ np.eye(gradients.shape[1])
    twin.assert_close(actual, gradients.T * p @ gradients, 1e-12)


def test_fisher_of_mixtures_is_one_symmetric_matrix_that_measures_the_divergence():
    model = jittered(MIXED[:, [0, 9, 12, 13, 16]], 0.05)
    fisher = model.fisher(model.sample(20_000, 0))
    a, b = 1e-3 * np.random.default_rng(0).normal(size=(2, fisher.shape[0]))
    assert a @ (fisher @ b) == pytest.approx(b @ (fisher @ a), rel=1e-9)
    divergence = symmetric_kl(model, model.with_parameters(model.parameters_ + a), 20_000, 0)
    assert a @ (fisher @ a) == pytest.approx(divergence.value, rel=0.1)


@pytest.mark.parametrize("solver", ["natural", "adam"])
@pytest.mark.parametrize("unit", [1, 1e-9, 1e12])
def test_learns_a_gaussian_in_the_users_units(solver, unit):
    X = np.random.default_rng(0).multivariate_normal([1, -1], [[1, 0.95], [0.95, 1]], 6000)
    model = NADE(16, solver=solver, l1=1, tol=5e-3, random_state=0).fit(X[:2000] * unit)
    truth = -np.log(2 * np.pi * np.e * np.sqrt(1 - 0.95**2) * unit**2)
    assert model.score(X[2000:] * unit) == pytest.approx(truth, abs=0.08)


def test_rounding_wins_no_likelihood():
    values = np.round(np.random.default_rng(0).normal(size=(3000, 1)) * 2) / 2 + 0.25
    model = NADE(8, max_iter=40, early_stopping=False, l1=0, random_state=0).fit(values)
    shares = np.unique(values, return_counts=True)[1] / len(values)
    bound = shares @ np.log(shares / 0.5)
    assert bound - 0.02 < model.score(values) <= bound
