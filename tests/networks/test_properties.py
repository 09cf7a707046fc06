"""Seeded random shapes, dtypes, strides and weight scales, against the NumPy twin."""

import numpy as np
import pytest
import twin

from nade import NADE

DTYPES = ["bool", "int8", "uint16", "int64", "float16", "float32", ">f8"]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("seed", range(60))
def test_a_random_model_on_randomly_stored_rows(seed):
    rng = np.random.default_rng(seed)
    n, D, H = (int(2 ** rng.uniform(0, top)) for top in (6, 4, 8.5))
    tied, dtype = rng.random() < 0.3, rng.choice(["float32", "float64"])
    scale, offset = 2.0 ** rng.integers(-20, 8), rng.choice([None, "binary", "real"])
    weights = twin.random_weights(D, H, seed, scale, tied, rng.random() < 0.5, offset)
    model = NADE.from_weights(**weights, tied=tied, dtype=dtype)

    down, across = rng.choice([-2, -1, 1, 3], 2)
    shape, order = (3 * n, 3 * D), rng.choice(["C", "F"])
    X = np.zeros(shape, rng.choice(DTYPES), order)[::down, ::across][:n, :D]
    X[:] = bits = twin.random_rows(n, D, seed, rng.random())
    X.flags.writeable = False

    # An output's rounding grows with its terms, however far they cancel.
    tolerance = {"float32": 1e-5, "float64": 1e-11}[dtype] * max(1, scale**2)
    scores, expected = model.score_samples(X), twin.score(bits, **weights)
    np.testing.assert_allclose(scores, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(model.score_samples(X[::-1])[::-1], scores)
    expected = twin.gradient(bits, np.ones(n), tied, **weights)
    np.testing.assert_allclose(model.gradient(X), expected, atol=tolerance * max(1, scale))
    assert model.score_samples(model.sample(n, seed)).min() > -D - 25
