# Shares of a softmax, as [outcome, row]

from libc.stdint cimport uint64_t

from nade._core.dispatch cimport BLOCK
from nade._core.reals cimport read, write
from nade._core.sites cimport Workspace
from nade._core.streams cimport uniform

cdef extern from *:
    const double RULED_OUT "-1e30"  # the logit of what cannot be


cdef inline int choose(
    const Workspace* ws, const char* shares, Py_ssize_t n, int r, uint64_t* stream
) noexcept nogil:
    """Never what is ruled out, whose share the microkernels leave a little above 0"""
    cdef double share, rest = uniform(stream)
    cdef int k, last = 0
    for k in range(n):
        share = read(shares, k * BLOCK + r, ws.itemsize)
        if share > 1e-25:
            last, rest = k, rest - share
            if rest < 0:
                break
    return last


cdef inline void fill(
    const Workspace* ws, char* out, Py_ssize_t first, Py_ssize_t end, int n_rows, double value
) noexcept nogil:
    """These outcomes, in so many rows at least"""
    cdef Py_ssize_t i
    cdef int size = ws.itemsize
    if n_rows == 1:
        for i in range(first, end):
            write(out, i * BLOCK, size, value)
    else:
        for i in range(first * BLOCK, end * BLOCK):
            write(out, i, size, value)


cdef inline void write_weighted(
    const Workspace* ws, const char* values, const double* weight, Py_ssize_t n, char* out
) noexcept nogil:
    """out[k, row] = weight[row] * values[k, row]"""
    cdef Py_ssize_t k, r
    cdef int size = ws.itemsize
    for k in range(n):
        for r in range(BLOCK):
            write(out, k * BLOCK + r, size, weight[r] * read(values, k * BLOCK + r, size))


cdef inline void write_variances(
    const Workspace* ws, const char* shares, const double* weight, Py_ssize_t n, char* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double share
    for i in range(n * BLOCK):
        share = read(shares, i, ws.itemsize)
        write(out, i, ws.itemsize, weight[i % BLOCK] * share * (1 - share))


cdef inline void add_logit_divergence(
    const Workspace* ws, const char* z, const char* p, const char* other_z, const char* other_p,
    Py_ssize_t n, double* total,
) noexcept nogil:
    cdef Py_ssize_t k, r, i
    cdef int size = ws.itemsize
    for k in range(n):
        for r in range(BLOCK):
            i = k * BLOCK + r
            total[r] += (read(p, i, size) - read(other_p, i, size)) * (
                read(z, i, size) - read(other_z, i, size)
            )
