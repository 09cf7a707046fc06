"""The heads of bits and of labels."""

cimport cython
from libc.math cimport exp, fabs, log, log1p
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nade._core.bernoulli cimport set_bit_input
from nade._core.choices cimport (
    RULED_OUT, add_logit_divergence, choose, write_variances, write_weighted,
)
from nade._core.dispatch cimport BLOCK
from nade._core.parts cimport count_up_to
from nade._core.reals cimport read, write
from nade._core.sites cimport (
    Draw, Head, Nodes, Site, Workspace, bytes_of, deltas_of, outputs_of, plane, values_of,
)
from nade._core.streams cimport uniform

import numpy as np


cdef inline void write_row_deltas(
    Workspace* ws, const Site* site, const double* weight, const double* values
) noexcept nogil:
    cdef char* deltas = deltas_of(ws, site)
    cdef int r, size = ws.itemsize
    for r in range(BLOCK):
        write(deltas, r, size, weight[r] * values[r])


cdef inline void bit_variance(Workspace* ws, const Site* site, double* out) noexcept nogil:
    """p (1 - p). Against 0s the residual is -p, and against 1s it is 1 - p: neither cancels."""
    cdef double[BLOCK] q
    cdef int r
    ws.kernels.bernoulli_residual(outputs_of(ws, site), 0, out)
    ws.kernels.bernoulli_residual(outputs_of(ws, site), ~0u, q)
    for r in range(BLOCK):
        out[r] *= -q[r]


cdef inline double share_of_zero(Workspace* ws, const Site* site, int r) noexcept nogil:
    return 1 / (1 + exp(read(outputs_of(ws, site), r, ws.itemsize)))


