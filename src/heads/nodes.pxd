cimport cython
from libc.stdint cimport uint32_t

from nade._core.heads cimport Heads
from nade._core.sites cimport Nodes, Site


@cython.final
cdef class NodeTable:
    cdef const double[::1] levels, log_weights
    cdef double[:, :, ::1] out
    cdef Heads heads
    cdef const Site* site
    cdef Nodes nodes

    cdef void write(self, uint32_t rows) noexcept nogil
