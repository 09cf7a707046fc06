"""Turns a table's cells into a network's variables. nade._columns.base.Coding defines the rules.

Arrays, records and lists of Python's own values are read as they stand. A column that holds
anything else, or anything that might be an error, is left unread: Python converts it, names what is
wrong, and hands it back to `column`.
"""

cimport cython
from cpython.buffer cimport PyBuffer_Release
from libc.math cimport NAN, fabs, floor, isfinite, isnan, rint

from nade._core.buffers cimport FEW_BYTES, data_of, number_at, open_matrix
from nade._core.memory cimport Arena
from nade._core.parts cimport copied, count_up_to, nearest_on
from nade._core.warps cimport clamp

import numpy as np

cdef object empty = np.empty, ndarray = np.ndarray, float64 = np.float64, int64 = np.int64
cdef object ABSENT = object()
cdef double LARGEST_INTEGER = 2.0 ** 53


cdef enum Verdict:
    SEEN
    UNSEEN  # and the typical value stands in for it
    UNREAD


cdef struct Coding:
    int first, n_variables, n_points, other
    bint is_label, is_time, missing, rounded
    double typical, missing_code
    double* points
    double* codes
    double* grids  # (step, phase) of each variable
    double least, most  # that the last variable can be
    double seen_low, seen_high, plain_low, plain_high


cdef inline bint is_spelling(double x, double point) noexcept nogil:
    """Whether they are equal but for one having been through float32"""
    cdef double narrow = <float>point
    return x == point or (point != floor(point) and narrow == (<float>x if narrow == point else x))


cdef inline int point_at(const Coding* own, double x) noexcept nogil:
    cdef int k = count_up_to(own.points, own.n_points, x)
    if k and is_spelling(x, own.points[k - 1]):
        return k - 1
    return k if k < own.n_points and is_spelling(x, own.points[k]) else -1


cdef inline void split(const Coding* own, double x, double* out) noexcept nogil:
    """The number, after the start of each period that holds it"""
    cdef int k = own.n_variables - 1
    out[k] = x
    if k and not isnan(x):
        x = clamp(nearest_on(x, own.grids[2 * k], own.grids[2 * k + 1]), own.least, own.most)
    while k:
        k -= 1
        out[k] = x = own.grids[2 * k + 1] + own.grids[2 * k] * floor(
            (x - own.grids[2 * k + 1]) / own.grids[2 * k]
        )


cdef inline Verdict put_label(const Coding* own, double code, double* out) noexcept nogil:
    """From its code, or -1 for one that is new, or NaN"""
    code = own.missing_code if isnan(code) else own.other if code < 0 else code
    out[0] = own.typical if code < 0 else code
    return UNSEEN if code < 0 else SEEN


cdef inline Verdict put_number(const Coding* own, double x, double* out) noexcept nogil:
    cdef int k = point_at(own, x) if own.n_points else -1
    if own.is_label:
        return put_label(own, x if isnan(x) else own.codes[k] if k >= 0 else -1, out)
    x = own.points[k] if k >= 0 else rint(x) if own.rounded else x
    cdef bint seen = own.missing if isnan(x) else own.seen_low <= x <= own.seen_high
    split(own, x if seen else own.typical, out)
    return SEEN if seen else UNSEEN


