cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from nade._core.sites cimport Site
from nade._core.trunk cimport Trunk


# What sampling does with a cell
cpdef enum Role:
    FREE  # draws it
    KNOWN  # keeps it
    PRESENT  # draws it, but never as a gap


@cython.final
cdef class Heads:
    cdef Trunk trunk
    cdef const unsigned char[:, ::1] bits  # the rows, if every site is Bernoulli
    cdef const double[:, ::1] numbers  # the rows, if not
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t first, block_rows  # the current block's first row, and the most it may hold
    cdef uint16_t* ones  # [column]: the rows of the block in which a Bernoulli site holds a 1
    cdef double* cells  # [column, row]: what any other site holds
    cdef double* z  # one row's outputs at one site
    cdef double* result  # as many values again
    cdef double* work  # and twice as many

    cdef bint begin_next(self) noexcept nogil
    cdef bint load_next(self) noexcept nogil
    cdef void store(self, uint32_t rows) noexcept nogil
    cdef void set_inputs(self, const Site* site) noexcept nogil
    cdef void score(self, const Site* site, double* log_p) noexcept nogil
    cdef void score_rows(self, double* total) noexcept nogil
    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil
    cdef void apply_fisher(
        self, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil
    cdef void fisher_diagonal(self, const Site* site, const double* weight) noexcept nogil
    cdef void add_divergence(self, Heads other, const Site* site, double* total) noexcept nogil
    cdef void draw(
        self, const Site* site, uint64_t* streams, Role role, double* log_weight
    ) noexcept nogil
