from libc.stdint cimport uint64_t

from nade._core.sites cimport Site


cdef double first_input(const Site* site, double cell) noexcept nogil
cdef int special_of(const Site* site, double cell) noexcept nogil
cdef double log_probability(
    const Site* site, const double* z, double cell, double* work, double* gradient
) noexcept nogil
cdef double draw_cell(
    const Site* site, const double* z, int chosen, uint64_t* stream
) noexcept nogil
cdef void complete_data_fisher(const Site* site, const double* z, double* out) noexcept nogil
