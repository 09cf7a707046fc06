"""Ancestral sampling: the forward walk, with each value drawn as its site is reached."""

from libc.stdint cimport uint32_t, uint64_t

from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport Heads, Role
from nade._core.sites cimport Site
from nade._core.streams cimport stream_of
from nade._core.trunk cimport Trunk
from nade._core.weights cimport Weights


cdef void draw_block(
    Heads heads, Trunk trunk, uint64_t seed, uint64_t first_row, const unsigned char* roles,
    double* log_weight,
) noexcept nogil:
    cdef const Site* site
    cdef uint64_t[BLOCK] streams
    cdef int r, s
    for r in range(BLOCK):
        streams[r], log_weight[r] = stream_of(seed, first_row + heads.first + r), 0
    for s in range(trunk.sites.n_sites):
        site = &trunk.sites.at[s]
        trunk.start_outputs(trunk.weights, site.first_output, site.end_output, trunk.outputs)
        trunk.walk(site.first_output, site.end_output)
        heads.draw(site, streams, <Role>roles[site.column] if roles else Role.FREE, log_weight)


def sample(
    Weights weights not None, rows not None, uint64_t seed, uint64_t first_row,
    const unsigned char[::1] roles=None, double[::1] log_weights=None,
):
    """Fill ``rows`` with the draws numbered from ``first_row`` on.

    ``roles`` gives each column a Role. ``log_weights`` then receives the log-probability of the
    conditions that they put on each row, each given the cells before it.
    """
    cdef Heads heads = Heads(weights, rows)
    cdef Trunk trunk = heads.trunk
    cdef bint conditional = roles is not None
    if not rows.flags.writeable or conditional and (
        len(roles) != rows.shape[1] or len(log_weights) != heads.n_rows
    ):
        raise ValueError("rows must be writeable, and match roles and log_weights")
    cdef const unsigned char* role_list = &roles[0] if conditional else NULL
    cdef double[BLOCK] log_weight
    cdef uint32_t unfinished
    cdef uint64_t mode
    cdef int r
    with nogil:
        mode = flush_subnormals()
        while heads.load_next() if conditional else heads.begin_next():
            unfinished = trunk.live
            # A row that escapes replays its stream. Fresh numbers would bias the sample against it.
            while unfinished:
                draw_block(heads, trunk, seed, first_row, role_list, log_weight)
                heads.store(unfinished)
                for r in range(trunk.block.n_rows if conditional else 0):
                    if unfinished >> r & 1:
                        log_weights[heads.first + r] = log_weight[r]
                unfinished = trunk.escaped()
                trunk.block.additive = True
        restore_subnormals(mode)
