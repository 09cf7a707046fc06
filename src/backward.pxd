from nade._core.heads cimport Heads
from nade._core.trunk cimport Trunk
from nade._core.weights cimport Gradient


cdef int check_row_weights(Heads heads, const double[::1] row_weights) except -1
cdef void weights_of_block(Trunk trunk, const double* row_weights, double* out) noexcept nogil
cdef void walk_back(Trunk trunk, Gradient gradient) noexcept nogil
cdef void add_block(Heads heads, const double* row_weights, Gradient gradient) noexcept nogil
