"""A pass along one ordering, with a place in the stack for each variable.

The first layer's sum is a running one over the variables so far, as in a shallow network. An
order-agnostic network adds each variable's flag to it. Any other has the flag as that place's bias.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nade._core.blas cimport multiply
from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport Role
from nade._core.passes cimport Pass
from nade._core.reals cimport write
from nade._core.sites cimport Site, deltas_of, outputs_of
from nade._core.stack cimport Stack

import numpy as np


@cython.final
cdef class OrderedPass(Pass):
    cdef const int[::1] order
    cdef const int[:, ::1] window  # [place, row of the first matrix]: the input there, or -1
    cdef int n_window
    cdef Py_ssize_t line, window_at  # in bytes: a row of the first matrix, and the window's first
    cdef bint agnostic, writeable
    cdef char* state  # [row, unit]: the running sum, and going backward that of its gradient
    cdef char* patches  # [row of the window, place of a run, row]
    cdef readonly object values  # [feature, row]: the block's inputs, and 0 for a flag
    cdef char* x

    def __init__(self, layout, theta, rows, order, bint keeps=False):
        Pass.__init__(self, layout, Stack(layout, theta, len(order), keeps), rows)
        if not np.array_equal(np.sort(order), np.arange(self.n_sites)):
            raise ValueError("order must be a permutation of the cells")
        self.order, self.window = order.astype(np.intc), layout.window
        self.n_window, self.agnostic = self.window.shape[1], layout.agnostic
        self.line, self.writeable = self.first_width * self.size, rows.flags.writeable
        self.window_at = layout.n_features * self.line
        self.values = np.zeros((layout.n_features, BLOCK), theta.dtype)
        cdef unsigned char[:, ::1] values = self.values.view(np.uint8)
        self.x = <char*>&values[0, 0]
        self.state = <char*>self.stack.arena.take(BLOCK * self.line)
        self.patches = <char*>self.stack.arena.take(
            <Py_ssize_t>self.n_window * self.stack.run * BLOCK * self.size
        )

    cdef void begin(self) noexcept nogil:
        cdef int r
        self.hide_values()
        for r in range(BLOCK):
            memcpy(self.state + r * self.line, self.stack.theta, self.line)

    cdef void reveal(self, int variable, uint32_t rows) noexcept nogil:
        """Adds the variable's inputs to the running sum of these rows."""
        cdef Py_ssize_t j, r, feature
        cdef double x
        for j in range(self.sites[variable].first_input, self.sites[variable].end_input):
            feature = self.feature_of[j]
            for r in range(BLOCK if feature >= 0 else 0):
                x = 0
                if (rows & self.ws.block.active[j]) >> r & 1:
                    x = self.ws.block.inputs[j * BLOCK + r]
                    self.add(x, self.stack.theta + feature * self.line, self.state + r * self.line)
                write(self.x, feature * BLOCK + r, self.size, x)
        cdef const char* flag = self.stack.theta + self.flag_of[variable] * self.line
        for r in range(BLOCK if self.agnostic else 0):
            if rows >> r & 1:
                self.add(1, flag, self.state + r * self.line)

    cdef inline void add(self, double scale, const char* source, char* target) noexcept nogil:
        self.ws.kernels.add_rows(scale, source, 0, target, 0, 1, self.first_width)

    cdef void enter(self, int place, int variable) noexcept nogil:
        cdef char* z = self.stack.z(self.stack.layers, place)
        cdef int width = self.first_width
        memcpy(z, self.state, BLOCK * self.line)
        if not self.agnostic:
            self.ws.kernels.add_rows(
                1, self.stack.theta + self.flag_of[variable] * self.line, 0, z, width, BLOCK, width
            )

    cdef void gather(self, int first, int n) noexcept nogil:
        cdef Py_ssize_t k, t, feature, length = BLOCK * self.size
        for k in range(self.n_window):
            for t in range(n):
                feature = self.window[first + t, k]
                if feature < 0:
                    memset(self.patches + (k * n + t) * length, 0, length)
                else:
                    memcpy(self.patches + (k * n + t) * length, self.x + feature * length, length)

    cdef void climb(self, int first, int n) noexcept nogil:
        """From the running sums that n places of one run have entered, to their top layer"""
        self.gather(first, n)
        self.ws.kernels.multiply(
            n * BLOCK, self.first_width, self.n_window, self.patches, 1, n * BLOCK,
            self.stack.theta + self.window_at, self.stack.z(self.stack.layers, first),
        )
        self.stack.forward(first, n)

    cdef inline Py_ssize_t u_of(self, const Site* site) noexcept nogil:
        return self.u_at + <Py_ssize_t>self.u_row_of[site.column] * self.top_width * self.size

    cdef void emit(self, int place, const Site* site) noexcept nogil:
        cdef char* out = outputs_of(self.ws, site)
        cdef Py_ssize_t n = site.end_output - site.first_output
        self.spread(self.stack.theta + self.b_at + site.first_output * self.size, n, BLOCK, out)
        self.ws.kernels.project(
            self.stack.theta + self.u_of(site), n, self.stack.h(self.stack.top, place),
            self.top_width, out,
        )

    cdef bint forward_next(self) noexcept nogil:
        cdef int first = 0, n, t
        cdef const Site* last
        if not self.heads.load_next():
            return False
        self.begin()
        while first < self.n_sites:
            n = min(self.stack.run, self.n_sites - first)
            for t in range(first, first + n):
                self.enter(t, self.order[t])
                self.reveal(self.order[t], self.ws.live)
            last = &self.sites[self.order[first + n - 1]]
            if self.stack.keeps or last.end_output > last.first_output:  # or all are context
                self.climb(first, n)
            for t in range(first, first + n):
                self.emit(t, &self.sites[self.order[t]])
            first += n
        return True

    cdef const Site* visit(self, int step, double* weight) noexcept nogil:
        cdef int r
        for r in range(BLOCK):
            weight[r] = 1
        self.show(self.order[step], self.ws.live)
        return &self.sites[self.order[step]]

    cdef void backward(self, char* gradient, uint64_t* probe) noexcept nogil:
        cdef const Site* site
        cdef char* deltas
        cdef int t, n, width = self.top_width
        if self.heads.first:
            self.stack.clear_gradients()
        for t in range(self.n_sites):
            site = &self.sites[self.order[t]]
            deltas, n = deltas_of(self.ws, site), site.end_output - site.first_output
            self.add_row_sums(
                deltas, n, BLOCK, gradient + self.b_at + site.first_output * self.size
            )
            multiply(
                self.size, False, False, n, width, BLOCK, deltas, BLOCK,
                self.stack.h(self.stack.top, t), width, gradient + self.u_of(site), width,
            )
            if probe:
                self.randomise(deltas, n * BLOCK, probe)
            multiply(
                self.size, True, False, BLOCK, width, n, deltas, BLOCK,
                self.stack.theta + self.u_of(site), width, self.stack.dh(self.stack.top, t), width,
            )
        self.stack.backward(NULL if probe else gradient)
        if not probe:
            self.differentiate_first(gradient)

    cdef void differentiate_first(self, char* gradient) noexcept nogil:
        cdef char* dz
        cdef Py_ssize_t j, r
        cdef int t, n, variable, width = self.first_width
        memset(self.state, 0, BLOCK * self.line)
        for t in range(self.n_sites - 1, -1, -1):
            variable, dz = self.order[t], self.stack.z(self.stack.layers, t)
            for j in range(self.sites[variable].first_input, self.sites[variable].end_input):
                for r in range(BLOCK if self.feature_of[j] >= 0 else 0):
                    if (self.ws.block.active[j] & self.ws.live) >> r & 1:
                        self.add(
                            self.ws.block.inputs[j * BLOCK + r], self.state + r * self.line,
                            gradient + self.feature_of[j] * self.line,
                        )
            self.ws.kernels.add_rows(
                1, self.state if self.agnostic else dz, width,
                gradient + self.flag_of[variable] * self.line, 0, BLOCK, width,
            )
            self.ws.kernels.add_rows(1, dz, 0, self.state, 0, 1, BLOCK * width)
            if t % self.stack.run == 0:
                n = min(self.stack.run, self.n_sites - t)
                self.gather(t, n)
                multiply(
                    self.size, False, False, self.n_window, width, n * BLOCK, self.patches,
                    n * BLOCK, dz, width, gradient + self.window_at, width,
                )

    cdef void draw(
        self, int place, uint32_t rows, uint64_t* streams, double* log_weight
    ) noexcept nogil:
        """One step for these rows of the block"""
        cdef const Site* site = &self.sites[self.order[place]]
        cdef uint32_t live = self.ws.live
        self.enter(place, site.column)
        self.climb(place, 1)
        self.emit(place, site)
        self.show(site.column, rows)
        self.ws.live = rows
        self.heads.draw(site, streams, log_weight)
        self.ws.live = live
        self.reveal(site.column, rows)

    def complete(
        self, uint64_t seed, first_row, roles, limits, const unsigned char[:, ::1] given,
        double[::1] log_weights not None,
    ):
        """As sampling.sample. An order-agnostic network takes the ``given`` variables first, at no
        weight, then the other KNOWN ones, then the PRESENT ones, and then the rest."""
        if roles is not None:
            self.heads.impose(roles, limits)
        cdef bint has_given = given is not None and self.agnostic
        if not self.writeable or log_weights.shape[0] != self.heads.n_rows or (
            has_given and (given.shape[0], given.shape[1]) != roles.shape
        ):
            raise ValueError("rows must be writeable, and match the other arrays")
        self.heads.number_rows(first_row)
        cdef uint32_t* left = <uint32_t*>self.stack.arena.take(self.n_sites * sizeof(uint32_t))
        cdef Role[3] sweeps = [Role.KNOWN, Role.PRESENT, Role.FREE]
        cdef uint64_t[BLOCK] streams
        cdef double[BLOCK] log_weight
        cdef uint32_t rows
        cdef uint64_t mode
        cdef int sweep, t, r, variable
        with nogil:
            mode = flush_subnormals()
            while self.heads.load_next():
                self.begin()
                self.heads.start_streams(seed, streams)
                memset(log_weight, 0, sizeof(log_weight))
                for variable in range(self.n_sites):
                    rows = 0
                    for r in range(self.ws.block.n_rows if has_given else 0):
                        rows |= <uint32_t>(given[self.heads.first + r, variable] != 0) << r
                    left[variable] = self.ws.live & ~rows
                    if rows:
                        self.show(variable, rows)
                        self.reveal(variable, rows)
                for sweep in range(3 if self.agnostic else 1):
                    for t in range(self.n_sites):
                        rows = left[self.order[t]]
                        if self.agnostic:
                            rows &= self.heads.rows_with(&self.sites[self.order[t]], sweeps[sweep])
                        if rows:
                            self.draw(t, rows, streams, log_weight)
                self.heads.store(self.ws.live)
                for r in range(self.ws.block.n_rows):
                    log_weights[self.heads.first + r] = log_weight[r]
            restore_subnormals(mode)