@cython.final
cdef class Encoder:
    """Of all a table's columns. Its methods fill rows of float64, or make them."""

    cdef Arena arena
    cdef Coding* at
    cdef int n_columns, n_variables
    cdef double threshold  # or NaN
    cdef tuple names, codes, converters

    def __cinit__(self, codings, names, binarize):
        self.arena, self.n_columns, self.names = Arena(), len(codings), tuple(names)
        if len(self.names) != self.n_columns:
            raise ValueError("each column has one name")
        self.at = <Coding*>self.arena.take(self.n_columns * sizeof(Coding))
        self.codes = tuple(coding.codes for coding in codings)
        self.converters = tuple(coding.convert for coding in codings)
        self.threshold = NAN if binarize is None else binarize
        cdef Coding* own
        for j, coding in enumerate(codings):
            own = &self.at[<int>j]
            own.first, own.n_variables = self.n_variables, len(coding.grids)
            self.n_variables += own.n_variables
            own.is_label, own.is_time = coding.codes is not None, coding.convert is not None
            own.missing, own.rounded, own.other = coding.missing, coding.rounded, coding.other
            own.typical, own.missing_code = coding.typical, coding.missing_code
            own.n_points, own.points = len(coding.points), copied(coding.points, self.arena)
            if own.is_label:
                own.codes = copied([coding.codes[x] for x in coding.points], self.arena)
            own.grids = copied(sum(coding.grids, ()), self.arena)
            own.least, own.most = coding.window
            own.seen_low, own.seen_high = coding.seen
            own.plain_low, own.plain_high = coding.plain

    cdef inline bint put_plain(self, const Coding* own, double x, double* out) noexcept nogil:
        if not isnan(x):
            if not (isfinite(x) and own.plain_low <= x <= own.plain_high):
                return False
            x = x if isnan(self.threshold) else x > self.threshold
        return put_number(own, x, out) == SEEN

    cdef bint put_object(self, int j, value, double* out) except -1:
        cdef const Coding* own = &self.at[j]
        cdef double x
        kind = type(value)
        if value is None:
            return self.put_plain(own, NAN, out)
        if kind is float or kind is float64:
            x = value
            return (isnan(x) or not own.is_time) and self.put_plain(own, x, out)
        if own.is_time:
            number = self.converters[j](value)
            return number is not None and self.put_plain(own, number, out)
        if kind is int or kind is int64:
            return -LARGEST_INTEGER < value < LARGEST_INTEGER and self.put_plain(own, value, out)
        if own.is_label and (kind is str or kind is bool) and isnan(self.threshold):
            return put_label(own, (<dict>self.codes[j]).get(value, -1), out) == SEEN
        return False

    cdef void put_matrix(
        self, const Py_buffer* view, char kind, double* out, char* unread
    ) noexcept nogil:
        cdef const Coding* own
        cdef Py_ssize_t r, j
        cdef double x
        for r in range(view.shape[0]):
            for j in range(self.n_columns):
                own = &self.at[j]
                if own.n_variables and not unread[j]:
                    x = number_at(
                        <const char*>view.buf + r * view.strides[0] + j * view.strides[1], kind,
                        view.itemsize,
                    )
                    unread[j] = (
                        own.is_time or (kind != b"f" and fabs(x) >= LARGEST_INTEGER)
                        or not self.put_plain(own, x, out + r * self.n_variables + own.first)
                    )

    cdef int check(self, const double[:, ::1] rows, Py_ssize_t n_rows) except -1:
        if rows.shape[0] != n_rows or rows.shape[1] != self.n_variables:
            raise ValueError("the rows do not match the cells")
        return 0

    def matrix(self, X, double[:, ::1] rows not None):
        """Returns a byte for each column, which is 1 if it is left unread."""
        if X.shape[1] != self.n_columns or not self.n_variables:
            raise ValueError("the matrix does not match the columns")
        self.check(rows, X.shape[0])
        return self.read_matrix(X, &rows[0, 0] if rows.shape[0] else NULL)

    cdef read_matrix(self, X, double* out):
        cdef Py_buffer view
        flags = bytearray(self.n_columns)
        cdef char* unread = flags
        cdef char kind = open_matrix(X, &view)
        if not kind:
            return bytearray(b"\1" * self.n_columns)
        # NumPy compares float32 with a threshold in float32.
        if view.itemsize == 4 and kind == b"f" and not isnan(self.threshold):
            flags = bytearray(b"\1" * self.n_columns)
        elif view.len < FEW_BYTES:
            self.put_matrix(&view, kind, out, unread)
        else:
            with nogil:
                self.put_matrix(&view, kind, out, unread)
        PyBuffer_Release(&view)
        return flags

    def cells(self, dict listed not None, wanted, double[:, ::1] rows not None):
        """From a sequence of Python's values for some columns. Returns those of the wanted ones
        that are left unread."""
        cdef Py_ssize_t r
        cdef int j
        unread = []
        for key in wanted:
            j, cells = key, listed.get(key)
            if not 0 <= j < self.n_columns:
                raise IndexError("there is no such column")
            if cells is None:
                unread.append(key)
                continue
            self.check(rows, len(cells))
            for r in range(rows.shape[0]):
                if not self.put_object(j, cells[r], &rows[r, self.at[j].first]):
                    unread.append(key)
                    break
        return unread

    def column(self, int j, values, double[:, ::1] rows not None):
        """From float64 or, for labels, objects with None for a missing value, which Python has
        vetted and thresholded. Returns which were never seen."""
        self.check(rows, len(values))
        cdef const Coding* own = &self.at[range(self.n_columns)[j]]
        cdef const double[:] numbers
        cdef Py_ssize_t r
        unseen = empty(len(values), np.uint8)
        cdef unsigned char[::1] flags = unseen
        if values.dtype == object:
            codes = <dict?>self.codes[j]
            for r, value in enumerate(values.tolist()):
                flags[r] = put_label(
                    own, NAN if value is None else codes.get(value, -1), &rows[r, own.first]
                )
        else:
            numbers = values
            with nogil:
                for r in range(rows.shape[0]):
                    flags[r] = put_number(own, numbers[r], &rows[r, own.first])
        return unseen.view(bool)

    def split(self, const double[:] numbers not None):
        """The variables of the first column's numbers, as they stand"""
        rows = empty((numbers.shape[0], self.at[0].n_variables))
        cdef double[:, ::1] out = rows
        cdef Py_ssize_t r
        for r in range(numbers.shape[0]):
            split(&self.at[0], numbers[r], &out[r, 0])
        return rows

    def plain(self, X, bint named, Py_ssize_t most_rows):
        """The rows of an array or of a list of records, or None unless all of it is plain"""
        if type(X) is ndarray:
            if X.ndim != 2 or X.shape[1] != self.n_columns or not 0 < len(X) <= most_rows:
                return None
            rows = empty((len(X), self.n_variables))
            return None if 1 in self.read_matrix(X, <double*>data_of(rows)) else rows
        if type(X) is not list or not named or not 0 < len(X) <= most_rows:
            return None
        records = tuple(X)
        rows = empty((len(records), self.n_variables))
        cdef double* out = <double*>data_of(rows)
        cdef Py_ssize_t r, n_found
        cdef int j
        for r, record in enumerate(records):
            if type(record) is not dict:
                return None
            n_found = 0
            for j in range(self.n_columns):
                value = (<dict>record).get(self.names[j], ABSENT)
                n_found += value is not ABSENT
                if self.at[j].n_variables and not self.put_object(
                    j, None if value is ABSENT else value,
                    out + r * self.n_variables + self.at[j].first,
                ):
                    return None
            if not 0 < n_found == len(<dict>record):  # a key that is unknown may be an error
                return None
        return rows
