cimport cython

from nade._core.sites cimport Sheet


cdef struct Grid:
    double step, phase


@cython.final
cdef class Window:
    cdef bint on_grid, fixed
    cdef Grid grid
    cdef double low, high
    cdef int parent  # the cell that holds the start of the period, or -1
    cdef double period
    cdef const double[::1] clock_changes, clock_shifts
    cdef const double[:, ::1] orders  # (cell, side, margin)
    cdef const double[:, ::1] finer  # (step, phase) of the column's finer cells, finest first

    cdef bint find(self, const Sheet* sheet, int r, double* low, double* high) noexcept nogil
    cdef double clock_shift(self, const Sheet* sheet, int r) noexcept nogil
