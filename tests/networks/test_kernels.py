"""The compiled passes against the NumPy twin, on every instruction set and in both precisions."""

import joblib
import numpy as np
import pytest
import twin
from scipy.special import expit

from nade import NADE
from nade._core import curvature
from nade._core.heads import Role
from nade._networks.protocol import Evidence
from nade._networks.shallow.moments import Factors, sample_hidden
from nade._solvers.batch import Batch
from nade._utils.threads import SERIAL

pytestmark = pytest.mark.usefixtures("instruction_set")
TOLERANCE = {"float32": 1e-5, "float64": 1e-11}
precisions = pytest.mark.parametrize("dtype", TOLERANCE)
TWIN_ANSWERS = {}


def twin_answers(weights, X, tied, signed, vector):
    """The Jacobians are slow, and the same for every instruction set and precision."""
    if (key := joblib.hash((weights, X, tied, signed, vector))) not in TWIN_ANSWERS:
        J, z = twin.jacobian(X, tied, **weights), twin.forward(X, **weights)[0]
        variances = expit(z) * expit(-z) * (np.abs(signed) / np.abs(signed).sum())[:, None]
        by_logit = signed[:, None] * (X - expit(z)) / len(X), variances * (J @ vector)
        TWIN_ANSWERS[key] = [np.tensordot(each, J) for each in by_logit]
    return TWIN_ANSWERS[key]


def check(weights, X, dtype, tied=False):
    model, tolerance = NADE.from_weights(**weights, dtype=dtype, tied=tied), TOLERANCE[dtype]
    rng = np.random.default_rng(0)
    signed, vector = rng.normal(size=len(X)), rng.normal(size=len(model.parameters_))
    np.testing.assert_allclose(model.score_samples(X), twin.score(X, **weights), rtol=tolerance)
    twin.assert_close(model.score_columns(X), twin.score_columns(X, **weights), tolerance)
    gradient, product = twin_answers(weights, X, tied, signed, vector)
    twin.assert_close(model.gradient(X, signed), gradient, tolerance)
    twin.assert_close(model.fisher(X, np.abs(signed)) @ vector, product, tolerance)
    return model


@precisions
@pytest.mark.parametrize("width", [1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256])
def test_hidden_units_around_every_vector_and_panel_width(width, dtype):
    for H in (width - 1, width, width + 1):
        check(twin.random_weights(5, H, seed=H), twin.random_rows(11, 5), dtype)


@precisions
@pytest.mark.parametrize("size", [2, 8, 16, 32])
def test_rows_and_columns_around_every_group_and_block(size, dtype):
    for n in (size - 1, size, size + 1):
        check(twin.random_weights(6, 9), twin.random_rows(n, 6), dtype)
        check(twin.random_weights(n, 9), twin.random_rows(5, n), dtype)


@precisions
@pytest.mark.parametrize("D", [63, 64, 65, 66, 97, 129, 130])
def test_direct_connections_over_several_panels_of_outputs(D, dtype):
    weights = twin.random_weights(D, 3, offset="binary" if D % 2 else "real", scale=0.3)
    model = check(weights, twin.random_rows(17, D), dtype)
    # Sampling feeds the connections site by site. Given every cell, it must find the scores.
    rows, network = twin.random_rows(35, D).astype(np.uint8), model._fitted.network
    log_weights = network.complete(Evidence(rows, np.full_like(rows, Role.KNOWN)), 0, SERIAL)
    np.testing.assert_allclose(log_weights, model.score_samples(rows), rtol=1e-12)


@precisions
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("offset", [None, "binary", "real"])
def test_every_variant(offset, direct, tied, dtype):
    weights = twin.random_weights(9, 20, tied=tied, direct=direct, offset=offset)
    check(weights, twin.random_rows(40, 9), dtype, tied)


def excursion(peak, n_steps, H=19):
    """Ones in the first n_steps columns take a to +-peak, and ones in the next take it back."""
    weights = twin.random_weights(2 * n_steps + 4, H, offset=None) | {"ordering": None, "V": None}
    push = peak / n_steps * np.resize([1, -1, 0], H)[:, None]
    weights["W"][:, :n_steps] += push
    weights["W"][:, n_steps : 2 * n_steps] -= push
    weights["W"] = weights["W"].astype(np.float32).astype(np.float64)
    return weights


