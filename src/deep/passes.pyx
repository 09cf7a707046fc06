"""Scores, gradients and divergences of a deep network: the base of ordered.pyx and masked.pyx."""

from libc.math cimport NAN, sqrt
from libc.string cimport memcpy, memset

from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport check_row_weights, heads_for
from nade._core.nodes cimport NodeTable
from nade._core.reals cimport read, write
from nade._core.sites cimport Head, values_of
from nade._core.streams cimport uniform

import numpy as np


cdef class Pass:
    """Goes through its rows once, a block at a time. Site s is variable s."""

    def __init__(self, layout, Stack stack not None, rows not None):
        self.stack, self.heads = stack, heads_for(layout.sites, stack.kernels, rows)
        self.ws, self.sites = &self.heads.ws, self.heads.sites.at
        self.n_sites, self.size = self.heads.sites.n_sites, stack.size
        self.first_width, self.top_width = stack.layers[0].width, stack.top.width
        self.feature_of, self.flag_of = layout.features, layout.flags
        self.u_row_of = layout.u_rows
        self.u_at = layout.matrices[stack.n_layers].start * self.size
        self.b_at = layout.biases.start * self.size
        if not self.heads.sites.all_bernoulli:
            self.truth = <double*>stack.arena.take(self.n_sites * BLOCK * sizeof(double))

    cdef bint forward_next(self) noexcept nogil:
        """Puts the next block, if there is one, on the workspace with its outputs."""

    cdef const Site* visit(self, int step, double* weight) noexcept nogil:
        """The next site, with the workspace ready for its head, and its weight in each row"""

    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil:
        (<Head>site.head).differentiate(self.ws, site, weight)

    cdef void leave(self, int step) noexcept nogil:
        pass

    cdef void backward(self, char* gradient, uint64_t* probe) noexcept nogil:
        """From the workspace's deltas. With a ``probe``, they are curvatures: only U and b get
        sums, and the layers get the gradient of a noise that has those variances."""

    cdef void hide_values(self) noexcept nogil:
        """A head leaves out any relation to a variable that is NaN."""
        cdef Py_ssize_t i
        if self.truth:
            memcpy(self.truth, self.ws.variables, self.n_sites * BLOCK * sizeof(double))
            for i in range(self.n_sites * BLOCK):
                self.ws.variables[i] = NAN

    cdef void show(self, int variable, uint32_t rows) noexcept nogil:
        cdef int r
        for r in range(BLOCK if self.truth else 0):
            if rows >> r & 1:
                values_of(self.ws, variable)[r] = self.truth[variable * BLOCK + r]

    cdef void spread(
        self, const char* values, Py_ssize_t n, Py_ssize_t length, char* out
    ) noexcept nogil:
        """out[i, :length] = values[i]"""
        cdef Py_ssize_t i, r
        cdef int size = self.size
        cdef double value
        for i in range(n):
            value = read(values, i, size)
            for r in range(length):
                write(out, i * length + r, size, value)

    cdef void add_row_sums(
        self, const char* values, Py_ssize_t n, Py_ssize_t length, char* sums
    ) noexcept nogil:
        """sums[i] += the sum of values[i, :length], for a length in whole blocks"""
        cdef double[BLOCK] parts
        cdef Py_ssize_t i, block, r
        cdef int size = self.size
        for i in range(n):
            memset(parts, 0, sizeof(parts))
            for block in range(length // BLOCK):
                for r in range(BLOCK):
                    parts[r] += read(values, i * length + block * BLOCK + r, size)
            for r in range(1, BLOCK):
                parts[0] += parts[r]
            write(sums, i, size, read(sums, i, size) + parts[0])

    cdef void randomise(self, char* curvatures, Py_ssize_t n, uint64_t* stream) noexcept nogil:
        cdef Py_ssize_t i
        cdef double root
        for i in range(n):
            root = sqrt(max(read(curvatures, i, self.size), 0))
            write(curvatures, i, self.size, root if uniform(stream) < 0.5 else -root)

    def score(self, double[:, ::1] out not None):
        """Each row's weighted log-probability: in total, or if ``out`` is wider, variable by
        variable"""
        if out.shape[0] != self.heads.n_rows or out.shape[1] not in (1, self.n_sites):
            raise ValueError("out does not match the rows")
        cdef double[BLOCK] weight, log_p
        cdef const Site* site
        cdef int step, r, wide = out.shape[1] > 1
        cdef uint64_t mode
        out[:, :] = 0
        with nogil:
            mode = flush_subnormals()
            while self.forward_next():
                for step in range(self.n_sites):
                    site = self.visit(step, weight)
                    self.heads.score(site, log_p)
                    for r in range(self.ws.block.n_rows):
                        if weight[r]:
                            out[self.heads.first + r, wide * site.column] += weight[r] * log_p[r]
                    self.leave(step)
            restore_subnormals(mode)

    def nodes(self, int variable, rule):
        """Of that variable, given those that come before it"""
        cdef NodeTable table = NodeTable(self.heads, variable, rule)
        cdef double[BLOCK] weight
        cdef uint64_t mode
        cdef int step
        with nogil:
            mode = flush_subnormals()
            while self.forward_next():
                for step in range(self.n_sites):
                    if self.visit(step, weight).column == variable:
                        table.write(self.ws.live)
                    self.leave(step)
            restore_subnormals(mode)
        return table.arrays()

    def gradient(self, const double[::1] row_weights not None, bint training, probe_seed=None):
        """Of the weighted sum of the scores. For a probe, see ``backward``."""
        check_row_weights(self.heads, row_weights)
        if not self.stack.keeps:
            raise ValueError("this pass cannot go backward")
        gradient = np.zeros_like(self.stack.weights)
        cdef unsigned char[::1] out = gradient.view(np.uint8)
        cdef double[BLOCK] of_rows, weight
        cdef const Site* site
        cdef bint probing = probe_seed is not None
        cdef uint64_t mode, stream = probe_seed or 0
        cdef int step, r
        self.ws.training = training
        with nogil:
            mode = flush_subnormals()
            self.stack.clear_gradients()
            while self.forward_next():
                self.heads.block_weights(&row_weights[0], of_rows)
                for step in range(self.n_sites):
                    site = self.visit(step, weight)
                    for r in range(BLOCK):
                        weight[r] *= of_rows[r]
                    if probing:
                        (<Head>site.head).fisher_diagonal(self.ws, site, weight)
                    else:
                        self.differentiate(site, weight)
                    self.leave(step)
                self.backward(<char*>&out[0], &stream if probing else NULL)
            restore_subnormals(mode)
        return gradient

    def divergences(self, Pass other not None, double[::1] out not None):
        """The symmetric KL divergence from the same pass with other weights, for each row"""
        if other.heads.sites is not self.heads.sites or other.size != self.size or not (
            out.shape[0] == self.heads.n_rows == other.heads.n_rows
        ):
            raise ValueError("the passes do not match")
        cdef double[BLOCK] weight, own
        cdef const Site* site
        cdef int step, r
        cdef uint64_t mode
        out[:] = 0
        with nogil:
            mode = flush_subnormals()
            while self.forward_next() and other.forward_next():
                for step in range(self.n_sites):
                    other.visit(step, weight)
                    site = self.visit(step, weight)
                    memset(own, 0, sizeof(own))
                    (<Head>site.head).add_divergence(self.ws, other.ws, site, own)
                    for r in range(self.ws.block.n_rows):
                        out[self.heads.first + r] += weight[r] * own[r] if weight[r] else 0
                    self.leave(step)
                    other.leave(step)
            restore_subnormals(mode)
