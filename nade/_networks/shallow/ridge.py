"""Every column's ridge regression on the columns before it, all at once."""

from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Doubles, Mask
from nade._utils.linalg import inverse_cholesky, product, row_dots, symmetric_product

# The penalties that are tried, as multiples of the number of rows. Columns have a variance near 1.
PENALTIES = 4.0 ** np.arange(-14, 4)
# Rows are weighted as by a Student's t of these degrees of freedom, so that no outlier decides.
FREEDOM = 20
LEAST_DEVIATION = 1e-3  # of a residual


class Fit(NamedTuple):
    """Of each column on those before it"""

    slopes: Doubles  # strictly lower triangular
    intercepts: Doubles
    # A new row's residual over that of a row in the fit: 1 / (1 - degrees of freedom / rows)
    optimism: Doubles

    def predict(self, x: Doubles) -> Doubles:
        predictions: Doubles = product(x, self.slopes.T) + self.intercepts
        return predictions


def known_mean(values: Doubles, known: Mask) -> Doubles:
    means: Doubles = (np.where(known, values, 0) / known.sum(axis=0).clip(1)).sum(axis=0)
    return means


def robust_ridge(x: Doubles, known: Mask) -> Fit:
    fit = ridge(x, np.ones(len(x)))
    squares = np.square(x - fit.predict(x)) * known
    distances = (squares / (known_mean(squares, known) + LEAST_DEVIATION**2)).sum(axis=1)
    weights = (FREEDOM + known.sum(axis=1)) / (FREEDOM + distances)
    return ridge(x, weights / weights.mean())


def ridge(x: Doubles, weights: Doubles) -> Fit:
    """Each column takes the penalty with the most evidence.

    With L L^T = X^T X + penalty I, row k of L^-1 holds column k's ridge regression on those before
    it, and the rows above it hold that regression's determinant and degrees of freedom.
    """
    n, width = x.shape
    means = np.einsum("n,nk->k", weights, x) / n
    centred = (x - means) * np.sqrt(weights)[:, None]
    gram = symmetric_product(centred.T, centred)
    best, identity, freedom = np.full(width, -np.inf), np.eye(width), np.zeros(width)
    chosen = identity.copy()  # each column's row of L^-1, at its best penalty so far
    for penalty in n * PENALTIES:
        root = inverse_cholesky(gram + penalty * identity)
        pivots = root.diagonal() ** -2
        terms = np.log(pivots / penalty), 1 - penalty * row_dots(root, root)
        log_determinant, own_freedom = (each.cumsum() - each for each in terms)
        errors = np.maximum(pivots - penalty, n * 1e-12)
        evidence = -(n - 1) * np.log(errors) - log_determinant
        better = evidence >= best
        best[better], freedom[better] = evidence[better], own_freedom[better]
        chosen[better] = root[better]
    slopes = np.tril(-chosen / chosen.diagonal()[:, None], -1)
    return Fit(slopes, means - row_dots(slopes, means), n / np.maximum(n - 1 - freedom, 1))
