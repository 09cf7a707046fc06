"""The questions that train an order-agnostic network: which variables are known, and which to
score."""

from libc.stdint cimport uint64_t

from nade._core.streams cimport stream_of, uniform

import numpy as np

# Each row of a batch is asked so many questions.
cdef enum:
    PER_ROW = 4

MASKS, KNOWN = PER_ROW, -1.0


def masked(layout, rows, uint64_t seed, Py_ssize_t first_row):
    """Each row MASKS times, and the weight of each variable's score, or KNOWN.

    With d of the D columns known, d uniform from 0 to D, the others weigh (D + 1) / (D - d). A
    row's weighted scores then sum, on average, to its mean score over all orderings (Uria et al.,
    2014). A column of several variables may be known in part, and only its next variable is scored.
    """
    cdef const Py_ssize_t[::1] sizes = layout.column_sizes
    weights = np.empty((len(rows) * PER_ROW, len(layout.scored)))
    cdef double[:, ::1] out = weights
    cdef Py_ssize_t row
    cdef uint64_t stream
    with nogil:
        for row in range(out.shape[0]):
            stream = stream_of(seed, first_row * PER_ROW + row)
            ask(sizes, (row % PER_ROW + uniform(&stream)) / PER_ROW, stream, &out[row, 0])
    if layout.context:  # which is always known
        weights, asked = np.full((len(weights), len(layout.owners)), KNOWN), weights
        weights[:, layout.scored] = asked
    return rows.repeat(PER_ROW, axis=0), weights


cdef void ask(
    const Py_ssize_t[::1] sizes, double share, uint64_t stream, double* weights
) noexcept nogil:
    """Each column is known with the chance ``share``. Selecting by index avoids a random branch."""
    cdef double[2] choices = [1, -1]
    cdef Py_ssize_t column, size, variable, n_shown, n_variables = 0, n_unknown = 0
    cdef bint known
    for column in range(sizes.shape[0]):
        size, known = sizes[column], uniform(&stream) < share
        n_unknown += not known
        if size == 1:
            weights[n_variables] = choices[known]
        else:
            # Half the time none of it is shown, as other columns see it when they are scored.
            n_shown = max(<Py_ssize_t>(uniform(&stream) * (2 * size - 2)) - (size - 2), 0)
            for variable in range(size):
                weights[n_variables + variable] = -1 if known or variable < n_shown else 0
            if not known:
                weights[n_variables + n_shown] = 2 * size - 2 if n_shown else 2  # 1 / its chance
        n_variables += size
    choices[0], choices[1] = (sizes.shape[0] + 1.0) / PER_ROW / max(n_unknown, 1), 1
    for variable in range(n_variables):
        weights[variable] *= choices[weights[variable] < 0]
