"""Matrix products and Cholesky factors whose rounding does not depend on any thread count."""

import numpy as np

from nade._core.linalg import PIECE, Shape, add_product, invert_cholesky_piece
from nade._utils.arrays import Reals
from nade._utils.threads import SERIAL, Workers, chunk_slices

FULL, LOWER, UPPER = Shape.FULL, Shape.LOWER, Shape.UPPER
# Multiply-adds in one task: worth a thread, and brief enough for Ctrl-C.
TASK_COST = 2**25


def product(
    a: Reals,
    b: Reals,
    workers: Workers = SERIAL,
    shapes: tuple[Shape, Shape, Shape] = (FULL, FULL, FULL),
) -> Reals:
    """a @ b. ``shapes`` says which triangles of a and b hold anything, and which of the result
    is wanted: the rest of it is either computed or left at zero."""
    out = np.zeros((len(a), b.shape[1]), a.dtype)
    chunks = chunk_slices(len(a), PIECE * max(1, TASK_COST // max(1, PIECE * b.size)))
    workers.run(lambda chunk: add_product(a[chunk], b, out[chunk], *shapes, chunk.start), chunks)
    return out


def symmetric_product(
    a: Reals, b: Reals, workers: Workers = SERIAL, shapes: tuple[Shape, Shape] = (FULL, FULL)
) -> Reals:
    """The lower triangle of a @ b, mirrored"""
    lower = product(a, b, workers, (*shapes, LOWER))
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def inverse_cholesky(matrix: Reals, workers: Workers = SERIAL) -> Reals:
    """L^-1 for L L^T = matrix, worked out in float64. May raise LinAlgError."""
    return _inverse_cholesky(matrix.astype(np.float64), workers).astype(matrix.dtype, copy=False)


def inverse(matrix: Reals, workers: Workers = SERIAL) -> Reals:
    root = inverse_cholesky(matrix, workers)
    return symmetric_product(root.T, root, workers, (UPPER, LOWER))


def dot(a: Reals, b: Reals) -> float:
    return float(np.einsum("i,i", a, b))


def row_dots(a: Reals, b: Reals) -> Reals:
    """(a * b).sum(axis=1) without the product. Over an empty axis, einsum can return NaN."""
    subscripts = "ok,k->o" if b.ndim == 1 else "ok,ok->o"
    dots: Reals = np.einsum(subscripts, a, b) if a.size else a.sum(axis=1)
    return dots


def _inverse_cholesky(matrix: Reals, workers: Workers) -> Reals:
    """With L = [[P, 0], [Q, R]], L^-1 = [[P^-1, 0], [-R^-1 Q P^-1, R^-1]]."""
    size = len(matrix)
    if size <= PIECE:
        piece = np.tril(matrix)
        if size and not (invert_cholesky_piece(piece) and np.isfinite(piece).all()):
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        return piece
    half = -(-size // (2 * PIECE)) * PIECE
    out = np.zeros_like(matrix)
    top = out[:half, :half] = _inverse_cholesky(matrix[:half, :half], workers)
    q = product(matrix[half:, :half], top.T, workers, (FULL, UPPER, FULL))
    schur = matrix[half:, half:] - product(q, q.T, workers, (FULL, FULL, LOWER))
    bottom = out[half:, half:] = _inverse_cholesky(schur, workers)
    q_top = product(q, top, workers, (FULL, LOWER, FULL))
    out[half:, :half] = -product(bottom, q_top, workers, (LOWER, FULL, FULL))
    return out
