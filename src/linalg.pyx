"""Dense products and factorisations, in pieces that BLAS keeps on the calling thread."""

from cython cimport floating
from libc.limits cimport INT_MAX
from libc.stdint cimport uint64_t

from nade._core.blas cimport SIDE, gemm, invert_cholesky, pieces
from nade._core.dispatch cimport flush_subnormals, restore_subnormals

PIECE = SIDE


cpdef enum Shape:
    FULL
    LOWER
    UPPER


cdef struct Operand:
    bint transposed
    int leading
    Py_ssize_t row_step, column_step


cdef Operand describe(const floating[:, :] matrix) except *:
    cdef Operand operand
    operand.row_step = matrix.strides[0] // <Py_ssize_t>sizeof(floating)
    operand.column_step = matrix.strides[1] // <Py_ssize_t>sizeof(floating)
    if matrix.shape[1] == 1:
        operand.column_step = 1
    if matrix.shape[0] == 1:
        operand.row_step = matrix.shape[1] if operand.column_step == 1 else 1
    operand.transposed = operand.column_step != 1
    leading = operand.column_step if operand.transposed else operand.row_step
    if (operand.transposed and operand.row_step != 1) or not (
        matrix.shape[0 if operand.transposed else 1] <= leading <= INT_MAX
    ):
        raise ValueError("a matrix must be contiguous along one axis")
    operand.leading = leading
    return operand


def add_product(
    const floating[:, :] a not None, const floating[:, :] b not None, floating[:, :] out not None,
    Shape a_shape=FULL, Shape b_shape=FULL, Shape out_shape=FULL, Py_ssize_t first_row=0,
):
    """out += a b. Skips the pieces of a or b that its shape says are zero, and those of out
    that lie wholly outside its shape. a and out may be chunks of their matrices' rows, which start
    at ``first_row``, a multiple of PIECE."""
    cdef Py_ssize_t m = a.shape[0], n = b.shape[1], depth = a.shape[1]
    cdef Py_ssize_t row, column, i, j, corner, start, end
    if (b.shape[0], out.shape[0], out.shape[1]) != (depth, m, n):
        raise ValueError("the matrices do not match")
    if m == 0 or n == 0 or depth == 0:
        return
    cdef Operand left = describe(a), right = describe(b)
    cdef const floating[:, :] result_view = out
    cdef Operand result = describe(result_view)
    if result.transposed:
        raise ValueError("out must be row-major")
    cdef Py_ssize_t width = n if b_shape == FULL and out_shape == FULL else SIDE
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        for row in range(pieces(m, SIDE)):
            for column in range(pieces(n, width)):
                i, j = row * SIDE, column * width
                corner = first_row + i
                if (out_shape == LOWER and j > corner) or (out_shape == UPPER and j < corner):
                    continue
                start = max(corner if a_shape == UPPER else 0, j if b_shape == LOWER else 0)
                end = min(
                    depth, corner + SIDE if a_shape == LOWER else depth,
                    j + SIDE if b_shape == UPPER else depth,
                )
                if start < end:
                    gemm(
                        left.transposed, right.transposed,
                        min(m - i, SIDE), min(n - j, width), end - start,
                        &a[i, start], left.leading, &b[start, j], right.leading,
                        &out[i, j], result.leading,
                    )
        restore_subnormals(mode)


def invert_cholesky_piece(double[:, ::1] a not None):
    """Replace the lower triangle of a = L L^T by L^-1. False if a is not positive definite."""
    if not 0 < a.shape[0] == a.shape[1] <= SIDE:
        raise ValueError("a must be one square piece")
    cdef bint succeeded
    with nogil:
        succeeded = invert_cholesky(a.shape[0], &a[0, 0])
    return succeeded
