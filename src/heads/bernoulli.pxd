from libc.stdint cimport uint32_t

from nade._core.dispatch cimport BLOCK
from nade._core.sites cimport Sheet, Site


# Inline, because a wide row of bits spends more time on its inputs than on their heads
cdef inline void set_bit_input(Sheet* sheet, const Site* site) noexcept nogil:
    cdef Py_ssize_t r, j = site.first_input
    cdef uint32_t ones = sheet.ones[site.column]
    if site.offset * (1 - site.offset) == 0:
        sheet.block.active[j] = ones ^ (sheet.live * (site.offset == 1))
    else:
        sheet.block.active[j] = sheet.live
        for r in range(BLOCK):
            sheet.block.inputs[j * BLOCK + r] = (ones >> r & 1) - site.offset
