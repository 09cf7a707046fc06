cimport cython

from nade._core.dispatch cimport Tiles
from nade._core.memory cimport Arena
from nade._core.sites cimport Sites


# A run of hidden units. w and factors have a row for each input, u one for each output.
cdef struct Panel:
    int first_unit, n_units
    int width  # n_units, padded with zeros to whole vectors
    Py_ssize_t row_bytes
    char* w
    char* u
    char* factors  # of multiplicative weights: exp(-x w)
    char* u_squares  # of a diagonal: see Gradient


cdef class Packed:
    cdef Arena arena
    cdef const Tiles* tiles
    cdef readonly Sites sites
    cdef readonly int n_hidden
    cdef readonly Py_ssize_t n_parameters
    cdef bint tied, direct
    cdef int itemsize, n_panels
    cdef Panel* panels
    cdef char* b
    cdef char* v
    cdef Py_ssize_t u_at, b_at  # where U and b begin in the flat vector

    cdef int lay_out(self, const Tiles*, Sites, int n_hidden, bint tied, bint direct) except -1


@cython.final
cdef class Weights(Packed):
    cdef const unsigned char[::1] flat
    cdef readonly bint multiplicative

    cdef void pack(self) noexcept nogil


@cython.final
cdef class Gradient(Packed):
    cdef readonly Py_ssize_t size  # of its flat vector

    cdef void clear(self) noexcept nogil
    cdef void add_flat(self, void* flat, int itemsize) noexcept nogil
