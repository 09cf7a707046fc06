"""One step of an order-agnostic network: every unknown variable of each row, given the known ones.

Each block of rows is one place of the stack, so all of them share each matrix product.
"""

cimport cython
from libc.math cimport NAN, sqrt
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nade._core.blas cimport multiply
from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.passes cimport Pass
from nade._core.reals cimport write
from nade._core.sites cimport Head, Site, values_of
from nade._core.stack cimport Stack

import numpy as np

# More makes training noisier, as a rare outcome then pulls very hard.
cdef double MOST_BOOST = 6


cdef void balance(
    const cython.floating* curvatures, Py_ssize_t n_logits, Py_ssize_t n, cython.floating* deltas
) noexcept nogil:
    """Multiplies the delta of each of a variable's logits, as [logit, row], by the root of its
    mean curvature over its own, if that is above 1. Each row's deltas still sum to 0.

    A natural step divides by the mean curvature, which the rows that know little set. So where the
    known columns rule an outcome out, its probability would fall only as 1 / steps. The factors do
    not depend on the value that is scored, so the true conditionals are still a fixed point.
    """
    cdef Py_ssize_t k, r, n_asked
    cdef cython.floating mean, least, excess, total
    for k in range(n_logits):
        total, n_asked = 0, 0
        for r in range(k * n, (k + 1) * n):
            total += curvatures[r]
            n_asked += curvatures[r] > 0
        mean = total / max(n_asked, 1)
        least = mean / (MOST_BOOST * MOST_BOOST)
        for r in range(k * n, (k + 1) * n if least > 0 else 0):
            deltas[r] *= sqrt(mean / min(max(curvatures[r], least), mean))
    for r in range(n if n_logits > 1 else 0):
        excess = total = 0
        for k in range(n_logits):
            excess += deltas[k * n + r]
            total += curvatures[k * n + r]
        for k in range(n_logits if total > 0 else 0):
            deltas[k * n + r] -= excess * (curvatures[k * n + r] / total)


