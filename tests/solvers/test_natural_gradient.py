"""The metric, and the solver that steps by it."""

import numpy as np
import pytest
import twin
from scipy.special import expit

import nade
from nade import NADE, NaturalGradient
from nade._networks.protocol import Shrinkage
from nade._networks.whitening import Whitening
from nade._solvers import curvatures
from nade._solvers.batch import Batch
from nade._utils.linalg import dot
from nade._utils.threads import SERIAL

WEIGHTS = twin.random_weights(6, 4)
STATES = twin.all_rows(6)
X = twin.random_rows(200, 6)


@pytest.fixture
def model():
    return NADE.from_weights(**WEIGHTS, dtype="float64")


def dense_fisher(rows, mass):
    root = twin.fisher_root(rows, mass, **WEIGHTS)
    return root.T @ root


def even_batch(rows, weights=None, **options):
    mass = np.full(len(rows), 1 / len(rows))
    return Batch(rows, mass if weights is None else weights, mass, len(rows), **options)


def test_the_operator_is_the_covariance_of_the_score(model):
    p = np.exp(model.score_samples(STATES))
    gradients = np.array([model.gradient(row[None]) for row in STATES])
    operator = model.fisher(STATES, p)
    twin.assert_close(operator @ np.eye(operator.shape[0]), gradients.T * p @ gradients, 1e-12)
    twin.assert_close(operator.T @ gradients[0], operator @ gradients[0], 0)


@pytest.mark.parametrize("part", ["w", "u", "b", "v"])
def test_the_metric_is_the_symmetric_kl_of_a_small_step(model, part):
    step = np.zeros(len(model.parameters_))
    own = getattr(model._fitted.network.layout.split(step), part)
    own[:] = 1e-4 * np.random.default_rng(0).normal(size=own.shape)
    moved, p = model.with_parameters(model.parameters_ + step), np.exp(model.score_samples(STATES))
    log_p, log_q = twin.score(STATES, **WEIGHTS), twin.score(STATES, **moved.to_weights())
    exact = (np.exp(log_p) - np.exp(log_q)) @ (log_p - log_q)
    assert nade.symmetric_kl(model, moved) == nade.Estimate(pytest.approx(exact, 1e-6, 0), 0)
    assert step @ (model.fisher(STATES, p) @ step) == pytest.approx(exact, 1e-3, 0)


def test_a_sampled_divergence_has_an_honest_error_bar(model, monkeypatch):
    other = NADE.from_weights(**twin.random_weights(6, 4, seed=1))
    exact = nade.symmetric_kl(model, other).value
    monkeypatch.setattr(nade._estimators.divergence, "MOST_STATES", 2)
    estimates = [nade.symmetric_kl(model, other, 300, seed) for seed in range(200)]
    deviations = [(estimate.value - exact) / estimate.error for estimate in estimates]
    assert abs(np.mean(deviations)) < 0.3
    assert 0.8 < np.std(deviations) < 1.2


def test_models_of_different_columns_have_no_divergence(model, teacher):
    with pytest.raises(ValueError, match="same columns"):
        nade.symmetric_kl(model, teacher)


@pytest.mark.parametrize("dtype, tolerance", [("float64", 1e-8), ("float32", 1e-3)])
@pytest.mark.parametrize("low", [0, -1])
def test_natural_gradient_solves_the_damped_system(dtype, tolerance, low):
    model = NADE.from_weights(**WEIGHTS, dtype=dtype)
    weights = np.random.default_rng(0).uniform(low, 3, len(X))
    fisher = dense_fisher(X, np.ones(len(X)) if low else weights)
    expected = np.linalg.solve(fisher + 1e-3 * np.eye(len(fisher)), model.gradient(X, weights))
    twin.assert_close(model.natural_gradient(X, weights, damping=1e-3), expected, tolerance)


