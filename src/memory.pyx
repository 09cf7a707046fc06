"""Scratch memory for the kernels."""

cimport cython
from cpython.bytearray cimport PyByteArray_AsString, PyByteArray_FromStringAndSize
from libc.stdint cimport uintptr_t

cdef enum:
    CACHE_LINE = 64


@cython.final
cdef class Arena:
    """Hands out uninitialised, cache-aligned memory that lives as long as the arena does."""

    def __cinit__(self):
        self.chunks = []

    cdef void* take(self, Py_ssize_t n_bytes) except NULL:
        chunk = PyByteArray_FromStringAndSize(NULL, n_bytes + CACHE_LINE)
        self.chunks.append(chunk)
        cdef char* start = PyByteArray_AsString(chunk)
        return start + (-<uintptr_t>start) % CACHE_LINE
