"""How a Local network's log p changes when a few spins flip: the cost of a local energy.

A move changes only the sites whose windows hold a flipped spin, each by one row of W for each such
spin. So the start of the row costs nothing, nor does whatever lies beyond the windows.
"""

cimport cython
from libc.math cimport fabs, log
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from nade._core.dispatch cimport BLOCK, Update, flush_subnormals, restore_subnormals
from nade._core.local cimport (
    Tables, ForwardPass, Wiring, own_weights, quota, quota_weight, with_quota,
)
from nade._core.memory cimport Arena

cdef enum:
    PADDING = 16  # the most lanes of a vector


cdef struct Site:
    float direct  # b + V . s
    double chance  # of the row's own spin
    int n_before, bit


@cython.final
cdef class Mover:
    """Keeps what a forward pass found at every site, for one block of rows."""

    cdef Arena arena
    cdef Tables tables
    cdef Wiring wiring
    cdef Py_ssize_t longest  # the most spins in a move
    cdef float* changes  # of a: -2 W, for a spin that turns down, and then 2 W
    cdef float* a  # [row, site, unit]
    cdef Site* sites  # [row, site]

    # Of the present move, by site
    cdef int* n_picks
    cdef int* picks
    cdef float* shifts  # of V . s
    cdef int* turns  # the change of its bit

    # and for each site that it changes
    cdef int* changed
    cdef Update* updates
    cdef float* exponents

    def __cinit__(self, Tables tables not None, Py_ssize_t longest):
        cdef Py_ssize_t i, n = tables.wiring.n_sites, n_shared = tables.wiring.n_shared
        self.tables, self.wiring, self.longest, self.arena = tables, tables.wiring, longest, Arena()
        self.a = <float*>self.arena.take(BLOCK * n * self.wiring.width * sizeof(float))
        self.sites = <Site*>self.arena.take(BLOCK * n * sizeof(Site))
        self.n_picks, self.picks = <int*>self.zeros(n), <int*>self.zeros(n * longest)
        self.shifts, self.turns = <float*>self.zeros(n), <int*>self.zeros(n)
        self.changed, self.exponents = <int*>self.zeros(n), <float*>self.zeros(n + PADDING)
        self.updates = <Update*>self.arena.take(n * sizeof(Update))
        self.changes = <float*>self.arena.take(2 * n_shared * sizeof(float))
        for i in range(n_shared):
            self.changes[i], self.changes[n_shared + i] = -2 * tables.theta[i], 2 * tables.theta[i]

    cdef void* zeros(self, Py_ssize_t n) except NULL:
        return memset(self.arena.take(4 * n), 0, 4 * n)

    cdef void remember(self, ForwardPass fwd) noexcept nogil:
        cdef Py_ssize_t i, r, n = self.wiring.n_sites, width = self.wiring.width
        cdef double[BLOCK] chance
        cdef Site* site
        for i in range(n):
            fwd.arrive(i)
            for r in range(fwd.n_rows):
                memcpy(self.a + (r * n + i) * width, fwd.a + r * width, width * sizeof(float))
                site = &self.sites[r * n + i]
                site.direct = fwd.direct[r]
                site.n_before, site.bit = fwd.n_before[r], fwd.bits[i * BLOCK + r]
            fwd.leave(i)
            self.tables.kernels.bernoulli_residual(fwd.z, ~fwd.ones, chance)
            for r in range(fwd.n_rows):
                self.sites[r * n + i].chance = fabs(chance[r])

    cdef int announce(self, const Site* sites, int flipped) noexcept nogil:
        """Tell the windows that hold this site. Returns the last site that changes."""
        cdef int e, i = flipped, k, bit = sites[flipped].bit
        cdef int sign_offset = bit * self.wiring.n_shared
        cdef float change = 4 * bit - 2
        self.turns[flipped] = 1 - 2 * bit
        for e in range(self.wiring.first_watcher[flipped], self.wiring.first_watcher[flipped + 1]):
            i, k = self.wiring.watchers[e], self.wiring.entries[e]
            self.picks[i * self.longest + self.n_picks[i]] = (
                self.wiring.offsets[i * self.wiring.reach + k] + sign_offset
            )
            self.n_picks[i] += 1
            self.shifts[i] += change * own_weights(self.tables, i)[2 * self.wiring.width + 2 + k]
        return i

    cdef float change(self, int row, const int* flips, const int* columns) noexcept nogil:
        """Of log p, for a move that stays in the sector"""
        cdef Py_ssize_t i, j, width = self.wiring.width, n = self.wiring.n_sites
        cdef const Site* sites = self.sites + row * n
        cdef int site, first = n, last = -1, surplus = 0, n_changed = 0
        cdef bint counts = self.wiring.n_down >= 0 or self.wiring.parity >= 0
        cdef double inverse = 1, total = 0  # p / p' so far is inverse * exp(total)
        cdef float z, odds, weight
        for i in range(self.longest):
            if flips[i] >= 0:
                site = self.wiring.position[columns[flips[i]]]
                first, last = min(first, site), max(last, self.announce(sites, site))
        for i in range(first, last + 1):
            if not (self.n_picks[i] or self.turns[i] or counts and surplus):
                continue
            self.changed[n_changed], self.exponents[n_changed] = i, sites[i].direct + self.shifts[i]
            self.updates[n_changed] = Update(
                self.a + (row * n + i) * width, own_weights(self.tables, i) + width,
                self.picks + i * self.longest, self.n_picks[i],
            )
            n_changed += 1
            surplus += self.turns[i]
        self.tables.kernels.window_updates(
            self.updates, n_changed, self.changes, width, self.exponents
        )
        surplus = 0
        for j in range(n_changed):
            i = self.changed[j]
            odds = quota(self.wiring, i, sites[i].n_before + surplus)
            weight = quota_weight(self.wiring, own_weights(self.tables, i))
            z = with_quota(self.exponents[j], weight, odds)
            self.exponents[j] = z * (1 - 2 * (sites[i].bit + self.turns[i]))
            surplus += self.turns[i]
            self.n_picks[i], self.turns[i], self.shifts[i] = 0, 0, 0
            inverse *= sites[i].chance
            if inverse < 1e-200:
                total, inverse = total + log(inverse), 1
        self.tables.kernels.exponentiate(self.exponents, n_changed, 1, self.exponents)
        for i in range(n_changed):
            inverse *= 1 + <double>self.exponents[i]
            if inverse > 1e200:
                total, inverse = total + log(inverse), 1
        return -total - log(inverse)


