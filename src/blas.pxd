# The only place that knows BLAS's conventions: column-major order and 32-bit sizes.
# Callers pass row-major arrays, and sizes that they have checked against INT_MAX.

from cython cimport floating
from scipy.linalg.cython_blas cimport daxpy, dgemm, sgemm
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

# OpenBLAS spreads a product with m n k > 64^3 over its own threads. That would ignore n_jobs, make
# rounding depend on their number, and can give wrong products when several Python threads do it
# at once (https://github.com/OpenMathLib/OpenBLAS/issues/5836). On Neoverse V2 and N2 it does
# so from m n k = 125,000 (https://github.com/OpenMathLib/OpenBLAS/pull/5141).
cdef extern from *:
    """
    #if defined(__aarch64__) || defined(_M_ARM64)
    #define NADE_GEMM_VOLUME 124999
    #else
    #define NADE_GEMM_VOLUME 262144
    #endif
    """
    const int VOLUME "NADE_GEMM_VOLUME"

cdef enum:
    SIDE = 64
    DEPTH = 64


cdef inline Py_ssize_t pieces(Py_ssize_t size, Py_ssize_t piece) noexcept nogil:
    return (size + piece - 1) // piece


cdef inline void axpy(int n, double alpha, const double* x, double* y) noexcept nogil:
    """y += alpha x"""
    cdef int one = 1
    daxpy(&n, &alpha, <double*>x, &one, y, &one)


cdef inline Py_ssize_t even_piece(Py_ssize_t size, Py_ssize_t most) noexcept nogil:
    """The length, in multiples of 16, of the fewest nearly equal pieces"""
    return min(size, pieces(size, 16 * pieces(size, max(most - most % 16, 16))) * 16)


cdef inline void multiply(
    int itemsize, bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    const char* a, int lda, const char* b, int ldb, char* c, int ldc,
) noexcept nogil:
    """c (m x n) += op(a) op(b), in pieces that stay on the calling thread. The cuts along k do not
    depend on m, so neither does a row's rounding. Fortran sees c^T += op(b)^T op(a)^T."""
    if m == 0 or n == 0 or k == 0:
        return
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    cdef float one = 1
    cdef double unit = 1
    cdef char* left
    cdef char* right
    cdef char* out
    cdef Py_ssize_t row, column, inner, i, j, p
    cdef int tall, wide, deep
    # Pieces of 128 x 32 x 64 ran at 0.9 of the speed of one large call, and cubes at 0.8.
    cdef Py_ssize_t depth = even_piece(k, DEPTH), width = n if n <= 48 else 32
    cdef Py_ssize_t height = even_piece(m, VOLUME // (depth * width))
    width = even_piece(n, VOLUME // (depth * height))  # a thin product gets longer pieces
    for row in range(pieces(m, height)):
        for column in range(pieces(n, width)):
            for inner in range(pieces(k, depth)):
                i, j, p = row * height, column * width, inner * depth
                tall, wide, deep = min(m - i, height), min(n - j, width), min(k - p, depth)
                left = <char*>a + (p * lda + i if transpose_a else i * lda + p) * itemsize
                right = <char*>b + (j * ldb + p if transpose_b else p * ldb + j) * itemsize
                out = c + (i * ldc + j) * itemsize
                if itemsize == 4:
                    sgemm(
                        &op_b, &op_a, &wide, &tall, &deep, &one, <float*>right, &ldb,
                        <float*>left, &lda, &one, <float*>out, &ldc,
                    )
                else:
                    dgemm(
                        &op_b, &op_a, &wide, &tall, &deep, &unit, <double*>right, &ldb,
                        <double*>left, &lda, &unit, <double*>out, &ldc,
                    )


cdef inline void gemm(
    bint transpose_a, bint transpose_b, int m, Py_ssize_t n, Py_ssize_t k,
    const floating* a, int lda, const floating* b, int ldb, floating* c, int ldc,
) noexcept nogil:
    multiply(
        sizeof(floating), transpose_a, transpose_b, m, n, k, <const char*>a, lda, <const char*>b,
        ldb, <char*>c, ldc,
    )


cdef inline bint invert_cholesky(int n, double* a) noexcept nogil:
    """Replace the lower triangle of a = L L^T by L^-1. False if a is not positive definite."""
    cdef int info
    dpotrf("U", &n, a, &n, &info)
    if info == 0:
        dtrtri("U", "N", &n, a, &n, &info)
    return info == 0
