"""The inverse of a shrunk matrix of correlations: one Kronecker factor of a preconditioner."""

from functools import cache
from typing import NamedTuple

import numpy as np

from nade._core.dispatch import BLOCK_ROWS
from nade._core.factors import whiten
from nade._utils.arrays import Reals
from nade._utils.linalg import inverse_cholesky, product, symmetric_product
from nade._utils.threads import Workers, chunk_slices

TINY = 1e-20
# Inputs count as correlated only within blocks of at most this many, which bounds the memory
# and the time of a step on wide data. So do hidden units.
WIDEST_BLOCK = 256
# With this much shrinkage only the largest eigenvalues count. So many are kept, as found by so
# many rounds of subspace iteration.
HEAVY_SHRINKAGE, RANK, ROUNDS = 1.0, 16, 2


class Whitening(NamedTuple):
    """The symmetric matrix root^T root, for a lower triangular root, or else
    scale (I - root^T root), for a root of few rows. Both arrays are padded to whole blocks."""

    root: Reals
    back: Reals  # root^T, with its sign in that formula
    is_triangular: bool
    scale: float = 1.0

    @classmethod
    def of(cls, covariance: Reals, shrinkage: float, workers: Workers) -> "Whitening":
        """(1 + shrinkage) (R + shrinkage I)^-1. May raise LinAlgError."""
        size = len(covariance)
        if shrinkage < HEAVY_SHRINKAGE or size <= 3 * RANK:
            return cls.exact(covariance, shrinkage, workers)
        matrix, basis = correlation(covariance, 0), _start(size).astype(covariance.dtype)
        for _ in range(ROUNDS):
            basis = _orthonormal(product(matrix, basis), basis)
        # Nystrom's approximation Y C^-1 Y^T, with the rest of the trace spread evenly, inverted by
        # Woodbury's identity
        image = product(matrix, basis)
        core, gram = symmetric_product(basis.T, image), symmetric_product(image.T, image)
        level = shrinkage + max(size - float(core.trace()), 0) / size
        root = inverse_cholesky(_lifted(level * core + gram))
        root = _padded(product(root, image.T))
        return cls(root, -root.T.copy(), False, (1 + shrinkage) / level)

    @classmethod
    def exact(cls, covariance: Reals, shrinkage: float, workers: Workers) -> "Whitening":
        """The same, by its Cholesky factor"""
        root = _padded(inverse_cholesky(correlation(covariance, shrinkage), workers))
        return cls(root, root.T.copy(), True)

    def apply(self, matrix: Reals, workers: Workers) -> None:
        """Multiply the matrix from the left, in place. For the right, give its transpose."""
        whiten(self, matrix, workers.team)


def _padded(matrix: Reals) -> Reals:
    out = np.zeros([size + -size % BLOCK_ROWS for size in matrix.shape], matrix.dtype)
    out[: len(matrix), : matrix.shape[1]] = matrix
    return out


def correlation(covariance: Reals, shrinkage: float) -> Reals:
    """Shrunk towards I. A feature that hardly varies counts as uncorrelated with the rest."""
    variance = np.maximum(covariance.diagonal(), 0)
    floor = 1e-3 * variance.sum() / max(len(variance), 1) + TINY
    scale = 1 / np.sqrt((1 + shrinkage) * (variance + floor))
    shrunk: Reals = covariance * scale * scale[:, None]
    np.fill_diagonal(shrunk, 1)
    return shrunk


def blocks_of(size: int) -> list[slice]:
    n_blocks = -(-size // WIDEST_BLOCK)
    return chunk_slices(size, -(-size // n_blocks)) if size else []


def squares_of(stack: Reals, size: int) -> list[tuple[slice, Reals]]:
    """Each block with its matrix. The last may fill only part of its place in the stack."""
    return [
        (block, square[: block.stop - block.start, : block.stop - block.start])
        for block, square in zip(blocks_of(size), stack, strict=True)
    ]


def block_products(a: Reals, b: Reals, workers: Workers) -> Reals:
    """The diagonal blocks of a^T b, each mirrored from its lower triangle"""
    blocks = blocks_of(a.shape[1])
    side = blocks[0].stop if blocks else 0
    stack = np.zeros((len(blocks), side, side), a.dtype)
    for block, square in squares_of(stack, a.shape[1]):
        square[:] = symmetric_product(a[:, block].T, b[:, block], workers)
    return stack


@cache
def _start(size: int) -> Reals:
    return np.random.default_rng(0).normal(0, size**-0.5, (size, RANK))


def _orthonormal(image: Reals, basis: Reals) -> Reals:
    """A little of the last basis keeps the rank where the matrix has less."""
    spread = (image + 0.1 * basis).astype(np.float64)
    root = inverse_cholesky(_lifted(symmetric_product(spread.T, spread)))
    return product(spread, root.T).astype(image.dtype)


def _lifted(matrix: Reals) -> Reals:
    lifted: Reals = matrix + 1e-5 * matrix.diagonal().mean() * np.eye(
        len(matrix), dtype=matrix.dtype
    )
    return lifted
