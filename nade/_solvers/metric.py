"""A network's gradient, Fisher matrix and natural gradient over any number of rows."""

import numpy as np
from scipy.sparse.linalg import LinearOperator

from nade._networks.protocol import Differentiable, Shrinkage
from nade._solvers.batch import Batch
from nade._solvers.curvatures import solve_exactly
from nade._utils.arrays import Array, Doubles, Rows
from nade._utils.threads import Workers
from nade._utils.warnings import warn_user

# Of the residual, relative to the gradient, by the item size of the weights
TOLERANCES = {4: 1e-6, 8: 1e-11}
MOST_ITERATIONS = 2000
FAITHFUL = Shrinkage(0.1, 0.1, 0.1, 1.0)
WARN_ABOVE = 1e-4


def gradient(network: Differentiable, rows: Rows, weights: Doubles, n_jobs: int | None) -> Doubles:
    # At unit scale, very small or large weights survive float32.
    scale = np.abs(weights).max() or 1.0
    with Workers(n_jobs) as workers:
        total = np.asarray(network.gradient(rows, weights / scale, None, workers), np.float64)
    total *= scale / len(rows)
    return total


def fisher(
    network: Differentiable, rows: Rows, mass: Doubles, n_jobs: int | None
) -> "LinearOperator[np.float64]":
    def multiply(vector: Array) -> Doubles:
        with Workers(n_jobs) as workers:
            batch = Batch(rows, mass, mass, len(rows), workers=workers)
            return batch.fisher_product(network, np.asarray(vector).reshape(-1))

    size = len(network.theta)
    return LinearOperator((size, size), matvec=multiply, rmatvec=multiply, dtype=np.float64)


def natural_gradient(
    network: Differentiable, rows: Rows, weights: Doubles, damping: float, n_jobs: int | None
) -> Doubles:
    target = gradient(network, rows, weights, n_jobs)
    scale = np.abs(target).max() or 1.0
    mass = weights if weights.min() >= 0 and weights.any() else np.ones(len(rows))
    with Workers(n_jobs) as workers:
        batch = Batch(
            rows, weights, mass / mass.sum(), len(rows), workers=workers, shrinkage=FAITHFUL
        )
        moments = batch.sketch().moments(network, 0)
        # A preconditioner need not be exact, and a sketch of the rows cannot resolve less damping.
        inverse = network.preconditioner(moments, max(damping, 1e-5), batch.shrinkage, workers)
        tolerance = TOLERANCES[network.theta.itemsize]
        solution, residual = solve_exactly(
            network, batch, target / scale, damping, inverse, tolerance, MOST_ITERATIONS
        )
    if not residual <= WARN_ABOVE:
        warn_user(
            f"Conjugate gradients stopped at a relative residual of {residual:.1e}. Raise damping, "
            "or use dtype='float64'.",
        )
    solution *= scale
    return solution
