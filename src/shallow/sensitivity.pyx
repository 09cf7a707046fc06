"""The gradient of log p by the values of a row."""

from libc.stdint cimport uint64_t
from libc.string cimport memset

from nade._core.backward cimport add_block
from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.slopes cimport Slopes
from nade._core.trunk cimport Trunk
from nade._core.weights cimport Gradient, Weights


cdef void add_direct(Trunk trunk, double* by_input) noexcept nogil:
    """by_input += V deltas"""
    cdef const double* v = <const double*>trunk.weights.v
    cdef const double* deltas = <const double*>trunk.deltas
    cdef double[BLOCK] total
    cdef Py_ssize_t i, j, o, r
    for i in range(1, trunk.weights.linked.n_inputs):
        memset(total, 0, sizeof(total))
        for o in range(trunk.weights.linked.first_fed[i], trunk.sites.n_outputs):
            for r in range(BLOCK):
                total[r] += v[0] * deltas[o * BLOCK + r]
            v += 1
        j = i if trunk.residuals is None else trunk.residuals.sources[i]
        for r in range(BLOCK):
            by_input[j * BLOCK + r] += total[r]


cdef void add_regression(Trunk trunk, double* pulls, double* by_input) noexcept nogil:
    """Through the shifts of the means and the residuals' inputs, to the heads' own inputs"""
    cdef const double* deltas = <const double*>trunk.deltas
    cdef double* by_shift
    cdef Py_ssize_t o, r
    cdef int s
    for o in range(trunk.sites.n_outputs):
        if trunk.residuals.gains[o]:
            by_shift = <double*>trunk.residuals.shift_of(pulls, o)
            for r in range(BLOCK):
                by_shift[r] += trunk.residuals.gains[o] * deltas[o * BLOCK + r]
    for s in range(trunk.sites.n_sites - 1, -1, -1):
        trunk.residuals.pull_back(trunk.regression, s, trunk.block, pulls, by_input)


def value_gradient(Weights weights not None, rows, probes, out):
    """Write d log p / dx to ``out``, for the variables that ``probes`` lists as Slopes has them."""
    cdef Trunk trunk = Trunk(weights, rows)
    cdef Slopes slopes = Slopes(trunk.heads, probes, out)
    cdef Gradient unused = Gradient(weights)
    cdef Py_ssize_t r, n_inputs = <Py_ssize_t>trunk.sites.n_inputs * BLOCK
    cdef Py_ssize_t n_pulls = 0 if trunk.residuals is None else trunk.residuals.n_doubles
    cdef double* by_input = <double*>trunk.arena.take((n_inputs + n_pulls) * sizeof(double))
    cdef double[BLOCK] live
    cdef uint64_t mode
    trunk.block.by_input, unused.n_direct_panels = by_input, 0
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            memset(by_input, 0, (n_inputs + n_pulls) * sizeof(double))
            for r in range(BLOCK):
                live[r] = r < trunk.block.n_rows
            add_block(trunk, live, unused)
            if weights.direct:
                add_direct(trunk, by_input)
            if trunk.residuals is not None:
                add_regression(trunk, by_input + n_inputs, by_input)
            slopes.write(by_input)
        restore_subnormals(mode)
