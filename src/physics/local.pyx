"""A network in which each site sees a window of earlier spins, through weights that sites share.

With s = -1 or +1 the spins in site i's window, its logit of being down is

    a = c_i + sum_k W[slot_ik] s_k,    z = b_i + gamma_i quota + V_i . s + U_i . max(a, 0)^2.

theta is W, then [c, U, b, gamma, V] for each kind of site. Sites count in the order of drawing.
At a fixed magnetisation, quota is log(downs left / ups left), and a site is forced once either is
used up. At a fixed parity, quota is 1 if the sites that are left owe an odd number of downs and
otherwise -1, its weight is gamma_i - 1, and the last site is forced.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from nade._core.blas cimport gemm, pieces
from nade._core.dispatch cimport (
    BLOCK, WINDOW_UNITS, flush_subnormals, microkernels_for, restore_subnormals,
)
from nade._core.memory cimport Arena
from nade._core.streams cimport stream_of, uniform

PANEL_WIDTH = WINDOW_UNITS


@cython.final
cdef class Wiring:
    """sources[i] lists site i's window and is padded with -1. n_down and parity are -1 if free."""

    def __cinit__(
        self, const int[::1] order not None, const int[:, ::1] sources not None,
        const int[:, ::1] slots not None, const int[::1] kinds not None, Py_ssize_t n_slots,
        Py_ssize_t width, int n_down, int parity,
    ):
        cdef Py_ssize_t i, k, n = order.shape[0], reach = sources.shape[1]
        if (
            (sources.shape[0], slots.shape[0], slots.shape[1]) != (n, n, reach)
            or min(n, reach, width, n_slots) < 1 or width % WINDOW_UNITS or n_down > n
            or max(2 * n_slots * width, n * reach, n * width) > INT_MAX
            or sorted(order) != list(range(n)) or len(kinds) != n or min(kinds) < 0
        ):
            raise ValueError("the wiring's sizes do not match")
        self.order, self.sources, self.arena = order, sources, Arena()
        self.n_sites, self.width, self.reach = n, width, reach
        self.kinds, self.n_kinds = kinds, max(kinds) + 1
        self.n_down, self.parity = n_down, parity
        self.n_shared, self.stride = n_slots * width, 2 * width + 2 + reach
        self.position, self.n_sources = self.zeros(n), self.zeros(n)
        self.offsets, self.first_watcher = self.zeros(n * reach), self.zeros(n + 2)
        self.watchers, self.entries = self.zeros(n * reach), self.zeros(n * reach)
        self.logs = <float*>self.zeros(n + 1)
        for i in range(n):
            self.position[order[i]], self.logs[i + 1] = i, log(i + 1)
            for k in range(reach):
                if sources[i, k] < 0:
                    break
                if sources[i, k] >= i or not 0 <= slots[i, k] < n_slots:
                    raise ValueError("a window must hold earlier sites, in known slots")
                self.offsets[i * reach + k], self.n_sources[i] = slots[i, k] * width, k + 1
                self.first_watcher[sources[i, k] + 2] += 1
        for i in range(n):
            self.first_watcher[i + 2] += self.first_watcher[i + 1]
        cdef int* end
        for i in range(n):
            for k in range(self.n_sources[i]):
                end = &self.first_watcher[sources[i, k] + 1]
                self.watchers[end[0]], self.entries[end[0]] = i, k
                end[0] += 1

    cdef int* zeros(self, Py_ssize_t n) except NULL:
        return <int*>memset(self.arena.take(n * sizeof(int)), 0, n * sizeof(int))


@cython.final
cdef class Tables:
    """The weights, checked against a wiring, and the microkernels that will apply them"""

    def __cinit__(self, Wiring wiring not None, const float[::1] theta not None):
        if theta.shape[0] != wiring.n_shared + wiring.n_kinds * wiring.stride:
            raise ValueError("theta does not match the wiring")
        self.wiring, self.theta, self.kernels = wiring, theta, microkernels_for(4)


