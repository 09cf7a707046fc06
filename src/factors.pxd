from nade._core.dispatch cimport Microkernels

cdef enum:
    STRIP = 64  # columns that are multiplied together


# One Kronecker factor's inverse, as nade._networks.whitening.Whitening describes it
cdef struct Factor:
    const Microkernels* kernels
    Py_ssize_t first, size  # the features that it covers
    Py_ssize_t n_rows, n_columns  # of `root`, which is padded to whole blocks
    const char* root
    const char* back
    bint triangular
    double scale


# Up to STRIP columns of a matrix, on their way through a factor
cdef struct Strip:
    Py_ssize_t height, width
    char* x  # [row, column]: the columns, and then the result, short of the factor's scale
    char* y  # and root x


cdef Factor factor_of(whitening, Py_ssize_t first, Py_ssize_t end, int itemsize) except *
cdef Py_ssize_t strip_bytes(const Factor* factor) noexcept nogil
cdef Strip strip_in(
    char* memory, const Factor* factor, Py_ssize_t height, Py_ssize_t width
) noexcept nogil
cdef void apply_root(const Factor* factor, Strip* strip) noexcept nogil
cdef void apply_back(const Factor* factor, Strip* strip) noexcept nogil
