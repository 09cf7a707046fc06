cimport cython
from libc.stdint cimport uint32_t

from nade._core.dispatch cimport BLOCK, Tiles
from nade._core.memory cimport Arena
from nade._core.sites cimport Site, Sites
from nade._core.weights cimport Packed, Panel, Weights


@cython.final
cdef class Trunk:
    cdef Arena arena
    cdef Weights weights
    cdef Sites sites
    cdef const Tiles* tiles
    cdef int itemsize
    cdef int n_rows
    cdef uint32_t live  # one bit for each of those rows
    cdef bint additive  # the form of the state: see simd/kernels.h
    cdef uint32_t* active  # [input]: the rows in which it is not zero
    cdef double* inputs  # [input, row]: its value in those rows
    cdef char* outputs  # [output, row]
    cdef char* deltas  # [output, row]: gradients at the outputs
    cdef char* lateral  # [row, output]: the direct connections' share of either
    cdef char* states  # [panel, row]

    cdef void begin(self, int n_rows) noexcept nogil
    cdef uint32_t escaped(self) noexcept nogil
    cdef void clear_lateral(self) noexcept nogil
    cdef void feed_lateral(self, Packed weights, const Site* site) noexcept nogil
    cdef void start_outputs(self, Packed weights, int first, int end, char* out) noexcept nogil
    cdef void start_all_outputs(self, Packed weights, char* out) noexcept nogil


cdef inline char* state_of(Trunk trunk, int panel) noexcept nogil:
    return trunk.states + <Py_ssize_t>panel * BLOCK * trunk.tiles.row_bytes


cdef inline Py_ssize_t output_at(Trunk trunk, Py_ssize_t output) noexcept nogil:
    """The byte offset of one output in `outputs` or `deltas`"""
    return output * BLOCK * trunk.itemsize


cdef inline Py_ssize_t direct_at(Trunk trunk, const Site* site, Py_ssize_t j) noexcept nogil:
    """The byte offset in V of the weights from input j, which belongs to this site"""
    cdef Py_ssize_t n_later = trunk.sites.n_outputs - site.end_output
    return (site.first_direct + (j - site.first_input) * n_later) * trunk.itemsize


cdef inline char* lateral_of(Trunk trunk, Py_ssize_t row, Py_ssize_t output) noexcept nogil:
    return trunk.lateral + (row * trunk.sites.n_outputs + output) * trunk.itemsize


cdef inline void apply_input(
    Trunk trunk, const Panel* panel, char* state, Py_ssize_t j
) noexcept nogil:
    """a += x_j W[:, j]"""
    if trunk.additive:
        trunk.tiles.add(
            state, panel.width, trunk.active[j], panel.w + j * panel.row_bytes,
            trunk.inputs + j * BLOCK,
        )
    else:
        trunk.tiles.multiply(
            state, panel.width, trunk.active[j], panel.factors + j * panel.row_bytes
        )


cdef inline void start_state(Trunk trunk, const Panel* panel, char* state) noexcept nogil:
    """a = c"""
    trunk.tiles.reset(state, panel.width, trunk.n_rows, trunk.additive)
    apply_input(trunk, panel, state, 0)


cdef inline void advance(
    Trunk trunk, const Panel* panel, char* state, const Site* site
) noexcept nogil:
    cdef int j
    for j in range(site.first_input, site.end_input):
        apply_input(trunk, panel, state, j)


cdef inline void project(
    Trunk trunk, const Panel* panel, const char* plane, const Site* site, char* out
) noexcept nogil:
    """out[o] += U[o] . plane, for the site's outputs"""
    cdef Py_ssize_t o
    for o in range(site.first_output, site.end_output):
        trunk.tiles.project(
            plane, panel.width, trunk.n_rows, panel.u + o * panel.row_bytes,
            out + output_at(trunk, o),
        )


cdef inline int list_rows(uint32_t mask, unsigned char* rows) noexcept nogil:
    """Write the positions of the set bits and count them, with no branch to mispredict."""
    cdef int r, count = 0
    for r in range(BLOCK if mask else 0):
        rows[count] = r
        count += mask >> r & 1
    return count
