"""Ancestral sampling: the forward pass, with each value drawn as its site is reached."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.sites cimport Site
from nade._core.trunk cimport Trunk
from nade._core.weights cimport Weights


cdef void draw_block(Trunk trunk, int first_site, uint64_t seed, double* log_weight) noexcept nogil:
    cdef const Site* site
    cdef uint64_t[BLOCK] streams
    cdef int s
    trunk.heads.start_streams(seed, streams)
    memset(log_weight, 0, BLOCK * sizeof(double))
    if first_site:
        trunk.observe_before(first_site)
        trunk.skip_to(trunk.sites.at[first_site].first_output)
    for s in range(first_site, trunk.sites.n_sites):
        site = &trunk.sites.at[s]
        if trunk.residuals is not None:
            trunk.residuals.predict(trunk.regression, s, trunk.block.n_rows)
        trunk.start_outputs(trunk.weights, site.first_output, site.end_output, trunk.outputs)
        trunk.forward(site.first_output, site.end_output)
        trunk.heads.draw(site, streams, log_weight)
        if trunk.residuals is not None:
            trunk.observe(s)


def sample(
    Weights weights not None, rows not None, uint64_t seed, first_row, roles=None,
    limits=None, double[::1] log_weights=None, int first_site=0,
):
    """Fill ``rows`` with the draws numbered from ``first_row`` on, or if that is None, alike.

    ``roles`` gives each variable a Role. ``log_weights`` then receives the log-probability of the
    conditions that they put on each row, each given the variables before it. The variables before
    ``first_site`` are taken as known, and are left out of that.
    """
    cdef Trunk trunk = Trunk(weights, rows)
    cdef bint conditional = roles is not None
    if not rows.flags.writeable or conditional and len(log_weights) != len(rows):
        raise ValueError("rows must be writeable, and match log_weights")
    if not 0 <= first_site < (trunk.sites.n_sites if conditional else 1):
        raise ValueError("the first site is out of range")
    if conditional:
        trunk.heads.impose(roles, limits)
    trunk.heads.number_rows(first_row)
    cdef double[BLOCK] log_weight
    cdef uint32_t unfinished
    cdef uint64_t mode
    cdef int r
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(False):
            unfinished = trunk.ws.live
            # A row that escapes replays its stream. Fresh numbers would bias the sample against it.
            while unfinished:
                draw_block(trunk, first_site, seed, log_weight)
                trunk.heads.store(unfinished)
                for r in range(trunk.block.n_rows if conditional else 0):
                    if unfinished >> r & 1:
                        log_weights[trunk.heads.first + r] = log_weight[r]
                unfinished = trunk.escaped()
                trunk.block.additive = True
        restore_subnormals(mode)
