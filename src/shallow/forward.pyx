"""The forward pass: the outputs of every site, and the scores that follow from them."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from nade._core.buffers cimport data_of
from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport Heads
from nade._core.nodes cimport NodeTable
from nade._core.sites cimport Site
from nade._core.weights cimport Weights

import numpy as np

cdef object empty = np.empty


cdef void forward(Trunk trunk) noexcept nogil:
    """Fill the trunk's outputs from its inputs."""
    trunk.start_outputs(trunk.weights, 0, trunk.sites.n_outputs, trunk.outputs)
    trunk.forward(0, trunk.sites.n_outputs)


cdef void forward_in_range(Trunk trunk) noexcept nogil:
    """The forward pass, repeated in additive state if exp(-a) overflowed in any row."""
    forward(trunk)
    if trunk.escaped():
        trunk.block.additive = True
        forward(trunk)


cdef void write_scores(Heads heads, uint32_t rows, double* out, bint by_column) noexcept nogil:
    cdef double[BLOCK] log_p
    cdef Py_ssize_t r, s, width = heads.sites.n_sites if by_column else 1
    cdef const Site* site
    for s in range(width):
        site = &heads.sites.at[s]
        if by_column:
            heads.score(site, log_p)
        else:
            heads.score_rows(log_p)
        for r in range(BLOCK):
            if rows >> r & 1:
                out[r * width + (site.column if by_column else 0)] = log_p[r]


cdef void score_all(Trunk trunk, double* out, Py_ssize_t width) noexcept nogil:
    cdef uint32_t escaped
    cdef uint64_t mode = flush_subnormals()
    while trunk.begin_next(True):
        forward(trunk)
        write_scores(trunk.heads, trunk.ws.live, out + trunk.heads.first * width, width > 1)
        # Only the rows that need it take the other path's rounding, so that no row's score depends
        # on its neighbours.
        escaped = trunk.escaped()
        if escaped:
            trunk.block.additive = True
            forward(trunk)
            write_scores(trunk.heads, escaped, out + trunk.heads.first * width, width > 1)
    restore_subnormals(mode)


@cython.final
cdef class Scorer:
    """Scores rows under one set of weights, from any number of threads. Each call borrows a trunk
    and hands it back, so working memory lasts between calls, and no lock is needed."""

    cdef Weights weights
    cdef list idle

    def __cinit__(self, Weights weights not None):
        self.weights, self.idle = weights, []

    def score(self, rows not None, bint by_column=False):
        """log p of each row, or one term for each of its columns"""
        cdef Trunk trunk
        try:
            trunk = self.idle.pop()
        except IndexError:
            trunk = Trunk(self.weights, rows)
        trunk.heads.bind(rows)
        cdef Py_ssize_t width = self.weights.sites.n_sites if by_column else 1
        scores = empty(trunk.heads.n_rows * width)
        cdef double* out = <double*>data_of(scores)
        if trunk.heads.n_rows:
            with nogil:
                score_all(trunk, out, width)
        trunk.heads.bind(None)
        self.idle.append(trunk)
        return scores.reshape(-1, width) if by_column else scores


def nodes(Weights weights not None, rows, rule):
    """Of the last site of each row"""
    cdef Trunk trunk = Trunk(weights, rows)
    cdef NodeTable table = NodeTable(trunk.heads, weights.sites.n_sites - 1, rule)
    cdef uint32_t escaped
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            forward(trunk)
            table.write(trunk.ws.live)
            escaped = trunk.escaped()
            if escaped:
                trunk.block.additive = True
                forward(trunk)
                table.write(escaped)
        restore_subnormals(mode)
    return table.arrays()
