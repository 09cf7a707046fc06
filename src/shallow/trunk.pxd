cimport cython
from libc.stdint cimport uint32_t

from nade._core.dispatch cimport BLOCK, Block, Panel, Microkernels
from nade._core.heads cimport Heads
from nade._core.memory cimport Arena
from nade._core.residuals cimport Residuals
from nade._core.sites cimport Sites, Workspace
from nade._core.weights cimport Weights


@cython.final
cdef class Trunk:
    cdef Arena arena
    cdef Weights weights
    cdef Sites sites
    cdef const Microkernels* kernels
    cdef int itemsize
    cdef Residuals residuals  # or None
    cdef double* regression  # their working memory
    cdef Heads heads
    cdef Workspace* ws  # the heads', as are the next three
    cdef Block* block
    cdef char* outputs
    cdef char* deltas
    cdef char* states  # [panel]
    cdef bint reverse  # the order in which the last pass took the panels

    # The direct connections: see simd/direct.h
    cdef Block* linked  # their inputs: the block itself or, with residuals, a selection from it
    cdef Block selection
    cdef char* direct_sums  # [row, output of one panel]: their share of the outputs, or the deltas
    cdef int n_listed  # the inputs that are in its by_row
    cdef int n_fed  # the inputs that have passed between direct_sums and its panel

    cdef bint begin_next(self, bint load) noexcept nogil
    cdef void observe(self, int s) noexcept nogil
    cdef void observe_before(self, int end) noexcept nogil
    cdef void list_inputs(self, int first, int end) noexcept nogil
    cdef void start_outputs(self, Weights weights, int first, int end, char* out) noexcept nogil
    cdef void forward(self, int first, int end) noexcept nogil
    cdef void skip_to(self, int output) noexcept nogil
    cdef uint32_t escaped(self) noexcept nogil
    cdef void clear_direct(self, const Panel* panel) noexcept nogil
    cdef void feed(self, const Panel* panel, int end, bint backward) noexcept nogil


cdef inline char* state_of(Trunk trunk, int panel) noexcept nogil:
    return trunk.states + <Py_ssize_t>panel * trunk.kernels.state_bytes


cdef inline Py_ssize_t output_at(Trunk trunk, Py_ssize_t output) noexcept nogil:
    """The byte offset of one output in `outputs` or `deltas`"""
    return output * BLOCK * trunk.itemsize