@cython.final
cdef class ForwardPass:
    """One block of rows, taken from site to site"""

    def __cinit__(self, Tables tables not None, Py_ssize_t n_columns):
        cdef Wiring wiring = tables.wiring
        if n_columns != wiring.n_sites:
            raise ValueError("the rows do not match the network")
        self.tables, self.wiring, self.arena = tables, wiring, Arena()
        self.bits = <unsigned char*>self.arena.take(n_columns * BLOCK)
        self.spins = <float*>self.arena.take(n_columns * BLOCK * sizeof(float))
        self.a = <float*>self.arena.take(2 * BLOCK * wiring.width * sizeof(float))
        self.tangent_a = self.a + BLOCK * wiring.width
        self.window.width, self.window.spins = wiring.width, self.spins

    cdef void begin(self, const unsigned char* rows, Py_ssize_t n_left) noexcept nogil:
        """Without rows, every spin starts up."""
        cdef Py_ssize_t i, r, n = self.wiring.n_sites
        self.n_rows = self.window.n_rows = min(n_left, BLOCK)
        memset(self.n_before, 0, sizeof(self.n_before))
        memset(self.bits, 0, n * BLOCK)
        for r in range(self.n_rows if rows else 0):
            for i in range(n):
                self.bits[i * BLOCK + r] = rows[r * n + self.wiring.order[i]] != 0

    cdef void arrive(self, int site) noexcept nogil:
        """Work out the site's logits."""
        cdef int r
        cdef const float* own = own_weights(self.tables, site)
        self.window.n_sources = self.wiring.n_sources[site]
        self.window.sources = &self.wiring.sources[site, 0]
        self.window.offsets = self.wiring.offsets + site * self.wiring.reach
        self.tables.kernels.window_forward(
            &self.window, &self.tables.theta[0], own, self.a, self.direct, self.free
        )
        if self.wiring.n_down < 0 and self.wiring.parity < 0:  # every quota stays 0
            memcpy(self.z, self.free, sizeof(self.z))
            return
        for r in range(BLOCK):
            self.quotas[r] = quota(self.wiring, site, self.n_before[r])
            self.z[r] = with_quota(self.free[r], quota_weight(self.wiring, own), self.quotas[r])

    cdef void leave(self, int site) noexcept nogil:
        """Take note of the site's spins."""
        cdef int r, bit, ones = 0
        for r in range(BLOCK):
            bit = self.bits[site * BLOCK + r]
            self.spins[site * BLOCK + r] = 1 - 2 * bit
            self.n_before[r] += bit
            ones |= bit << r
        self.ones = ones


cdef inline float rectified(float a) noexcept nogil:
    cdef float zero = 0
    return a if a > zero else zero


def sample(Tables tables, unsigned char[:, ::1] rows not None, uint64_t seed, uint64_t first_row):
    """Fill the rows with the draws numbered from ``first_row`` on."""
    cdef ForwardPass fwd = ForwardPass(tables, rows.shape[1])
    cdef uint64_t[BLOCK] streams
    cdef double[BLOCK] chance_up
    cdef Py_ssize_t first = 0, i, r
    with nogil:
        while first < rows.shape[0]:
            fwd.begin(NULL, rows.shape[0] - first)
            for r in range(BLOCK):
                streams[r] = stream_of(seed, first_row + first + r)
            for i in range(rows.shape[1]):
                fwd.arrive(i)
                tables.kernels.bernoulli_residual(fwd.z, 0xFFFF, chance_up)
                for r in range(fwd.n_rows):
                    fwd.bits[i * BLOCK + r] = uniform(&streams[r]) > chance_up[r]
                    rows[first + r, fwd.wiring.order[i]] = fwd.bits[i * BLOCK + r]
                fwd.leave(i)
            first += BLOCK


def score(
    Tables tables, const unsigned char[:, ::1] rows not None, double[::1] out not None,
    float[:, ::1] logits=None,
):
    """log p of each row, which is hugely negative outside the sector, and perhaps its logits"""
    cdef ForwardPass fwd = ForwardPass(tables, rows.shape[1])
    cdef bint keeps = logits is not None
    if len(out) != len(rows) or keeps and (len(logits), len(logits.T)) != (len(rows), len(rows.T)):
        raise ValueError("out does not match the rows")
    cdef double[BLOCK] total
    cdef Py_ssize_t first = 0, i, r
    cdef int column = 0
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while first < rows.shape[0]:
            fwd.begin(&rows[first, 0], rows.shape[0] - first)
            memset(total, 0, sizeof(total))
            for i in range(rows.shape[1]):
                fwd.arrive(i)
                fwd.leave(i)
                tables.kernels.bernoulli_log(fwd.z, &fwd.ones, &column, 1, fwd.n_rows, total)
                for r in range(fwd.n_rows if keeps else 0):
                    logits[first + r, i] = fwd.z[r]
            for r in range(fwd.n_rows):
                out[first + r] = total[r]
            first += BLOCK
        restore_subnormals(mode)


