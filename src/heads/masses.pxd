from libc.stdint cimport uint32_t

from nade._core.dispatch cimport BLOCK
from nade._core.families cimport MOST_PARTS, Context, Family, Ranges
from nade._core.sites cimport Site, Workspace


# For each part, the intervals whose masses are asked for, and a term to add to their logarithms
cdef struct Query:
    Ranges intervals[MOST_PARTS]
    double log_factor[MOST_PARTS][BLOCK]


cdef void weigh(
    Family family, Workspace* ws, const Site* site, const Context* context, const Query* query,
    uint32_t rows, bint point, char* derivatives,
) noexcept nogil
cdef uint32_t evaluate(
    Family family, Workspace* ws, const Site* site, double* log_p, char* derivatives
) noexcept nogil
