# Reads an array of any plain numeric type and memory order through the buffer protocol.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport strchr


cdef enum:
    FEW_BYTES = 4096  # less work than it is to hand the GIL over


cdef inline void* data_of(array) except? NULL:
    """Of a new array that the caller holds. A typed memoryview would cost a microsecond."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


cdef inline char open_matrix(X, Py_buffer* view) noexcept:
    """Its kind: "i", "u" or "f". With 0, the view is not open, and X needs converting first."""
    try:
        PyObject_GetBuffer(X, view, PyBUF_RECORDS_RO)
    except (TypeError, ValueError):  # such as an array of times
        return 0
    # Any other byte order or alignment has a longer format.
    cdef char code = view.format[0] if view.ndim == 2 and view.format[1] == 0 else 0
    if code and strchr("bhilq", code):
        return b"i"
    if code and strchr("?BHILQ", code):
        return b"u"
    if code and strchr("fd", code):
        return b"f"
    PyBuffer_Release(view)
    return 0


cdef inline double number_at(const char* cell, char kind, Py_ssize_t size) noexcept nogil:
    if kind == b"f":
        return (<const double*>cell)[0] if size == 8 else (<const float*>cell)[0]
    if kind == b"i":
        if size >= 4:
            return <double>(<const int64_t*>cell)[0] if size == 8 else (<const int32_t*>cell)[0]
        return (<const int16_t*>cell)[0] if size == 2 else (<const int8_t*>cell)[0]
    if size >= 4:
        return <double>(<const uint64_t*>cell)[0] if size == 8 else (<const uint32_t*>cell)[0]
    return (<const uint16_t*>cell)[0] if size == 2 else (<const uint8_t*>cell)[0]
