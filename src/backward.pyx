"""The backward pass. It undoes the forward walk site by site, so no hidden state is stored."""

from cython cimport floating
from libc.stdint cimport uint64_t

from nade._core.blas cimport axpy
from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.forward cimport walk_in_range
from nade._core.sites cimport Site
from nade._core.trunk cimport direct_at, lateral_of, list_rows, output_at, state_of
from nade._core.weights cimport Panel, Weights


cdef inline void undo_input(
    Trunk trunk, const Panel* panel, char* state, Py_ssize_t j, const Panel* sums
) noexcept nogil:
    cdef Py_ssize_t at = j * panel.row_bytes
    (trunk.tiles.unadd if trunk.additive else trunk.tiles.unmultiply)(
        state, panel.width, trunk.active[j], (panel.w if trunk.additive else panel.factors) + at,
        trunk.inputs + j * BLOCK, sums.w + at, sums.u_squares != NULL,
    )


cdef inline void undo_output(
    Trunk trunk, const Panel* panel, char* state, Py_ssize_t o, const Panel* sums
) noexcept nogil:
    cdef Py_ssize_t at = o * panel.row_bytes
    cdef const char* deltas = trunk.deltas + output_at(trunk, o)
    if sums.u_squares:
        trunk.tiles.spread_squares(
            state, panel.width, trunk.n_rows, panel.u + at, deltas, sums.u + at,
            sums.u_squares + at,
        )
    else:
        trunk.tiles.spread(state, panel.width, trunk.n_rows, panel.u + at, deltas, sums.u + at)


cdef void walk_panel_back(Trunk trunk, int p, const Panel* sums) noexcept nogil:
    cdef const Panel* panel = &trunk.weights.panels[p]
    cdef char* state = state_of(trunk, p)
    cdef const Site* site
    cdef Py_ssize_t s, j, o
    trunk.tiles.clear(state, panel.width, trunk.n_rows)
    # dW[:, j] sums over the sites after j, hence the direction.
    for s in range(trunk.sites.n_sites - 1, -1, -1):
        site = &trunk.sites.at[s]
        for j in range(site.end_input - 1, site.first_input - 1, -1):
            undo_input(trunk, panel, state, j, sums)
        for o in range(site.first_output, site.end_output):
            undo_output(trunk, panel, state, o, sums)
    undo_input(trunk, panel, state, 0, sums)


cdef void add_bias_gradient(
    Trunk trunk, const floating* deltas, floating* db, bint direct
) noexcept nogil:
    """db += deltas.sum(axis=1), and lateral = deltas.T for the direct connections"""
    cdef Py_ssize_t o, r, n_outputs = trunk.sites.n_outputs
    cdef int n_rows = trunk.n_rows
    cdef floating* lateral = <floating*>trunk.lateral
    cdef floating total
    for o in range(n_outputs):
        total = 0
        for r in range(n_rows):
            total += deltas[o * BLOCK + r]
        db[o] += total
    for r in range(n_rows if direct else 0):
        for o in range(n_outputs):
            lateral[r * n_outputs + o] = deltas[o * BLOCK + r]


cdef void add_direct_gradient(Trunk trunk, const Site* site, char* dv) noexcept nogil:
    """dV[:, j] += x_j deltas, for the site's inputs"""
    cdef unsigned char[BLOCK] rows
    cdef Py_ssize_t j, i
    for j in range(site.first_input, site.end_input):
        for i in range(list_rows(trunk.active[j], rows)):
            axpy(
                trunk.itemsize, trunk.sites.n_outputs - site.end_output,
                trunk.inputs[j * BLOCK + rows[i]], lateral_of(trunk, rows[i], site.end_output),
                dv + direct_at(trunk, site, j),
            )


cdef void walk_back(Trunk trunk, Gradient gradient) noexcept nogil:
    """After a forward walk, add the gradient of sum(deltas * outputs)."""
    cdef int p, s
    for p in range(trunk.weights.n_panels - 1, -1, -1):
        walk_panel_back(trunk, p, &gradient.panels[p])
    if trunk.itemsize == 4:
        add_bias_gradient(trunk, <float*>trunk.deltas, <float*>gradient.b, gradient.direct)
    else:
        add_bias_gradient(trunk, <double*>trunk.deltas, <double*>gradient.b, gradient.direct)
    for s in range(trunk.sites.n_sites if gradient.direct else 0):
        add_direct_gradient(trunk, &trunk.sites.at[s], gradient.v)


cdef int check_row_weights(Heads heads, const double[::1] row_weights) except -1:
    if row_weights.shape[0] != heads.n_rows:
        raise ValueError("there must be one weight for each row")
    return 0


cdef void weights_of_block(Trunk trunk, const double* row_weights, double* out) noexcept nogil:
    """The tiles work on whole groups of rows. A weight of 0 silences the spare ones."""
    cdef int r
    for r in range(BLOCK):
        out[r] = row_weights[r] if r < trunk.n_rows else 0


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
