# The only place that knows BLAS's conventions: column-major order and 32-bit sizes.
# Callers pass row-major arrays, and sizes that they have checked against INT_MAX.

from cython cimport floating
from scipy.linalg.cython_blas cimport daxpy, dgemm, sgemm
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

# OpenBLAS spreads a product with m n k > 64^3 over its own threads. That would ignore n_jobs, make
# rounding depend on their number, and can give wrong products when several Python threads do it
# at once (https://github.com/OpenMathLib/OpenBLAS/issues/5836).
# A piece is SIDE x SIDE x DEPTH. One as deep as it is wide ran at two thirds of that speed.
cdef enum:
    SIDE = 64
    DEPTH = 32


cdef inline Py_ssize_t pieces(Py_ssize_t size, Py_ssize_t piece) noexcept nogil:
    return (size + piece - 1) // piece


cdef inline void axpy(int n, double alpha, const double* x, double* y) noexcept nogil:
    """y += alpha x"""
    cdef int one = 1
    daxpy(&n, &alpha, <double*>x, &one, y, &one)


cdef inline void gemm(
    bint transpose_a, bint transpose_b, int m, Py_ssize_t n, Py_ssize_t k,
    const floating* a, int lda, const floating* b, int ldb, floating* c, int ldc,
) noexcept nogil:
    """c (m x n) += op(a) op(b) for m <= SIDE, in pieces that stay on the calling thread.
    Fortran sees it as c^T += op(b)^T op(a)^T."""
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    cdef floating one = 1
    cdef floating* left
    cdef floating* right
    cdef Py_ssize_t column, inner, i, j
    cdef int wide, deep
    # A thin product gets pieces that are longer the other way.
    cdef Py_ssize_t depth = min(k, SIDE * DEPTH // min(max(n, 1), SIDE))
    cdef Py_ssize_t width = SIDE * DEPTH // max(depth, 1)
    for column in range(pieces(n, width) if k else 0):
        for inner in range(pieces(k, depth)):
            i, j = inner * depth, column * width
            deep, wide = min(k - i, depth), min(n - j, width)
            left = <floating*>a + (i * lda if transpose_a else i)
            right = <floating*>b + (j * ldb + i if transpose_b else i * ldb + j)
            if floating is float:
                sgemm(
                    &op_b, &op_a, &wide, &m, &deep, &one, right, &ldb, left, &lda, &one, c + j, &ldc
                )
            else:
                dgemm(
                    &op_b, &op_a, &wide, &m, &deep, &one, right, &ldb, left, &lda, &one, c + j, &ldc
                )


cdef inline bint invert_cholesky(int n, double* a) noexcept nogil:
    """Replace the lower triangle of a = L L^T by L^-1. False if a is not positive definite."""
    cdef int info
    dpotrf("U", &n, a, &n, &info)
    if info == 0:
        dtrtri("U", "N", &n, a, &n, &info)
    return info == 0
