cimport cython

from nade._core.dispatch cimport Block, Microkernels, Warp
from nade._core.memory cimport Arena
from nade._core.sites cimport Sites


cdef struct Number:
    Warp warp, of_head  # the column's, and that of its head in this network
    bint straightened  # whether they differ
    bint plain  # whether it is regressed on the plain scale, and not on the warped one
    int first  # its predictors are the numbers from this one on
    const double* slopes
    double centre, spread  # which standardise its plain value
    double intercept, deviation, knee


# Their working memory is [plane, number, row].
cdef enum:
    WARPED = 0
    PLAIN = 1
    PREDICTION = 2  # on the scale of the regression
    SHIFT = 3  # the same, on the head's scale
    N_PLANES = 4


@cython.final
cdef class Residuals:
    cdef Arena arena
    cdef const Microkernels* doubles
    cdef Sites sites
    cdef readonly Sites linked
    cdef Number* numbers
    cdef int n_numbers
    cdef Py_ssize_t n_doubles  # of working memory
    cdef const double[:, ::1] slopes
    cdef const Py_ssize_t[::1] number_at  # [site], or -1
    cdef const Py_ssize_t[::1] owners  # [output]: its number
    cdef const double[::1] gains  # [output]: its multiple of that number's shift
    cdef const Py_ssize_t[::1] sources  # [input with direct connections]: which of all it is

    cdef double* plane(self, double* memory, int plane, Py_ssize_t number) noexcept nogil
    cdef const double* shift_of(self, double* memory, Py_ssize_t output) noexcept nogil
    cdef void predict(self, double* memory, int s, int n_rows) noexcept nogil
    cdef void set_inputs(self, double* memory, int s, Block* block) noexcept nogil
    cdef void pull_back(
        self, double* memory, int s, const Block* block, double* pulls, double* by_input
    ) noexcept nogil
