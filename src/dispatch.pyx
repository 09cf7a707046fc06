"""Chooses the vector microkernels for this processor."""

import os


cdef extern from "microkernels.h" nogil:
    ctypedef struct nade_instruction_set:
        const char* name
        const Microkernels* float32
        const Microkernels* float64

    int nade_instruction_sets(nade_instruction_set* out)
    int nade_can_flush_subnormals()
    uint64_t nade_flush_subnormals()
    void nade_restore_subnormals(uint64_t mode)


cdef nade_instruction_set offered[3]

BLOCK_ROWS = BLOCK
AVAILABLE = tuple([offered[i].name.decode() for i in range(nade_instruction_sets(offered))])
IN_USE = os.environ.get("NADE_SIMD") or AVAILABLE[0]
if IN_USE not in AVAILABLE:
    raise ImportError(f"NADE_SIMD={IN_USE!r}, but this processor runs only {AVAILABLE}.")


cdef const Microkernels* microkernels_for(Py_ssize_t itemsize) except NULL:
    cdef int index = AVAILABLE.index(IN_USE)
    return offered[index].float32 if itemsize == 4 else offered[index].float64


cdef bint can_flush_subnormals() noexcept nogil:
    return nade_can_flush_subnormals()


cdef uint64_t flush_subnormals() noexcept nogil:
    return nade_flush_subnormals()


cdef void restore_subnormals(uint64_t mode) noexcept nogil:
    nade_restore_subnormals(mode)
