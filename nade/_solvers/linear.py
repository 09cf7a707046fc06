"""Linear solves with the exact Fisher matrix."""

from collections.abc import Callable

import numpy as np

from nade._utils.arrays import Doubles, Reals
from nade._utils.linalg import dot, inverse_cholesky, product


def conjugate_gradients(
    multiply: Callable[[Doubles], Doubles],
    precondition: Callable[[Doubles], Reals],
    target: Reals,
    tolerance: float,
    max_iterations: int,
) -> tuple[Doubles, float]:
    """x with multiply(x) = target, and the norm of its residual relative to the target's.

    Unlike SciPy's, this one keeps off BLAS's threads, and stops with what it has where rounding
    has made the matrix indefinite.
    """
    residual = target.astype(np.float64)
    solution, search = np.zeros_like(residual), np.zeros_like(residual)
    target_norm = norm = np.sqrt(dot(residual, residual))
    previous = np.inf
    for _ in range(max_iterations):
        if norm <= tolerance * target_norm:
            break
        preconditioned = precondition(residual)
        alignment = dot(residual, preconditioned)
        search = preconditioned + (alignment / previous) * search
        image = multiply(search)
        curvature = dot(search, image)
        if not (curvature > 0 and alignment > 0):
            break
        solution += (alignment / curvature) * search
        residual -= (alignment / curvature) * image
        norm, previous = np.sqrt(dot(residual, residual)), alignment
    return solution, float(norm / target_norm) if target_norm else 0.0


def solve_positive(matrix: Doubles, target: Doubles) -> Reals:
    root = inverse_cholesky(matrix)
    return product(root.T, product(root, target[:, None]))[:, 0]
