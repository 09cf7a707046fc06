cimport cython

from nade._core.sites cimport Workspace


cdef struct Grid:
    double step, phase


@cython.final
cdef class Window:
    cdef bint fixed
    cdef Grid grid
    cdef double low, high
    cdef double first, last  # of its span
    cdef int parent  # the variable that holds the start of the period, or -1
    cdef double period
    cdef const double[::1] clock_changes, clock_shifts
    cdef const double[:, ::1] orders  # (variable, side, margin)
    cdef const double[:, ::1] finer  # (step, phase) of the column's finer variables, finest first

    cdef bint find(self, const Workspace* ws, int r, double* low, double* high) noexcept nogil
    cdef double clock_shift(self, const Workspace* ws, int r) noexcept nogil
