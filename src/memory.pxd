cimport cython


@cython.final
cdef class Arena:
    cdef list chunks

    cdef void* take(self, Py_ssize_t n_bytes) except NULL