cdef void add_gradient(ForwardPass fwd, int site, const float* deltas, float* out) noexcept nogil:
    """Of sum(deltas * z). This uses up the site's a."""
    cdef float* own = out + own_offset(fwd.wiring, site)
    cdef float by_b = 0, by_gamma = 0
    cdef int r
    fwd.tables.kernels.window_backward(
        &fwd.window, own_weights(fwd.tables, site), fwd.a, deltas, out, own
    )
    for r in range(fwd.n_rows):
        by_b += deltas[r]
        by_gamma += deltas[r] * fwd.quotas[r]
    own[2 * fwd.wiring.width] += by_b
    own[2 * fwd.wiring.width + 1] += by_gamma


cdef void set_curvatures(ForwardPass fwd, double* out) noexcept nogil:
    """p (1 - p)"""
    cdef double[BLOCK] residual
    cdef int r
    fwd.tables.kernels.bernoulli_residual(fwd.z, 0xFFFF, residual)
    for r in range(BLOCK):
        out[r] = residual[r] * (1 - residual[r])


cdef void set_fisher_deltas(ForwardPass fwd, Tables tangent, int site, double* out) noexcept nogil:
    """p (1 - p) times the change of z along the tangent"""
    cdef Py_ssize_t r, j, width = fwd.wiring.width
    cdef const float* u = own_weights(fwd.tables, site) + width
    cdef const float* own = own_weights(tangent, site)
    cdef float[BLOCK] change, unused
    cdef float h
    set_curvatures(fwd, out)
    tangent.kernels.window_forward(
        &fwd.window, &tangent.theta[0], own, fwd.tangent_a, change, unused
    )
    for r in range(fwd.n_rows):
        for j in range(width):
            h = rectified(fwd.a[r * width + j])
            change[r] += h * (own[width + j] * h + 2 * u[j] * fwd.tangent_a[r * width + j])
        out[r] *= with_quota(change[r], own[2 * width + 1], fwd.quotas[r])


def add_gradients(
    Tables tables, const unsigned char[:, ::1] rows not None, const double[::1] weights not None,
    float[:, ::1] out not None, Tables tangent=None,
):
    """Cuts the rows into a group for each row of out, and adds to that the group's gradient of
    sum(weights * log p). With a tangent, adds sum(weights * F(row) tangent) instead."""
    cdef ForwardPass fwd = ForwardPass(tables, rows.shape[1])
    if (
        len(weights) != len(rows) or len(rows) % max(len(out), 1)
        or out.shape[1] != len(tables.theta)
        or tangent is not None and tangent.wiring is not tables.wiring
    ):
        raise ValueError("the rows, weights and gradients do not match")
    cdef Py_ssize_t group, block, first, i, r, size = len(rows) // max(len(out), 1)
    cdef double[BLOCK] residual
    cdef float[BLOCK] deltas
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        for group in range(out.shape[0]):
            for block in range(pieces(size, BLOCK)):
                first = group * size + block * BLOCK
                fwd.begin(&rows[first, 0], size - block * BLOCK)
                memset(deltas, 0, sizeof(deltas))
                for i in range(rows.shape[1]):
                    fwd.arrive(i)
                    fwd.leave(i)
                    if tangent is None:
                        tables.kernels.bernoulli_residual(fwd.z, fwd.ones, residual)
                    else:
                        set_fisher_deltas(fwd, tangent, i, residual)
                    for r in range(fwd.n_rows):
                        deltas[r] = 0 if forces(fwd.quotas[r]) else residual[r]
                        deltas[r] *= weights[first + r]
                    add_gradient(fwd, i, deltas, &out[group, 0])
        restore_subnormals(mode)


