from libc.stdint cimport uint32_t

from nade._core.dispatch cimport BLOCK
from nade._core.sites cimport Workspace, Site


# Inline, because a wide row of bits spends more time on its inputs than on their heads
cdef inline void set_bit_input(Workspace* ws, const Site* site) noexcept nogil:
    cdef Py_ssize_t r, j = site.first_input
    cdef uint32_t ones = ws.ones[site.column]
    if site.offset * (1 - site.offset) == 0:
        ws.block.active[j] = ones ^ (ws.live * (site.offset == 1))
    else:
        ws.block.active[j] = ws.live
        for r in range(BLOCK):
            ws.block.inputs[j * BLOCK + r] = (ones >> r & 1) - site.offset
