"""The backward pass: from the gradients at the outputs to those at the weights."""

cimport cython
from cython cimport floating

from nade._core.dispatch cimport BLOCK, Panel
from nade._core.forward cimport forward_in_range
from nade._core.shares cimport Summation
from nade._core.sites cimport Head, Site
from nade._core.trunk cimport state_of
from nade._core.weights cimport Weights


cdef void add_linear_gradient(
    Trunk trunk, const floating* deltas, Gradient gradient
) noexcept nogil:
    """db += deltas.sum(axis=1), dV += x deltas"""
    cdef floating* db = <floating*>gradient.b
    cdef floating* direct_sums = <floating*>trunk.direct_sums
    cdef const Panel* panel
    cdef Py_ssize_t p, o, r, n_rows = trunk.block.n_rows
    cdef floating total
    for o in range(trunk.sites.n_outputs):
        total = 0
        for r in range(n_rows):
            total += deltas[o * BLOCK + r]
        db[o] += total
    for p in range(gradient.n_direct_panels):
        panel = &gradient.direct_panels[p]
        trunk.clear_direct(panel)
        for r in range(n_rows):
            for o in range(panel.n_units):
                direct_sums[r * panel.width + o] = deltas[(panel.first_unit + o) * BLOCK + r]
        trunk.feed(panel, panel.first_unit + panel.n_units, True)


cdef void backward(Trunk trunk, Gradient gradient) noexcept nogil:
    """After a forward pass, add the gradient of sum(deltas * outputs)."""
    cdef int p
    for p in range(trunk.weights.n_panels - 1, -1, -1):
        trunk.kernels.backward(
            trunk.block, &trunk.weights.panels[p], state_of(trunk, p), trunk.deltas,
            &gradient.panels[p],
        )
    if trunk.itemsize == 4:
        add_linear_gradient(trunk, <float*>trunk.deltas, gradient)
    else:
        add_linear_gradient(trunk, <double*>trunk.deltas, gradient)


cdef void add_block(Trunk trunk, const double* weight, Gradient gradient) noexcept nogil:
    cdef const Site* site
    cdef int s
    forward_in_range(trunk)
    for s in range(trunk.sites.n_sites):
        site = &trunk.sites.at[s]
        (<Head>site.head).differentiate(trunk.ws, site, weight)
    backward(trunk, gradient)


@cython.final
cdef class LogGradient(Summation):
    """Sums the gradient of log p. See Workspace for ``training``."""

    cdef bint training

    def __cinit__(self, Weights weights not None, bint training):
        self.training = training

    cdef void add_rows(self, Trunk trunk, const double* weight, Gradient total) noexcept nogil:
        trunk.ws.training = self.training
        add_block(trunk, weight, total)