cdef void set_features(ForwardPass fwd, int site, int r, float scale, float* out) noexcept nogil:
    """scale times the gradient of z by the site's own weights"""
    cdef Py_ssize_t j, width = fwd.wiring.width
    cdef const float* u = own_weights(fwd.tables, site) + width
    cdef const float* a = fwd.a + r * width
    cdef float h
    memset(out, 0, fwd.wiring.stride * sizeof(float))
    if forces(fwd.quotas[r]):
        return
    for j in range(width):
        h = rectified(a[j])
        out[j], out[width + j] = 2 * scale * u[j] * h, scale * h * h
    out[2 * width], out[2 * width + 1] = scale, scale * fwd.quotas[r]
    for j in range(fwd.wiring.n_sources[site]):
        out[2 * width + 2 + j] = scale * fwd.spins[fwd.wiring.sources[site, j] * BLOCK + r]


def add_site_blocks(
    Tables tables, const unsigned char[:, ::1] rows not None, const double[::1] mass not None,
    float[:, :, ::1] out not None,
):
    """out[kind] += the block of sum(mass * F(row)) for that kind of site's own weights"""
    cdef ForwardPass fwd = ForwardPass(tables, rows.shape[1])
    cdef int used, size = fwd.wiring.stride, n_kinds = fwd.wiring.n_kinds
    if (len(mass), len(out), out.shape[1], out.shape[2]) != (len(rows), n_kinds, size, size):
        raise ValueError("the blocks do not match the rows")
    cdef float* features = <float*>fwd.arena.take(BLOCK * size * sizeof(float))
    cdef double[BLOCK] curvature
    cdef Py_ssize_t block, i, r
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        for block in range(pieces(rows.shape[0], BLOCK)):
            fwd.begin(&rows[block * BLOCK, 0], rows.shape[0] - block * BLOCK)
            for i in range(rows.shape[1]):
                fwd.arrive(i)
                fwd.leave(i)
                set_curvatures(fwd, curvature)
                for r in range(fwd.n_rows):
                    set_features(
                        fwd, i, r, sqrt(mass[block * BLOCK + r] * curvature[r]),
                        features + r * size,
                    )
                used = size - fwd.wiring.reach + fwd.wiring.n_sources[i]
                gemm(
                    True, False, used, used, fwd.n_rows, features, size, features, size,
                    &out[fwd.wiring.kinds[i], 0, 0], size,
                )
        restore_subnormals(mode)


cdef inline void subtract(float scale, const float* x, float* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        y[j] -= scale * x[j]


def factor_blocks(float[:, :, ::1] blocks not None):
    """Replace each block L L^T by L and its mirror image. False if one is not positive definite.
    The blocks are many and small, and LAPACK would spread those past 64 rows over its threads."""
    cdef Py_ssize_t b, i, j, size = blocks.shape[1]
    cdef float* row
    cdef float root
    if blocks.shape[2] != size:
        raise ValueError("the blocks must be square")
    with nogil:
        for b in range(blocks.shape[0]):
            for i in range(size):
                row = &blocks[b, i, 0]
                for j in range(i):
                    subtract(row[j], &blocks[b, j, i], row + i, size - i)
                if not row[i] > 0:
                    with gil:
                        return False
                root = sqrt(row[i])
                for j in range(i, size):
                    row[j] = blocks[b, j, i] = row[j] / root
    return True


def solve_blocks(const float[:, :, ::1] factors not None, float[:, ::1] vectors not None):
    """vectors[b] = (L L^T)^-1 vectors[b]"""
    cdef Py_ssize_t b, i, size = vectors.shape[1]
    cdef float* x
    if (len(factors), factors.shape[1], factors.shape[2]) != (len(vectors), size, size):
        raise ValueError("the factors do not match the vectors")
    with nogil:
        for b in range(vectors.shape[0]):
            x = &vectors[b, 0]
            for i in range(size):
                x[i] /= factors[b, i, i]
                subtract(x[i], &factors[b, i, i] + 1, x + i + 1, size - i - 1)
            for i in range(size - 1, -1, -1):
                x[i] /= factors[b, i, i]
                subtract(x[i], &factors[b, i, 0], x, i)
