import numpy as np
import pytest
import twin

from nade._utils.linalg import (
    FULL,
    LOWER,
    UPPER,
    inverse,
    inverse_cholesky,
    product,
    symmetric_product,
)

rng = np.random.default_rng(0)


@pytest.mark.parametrize("m, k, n", [(1, 1, 1), (1, 70, 1), (5, 1, 3), (64, 65, 129), (3, 0, 2)])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_product_in_any_memory_order(m, k, n, orders):
    a = np.asarray(rng.normal(size=(m, k)), order=orders[0])
    b = np.asarray(rng.normal(size=(k, n)), order=orders[1])
    np.testing.assert_allclose(product(a, b), a @ b, atol=1e-12)


def test_triangles_across_several_bands():
    a = rng.normal(size=(800, 800))
    lower, upper = np.tril(a), np.triu(a)
    twin.assert_close(product(lower, upper, shapes=(LOWER, UPPER, FULL)), lower @ upper, 1e-13)
    twin.assert_close(product(upper, upper, shapes=(UPPER, UPPER, UPPER)), upper @ upper, 1e-13)
    twin.assert_close(symmetric_product(a, a.T), a @ a.T, 1e-13)


@pytest.mark.parametrize("size", [1, 64, 65, 200])
def test_inverses(size):
    a = rng.normal(size=(size, 2 * size))
    matrix = a @ a.T
    twin.assert_close(inverse_cholesky(matrix), np.linalg.inv(np.linalg.cholesky(matrix)), 1e-11)
    twin.assert_close(inverse(matrix), np.linalg.inv(matrix), 1e-11)


@pytest.mark.parametrize("last", [-1, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(last):
    with pytest.raises(np.linalg.LinAlgError):
        inverse(np.diag([*np.ones(99), last]))
