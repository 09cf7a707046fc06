"""Turns a whole matrix of two values, or one to be thresholded, into bytes of 0 and 1."""

from cpython.buffer cimport PyBuffer_Release
from libc.math cimport NAN, isfinite, isnan

from nade._core.buffers cimport FEW_BYTES, number_at, open_matrix

import numpy as np


cdef inline bint copy_row(
    const char* row, Py_ssize_t n, Py_ssize_t stride, char kind, Py_ssize_t size, double low,
    double threshold, unsigned char* out,
) noexcept nogil:
    cdef Py_ssize_t j
    cdef unsigned char wrong = 0
    cdef double x
    if size == stride == 1 and isnan(threshold) and (low == 0 or kind == b"i"):
        for j in range(n):
            out[j] = row[j] == 1
            wrong |= (row[j] != 1) & (row[j] != <char><signed char>low)
    elif isnan(threshold):
        for j in range(n):
            x = number_at(row + j * stride, kind, size)
            out[j] = x == 1
            wrong |= (x != 1) & (x != low)
    else:
        for j in range(n):
            x = number_at(row + j * stride, kind, size)
            out[j] = x > threshold
            wrong |= not isfinite(x)
    return not wrong


cdef bint copy_rows(
    const Py_buffer* view, char kind, double low, double threshold, unsigned char* out
) noexcept nogil:
    cdef Py_ssize_t r, n = view.shape[1], size = view.itemsize, stride = view.strides[1]
    cdef const char* row
    cdef bint valid = True
    if kind == b"f" and size == 4:  # as NumPy compares them
        threshold = <float>threshold
    for r in range(view.shape[0]):
        row = <const char*>view.buf + r * view.strides[0]
        # Constants let the compiler vectorise the usual layouts.
        if kind == b"f" and size == stride == 8:
            valid = copy_row(row, n, 8, b"f", 8, low, threshold, out + r * n)
        elif kind == b"f" and size == stride == 4:
            valid = copy_row(row, n, 4, b"f", 4, low, threshold, out + r * n)
        else:
            valid = copy_row(row, n, stride, kind, size, low, threshold, out + r * n)
        if not valid:
            break
    return valid


def as_bits(matrix, double low, binarize):
    """C-ordered bytes, if each cell is 1 or ``low``, or is finite and there is a threshold"""
    cdef Py_buffer view
    cdef double threshold = NAN if binarize is None else binarize
    cdef unsigned char[:, ::1] out
    cdef bint valid
    bits = np.empty(matrix.shape, np.uint8)
    if not bits.size:
        return bits
    out = bits
    cdef char kind = open_matrix(matrix, &view)
    if not kind:
        return as_bits(matrix.astype(np.float64), low, binarize)
    if view.len < FEW_BYTES:
        valid = copy_rows(&view, kind, low, threshold, &out[0, 0])
    else:
        with nogil:
            valid = copy_rows(&view, kind, low, threshold, &out[0, 0])
    PyBuffer_Release(&view)
    return bits if valid else None
