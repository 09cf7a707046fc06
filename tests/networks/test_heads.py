"""Softmax and mixture heads: normalised, sampled as scored, and rightly differentiated."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import twin
from scipy.integrate import cumulative_simpson
from scipy.special import logsumexp, softmax
from scipy.stats import logistic

from nade import NADE, symmetric_kl
from nade._io.gaussians import Gaussians
from nade._utils.threads import SERIAL

rng_of = np.random.default_rng
rng = rng_of(0)  # only for the constants of this module
N = 2000
UNTRAINED = {"n_hidden": 3, "max_iter": 1, "early_stopping": False, "dtype": "float64"}


def gappy(values):
    return np.where(rng_of(1).random(N) < 0.2, np.nan, values)


REALS = {
    "normal": rng.normal(size=N),
    "tiny": 1e-9 * rng.normal(3, 2, N),
    "huge": 1e12 * rng.normal(size=N),
    "far from zero": 1e9 + rng.normal(size=N),
    "heavy tails": rng.standard_cauchy(N),
    "amount": rng.exponential(size=N),
    "log-normal": np.exp(4 * rng.normal(size=N)),
    "far, tight clusters": rng.choice([-1e3, 0, 2e4], N) + 0.01 * rng.normal(size=N),
    "mostly zero": rng.gamma(2, 100, N) * (rng.random(N) < 0.2),
    "gaps": gappy(rng.normal(size=N)),
}
ON_GRIDS = {
    "halves": np.round(rng.exponential(size=N) * 2) / 2,
    "cents, mostly zero": gappy(rng.gamma(2, 3, N).round(2) * (rng.random(N) < 0.3)),
    "thousands": 1000 * rng.poisson(40, N) + 7,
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


def assert_density(model, grid):
    """Integrates to 1 with its atoms, and matches the samples"""
    column, samples = model.columns_[0], model.sample(30_000, 0)[:, 0]
    atoms = column.scale.atoms
    grid = np.unique(np.where(np.isin(grid, atoms), grid + 1e-12, grid))
    cumulative = cumulative_simpson(probability(model, grid), x=grid, initial=0)
    cuts = np.unique(np.searchsorted(cumulative, np.linspace(0, cumulative[-1], 40)[1:-1]))
    plain = samples[~np.isin(samples, atoms) & ~np.isnan(samples)]
    observed = np.bincount(np.searchsorted(grid[cuts], plain)).tolist()
    expected = np.diff([0, *cumulative[cuts], cumulative[-1]]).tolist()
    for point in [*atoms, *[np.nan] * column.missing]:
        observed.append(np.isclose(samples, point, 0, 0, equal_nan=True).sum())
        expected.append(probability(model, [point])[0])
    twin.assert_follows(observed, expected)


@pytest.mark.parametrize("values", REALS.values(), ids=REALS)
def test_a_real_column_is_normalised_and_sampled_as_scored(values):
    model = jittered(values[:, None])
    scale, part = model.columns_[0].scale, model.columns_[0].scale.parts[0]
    assert (model.columns_[0].kind, scale.window.step) == ("real", 0)
    ends = np.arcsinh(part.warp(np.array([scale.low, scale.high])))
    t = [np.sinh(np.linspace(*ends, 40_001))]
    t += [
        c + 20 * unit * np.linspace(-1, 1, 4001)
        for c, unit in zip(part.centres, part.units, strict=True)
    ]
    assert_density(
        model, np.unique(part.warp.inverse(np.concatenate(t)).clip(scale.low, scale.high))
    )


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-9), ("float32", 1e-5)])
@pytest.mark.parametrize("values", ON_GRIDS.values(), ids=ON_GRIDS)
def test_a_column_on_a_grid_is_normalised_and_sampled_as_scored(values, dtype, tolerance):
    model = jittered(values[:, None], 0.5, dtype=dtype)
    column, samples = model.columns_[0], model.sample(30_000, 0)[:, 0]
    low, high, step = column.scale.low, column.scale.high, column.scale.resolution
    assert samples.dtype == values.dtype
    grid = low + step * np.arange(round((high - low) / step) + 1)
    expected = probability(model, grid) * (step if column.kind == "real" else 1)
    expected = np.append(expected, probability(model, [np.nan])[: int(column.missing)])
    index = np.nan_to_num(np.round((samples - low) / step), nan=len(grid)).astype(int)
    assert expected.sum() == pytest.approx(1, abs=tolerance)
    twin.assert_follows(np.bincount(index, minlength=len(expected)), expected)


@pytest.mark.parametrize("log_scale", [0, -4])
def test_bin_masses_match_scipy_far_into_both_tails(log_scale):
    model = jittered(np.round(rng_of(1).normal(0, 30, (N, 1))), n_hidden=0)
    scale = model.columns_[0].scale
    (part,), values = scale.parts, np.array([scale.low, -100, -3, 0, 77, scale.high])
    outputs = model.parameters_.reshape(3, -1) + np.array([[0], [0], [log_scale]])
    means = np.clip(part.centres + part.units * outputs[1], *part.reach)
    scales = np.clip(part.scales * np.exp(outputs[2]), part.finest, part.widest)

    def log_mass(low, high):
        a, b = ((part.warp(np.atleast_1d(end))[:, None] - means) / scales for end in (low, high))
        return logistic.logcdf(b) + logistic.logsf(a) + np.log(-np.expm1(a - b))

    masses = log_mass(values - 0.5, values + 0.5) - log_mass(scale.low - 0.5, scale.high + 0.5)
    expected = logsumexp(masses, b=softmax(outputs[0]), axis=1)
    actual = model.with_parameters(outputs.ravel()).score_samples(values[:, None])
    assert expected.min() < (-200 if log_scale else -5)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def with_gaussians(values, integer):
    """A model with the head that files of format 1 have"""
    columns = jittered(values[:, None]).columns_
    low = 0.0 if np.nanmin(values) >= 0 else -1e9
    atoms, missing = (0.0,) * (low == 0), columns[0].missing
    head = Gaussians(
        3, integer, 1 if integer else 0.01, low, 1e9, 0, 30, 20, 0.5, 1, atoms, missing
    )
    return jittered(
        values[:, None], columns=replace(columns, items=(replace(columns[0], scale=head),))
    )


def test_the_head_of_format_1_is_normalised_sampled_as_scored_and_differentiated():
    real = with_gaussians(gappy(REALS["mostly zero"]), False)
    assert_density(real, np.sinh(np.linspace(0, 13, 100_001)))
    whole = with_gaussians(ON_GRIDS["counts"], True)
    expected = probability(whole, np.arange(10**5))
    twin.assert_follows(np.bincount(whole.sample(30_000, 0)[:, 0], minlength=10**5), expected)
    for model in (real, whole):
        X, theta = model.sample(50, 1), model.parameters_
        expected = twin.finite_differences(
            lambda moved, m=model, X=X: m.with_parameters(moved).score(X),
            theta,
            np.eye(len(theta)),
            1e-5,
        )
        twin.assert_close(model.gradient(X), expected, 1e-6)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("push", [-12, 12])
@pytest.mark.slow
def test_training_returns_from_beyond_every_clamp(old, push):
    X = REALS["normal"][:, None] * 30
    model = with_gaussians(X[:, 0], False) if old else jittered(X)
    layout, theta = model._fitted.network.layout, model.parameters_
    biases = layout.split(theta).b
    biases[len(biases) // 3 * (1 + old) :] += push
    wrecked = model.with_parameters(theta).set_params(warm_start=True, max_iter=70)
    assert wrecked.score(X) < -5.3
    assert wrecked.fit(X).score(X) > -np.log(30 * np.sqrt(2 * np.pi * np.e)) - 0.05


LABELS = rng.integers([2, 0, 5, 0], [5, 2, 6, 4], (N, 4)).astype(float)
LABELS[:200, 3] = np.nan
LABEL_STATES = np.array(list(itertools.product([2, 3, 4], [0, 1], [5], [0, 1, 2, 3, np.nan])))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_labels_are_normalised_and_sampled_as_scored(dtype):
    model = jittered(LABELS, 1, columns="categorical", dtype=dtype, ordering=[3, 0, 2, 1])
    samples = np.nan_to_num(model.sample(50_000, 0), nan=9)
    counts = [(samples == state).all(axis=1).sum() for state in np.nan_to_num(LABEL_STATES, nan=9)]
    assert sum(counts) == 50_000
    twin.assert_follows(counts, np.exp(model.score_samples(LABEL_STATES)))


def test_a_later_column_is_drawn_given_the_rounded_earlier_one():
    X = np.column_stack([ON_GRIDS["spikes"], LABELS[:, 1]])
    model = jittered(X, 0.7)
    states = np.array(list(itertools.product(range(200), [0, 1])))
    counts = np.bincount((model.sample(50_000, 0) @ [2, 1]).astype(int), minlength=400)
    inside = (model.columns_[0].scale.low <= states[:, 0]) & (
        states[:, 0] <= model.columns_[0].scale.high
    )
    twin.assert_follows(counts, np.exp(model.score_samples(states)) * inside)


TOTALS = (
    REALS["normal"] + REALS["amount"] + 0.01 * rng.normal(size=N),
    ON_GRIDS["signed"] + ON_GRIDS["gaps"],
)
MIXED = np.column_stack([LABELS, *REALS.values(), *ON_GRIDS.values(), *TOTALS])


@pytest.mark.usefixtures("instruction_set")
def test_gradient_of_every_kind_matches_finite_differences():
    model, X = jittered(MIXED, 0.03, ordering="random"), MIXED[180:220].copy()
    assert model.columns_.needs[-2:] == ((4, 9), (18, 21))
    X[0, [4, 17]] = 4, 3000  # out in a tail, and beyond the bounds
    theta = model.parameters_
    directions = np.random.default_rng(0).normal(size=(20, len(theta)))
    expected = twin.finite_differences(  # in steps too short to reach a clamp's kink
        lambda moved: model.with_parameters(moved).score(X), theta, directions, 2e-7
    )
    twin.assert_close(directions @ model.gradient(X), expected, 1e-6)
    single = NADE(
        **UNTRAINED | {"dtype": "float32"}, ordering=model.ordering_, columns=model.columns_
    ).fit(MIXED)
    twin.assert_close(single.with_parameters(theta).gradient(X), model.gradient(X), 1e-4)


def test_fisher_of_labels_is_the_covariance_of_the_score():
    model = jittered(LABELS, 1, columns="categorical")
    p = np.exp(model.score_samples(LABEL_STATES))
    gradients = np.array([model.gradient(row[None]) for row in LABEL_STATES])
    actual = model.fisher(LABEL_STATES, p) @ np.eye(gradients.shape[1])
    twin.assert_close(actual, gradients.T * p @ gradients, 1e-12)


def test_fisher_of_mixtures_is_one_symmetric_matrix_that_measures_the_divergence():
    model = jittered(MIXED[:, [0, 9, 12, 13, 19]], 0.05)
    fisher = model.fisher(model.sample(20_000, 0))
    a, b = 1e-3 * np.random.default_rng(0).normal(size=(2, fisher.shape[0]))
    assert a @ (fisher @ b) == pytest.approx(b @ (fisher @ a), rel=1e-9)
    divergence = symmetric_kl(model, model.with_parameters(model.parameters_ + a), 20_000, 0)
    assert a @ (fisher @ a) == pytest.approx(divergence.value, rel=0.1)


@pytest.mark.parametrize("solver, unit", [("natural", 1e-9), ("natural", 1e12), ("adam", 1e-9)])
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
    assert bound - 0.02 < model.score(values) <= bound + 1e-6


def test_a_total_and_its_terms_are_normalised_together_with_and_without_a_gap():
    terms = rng_of(2).integers(0, 25, (N, 2)).astype(float)
    X = np.c_[terms, terms.sum(axis=1) + 3 * (rng_of(3).random(N) < 0.1)]
    X[:200, 1] = np.nan
    model = jittered(X, 0.3)
    assert model.columns_.needs[2] == (0, 1)
    states = np.array(list(itertools.product(range(25), [*range(25), np.nan], range(70))))
    p = np.exp(model.score_samples(states))
    assert 1 - 1e-9 < p.sum() < 1 + 4 / N  # with the tails beyond the residual's bounds
    index = {row.tobytes(): i for i, row in enumerate(np.nan_to_num(states, nan=-9))}
    drawn = [index[row.tobytes()] for row in np.nan_to_num(model.sample(60_000, 0), nan=-9) + 0.0]
    twin.assert_follows(np.bincount(drawn, minlength=len(p)), p / p.sum())


@pytest.mark.parametrize("head", ["bit", "label", "number", "old number"])
def test_the_measured_length_of_a_step_is_its_divergence_or_a_close_bound(head):
    values = {"bit": LABELS[:, 1], "label": LABELS[:, 3]}.get(head, REALS["normal"] * 30)
    kind = "categorical" if head == "label" else "auto"
    p = (
        with_gaussians(values, False)
        if head == "old number"
        else jittered(values[:, None], columns=kind)
    )
    q = p.with_parameters(p.parameters_ + rng_of(1).normal(0, 0.2, len(p.parameters_)))
    rows = p._fitted.network.sample(1, 0)
    (length,) = p._fitted.network.divergences(q._fitted.network, rows, 0, SERIAL)
    ratio = length / symmetric_kl(p, q, 50_000, 0).value
    assert ratio == pytest.approx(1) if "number" not in head else 1 < ratio < 20