def test_the_exact_step_ignores_a_linear_reparametrisation():
    """Without hidden units F has full rank. Swapping 0s and 1s by offsets mixes b with V."""
    weights = twin.random_weights(6, 0, offset=None)
    models = [
        NADE.from_weights(**weights | {"offset": offset}, dtype="float64")
        for offset in (None, np.linspace(-2, 2, 6))
    ]

    def disagreement(step):
        moved = [m.with_parameters(m.parameters_ + 0.1 * step(m)).score_samples(X) for m in models]
        return np.abs(moved[0] - moved[1]).max()

    gaps = [
        disagreement(lambda m, d=d: m.natural_gradient(X, damping=d)) for d in (1e-3, 1e-6, 1e-9)
    ]
    assert gaps[2] < 0.01 * gaps[1] < 1e-4 * gaps[0]
    assert gaps[2] < 1e-6 < 0.01 < disagreement(lambda m: m.gradient(X))


@pytest.mark.parametrize("chunk_bytes", [2**27, 4000])
def test_the_sample_space_solve_is_spring(model, monkeypatch, chunk_bytes):
    monkeypatch.setattr(curvatures, "CHUNK_BYTES", chunk_bytes)
    rng, rows = np.random.default_rng(0), model.sample(30, 0).view(np.uint8)
    mass, energies = rng.dirichlet(np.ones(30)), rng.normal(size=30)
    batch = Batch(rows, mass * (energies - mass @ energies), mass, 30)
    gradients = np.array([model.gradient(row[None]) for row in rows])
    centred = gradients - mass @ gradients
    fisher = centred.T * mass @ centred
    curvature, expected = curvatures.SampleSpace(0.9, rng), 0
    for _ in range(2):
        # SPRING damps towards the last direction times the momentum, in place of 0.
        target = batch.weights @ gradients + 0.01 * 0.9 * expected
        expected = np.linalg.solve(fisher + 0.01 * np.eye(len(fisher)), target)
        direction = curvature.direction(model._fitted.network, batch, 0.01)
        twin.assert_close(direction.vector, expected, 1e-9)
        assert direction.square_length == pytest.approx(expected @ fisher @ expected)


def test_a_collapsed_batch_takes_no_step(model):
    network, batch = model._fitted.network, even_batch(np.zeros((20, 6), np.uint8), np.zeros(20))
    for name in ("kronecker", "cg", "sample"):
        solver = NaturalGradient(curvature=name)._start(network, np.random.default_rng(0))
        np.testing.assert_array_equal(solver.step(network, batch).theta, network.theta)


def kronecker_matrix(model, rows, damping, shrinkage):
    network = model._fitted.network
    measured = even_batch(rows).moments(network, 0)
    inverse = network.preconditioner(measured, damping, shrinkage, SERIAL)
    return np.array([inverse(column, SERIAL, np.inf) for column in np.eye(len(network.theta))])


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("widest", [3, 256])
def test_the_kronecker_inverse_is_positive_definite(tied, widest, monkeypatch):
    monkeypatch.setattr("nade._networks.whitening.WIDEST_BLOCK", widest)
    model = NADE.from_weights(**twin.random_weights(6, 7, tied=tied), tied=tied, dtype="float64")
    matrix = kronecker_matrix(model, X, 1e-3, Shrinkage())
    twin.assert_close(matrix, matrix.T, 1e-12)
    assert np.linalg.eigvalsh(matrix).min() > 0


def test_the_kronecker_inverse_is_exact_where_the_fisher_matrix_factorises(model):
    """With no hidden units and V = 0, every row has the same curvature at a site."""
    weights = twin.random_weights(6, 0) | {"V": np.zeros((6, 6))}
    flat, rows = NADE.from_weights(**weights, dtype="float64"), model.sample(250, 0).view(np.uint8)
    matrix = kronecker_matrix(flat, rows, 1e-12, Shrinkage(0, 0, 0, 1))
    twin.assert_close(matrix, np.linalg.inv(flat.fisher(rows) @ np.eye(len(matrix))), 5e-3)