cdef bint all_within(const int[:, ::1] values, int least, int end) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            if not least <= values[i, j] < end:
                return False
    return True


def score_moves(
    Tables tables, const unsigned char[:, ::1] images not None, const int[:, ::1] columns not None,
    const Py_ssize_t[::1] starts not None, const int[:, ::1] flips not None,
    float[:, ::1] out not None,
):
    """out[m, g] = the change of log p(images[n * len(columns) + g]) under move m of row n.

    Row n's moves run from starts[n] to starts[n + 1]. Each lists distinct spins, padded with -1,
    and spin j stands in columns[g, j] of image g.
    """
    cdef ForwardPass fwd = ForwardPass(tables, images.shape[1])
    cdef Py_ssize_t first = 0, r, n, g, m, n_images = len(columns), n_sites = images.shape[1]
    if (
        (len(images), columns.shape[1]) != ((len(starts) - 1) * n_images, n_sites)
        or (len(out), out.shape[1]) != (len(flips), n_images) or flips.shape[1] < 1
        or not (all_within(columns, 0, n_sites) and all_within(flips, -1, n_sites))
    ):
        raise ValueError("the moves do not match the rows")
    for n in range(len(starts)):
        if not 0 <= starts[n] <= len(flips):
            raise ValueError("the moves do not match the rows")
    cdef Mover mover = Mover(tables, flips.shape[1])
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while first < images.shape[0]:
            fwd.begin(&images[first, 0], images.shape[0] - first)
            mover.remember(fwd)
            for r in range(fwd.n_rows):
                n, g = (first + r) // n_images, (first + r) % n_images
                for m in range(starts[n], starts[n + 1]):
                    out[m, g] = mover.change(r, &flips[m, 0], &columns[g, 0])
            first += BLOCK
        restore_subnormals(mode)