@cython.final
cdef class Bernoulli(Head):
    """Bit r of a site's `ones` is row r's value."""

    def __cinit__(self):
        self.n_inputs = self.n_outputs = 1
        self.fixed_steps = True

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        set_bit_input(ws, site)

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        memset(log_p, 0, BLOCK * sizeof(double))
        ws.kernels.bernoulli_log(
            outputs_of(ws, site), ws.ones, &site.column, 1, ws.block.n_rows, log_p
        )

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef double[BLOCK] residual
        ws.kernels.bernoulli_residual(outputs_of(ws, site), ws.ones[site.column], residual)
        write_row_deltas(ws, site, weight, residual)

    cdef void apply_fisher(
        self, Workspace* ws, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil:
        cdef double[BLOCK] variance
        cdef int r
        bit_variance(ws, site, variance)
        for r in range(BLOCK):
            variance[r] *= read(deltas_of(ws, site), r, ws.itemsize)
        write_row_deltas(ws, site, weight, variance)

    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef double[BLOCK] variance
        bit_variance(ws, site, variance)
        write_row_deltas(ws, site, weight, variance)

    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil:
        cdef double[BLOCK] minus_p, minus_other
        cdef const char* z = outputs_of(ws, site)
        cdef const char* other_z = outputs_of(other, site)
        cdef int r, size = ws.itemsize
        ws.kernels.bernoulli_residual(z, 0, minus_p)
        ws.kernels.bernoulli_residual(other_z, 0, minus_other)
        for r in range(BLOCK):
            total[r] += (minus_other[r] - minus_p[r]) * (read(z, r, size) - read(other_z, r, size))

    def count_nodes(self, rule):
        return 2

    cdef void tabulate(self, Workspace* ws, const Site* site, const Nodes* nodes) noexcept nogil:
        cdef double z
        cdef int r, k
        for r in range(BLOCK):
            for k in range(2 if nodes.rows >> r & 1 else 0):
                z = (2 * k - 1) * read(outputs_of(ws, site), r, ws.itemsize)
                nodes.values[2 * r + k] = k
                nodes.log_masses[2 * r + k] = min(z, 0) - log1p(exp(-fabs(z)))

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil:
        """Tests u exp(-z) < 1 - u for u < p, so a 0 stays possible where p has rounded to 1."""
        cdef double[BLOCK] odds  # room for either precision
        cdef double u
        cdef uint32_t ones = 0
        cdef int r, size = ws.itemsize
        ws.kernels.exponentiate(outputs_of(ws, site), BLOCK, -1, odds)
        for r in range(BLOCK):
            u = uniform(&draw.streams[r])
            ones |= <uint32_t>(u * read(odds, r, size) < 1 - u) << r
        ws.ones[site.column] = ones & draw.rows | ws.ones[site.column] & ~draw.rows

    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil:
        cdef int r
        for r in range(BLOCK):
            out[r] = read(outputs_of(ws, site), r, ws.itemsize) > 0

    cdef void cumulate(
        self, Workspace* ws, const Site* site, double* below, double* through
    ) noexcept nogil:
        cdef double zero
        cdef int r
        for r in range(BLOCK):
            zero = share_of_zero(ws, site, r)
            below[r], through[r] = (zero, 1.0) if ws.ones[site.column] >> r & 1 else (0.0, zero)

    cdef void invert(self, Workspace* ws, const Site* site, const double* levels) noexcept nogil:
        cdef int r
        ws.ones[site.column] = 0
        for r in range(ws.block.n_rows):
            ws.ones[site.column] |= (levels[r] >= share_of_zero(ws, site, r)) << r


@cython.final
cdef class Softmax(Head):
    """nade._networks.heads.Softmax defines it."""

    cdef bint missing
    cdef int parent  # or -1
    cdef double penalty
    cdef const double[::1] keys
    cdef const Py_ssize_t[::1] starts, allowed, free  # a key's labels begin at its start

    def __cinit__(self, head):
        n_labels, rule = head.n_labels, head.rule
        if n_labels < 1:
            raise ValueError("a softmax needs a label")
        self.n_inputs, self.n_outputs, self.missing = n_labels - 1, n_labels, head.missing
        self.fixed_steps, self.parent = True, -1
        if rule is not None:
            labels = [label for group in rule.allowed for label in group]
            if len(rule.keys) != len(rule.allowed) or not labels or rule.parent < 0 or not all(
                0 <= label < n_labels for label in (*labels, *rule.free)
            ):
                raise ValueError("a rule names a label that its head lacks")
            self.parent, self.penalty = rule.parent, rule.penalty
            self.keys, self.free = np.array(rule.keys, float), np.array(rule.free, np.intp)
            self.starts = np.cumsum([0, *map(len, rule.allowed)], dtype=np.intp)
            self.allowed = np.array(labels, np.intp)

    def check(self, n_columns):
        if self.parent >= n_columns:
            raise ValueError("a head reads a variable that the rows lack")

    cdef const char* logits(self, Workspace* ws, const Site* site) noexcept nogil:
        """The outputs, with the labels that keep the rule raised above those that break it"""
        if self.parent < 0:
            return outputs_of(ws, site)
        cdef char* z = <char*>memcpy(
            plane(ws, site, 2), outputs_of(ws, site), bytes_of(ws, self.n_outputs)
        )
        cdef Py_ssize_t i, at, n_free = self.free.shape[0]
        cdef double key
        cdef int r, k
        for r in range(ws.block.n_rows):
            key = values_of(ws, self.parent)[r]
            k = count_up_to(&self.keys[0], self.keys.shape[0], key) - 1
            if k >= 0 and self.keys[k] == key:
                for i in range(-n_free, self.starts[k + 1] - self.starts[k]):
                    at = self.free[n_free + i] if i < 0 else self.allowed[self.starts[k] + i]
                    at = at * BLOCK + r
                    write(z, at, ws.itemsize, read(z, at, ws.itemsize) - self.penalty)
        return z

    cdef int valid(self, double variable) noexcept nogil:
        """Always an index, whatever the variable holds"""
        return <int>variable if 0 <= variable < self.n_outputs else 0

    cdef char* shares(self, Workspace* ws, const Site* site) noexcept nogil:
        cdef double[BLOCK] top, total
        ws.kernels.softmax(self.logits(ws, site), NULL, self.n_outputs, BLOCK, ws.work, top, total)
        return ws.work

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        cdef uint32_t* active = ws.block.active + site.first_input
        cdef int r, k, silent = self.valid(site.offset)
        memset(active, 0, self.n_inputs * sizeof(uint32_t))
        for r in range(ws.block.n_rows):
            k = self.valid(values_of(ws, site.column)[r])
            if k != silent:
                active[k - (k > silent)] |= 1u << r

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        cdef double[BLOCK] top, total
        cdef const char* z = self.logits(ws, site)
        cdef int r, k
        memset(log_p, 0, BLOCK * sizeof(double))
        ws.kernels.softmax(z, NULL, self.n_outputs, ws.block.n_rows, NULL, top, total)
        for r in range(ws.block.n_rows):
            k = self.valid(values_of(ws, site.column)[r])
            log_p[r] = read(z, k * BLOCK + r, ws.itemsize) - top[r] - log(total[r])

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef char* p = self.shares(ws, site)
        cdef double[BLOCK] negated
        cdef int r, at
        for r in range(BLOCK):
            at, negated[r] = self.valid(values_of(ws, site.column)[r]) * BLOCK + r, -weight[r]
            write(p, at, ws.itemsize, read(p, at, ws.itemsize) - 1)
        write_weighted(ws, p, negated, self.n_outputs, deltas_of(ws, site))

    cdef void apply_fisher(
        self, Workspace* ws, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil:
        """diag(p) - p p^T"""
        cdef const char* p = self.shares(ws, site)
        cdef char* deltas = deltas_of(ws, site)
        cdef double[BLOCK] along
        cdef int i, size = ws.itemsize
        memset(along, 0, sizeof(along))
        for i in range(self.n_outputs * BLOCK):
            along[i % BLOCK] += read(p, i, size) * read(deltas, i, size)
        for i in range(self.n_outputs * BLOCK):
            write(
                deltas, i, size,
                weight[i % BLOCK] * read(p, i, size) * (read(deltas, i, size) - along[i % BLOCK]),
            )

    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        cdef const char* p = self.shares(ws, site)
        write_variances(ws, p, weight, self.n_outputs, deltas_of(ws, site))

    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil:
        add_logit_divergence(
            ws, self.logits(ws, site), self.shares(ws, site), self.logits(other, site),
            self.shares(other, site), self.n_outputs, total,
        )

    def count_nodes(self, rule):
        return self.n_outputs

    cdef void tabulate(self, Workspace* ws, const Site* site, const Nodes* nodes) noexcept nogil:
        cdef double[BLOCK] top, total
        cdef const char* z = self.logits(ws, site)
        cdef double log_total
        cdef Py_ssize_t r, k, n = self.n_outputs
        ws.kernels.softmax(z, NULL, n, ws.block.n_rows, NULL, top, total)
        for r in range(ws.block.n_rows):
            log_total = top[r] + log(total[r])
            for k in range(n if nodes.rows >> r & 1 else 0):
                nodes.values[r * n + k] = k
                nodes.log_masses[r * n + k] = read(z, k * BLOCK + r, ws.itemsize) - log_total

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil:
        cdef double[BLOCK] top, total, kept_top, kept_total
        cdef const char* z = self.logits(ws, site)
        cdef char* kept = plane(ws, site, 1)
        cdef int r, n = self.n_outputs
        ws.kernels.softmax(z, NULL, n, ws.block.n_rows, ws.work, top, total)
        if draw.present:
            memcpy(kept, z, bytes_of(ws, n))
            for r in range(BLOCK if self.missing and n > 1 else 0):
                write(kept, (n - 1) * BLOCK + r, ws.itemsize, RULED_OUT)
            ws.kernels.softmax(kept, NULL, n, ws.block.n_rows, kept, kept_top, kept_total)
        for r in range(BLOCK):
            if draw.present >> r & 1:
                draw.log_weight[r] += kept_top[r] - top[r] + log(kept_total[r] / total[r])
            if draw.rows >> r & 1:
                values_of(ws, site.column)[r] = choose(
                    ws, kept if draw.present >> r & 1 else ws.work, n, r, &draw.streams[r]
                )

    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil:
        cdef const char* z = self.logits(ws, site)
        cdef int r, k, best, size = ws.itemsize
        for r in range(BLOCK):
            best = 0
            for k in range(self.n_outputs - self.missing):
                best = k if read(z, k * BLOCK + r, size) > read(z, best * BLOCK + r, size) else best
            out[r] = best

    cdef double sum_before(self, const Workspace* ws, int end, int r) noexcept nogil:
        """Of the shares that have just been worked out"""
        cdef double total = 0
        cdef int k
        for k in range(end):
            total += read(ws.work, k * BLOCK + r, ws.itemsize)
        return total

    cdef void cumulate(
        self, Workspace* ws, const Site* site, double* below, double* through
    ) noexcept nogil:
        cdef double total
        cdef int r, k
        self.shares(ws, site)
        for r in range(ws.block.n_rows):
            k = self.valid(values_of(ws, site.column)[r])
            total = self.sum_before(ws, self.n_outputs, r)
            below[r] = self.sum_before(ws, k, r) / total
            through[r] = self.sum_before(ws, k + 1, r) / total

    cdef void invert(self, Workspace* ws, const Site* site, const double* levels) noexcept nogil:
        cdef const char* p = self.shares(ws, site)
        cdef double total, through
        cdef int r, k = 0
        for r in range(ws.block.n_rows):
            total, through = self.sum_before(ws, self.n_outputs, r), 0
            for k in range(self.n_outputs):
                through += read(p, k * BLOCK + r, ws.itemsize)
                if levels[r] < through / total:
                    break
            values_of(ws, site.column)[r] = k
