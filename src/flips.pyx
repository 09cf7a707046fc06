"""The scores of all single-flip neighbours of each row: the cost of a local energy.

A flip leaves the sites before it alone, so its walk branches off the row's own, and it moves the
direct connections' sums by one row of V.
"""

from cython cimport floating
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport Heads
from nade._core.sites cimport Site
from nade._core.trunk cimport Trunk, advance, direct_at, output_at, project, start_state, state_of
from nade._core.weights cimport Panel, Weights

ROWS_AT_ONCE = BLOCK


cdef void shift_outputs(
    const floating* linear, const floating* v, uint32_t ones, Py_ssize_t n_outputs, floating* out
) noexcept nogil:
    """out = linear + outer(v, the change of the input), for a bit that has flipped to `ones`"""
    cdef floating[BLOCK] change
    cdef floating weight
    cdef Py_ssize_t o, r
    for r in range(BLOCK):
        change[r] = 1 if ones >> r & 1 else -1
    for o in range(n_outputs):
        weight = v[o] if v else 0
        for r in range(BLOCK):
            out[o * BLOCK + r] = linear[o * BLOCK + r] + weight * change[r]


cdef void fork(Trunk stem, Trunk branch, const Site* site, uint32_t ones) noexcept nogil:
    """Give the branch the stem's state and output at this site, and b + V x at the later ones."""
    cdef Py_ssize_t r, at = output_at(stem, site.first_output)
    cdef Py_ssize_t later = output_at(stem, site.end_output), row_bytes = stem.tiles.row_bytes
    cdef Py_ssize_t n_later = stem.sites.n_outputs - site.end_output
    cdef char* v = NULL
    # A multiplicative forward walk reads nothing from the tangent on.
    cdef Py_ssize_t used = row_bytes if stem.additive else stem.tiles.tangent_at
    for r in range(stem.weights.n_panels * BLOCK):
        memcpy(branch.states + r * row_bytes, stem.states + r * row_bytes, used)
    memcpy(branch.outputs + at, stem.outputs + at, later - at)
    if stem.weights.direct:
        v = stem.weights.v + direct_at(stem, site, site.first_input)
    if stem.itemsize == 4:
        shift_outputs(
            <float*>(stem.outputs + later), <float*>v, ones, n_later,
            <float*>(branch.outputs + later),
        )
    else:
        shift_outputs(
            <double*>(stem.outputs + later), <double*>v, ones, n_later,
            <double*>(branch.outputs + later),
        )


cdef void flip(Heads heads, const Site* site) noexcept nogil:
    heads.ones[site.column] ^= heads.trunk.live
    heads.set_inputs(site)


cdef void add_scores(Heads heads, int first, int end, double* total) noexcept nogil:
    cdef double[BLOCK] term
    cdef int r, s
    for s in range(first, end):
        heads.score(&heads.trunk.sites.at[s], term)
        for r in range(BLOCK):
            total[r] += term[r]


cdef void walk_from(Trunk trunk, int first) noexcept nogil:
    """The rest of a walk whose output at site `first` is already known"""
    cdef const Site* sites = trunk.sites.at
    cdef const Panel* panel
    cdef char* state
    cdef int p, s
    for p in range(trunk.weights.n_panels):
        panel, state = &trunk.weights.panels[p], state_of(trunk, p)
        for s in range(first + 1, trunk.sites.n_sites):
            advance(trunk, panel, state, &sites[s - 1])
            project(trunk, panel, state + trunk.tiles.hidden_at, &sites[s], trunk.outputs)


cdef bint score_block(Heads stem, Trunk trunk, Heads branch, double* out) noexcept nogil:
    """Returns False if a walk left the range of the multiplicative state."""
    cdef const Panel* panels = trunk.weights.panels
    cdef const Site* site
    cdef double[BLOCK] before, total
    cdef Py_ssize_t p, r, s, n_sites = trunk.sites.n_sites
    trunk.start_all_outputs(trunk.weights, trunk.outputs)
    for p in range(trunk.weights.n_panels):
        start_state(trunk, &panels[p], state_of(trunk, p))
    for r in range(BLOCK):
        before[r] = 0
    for s in range(n_sites):
        site = &trunk.sites.at[s]
        for p in range(trunk.weights.n_panels):
            project(
                trunk, &panels[p], state_of(trunk, p) + trunk.tiles.hidden_at, site, trunk.outputs
            )
        flip(branch, site)
        fork(trunk, branch.trunk, site, branch.ones[site.column])
        walk_from(branch.trunk, s)
        memcpy(total, before, sizeof(total))
        add_scores(branch, s, n_sites, total)
        flip(branch, site)
        if branch.trunk.escaped():
            return False
        for r in range(trunk.n_rows):
            out[r * n_sites + site.column] = total[r]
        add_scores(stem, s, s + 1, before)
        for p in range(trunk.weights.n_panels):
            advance(trunk, &panels[p], state_of(trunk, p), site)
    return True


def score_flips(Weights weights not None, rows, double[:, ::1] out not None):
    """out[n, j] = log p of row n with bit j flipped"""
    if not weights.sites.all_bernoulli:
        raise ValueError("only bits can be flipped")
    cdef Heads stem = Heads(weights, rows), branch = Heads(weights, rows)
    if (out.shape[0], out.shape[1]) != (stem.n_rows, weights.sites.n_sites):
        raise ValueError("out does not match the rows")
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while stem.load_next() and branch.load_next():
            if not score_block(stem, stem.trunk, branch, &out[stem.first, 0]):
                stem.trunk.additive = branch.trunk.additive = True
                score_block(stem, stem.trunk, branch, &out[stem.first, 0])
        restore_subnormals(mode)