@cython.final
cdef class Masked(Pass):
    """A variable's entry in ``weights`` is its weight in a score, or negative if the variable is
    known."""

    cdef const double[:, ::1] weights
    cdef uint32_t* known  # [variable]: the rows of the block in which it is
    cdef Py_ssize_t m, n_features, n_outputs  # m: the rows, in whole blocks
    cdef readonly object values  # [feature, row]
    cdef char* x
    cdef char* outputs  # [output, row], each block of which gives way to its deltas
    cdef char* curvatures  # [output, row]: of the logits, in training
    cdef const int[::1] n_logits  # [variable]

    def __init__(self, layout, theta, rows, weights not None):
        if not layout.agnostic or weights.shape != rows.shape or not len(rows):
            raise ValueError("the weights or the layout do not match the rows")
        n_blocks = (len(rows) + BLOCK - 1) // BLOCK
        Pass.__init__(self, layout, Stack(layout, theta, n_blocks, True), rows)
        self.weights, self.m, self.n_logits = weights, n_blocks * BLOCK, layout.n_logits
        self.n_features, self.n_outputs = layout.n_features, self.heads.sites.n_outputs
        self.values = np.zeros((self.n_features, self.m), theta.dtype)
        cdef unsigned char[:, ::1] values = self.values.view(np.uint8)
        self.x = <char*>&values[0, 0]
        self.outputs = <char*>self.stack.arena.take(self.n_outputs * self.m * self.size)
        self.curvatures = <char*>self.stack.arena.take(self.n_outputs * self.m * self.size)
        self.known = <uint32_t*>self.stack.arena.take(self.n_sites * sizeof(uint32_t))

    cdef void find_known(self) noexcept nogil:
        cdef const double* weights
        cdef int variable, r
        memset(self.known, 0, self.n_sites * sizeof(uint32_t))
        for r in range(self.ws.block.n_rows):
            weights = &self.weights[self.heads.first + r, 0]
            for variable in range(self.n_sites):
                self.known[variable] |= <uint32_t>(weights[variable] < 0) << r

    cdef void write_inputs(self) noexcept nogil:
        cdef Py_ssize_t variable, j, r, at
        cdef uint32_t rows
        for variable in range(self.n_sites):
            at = self.flag_of[variable] * self.m + self.heads.first
            for r in range(BLOCK):
                write(self.x, at + r, self.size, self.known[variable] >> r & 1)
            for j in range(self.sites[variable].first_input, self.sites[variable].end_input):
                rows = self.known[variable] & self.ws.block.active[j]
                at = self.feature_of[j] * self.m + self.heads.first
                for r in range(BLOCK if rows and self.feature_of[j] >= 0 else 0):
                    write(
                        self.x, at + r, self.size,
                        self.ws.block.inputs[j * BLOCK + r] * (rows >> r & 1),
                    )

    cdef void forward_all(self) noexcept nogil:
        cdef Py_ssize_t r, line = self.first_width * self.size
        cdef char* z = self.stack.layers[0].z
        cdef int first = 0
        while self.heads.load_next():
            self.find_known()
            self.write_inputs()
        self.heads.first = 0
        for r in range(self.m):
            memcpy(z + r * line, self.stack.theta, line)
        multiply(
            self.size, True, False, self.m, self.first_width, self.n_features - 1,
            self.x + self.m * self.size, self.m, self.stack.theta + line, self.first_width, z,
            self.first_width,
        )
        while first < self.stack.n_places:
            self.stack.forward(first, min(self.stack.run, self.stack.n_places - first))
            first += self.stack.run
        self.spread(self.stack.theta + self.b_at, self.n_outputs, self.m, self.outputs)
        multiply(
            self.size, False, True, self.n_outputs, self.m, self.top_width,
            self.stack.theta + self.u_at, self.top_width, self.stack.top.h, self.top_width,
            self.outputs, self.m,
        )

    cdef bint forward_next(self) noexcept nogil:
        cdef Py_ssize_t o, length = BLOCK * self.size
        cdef int variable
        if self.heads.first + self.ws.block.n_rows == 0:
            self.forward_all()
        if not self.heads.load_next_values():
            return False
        self.find_known()
        self.hide_values()
        for variable in range(self.n_sites):
            self.show(variable, self.known[variable])
        for o in range(self.n_outputs):
            memcpy(self.ws.outputs + o * length, self.strip(o), length)
        return True

    cdef inline char* strip(self, Py_ssize_t output) noexcept nogil:
        return self.outputs + (output * self.m + self.heads.first) * self.size

    cdef const Site* visit(self, int step, double* weight) noexcept nogil:
        cdef int r
        memset(weight, 0, BLOCK * sizeof(double))
        for r in range(self.ws.block.n_rows):
            weight[r] = max(self.weights[self.heads.first + r, step], 0)
        self.show(step, self.ws.live)
        return &self.sites[step]

    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil:
        cdef double[BLOCK] asked
        cdef Py_ssize_t o, r, length = BLOCK * self.size
        if self.ws.training:
            for r in range(BLOCK):
                asked[r] = weight[r] != 0
            (<Head>site.head).fisher_diagonal(self.ws, site, asked)
            for o in range(site.first_output, site.first_output + self.n_logits[site.column]):
                memcpy(
                    self.curvatures + (o * self.m + self.heads.first) * self.size,
                    self.ws.deltas + o * length, length,
                )
        Pass.differentiate(self, site, weight)

    cdef void leave(self, int step) noexcept nogil:
        cdef int r
        for r in range(BLOCK if self.truth else 0):
            if not self.known[step] >> r & 1:
                values_of(self.ws, step)[r] = NAN

    cdef void backward(self, char* gradient, uint64_t* probe) noexcept nogil:
        cdef Py_ssize_t o, at, n, variable, length = BLOCK * self.size, width = self.top_width
        for o in range(self.n_outputs):
            memcpy(self.strip(o), self.ws.deltas + o * length, length)
        if self.heads.first + BLOCK < self.m:
            return
        for variable in range(self.n_sites if self.ws.training and not probe else 0):
            at, n = self.sites[variable].first_output * self.m, self.n_logits[variable]
            if self.size == 4:
                balance(<float*>self.curvatures + at, n, self.m, <float*>self.outputs + at)
            else:
                balance(<double*>self.curvatures + at, n, self.m, <double*>self.outputs + at)
        self.add_row_sums(self.outputs, self.n_outputs, self.m, gradient + self.b_at)
        multiply(
            self.size, False, False, self.n_outputs, width, self.m, self.outputs, self.m,
            self.stack.top.h, width, gradient + self.u_at, width,
        )
        if probe:
            self.randomise(self.outputs, self.n_outputs * self.m, probe)
        multiply(
            self.size, True, False, self.m, width, self.n_outputs, self.outputs, self.m,
            self.stack.theta + self.u_at, width, self.stack.top.dh, width,
        )
        self.stack.backward(NULL if probe else gradient)
        if not probe:
            multiply(
                self.size, False, False, self.n_features - 1, self.first_width, self.m,
                self.x + self.m * self.size, self.m, self.stack.layers[0].z, self.first_width,
                gradient + self.first_width * self.size, self.first_width,
            )

    def guess(self, double[:, ::1] out not None):
        """The likeliest label, or the mean, of each variable that has a weight"""
        if (out.shape[0], out.shape[1]) != (self.heads.n_rows, self.n_sites):
            raise ValueError("out does not match the rows")
        cdef double[BLOCK] weight, guesses
        cdef const Site* site
        cdef uint32_t rows
        cdef uint64_t mode
        cdef int step, r
        with nogil:
            mode = flush_subnormals()
            while self.forward_next():
                for step in range(self.n_sites):
                    site, rows = self.visit(step, weight), 0
                    for r in range(BLOCK):
                        rows |= <uint32_t>(weight[r] > 0) << r
                    if rows:
                        (<Head>site.head).guess(self.ws, site, rows, guesses)
                    for r in range(BLOCK):
                        if rows >> r & 1:
                            out[self.heads.first + r, step] = guesses[r]
                    self.leave(step)
            restore_subnormals(mode)
