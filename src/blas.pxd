# The only place that knows BLAS's conventions: column-major order and 32-bit sizes.
# Callers pass row-major arrays, and sizes that they have checked against INT_MAX.

from cython cimport floating
from scipy.linalg.cython_blas cimport daxpy, dgemm, saxpy, sgemm
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri


cdef inline void axpy(int itemsize, int n, double alpha, const void* x, void* y) noexcept nogil:
    """y += alpha x"""
    cdef int one = 1
    cdef float narrow = <float>alpha
    if itemsize == 4:
        saxpy(&n, &narrow, <float*>x, &one, <float*>y, &one)
    else:
        daxpy(&n, &alpha, <double*>x, &one, <double*>y, &one)


cdef inline void gemm(
    bint transpose_a, bint transpose_b, int m, int n, int k,
    const floating* a, int lda, const floating* b, int ldb, floating* c, int ldc,
) noexcept nogil:
    """c (m x n) += op(a) op(b), which Fortran sees as c^T += op(b)^T op(a)^T"""
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    cdef floating one = 1
    if floating is float:
        sgemm(&op_b, &op_a, &n, &m, &k, &one, <float*>b, &ldb, <float*>a, &lda, &one, c, &ldc)
    else:
        dgemm(&op_b, &op_a, &n, &m, &k, &one, <double*>b, &ldb, <double*>a, &lda, &one, c, &ldc)


cdef inline bint invert_cholesky(int n, double* a) noexcept nogil:
    """Replace the lower triangle of a = L L^T by L^-1. False if a is not positive definite."""
    cdef int info
    dpotrf("U", &n, a, &n, &info)
    if info == 0:
        dtrtri("U", "N", &n, a, &n, &info)
    return info == 0
