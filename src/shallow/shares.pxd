cimport cython
from cpython.ref cimport PyObject

from nade._core.memory cimport Arena
from nade._core.team cimport Team
from nade._core.trunk cimport Trunk
from nade._core.weights cimport Gradient, Weights


@cython.final
cdef class Scratch:
    cdef tuple shape
    cdef list own_trunks, own_sums
    cdef Arena arena
    cdef PyObject** trunks  # the same, for code without the GIL
    cdef PyObject** sums

    cdef int bind(self, Py_ssize_t index, Weights weights, rows) except -1
    cdef int give_back(self, Team team) except -1


cdef Scratch borrow(Team team, Weights weights, bint diagonal)


cdef class Summation:
    cdef Weights weights
    cdef bint diagonal
    cdef Scratch scratch
    cdef const double* row_weights
    cdef Py_ssize_t n_rows, chunk_rows, n_chunks
    cdef char* flat
    cdef int flat_itemsize
    cdef bint adds

    cdef void add_rows(self, Trunk trunk, const double* weight, Gradient total) noexcept nogil


cdef inline void seek(Trunk trunk, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """Have the next blocks be of these rows."""
    trunk.heads.first, trunk.heads.n_rows, trunk.block.n_rows = first, end, 0
