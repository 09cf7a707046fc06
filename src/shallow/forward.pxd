from nade._core.trunk cimport Trunk


cdef void forward(Trunk trunk) noexcept nogil
cdef void forward_in_range(Trunk trunk) noexcept nogil
