# The softmax over one row's logits

from libc.math cimport exp, log
from libc.stdint cimport uint64_t

from nade._core.streams cimport uniform


cdef inline double softmax(const double* logits, int n, double* p) noexcept nogil:
    """Write the probabilities, and return log sum exp."""
    cdef double top = logits[0], total = 0
    cdef int k
    for k in range(1, n):
        top = max(top, logits[k])
    for k in range(n):
        p[k] = exp(logits[k] - top)
        total += p[k]
    for k in range(n):
        p[k] /= total
    return top + log(total)


cdef inline int choose(const double* p, int n, uint64_t* stream) noexcept nogil:
    cdef double u = uniform(stream)
    cdef int k
    for k in range(n - 1):
        u -= p[k]
        if u < 0:
            return k
    return n - 1
