"""Turns a whole matrix of two values, or one to be thresholded, into bytes of 0 and 1."""

from cpython.buffer cimport PyBuffer_Release
from libc.math cimport NAN, isfinite, isnan

from nade._core.buffers cimport FEW_BYTES, data_of, number_at, open_matrix

import numpy as np

cdef object empty = np.empty, ndarray = np.ndarray, BYTE = np.dtype(np.uint8)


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


cdef read_bits(Py_buffer* view, char kind, double low, binarize):
    cdef double threshold = NAN if binarize is None else binarize
    cdef bint valid
    bits = empty((view.shape[0], view.shape[1]), BYTE)
    cdef unsigned char* out = <unsigned char*>data_of(bits)
    if view.len < FEW_BYTES:
        valid = copy_rows(view, kind, low, threshold, out)
    else:
        with nogil:
            valid = copy_rows(view, kind, low, threshold, out)
    return bits if valid else None


def as_bits(matrix, double low, binarize):
    """C-ordered bytes, if each cell is 1 or ``low``, or is finite and there is a threshold"""
    cdef Py_buffer view
    cdef char kind = open_matrix(matrix, &view)
    if not kind:
        return as_bits(matrix.astype(np.float64), low, binarize)
    try:
        return read_bits(&view, kind, low, binarize)
    finally:
        PyBuffer_Release(&view)


def plain_bits(X, double low, binarize, Py_ssize_t n_columns, Py_ssize_t most_rows):
    """The same for anything, and None unless it is a plain array of that shape"""
    cdef Py_buffer view
    cdef char kind = open_matrix(X, &view) if type(X) is ndarray else 0
    if not kind:
        return None
    try:
        fits = view.shape[1] == n_columns and 0 < view.shape[0] <= most_rows
        return read_bits(&view, kind, low, binarize) if fits else None
    finally:
        PyBuffer_Release(&view)
