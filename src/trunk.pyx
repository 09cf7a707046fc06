"""The working memory of one walk over a block of rows, and the steps that all walks share.

The trunk turns inputs into outputs and knows nothing of what either stands for: see heads.pyx.
"""

cimport cython
from cython cimport floating
from libc.string cimport memset

from nade._core.blas cimport axpy


cdef void fill_outputs(
    Trunk trunk, const floating* b, const floating* lateral, int first, int end, floating* out
) noexcept nogil:
    cdef Py_ssize_t o, r, n_outputs = trunk.sites.n_outputs
    cdef floating bias
    for o in range(first, end):
        bias = b[o]
        for r in range(BLOCK):
            out[o * BLOCK + r] = bias
        if lateral:
            for r in range(trunk.n_rows):
                out[o * BLOCK + r] += lateral[r * n_outputs + o]


@cython.final
cdef class Trunk:
    def __cinit__(self, Weights weights not None):
        self.weights, self.sites = weights, weights.sites
        self.tiles, self.itemsize = weights.tiles, weights.itemsize
        cdef Py_ssize_t j, r, n_inputs = self.sites.n_inputs
        cdef Py_ssize_t output_bytes = output_at(self, self.sites.n_outputs)
        cdef Py_ssize_t input_bytes = n_inputs * BLOCK * sizeof(double)
        cdef Py_ssize_t state_bytes = <Py_ssize_t>weights.n_panels * BLOCK * self.tiles.row_bytes
        cdef double step
        cdef double* inputs
        # In one piece: malloc would hand several back to the system after every call.
        self.arena = Arena()
        self.states = <char*>self.arena.take(
            state_bytes + 3 * output_bytes + input_bytes + n_inputs * sizeof(uint32_t)
        )
        self.outputs = self.states + state_bytes
        self.deltas = self.outputs + output_bytes
        self.lateral = self.deltas + output_bytes
        self.inputs = inputs = <double*>(self.lateral + output_bytes)
        self.active = <uint32_t*>(inputs + n_inputs * BLOCK)
        for j in range(n_inputs):
            step = self.sites.steps[j]
            for r in range(BLOCK):
                inputs[j * BLOCK + r] = step

    cdef void begin(self, int n_rows) noexcept nogil:
        """Take up the next block of rows, in the faster form of state that the weights allow."""
        self.n_rows = n_rows
        self.live = (1u << self.n_rows) - 1
        self.active[0] = self.live
        self.additive = not self.weights.multiplicative

    cdef uint32_t escaped(self) noexcept nogil:
        """The rows whose walk must be repeated with additive state"""
        cdef uint32_t rows = 0
        cdef int p
        for p in range(0 if self.additive else self.weights.n_panels):
            rows |= self.tiles.escaped(state_of(self, p), self.weights.panels[p].width, self.n_rows)
        return rows & self.live

    cdef void clear_lateral(self) noexcept nogil:
        if self.weights.direct:
            memset(self.lateral, 0, lateral_of(self, self.n_rows, 0) - self.lateral)

    cdef void feed_lateral(self, Packed weights, const Site* site) noexcept nogil:
        """lateral += x_j V[:, j] for the site's inputs. One call a row, because a gemm would
        round a row differently by its place in the batch."""
        cdef int n_later = self.sites.n_outputs - site.end_output
        cdef unsigned char[BLOCK] rows
        cdef Py_ssize_t j, i
        for j in range(site.first_input, site.end_input if weights.direct else 0):
            for i in range(list_rows(self.active[j], rows)):
                axpy(
                    self.itemsize, n_later, self.inputs[j * BLOCK + rows[i]],
                    weights.v + direct_at(self, site, j),
                    lateral_of(self, rows[i], site.end_output),
                )

    cdef void start_outputs(self, Packed weights, int first, int end, char* out) noexcept nogil:
        """out = b + lateral, for the outputs from `first` to `end`"""
        cdef char* lateral = self.lateral if weights.direct else NULL
        if self.itemsize == 4:
            fill_outputs(self, <float*>weights.b, <float*>lateral, first, end, <float*>out)
        else:
            fill_outputs(self, <double*>weights.b, <double*>lateral, first, end, <double*>out)

    cdef void start_all_outputs(self, Packed weights, char* out) noexcept nogil:
        """out = b + V x, once all inputs are known"""
        cdef int s
        self.clear_lateral()
        for s in range(self.sites.n_sites if weights.direct else 0):
            self.feed_lateral(weights, &self.sites.at[s])
        self.start_outputs(weights, 0, self.sites.n_outputs, out)
