cimport cython

from nade._core.heads cimport Heads
from nade._core.sites cimport Site


@cython.final
cdef class Slopes:
    cdef Heads heads
    cdef const Py_ssize_t[::1] variables, starts, readers
    cdef const double[::1] steps, lows, highs
    cdef double[:, ::1] out

    cdef void add_terms(
        self, const Site* site, const double* by_input, double sign, double* total
    ) noexcept nogil
    cdef void write(self, const double* by_input) noexcept nogil
