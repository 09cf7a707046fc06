cimport cython

from nade._core.dispatch cimport Panel, Microkernels
from nade._core.memory cimport Arena
from nade._core.residuals cimport Residuals
from nade._core.sites cimport Sites


cdef class Packed:
    cdef Arena arena
    cdef const Microkernels* kernels
    cdef readonly Sites sites
    cdef Residuals residuals  # or None
    cdef Sites linked  # the sites, with only the inputs that have direct connections
    cdef readonly int n_hidden
    cdef readonly Py_ssize_t n_parameters
    cdef bint tied, direct
    cdef int itemsize, n_panels, n_direct_panels
    cdef Panel* panels
    cdef Panel* direct_panels  # their units are outputs, and w is V for the inputs that reach any
    cdef char* b
    cdef char* memory  # behind all of those
    cdef Py_ssize_t n_bytes
    cdef int n_bands  # a band is some rows of each matrix, and one task of a team
    cdef Py_ssize_t u_at, b_at, v_at  # where U, b and V begin in the flat vector

    cdef int lay_out(
        self, const Microkernels*, Sites, int n_hidden, bint tied, bint direct, bint factors,
        bint squares,
    ) except -1
    cdef Panel* cut(self, int n_units, int* n_panels) except NULL
    cdef void share_out(self, bint factors, bint squares) noexcept
    cdef char* claim(self, Py_ssize_t n_rows, Py_ssize_t width) noexcept


@cython.final
cdef class Weights(Packed):
    cdef const unsigned char[::1] flat
    cdef const char* v  # in flat
    cdef bint multiplicative

    cdef void pack(self, int band) noexcept nogil


@cython.final
cdef class Gradient(Packed):
    cdef Py_ssize_t size  # of its flat vector

    cdef void clear(self) noexcept nogil
    cdef void add_band(self, int band, char* flat, int itemsize, bint keeps) noexcept nogil
