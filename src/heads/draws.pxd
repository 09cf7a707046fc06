from libc.stdint cimport uint32_t

from nade._core.families cimport Family
from nade._core.sites cimport Draw, Site, Workspace


cdef void draw_values(
    Family family, Workspace* ws, const Site* site, const Draw* asked
) noexcept nogil
cdef void write_guesses(
    Family family, Workspace* ws, const Site* site, uint32_t rows, double* out
) noexcept nogil
