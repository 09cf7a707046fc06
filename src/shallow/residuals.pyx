"""Each number's residual from a fixed linear fit on the numbers before it.

nade._networks.shallow.residuals.Regression defines it. All of it follows from the first input of
each number's head, which is its value on the head's scale.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport uint32_t

from nade._core.dispatch cimport BLOCK, microkernels_for
from nade._core.heads cimport Heads, heads_for
from nade._core.sites cimport Head
from nade._core.warps cimport clamp, stretch_at, warp_of

import numpy as np

# A residual or a warped value stops at this many deviations.
cdef double LIMIT = 8
cdef int EXTRA = 3
N_INPUTS = EXTRA


@cython.final
cdef class Counts(Head):
    """Only takes up inputs and outputs."""

    def __cinit__(self, int n_inputs, int n_outputs):
        self.n_inputs, self.n_outputs = n_inputs, n_outputs


cdef inline double plain_slope(const Number* number, const Warp* warp, double z) noexcept nogil:
    """d z / d warped, at the plain value z"""
    cdef double stretch = stretch_at(warp, number.centre + number.spread * z)
    return stretch * warp.spread * warp.deviation / number.spread


@cython.final
cdef class Residuals:
    """``warps`` are the heads'. ``gains`` is by output, and ``linked`` says which of the inputs
    have direct connections."""

    def __cinit__(self, Sites sites not None, regression, warps, gains, linked):
        order = [sites.at[s].column for s in range(sites.n_sites)]
        places = np.argsort(order)[regression.variables]
        counts, n = np.array(sites.input_counts()), len(places)
        firsts = regression.firsts
        if (
            (len(gains), len(linked)) != (sites.n_outputs, sites.n_inputs)
            or len(regression.slopes) != n
            or (np.diff(places) <= 0).any() or (counts[places] <= EXTRA).any()
            or (firsts < 0).any() or (np.arange(n) - firsts > regression.slopes.shape[1]).any()
        ):
            raise ValueError("the regression does not match the sites")
        self.arena, self.sites, self.n_numbers = Arena(), sites, n
        self.n_doubles, self.slopes = N_PLANES * n * BLOCK, np.ascontiguousarray(regression.slopes)
        self.doubles = microkernels_for(sizeof(double))
        self.numbers = <Number*>self.arena.take(n * sizeof(Number))
        for k, (warp, of_head, plain, first, *scalars) in enumerate(
            zip(
                regression.warps, warps, regression.plain, firsts, regression.centres,
                regression.spreads, regression.intercepts, regression.deviations, regression.knees,
                strict=True,
            )
        ):
            self.numbers[k] = Number(
                warp_of(warp), warp_of(of_head), warp != of_head, bool(plain), first,
                &self.slopes[k, 0], scalars[0], scalars[1], scalars[2], scalars[3], scalars[4],
            )
        number_at = np.full(sites.n_sites, -1, np.intp)
        number_at[places] = np.arange(n)
        owners = number_at.repeat(sites.output_counts())
        self.number_at, self.owners, self.gains = number_at, owners, gains * (owners >= 0)
        self.sources = np.flatnonzero([True, *linked[1:]])
        kept = np.bincount(np.arange(len(order)).repeat(counts), linked[1:], len(order))
        shapes = map(Counts, kept.astype(int), sites.output_counts())
        self.linked = Sites(order, [0] * len(order), dict(zip(order, shapes)), Counts(0, 0))

    cdef double* plane(self, double* memory, int plane, Py_ssize_t number) noexcept nogil:
        return memory + (<Py_ssize_t>plane * self.n_numbers + number) * BLOCK

    cdef const double* shift_of(self, double* memory, Py_ssize_t output) noexcept nogil:
        return self.plane(memory, SHIFT, self.owners[output])

    cdef void predict(self, double* memory, int s, int n_rows) noexcept nogil:
        """From the numbers before this site"""
        cdef Py_ssize_t r, k = self.number_at[s]
        if k < 0:
            return
        cdef const Number* number = &self.numbers[k]
        cdef const double* x = self.plane(memory, PLAIN if number.plain else WARPED, number.first)
        cdef double* prediction = self.plane(memory, PREDICTION, k)
        cdef double* shift = self.plane(memory, SHIFT, k)
        self.doubles.combine(
            number.intercept, number.slopes, k - number.first, x, n_rows, prediction
        )
        for r in range(n_rows):
            shift[r] = prediction[r]
            if number.plain:
                shift[r] = number.centre + number.spread * prediction[r]
        if number.plain:
            self.doubles.warp(&number.of_head, shift, n_rows, shift, NULL)

    cdef void set_inputs(self, double* memory, int s, Block* block) noexcept nogil:
        """After ``predict``, and after the site's head has set its own"""
        cdef Py_ssize_t r, k = self.number_at[s]
        if k < 0:
            return
        cdef const Number* number = &self.numbers[k]
        cdef Py_ssize_t first = self.sites.at[s].first_input
        cdef Py_ssize_t at = self.sites.at[s].end_input - EXTRA
        cdef uint32_t present = block.active[first]
        cdef double* t = self.plane(memory, WARPED, k)
        cdef double* z = self.plane(memory, PLAIN, k)
        cdef const double* prediction = self.plane(memory, PREDICTION, k)
        cdef double* inputs = block.inputs + at * BLOCK
        cdef double[BLOCK] value, residual
        cdef int n_rows = block.n_rows
        # At the ratio e / knee, this warp is its asinh, and log(1 + ratio^2) twice its log stretch.
        cdef Warp magnitude = Warp(0, number.knee, -INFINITY, INFINITY, 0, 1, -INFINITY, INFINITY)
        block.active[at] = block.active[at + 1] = block.active[at + 2] = present
        for r in range(n_rows):
            t[r] = block.inputs[first * BLOCK + r] if present >> r & 1 else 0
        self.doubles.unwarp(&number.of_head, t, n_rows, value)
        if number.straightened:
            self.doubles.warp(&number.warp, value, n_rows, t, NULL)
            for r in range(n_rows):
                block.inputs[first * BLOCK + r] = t[r] = clamp(t[r], -LIMIT, LIMIT)
        for r in range(n_rows):
            z[r] = (value[r] - number.centre) / number.spread
            if not present >> r & 1:
                t[r] = z[r] = 0
            residual[r] = (z[r] if number.plain else t[r]) - prediction[r]
            inputs[r] = clamp(residual[r] / number.deviation, -LIMIT, LIMIT)
        self.doubles.warp(&magnitude, residual, n_rows, inputs + BLOCK, inputs + 2 * BLOCK)
        for r in range(2 * BLOCK, 2 * BLOCK + n_rows):
            inputs[r] = 2 * inputs[r] - 1

    cdef void pull_back(
        self, double* memory, int s, const Block* block, double* pulls, double* by_input
    ) noexcept nogil:
        """The reverse of ``set_inputs`` and ``predict``, from the last site to the first.

        ``pulls`` is laid out as the memory, and holds gradients: it starts with those at the
        shifts. ``by_input`` is [input, row], and is left with the gradient at the head's input.
        """
        cdef Py_ssize_t j, r, k = self.number_at[s]
        if k < 0:
            return
        cdef const Number* number = &self.numbers[k]
        cdef Py_ssize_t first = self.sites.at[s].first_input
        cdef int scale = PLAIN if number.plain else WARPED
        cdef const double* own = by_input + <Py_ssize_t>(self.sites.at[s].end_input - EXTRA) * BLOCK
        cdef const double* prediction = self.plane(memory, PREDICTION, k)
        cdef double* by_prediction = self.plane(pulls, PREDICTION, k)
        cdef double* by_earlier = self.plane(pulls, scale, number.first)
        cdef double residual, ratio, root, pull, z
        for r in range(block.n_rows):
            by_prediction[r] = self.plane(pulls, SHIFT, k)[r]
            if number.plain:
                by_prediction[r] /= plain_slope(number, &number.of_head, prediction[r])
            if not block.active[first] >> r & 1:
                continue
            residual = self.plane(memory, scale, k)[r] - prediction[r]
            ratio = residual / number.knee
            root = sqrt(1 + ratio * ratio)
            pull = (own[BLOCK + r] + own[2 * BLOCK + r] * 2 * ratio / root) / (root * number.knee)
            if fabs(residual) < LIMIT * number.deviation:
                pull += own[r] / number.deviation
            by_prediction[r] -= pull
            self.plane(pulls, scale, k)[r] += pull
            z, pull = self.plane(memory, PLAIN, k)[r], self.plane(pulls, PLAIN, k)[r]
            if fabs(self.plane(memory, WARPED, k)[r]) < LIMIT:
                pull += (
                    by_input[first * BLOCK + r] + self.plane(pulls, WARPED, k)[r]
                ) / plain_slope(number, &number.warp, z)
            by_input[first * BLOCK + r] = pull * plain_slope(number, &number.of_head, z)
        for j in range(k - number.first):
            for r in range(BLOCK):
                by_earlier[j * BLOCK + r] += number.slopes[j] * by_prediction[r]


def first_inputs(Sites sites not None, rows not None):
    """(rows, sites): the first input of each site's head, or NaN where that is at rest"""
    cdef Heads heads = heads_for(sites, microkernels_for(sizeof(double)), rows)
    cdef const Block* block = &heads.ws.block
    values = np.full(rows.shape, np.nan)
    cdef double[:, ::1] out = values
    cdef Py_ssize_t s, r, j
    with nogil:
        while heads.load_next():
            for s in range(sites.n_sites):
                j = sites.at[s].first_input
                for r in range(block.n_rows if j < sites.at[s].end_input else 0):
                    if block.active[j] >> r & 1:
                        out[heads.first + r, s] = block.inputs[j * BLOCK + r]
    return values
