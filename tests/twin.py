"""The model in plain float64 NumPy: what the compiled core is held to."""

import itertools

import numpy as np
from scipy.special import expit
from scipy.stats import chi2


def random_weights(D, H, seed=0, scale=1.0, tied=False, direct=True, offset="binary"):
    """Arguments for NADE.from_weights, each exact in float32."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return (scale * rng.normal(size=shape)).astype(np.float32).astype(np.float64)

    ordering = rng.permutation(D)
    rank = np.argsort(ordering)
    W = normal(H, D) / 2
    offsets = {"binary": rng.integers(2, size=D) * 1.0, "real": rng.integers(9, size=D) / 8}
    return {
        "W": W,
        "U": W.T if tied else normal(D, H) / 2 ** np.ceil(np.log2(H + 1) / 2),
        "b": normal(D),
        "c": normal(H),
        "V": normal(D, D) / 4 * (rank[:, None] > rank) if direct else None,
        "offset": offsets.get(offset),
        "ordering": ordering,
    }


def forward(X, W, U, b, c, V=None, offset=None, ordering=None):
    """The logits (rows, D) and hidden states (rows, D, H), by column."""
    X = np.asarray(X, float)
    x = X if offset is None else X - offset
    z, h = np.empty(X.shape), np.empty((*X.shape, len(c)))
    a = np.tile(np.asarray(c, float), (len(X), 1))
    for i in range(X.shape[1]) if ordering is None else ordering:
        h[:, i] = expit(a)
        z[:, i] = b[i] + h[:, i] @ U[i] + (0 if V is None else X @ V[i])
        a = a + np.outer(x[:, i], W[:, i])
    return z, h


def score_columns(X, **weights):
    z, _ = forward(X, **weights)
    return -np.logaddexp(0, np.where(X, -z, z))


def score(X, **weights):
    return score_columns(X, **weights).sum(axis=1)


def jacobian(X, tied=False, **weights):
    """dz / dtheta as (rows, column, parameter), in the documented order of parameters_."""
    _, h = forward(X, **weights)
    n, D, H = h.shape
    order = np.arange(D) if weights["ordering"] is None else weights["ordering"]
    x = (X - (0.0 if weights["offset"] is None else weights["offset"]))[:, order]
    g = (weights["U"] * h * (1 - h))[:, order]
    dW = np.einsum("ij,nj,nik->nijk", np.tri(D, k=-1), x, g).reshape(n, D, D * H)
    dU = np.einsum("ij,nik->nijk", np.eye(D), h[:, order]).reshape(n, D, D * H)
    parts = [g, *([dW + dU] if tied else [dW, dU]), np.tile(np.eye(D), (n, 1, 1))]
    if weights["V"] is not None:
        source, target = np.triu_indices(D, 1)
        parts.append(np.eye(D)[:, target] * x[:, None, source])
    return np.concatenate(parts, axis=2)[:, np.argsort(order)]


def gradient(X, row_weights, tied=False, **weights):
    """Of the mean of row_weights * log p"""
    residual = X - expit(forward(X, **weights)[0])
    J = jacobian(X, tied, **weights)
    return np.einsum("ni,nip->p", row_weights[:, None] * residual, J) / len(X)


def fisher_root(X, mass, tied=False, **weights):
    """R with R^T R = F, the Fisher matrix averaged over rows in proportion to their mass."""
    z, _ = forward(X, **weights)
    s = expit(z) * expit(-z) * (mass / mass.sum())[:, None]
    return (np.sqrt(s)[..., None] * jacobian(X, tied, **weights)).reshape(s.size, -1)


def all_rows(D):
    return np.array(list(itertools.product([0, 1], repeat=D)), np.uint8)


def random_rows(n, D, seed=0, share=0.4):
    return (np.random.default_rng(seed).random((n, D)) < share).astype(np.uint8)


def assert_close(actual, expected, tolerance):
    """Relative to the largest element: single entries of a gradient can cancel to nothing."""
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def assert_follows(observed, probabilities):
    """A chi-square test of counts, with the rarest outcomes pooled"""
    observed, expected = np.asarray(observed), np.asarray(probabilities) * np.sum(observed)
    assert abs(np.sum(probabilities) - 1) < 1e-4
    rare = expected < max(5, np.sort(expected)[np.searchsorted(np.sort(expected).cumsum(), 5)])
    if rare.any():
        observed, expected = (np.append(a[~rare], a[rare].sum()) for a in (observed, expected))
    assert chi2.sf(np.sum((observed - expected) ** 2 / (expected + 1e-9)), len(expected) - 1) > 1e-4


def count_rows(rows):
    """How often each of all_rows occurs"""
    D = rows.shape[1]
    return np.bincount(rows.astype(int) @ 2 ** np.arange(D)[::-1], minlength=2**D)


def finite_differences(function, theta, directions, step=1e-3):
    """Fourth-order derivatives along each direction"""

    def at(multiple):
        return np.array([function(theta + multiple * step * d) for d in directions])

    return (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)
