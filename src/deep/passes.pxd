from libc.stdint cimport uint32_t, uint64_t

from nade._core.heads cimport Heads
from nade._core.sites cimport Workspace, Site
from nade._core.stack cimport Stack


cdef class Pass:
    cdef readonly Stack stack
    cdef Heads heads
    cdef Workspace* ws
    cdef const Site* sites
    cdef int n_sites, size, first_width, top_width
    cdef const int[::1] feature_of  # [input]: its row of the first matrix, or -1
    cdef const int[::1] flag_of  # [variable]: the row for the variable itself
    cdef const int[::1] u_row_of  # [variable]: its first row of U
    cdef Py_ssize_t u_at, b_at  # in theta, and in bytes
    cdef double* truth  # [variable, row]: all values. The workspace has only those shown

    cdef bint forward_next(self) noexcept nogil
    cdef const Site* visit(self, int step, double* weight) noexcept nogil
    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil
    cdef void leave(self, int step) noexcept nogil
    cdef void backward(self, char* gradient, uint64_t* probe) noexcept nogil

    cdef void hide_values(self) noexcept nogil
    cdef void show(self, int variable, uint32_t rows) noexcept nogil
    cdef void spread(
        self, const char* values, Py_ssize_t n, Py_ssize_t length, char* out
    ) noexcept nogil
    cdef void add_row_sums(
        self, const char* values, Py_ssize_t n, Py_ssize_t length, char* sums
    ) noexcept nogil
    cdef void randomise(self, char* curvatures, Py_ssize_t n, uint64_t* stream) noexcept nogil
