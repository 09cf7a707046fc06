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
from nade._core.trunk cimport Trunk, output_at, state_of
from nade._core.weights cimport Weights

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
    cdef int p
    cdef Py_ssize_t at = output_at(stem, site.first_output)
    cdef Py_ssize_t later = output_at(stem, site.end_output)
    cdef Py_ssize_t n_later = stem.sites.n_outputs - site.end_output
    cdef const char* v = NULL
    for p in range(stem.weights.n_panels):
        memcpy(state_of(branch, p), state_of(stem, p), stem.tiles.gradient_at)
    memcpy(branch.outputs + at, stem.outputs + at, later - at)
    if stem.weights.direct:
        v = stem.weights.v + stem.sites.direct_at[site.first_input] * stem.itemsize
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
    heads.sheet.ones[site.column] ^= heads.sheet.live
    heads.set_inputs(site)


cdef void add_scores(Heads heads, int first, int end, double* total) noexcept nogil:
    cdef double[BLOCK] term
    cdef int r, s
    for s in range(first, end):
        heads.score(&heads.sites.at[s], term)
        for r in range(BLOCK):
            total[r] += term[r]


cdef bint score_block(Trunk trunk, Trunk branch, double* out) noexcept nogil:
    """Returns False if a walk left the range of the multiplicative state."""
    cdef const Site* site
    cdef double[BLOCK] before, total
    cdef Py_ssize_t r, s, n_sites = trunk.sites.n_sites
    branch.reverse = False  # it never walks from 0, and each block must round alike
    trunk.start_outputs(trunk.weights, 0, n_sites, trunk.outputs)
    for r in range(BLOCK):
        before[r] = 0
    for s in range(n_sites):
        site = &trunk.sites.at[s]
        trunk.walk(s, s + 1)
        flip(branch.heads, site)
        fork(trunk, branch, site, branch.sheet.ones[site.column])
        branch.walk(s + 1, n_sites)
        memcpy(total, before, sizeof(total))
        add_scores(branch.heads, s, n_sites, total)
        flip(branch.heads, site)
        if branch.escaped():
            return False
        for r in range(trunk.block.n_rows):
            out[r * n_sites + site.column] = total[r]
        add_scores(trunk.heads, s, s + 1, before)
    return True


def score_flips(Weights weights not None, rows, double[:, ::1] out not None):
    """out[n, j] = log p of row n with bit j flipped"""
    if not weights.sites.all_bernoulli:
        raise ValueError("only bits can be flipped")
    cdef Trunk stem = Trunk(weights, rows), branch = Trunk(weights, rows)
    if (out.shape[0], out.shape[1]) != (stem.heads.n_rows, weights.sites.n_sites):
        raise ValueError("out does not match the rows")
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while stem.begin_next(True) and branch.begin_next(True):
            if not score_block(stem, branch, &out[stem.heads.first, 0]):
                stem.block.additive = branch.block.additive = True
                score_block(stem, branch, &out[stem.heads.first, 0])
        restore_subnormals(mode)
