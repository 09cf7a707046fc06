from nade._core.trunk cimport Trunk
from nade._core.weights cimport Gradient


cdef void backward(Trunk trunk, Gradient gradient) noexcept nogil
cdef void add_block(Trunk trunk, const double* weight, Gradient gradient) noexcept nogil
