cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from nade._core.sites cimport Site
from nade._core.trunk cimport Trunk


@cython.final
cdef class Heads:
    cdef Trunk trunk
    cdef const unsigned char[:, ::1] rows
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t first, block_rows  # the current block's first row, and the most it may hold
    cdef uint16_t* ones  # [column]: the rows of the block that hold a 1

    cdef bint begin_next(self) noexcept nogil
    cdef bint load_next(self) noexcept nogil
    cdef void set_inputs(self, const Site* site) noexcept nogil
    cdef void score(self, const Site* site, double* log_p) noexcept nogil
    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil
    cdef void apply_fisher(self, const Site* site, const double* weight) noexcept nogil
    cdef void fisher_diagonal(self, const Site* site, const double* weight) noexcept nogil
    cdef void draw(self, const Site* site, uint64_t* streams) noexcept nogil
    cdef void store(self, uint32_t rows, unsigned char* out) noexcept nogil
