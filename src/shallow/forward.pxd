from nade._core.trunk cimport Trunk


cdef void walk(Trunk trunk) noexcept nogil
cdef void walk_in_range(Trunk trunk) noexcept nogil
