cimport cython
from libc.stdint cimport uint16_t

from nade._core.dispatch cimport BLOCK, Microkernels, Window
from nade._core.memory cimport Arena


@cython.final
cdef class Wiring:
    cdef Arena arena
    cdef const int[::1] order, kinds
    cdef const int[:, ::1] sources
    cdef int n_sites, n_kinds, width, reach, n_down, parity
    cdef Py_ssize_t n_shared, stride  # the sizes of W, and of a site's own weights
    cdef int* position  # [column]: its site
    cdef int* n_sources  # [site]
    cdef int* offsets  # [site, k]: of its slot's row in W
    cdef int* first_watcher  # [site]: into the next two, which list the windows that it is in
    cdef int* watchers
    cdef int* entries  # k
    cdef float* logs  # [n]: log n

    cdef int* zeros(self, Py_ssize_t n) except NULL


@cython.final
cdef class Tables:
    cdef Wiring wiring
    cdef const Microkernels* kernels
    cdef const float[::1] theta


@cython.final
cdef class ForwardPass:
    cdef Arena arena
    cdef Tables tables
    cdef Wiring wiring
    cdef int n_rows
    cdef unsigned char* bits  # [site, row]
    cdef float* spins  # [site, row]

    # Of the present site
    cdef uint16_t ones
    cdef Window window
    cdef int[BLOCK] n_before
    cdef float* a  # [row, unit]
    cdef float* tangent_a  # its change along a tangent
    cdef float[BLOCK] z, quotas, free, direct  # free is z without the quota; direct is b + V . s

    cdef void begin(self, const unsigned char* rows, Py_ssize_t n_left) noexcept nogil
    cdef void arrive(self, int site) noexcept nogil
    cdef void leave(self, int site) noexcept nogil


cdef inline Py_ssize_t own_offset(Wiring wiring, Py_ssize_t site) noexcept nogil:
    return wiring.n_shared + wiring.kinds[site] * wiring.stride


cdef inline const float* own_weights(Tables tables, Py_ssize_t site) noexcept nogil:
    """[c, U, b, gamma, V]"""
    return &tables.theta[own_offset(tables.wiring, site)]


cdef inline float quota(Wiring wiring, int site, int n_before) noexcept nogil:
    """Given the down spins before the site. Where it has no choice, this is its whole logit."""
    cdef int owed, downs = wiring.n_down - n_before, ups = wiring.n_sites - site - downs
    if wiring.n_down >= 0:
        if downs <= 0 or ups <= 0:
            return -1e30 if downs <= 0 else 1e30
        return wiring.logs[downs] - wiring.logs[ups]
    if wiring.parity >= 0:
        owed = 2 * ((n_before ^ wiring.parity) & 1) - 1
        return 1e30 * owed if site == wiring.n_sites - 1 else owed
    return 0


cdef inline float quota_weight(Wiring wiring, const float* own) noexcept nogil:
    """In either kind of sector, a gamma of 1 gives the uniform distribution."""
    return own[2 * wiring.width + 1] - (wiring.parity >= 0)


cdef inline bint forces(float odds) noexcept nogil:
    return odds > 1e20 or odds < -1e20


cdef inline float with_quota(float z, float gamma, float odds) noexcept nogil:
    return odds if forces(odds) else z + gamma * odds
