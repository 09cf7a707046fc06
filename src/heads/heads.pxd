cimport cython
from libc.stdint cimport uint32_t, uint64_t

from nade._core.dispatch cimport Microkernels
from nade._core.memory cimport Arena
from nade._core.sites cimport Workspace, Site, Sites


# What sampling does with a variable
cpdef enum Role:
    FREE  # draws it
    KNOWN  # keeps it
    PRESENT  # draws it, but never as a missing value, and if it is a number, within its limits
    # A whole column of these has one role, and keeps its results in the limits.
    RANKED  # keeps it, and gives the probabilities below it and through it
    QUANTILE  # sets it to the quantile at the first limit, and gives what that leaves of its mass
    CONTINUED  # the same, at what the variable before it has left


@cython.final
cdef class Heads:
    cdef Arena arena
    cdef Sites sites
    cdef Workspace ws
    cdef const unsigned char[:, ::1] bits  # the rows, if every site is Bernoulli
    cdef const double[:, ::1] numbers  # the rows, if not
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t first, block_rows  # the current block's first row, and the most it may hold
    cdef uint64_t first_stream, stream_step
    cdef bint conditional
    cdef const unsigned char[:, ::1] roles  # [row, column]
    cdef const double[:, :, ::1] limits  # [row, column, (low, high)]

    cdef int bind(self, rows) except -1
    cdef int impose(self, roles, limits) except -1
    cdef bint begin_next(self) noexcept nogil
    cdef bint load_next_values(self) noexcept nogil
    cdef bint load_next(self) noexcept nogil
    cdef void store(self, uint32_t rows) noexcept nogil
    cdef uint32_t rows_with(self, const Site* site, Role role) noexcept nogil
    cdef void set_inputs(self, const Site* site) noexcept nogil
    cdef void score(self, const Site* site, double* log_p) noexcept nogil
    cdef void score_rows(self, double* total) noexcept nogil
    cdef void block_weights(self, const double* row_weights, double* out) noexcept nogil
    cdef int number_rows(self, first_row) except -1
    cdef void start_streams(self, uint64_t seed, uint64_t* streams) noexcept nogil
    cdef void transform(self, const Site* site, Role role) noexcept nogil
    cdef void draw(self, const Site* site, uint64_t* streams, double* log_weight) noexcept nogil


cdef Heads heads_for(Sites sites, const Microkernels* kernels, rows)
cdef int check_row_weights(Heads heads, const double[::1] row_weights) except -1
