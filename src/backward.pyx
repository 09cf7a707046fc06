"""The backward pass: from the gradients at the outputs to those at the weights."""

from cython cimport floating
from libc.stdint cimport uint64_t

from nade._core.dispatch cimport BLOCK, Panel, flush_subnormals, restore_subnormals
from nade._core.forward cimport walk_in_range
from nade._core.trunk cimport state_of
from nade._core.weights cimport Weights


cdef void add_linear_gradient(
    Trunk trunk, const floating* deltas, Gradient gradient
) noexcept nogil:
    """db += deltas.sum(axis=1), dV += x deltas"""
    cdef floating* db = <floating*>gradient.b
    cdef floating* lateral = <floating*>trunk.lateral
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
        trunk.clear_lateral(panel)
        for r in range(n_rows):
            for o in range(panel.n_units):
                lateral[r * panel.width + o] = deltas[(panel.first_unit + o) * BLOCK + r]
        trunk.feed(panel, panel.first_unit + panel.n_units, True)


cdef void walk_back(Trunk trunk, Gradient gradient) noexcept nogil:
    """After a forward walk, add the gradient of sum(deltas * outputs)."""
    cdef int p
    for p in range(trunk.weights.n_panels - 1, -1, -1):
        trunk.tiles.walk_back(
            &trunk.block, &trunk.weights.panels[p], state_of(trunk, p), trunk.deltas,
            &gradient.panels[p],
        )
    if trunk.itemsize == 4:
        add_linear_gradient(trunk, <float*>trunk.deltas, gradient)
    else:
        add_linear_gradient(trunk, <double*>trunk.deltas, gradient)


cdef int check_row_weights(Heads heads, const double[::1] row_weights) except -1:
    if row_weights.shape[0] != heads.n_rows:
        raise ValueError("there must be one weight for each row")
    return 0


cdef void weights_of_block(Trunk trunk, const double* row_weights, double* out) noexcept nogil:
    """The heads work on whole blocks of rows. A weight of 0 silences the spare ones."""
    cdef int r
    for r in range(BLOCK):
        out[r] = row_weights[r] if r < trunk.block.n_rows else 0


cdef void add_block(Heads heads, const double* row_weights, Gradient gradient) noexcept nogil:
    cdef double[BLOCK] weight
    cdef int s
    walk_in_range(heads.trunk)
    weights_of_block(heads.trunk, row_weights, weight)
    for s in range(heads.trunk.sites.n_sites):
        heads.differentiate(&heads.trunk.sites.at[s], weight)
    walk_back(heads.trunk, gradient)


def gradient(Weights weights not None, rows, const double[::1] row_weights not None):
    """The Gradient of sum(row_weights * log p(rows))"""
    cdef Heads heads = Heads(weights, rows)
    check_row_weights(heads, row_weights)
    cdef Gradient total = Gradient(weights)
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while heads.load_next():
            add_block(heads, &row_weights[heads.first], total)
        restore_subnormals(mode)
    return total
