"""The questions that train an order-agnostic network: which cells are known, and which to score."""

from libc.stdint cimport uint64_t

from nade._core.streams cimport stream_of, uniform

import numpy as np

# Each row of a batch is asked so many questions.
cdef enum:
    PER_ROW = 4

MASKS, KNOWN = PER_ROW, -1.0


def masked(layout, rows, uint64_t seed, Py_ssize_t first_row):
    """Each row MASKS times, and the weight of each cell's score, or KNOWN.

    With d of the D columns known, d uniform from 0 to D, the others weigh (D + 1) / (D - d). A
    row's weighted scores then sum, on average, to its mean score over all orderings (Uria et al.,
    2014). A column of several cells may be known in part, and only its next cell is scored.
    """
    cdef const Py_ssize_t[::1] sizes = layout.column_sizes
    weights = np.empty((len(rows) * PER_ROW, len(layout.owners)))
    cdef double[:, ::1] out = weights
    cdef Py_ssize_t row
    cdef uint64_t stream
    with nogil:
        for row in range(out.shape[0]):
            stream = stream_of(seed, first_row * PER_ROW + row)
            ask(sizes, (row % PER_ROW + uniform(&stream)) / PER_ROW, stream, &out[row, 0])
    return rows.repeat(PER_ROW, axis=0), weights


cdef void ask(
    const Py_ssize_t[::1] sizes, double share, uint64_t stream, double* weights
) noexcept nogil:
    """Each column is known with the chance ``share``. Selecting by index avoids a random branch."""
    cdef double[2] choices = [1, -1]
    cdef Py_ssize_t column, size, cell, n_shown, n_cells = 0, n_unknown = 0
    cdef bint known
    for column in range(sizes.shape[0]):
        size, known = sizes[column], uniform(&stream) < share
        n_unknown += not known
        if size == 1:
            weights[n_cells] = choices[known]
        else:
            # Half the time none of it is shown, as other columns see it when they are scored.
            n_shown = max(<Py_ssize_t>(uniform(&stream) * (2 * size - 2)) - (size - 2), 0)
            for cell in range(size):
                weights[n_cells + cell] = -1 if known or cell < n_shown else 0
            if not known:
                weights[n_cells + n_shown] = 2 * size - 2 if n_shown else 2  # 1 / its chance
        n_cells += size
    choices[0], choices[1] = (sizes.shape[0] + 1.0) / PER_ROW / max(n_unknown, 1), 1
    for cell in range(n_cells):
        weights[cell] *= choices[weights[cell] < 0]