@pytest.mark.parametrize("curvature", ["kronecker", "cg", "sample"])
def test_a_step_climbs_and_reaches_the_radius(model, curvature):
    network, rows = model._fitted.network, model.sample(256, 0).view(np.uint8)
    reward = rows.sum(axis=1)
    batch = even_batch(rows, (reward - reward.mean()) / 256)
    settings = NaturalGradient(radius=1e-3, learning_rate=1, damping=0.01, curvature=curvature)
    moved = settings._start(network, np.random.default_rng(0)).step(network, batch)
    assert dot(moved.theta - network.theta, batch.gradient(network)) > 0
    divergence = nade.symmetric_kl(model, model.with_parameters(moved.theta)).value
    assert 0.5e-3 < divergence < 1.1e-3


@pytest.mark.parametrize("curvature", ["kronecker", "cg"])
def test_the_radius_holds_where_the_fisher_matrix_is_blind(curvature):
    """The model is nearly certain of 0s and the rows are all 1s, so F predicts no change."""
    weights = twin.random_weights(6, 40, offset=None) | {"b": np.full(6, -7.0)}
    before = NADE.from_weights(**weights, dtype="float64")
    network, rows = before._fitted.network, np.ones((200, 6), np.uint8)
    settings = NaturalGradient(radius=0.1, learning_rate=1, damping=1e-6, curvature=curvature)
    solver, lengths = settings._start(network, np.random.default_rng(0)), []
    for _ in range(12):
        network = solver.step(network, even_batch(rows))
        after = before.with_parameters(network.theta)
        z, moved = (twin.forward(rows[:1], **m.to_weights())[0] for m in (before, after))
        lengths.append(np.sum((expit(z) - expit(moved)) * (z - moved)))
        before = after
    assert 0.02 < max(lengths) <= 0.1


@pytest.mark.parametrize("fault", ["factorisation", "not finite"])
def test_a_failed_step_is_retried_with_more_damping(model, monkeypatch, fault):
    dampings, direction = [], curvatures.Kronecker.direction

    def fragile(self, network, batch, damping):
        dampings.append(damping)
        result = direction(self, network, batch, damping)
        if damping < 0.05 and fault == "factorisation":
            raise np.linalg.LinAlgError
        return result._replace(vector=result.vector * (np.nan if damping < 0.05 else 1))

    monkeypatch.setattr(curvatures.Kronecker, "direction", fragile)
    network = model._fitted.network
    solver = NaturalGradient(damping=1e-3)._start(network, np.random.default_rng(0))
    moved = solver.step(network, even_batch(X))
    assert dampings == pytest.approx([1e-3, 1e-2, 1e-1])
    assert moved.score(X).mean() > network.score(X).mean()


def test_damping_follows_the_size_of_the_data(model, monkeypatch):
    dampings, update = [], curvatures.Kronecker.update
    monkeypatch.setattr(
        curvatures.Kronecker, "update", lambda *args: dampings.append(args[-1]) or update(*args)
    )
    network, mass = model._fitted.network, np.full(len(X), 1 / len(X))
    for n_data in (10, 1000, 10**9):
        solver = NaturalGradient()._start(network, np.random.default_rng(0))
        solver.step(network, Batch(X, mass, mass, n_data))
    assert dampings == pytest.approx([0.03, 2.07e-3, 7e-5], rel=1e-3)


def test_heavy_shrinkage_needs_only_the_largest_eigenvalues():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 120)) + rng.normal(size=(3000, 120))
    exact = 5 * np.linalg.inv(np.corrcoef(features.T) + 4 * np.eye(120))
    whitening = Whitening.of(np.cov(features.T), 4, SERIAL)
    assert not whitening.is_triangular
    for matrix in (np.eye(120), np.eye(120).T):
        whitening.apply(matrix, SERIAL)
        np.testing.assert_allclose(np.linalg.eigvals(np.linalg.solve(exact, matrix)), 1, atol=0.15)


@pytest.mark.parametrize(
    "name, value",
    [("radius", 0), ("learning_rate", np.inf), ("momentum", 1), ("damping", "x"), ("curvature", 1)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        NaturalGradient(**{name: value})


def test_an_estimate_formats_like_a_number():
    estimate = nade.Estimate(1.23456, 0.0123)
    assert f"{estimate:.3f}" == "1.235 +- 0.012"
    assert f"{estimate}" == "1.23456 +- 0.012"