@precisions
@pytest.mark.parametrize("n_steps", [1, 20])
@pytest.mark.parametrize("peak", [80, 86, 90, 100, 400, 1000])
@pytest.mark.parametrize("side", [-1, 0, 1])
def test_pre_activations_that_go_far_and_come_back(side, peak, n_steps, dtype):
    weights = excursion(peak, n_steps)
    if side:  # only underflow, or only overflow
        weights["W"][weights["W"][:, 0] * side < -3] = 0.5
    X = twin.random_rows(21, 2 * n_steps + 4, share=0.1)
    X[::3, : 2 * n_steps] = 1
    model = check(weights, X, dtype)
    alone = [model.score_samples(row[None])[0] for row in X]
    np.testing.assert_array_equal(alone, model.score_samples(X))


@precisions
def test_extreme_logits_stay_exact(dtype):
    b = np.array([-1e4, -200, -30, -1e-4, 0, 30, 200, 1e4])
    model = NADE.from_weights(np.zeros((0, 8)), np.zeros((8, 0)), b, [], dtype=dtype)
    expected = [-np.logaddexp(0, b), -np.logaddexp(0, -b)]
    scores = model.score_columns([[0] * 8, [1] * 8])
    np.testing.assert_allclose(scores, expected, rtol=TOLERANCE[dtype], atol=1e-37)


@precisions
def test_probabilities_sum_to_one(dtype):
    model = NADE.from_weights(**twin.random_weights(11, 33, scale=3), dtype=dtype)
    total = np.exp(model.score_samples(twin.all_rows(11))).sum()
    assert total == pytest.approx(1, abs=TOLERANCE[dtype])


@pytest.mark.parametrize("tied", [False, True])
def test_gradient_matches_finite_differences(tied):
    model = NADE.from_weights(**twin.random_weights(5, 3, tied=tied), tied=tied, dtype="float64")
    X, theta = twin.random_rows(20, 5), model.parameters_
    expected = twin.finite_differences(
        lambda moved: model.with_parameters(moved).score(X), theta, np.eye(len(theta))
    )
    twin.assert_close(model.gradient(X), expected, 1e-9)


@precisions
@pytest.mark.parametrize(
    "weights",
    [
        twin.random_weights(7, 300),
        twin.random_weights(7, 5, offset="real"),
        twin.random_weights(7, 0),
        excursion(160, 2),
    ],
    ids=["panels", "additive", "no hidden units", "escaping"],
)
def test_samples_follow_the_scores(weights, dtype):
    model = NADE.from_weights(**weights, dtype=dtype)
    probabilities = np.exp(twin.score(twin.all_rows(len(weights["b"])), **weights))
    twin.assert_follows(twin.count_rows(model.sample(40_001, random_state=0)), probabilities)


@precisions
@pytest.mark.parametrize("weights", [twin.random_weights(6, 140), excursion(160, 2)])
def test_pieces_of_the_approximate_curvatures(weights, dtype):
    network = NADE.from_weights(**weights, dtype=dtype)._fitted.network
    layout, rng = network.layout, np.random.default_rng(0)
    X, mass = twin.random_rows(37, len(layout.order), share=0.6), rng.dirichlet(np.ones(37))
    z, h = (a[:, layout.order] for a in twin.forward(X, **weights))
    s = expit(z) * expit(-z) * mass[:, None]

    moments = Factors(*Batch(X, mass, mass, 37).moments(network, 0).arrays)
    diagonal = layout.split(np.square(twin.fisher_root(X, mass, **weights)).sum(axis=0))
    twin.assert_close(moments.w_diagonal, diagonal.w, TOLERANCE[dtype])
    twin.assert_close(moments.hidden_squares, diagonal.u, TOLERANCE[dtype])
    twin.assert_close(moments.curvature, diagonal.b, TOLERANCE[dtype])
    twin.assert_close(moments.hidden_sum, np.einsum("no,nok->ok", s, h), TOLERANCE[dtype])

    one_row = np.zeros(s.shape, dtype)
    one_row[20] = 1
    outputs, states = sample_hidden(network.weights, X, one_row, rng)
    twin.assert_close(states, h[20, outputs], TOLERANCE[dtype])

    gradients = np.empty((3, layout.n_parameters), dtype)
    curvature.row_gradients(network.weights, X[:3], gradients)
    expected = [twin.gradient(row[None], np.ones(1), **weights) for row in X[:3]]
    twin.assert_close(gradients, np.array(expected), TOLERANCE[dtype])


def test_subnormals_are_left_on_for_the_host_program(teacher, bits):
    model = teacher.with_parameters(teacher.parameters_)
    model.score(bits), model.gradient(bits), model.sample(3)
    assert np.float32(2e-38) / np.float32(4) > 0
