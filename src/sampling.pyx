"""Ancestral sampling: the forward walk, with each value drawn as its site is reached."""

from libc.stdint cimport uint32_t, uint64_t

from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport Heads
from nade._core.sites cimport Site
from nade._core.streams cimport stream_of
from nade._core.trunk cimport Trunk, advance, project, start_state, state_of
from nade._core.weights cimport Panel, Weights


cdef void draw_block(Heads heads, Trunk trunk, uint64_t seed, uint64_t first_row) noexcept nogil:
    cdef const Panel* panels = trunk.weights.panels
    cdef const Site* site
    cdef uint64_t[BLOCK] streams
    cdef int r, p, s, n_panels = trunk.weights.n_panels
    for r in range(BLOCK):
        streams[r] = stream_of(seed, first_row + r)
    trunk.clear_lateral()
    for p in range(n_panels):
        start_state(trunk, &panels[p], state_of(trunk, p))
    for s in range(trunk.sites.n_sites):
        site = &trunk.sites.at[s]
        trunk.start_outputs(trunk.weights, site.first_output, site.end_output, trunk.outputs)
        for p in range(n_panels):
            project(
                trunk, &panels[p], state_of(trunk, p) + trunk.tiles.hidden_at, site, trunk.outputs
            )
        heads.draw(site, streams)
        trunk.feed_lateral(trunk.weights, site)
        # In reverse, to start on the panel that is still in L1 and end on the one needed next.
        for p in range(n_panels - 1, -1, -1):
            advance(trunk, &panels[p], state_of(trunk, p), site)


def sample(
    Weights weights not None, unsigned char[:, ::1] out not None, uint64_t seed, uint64_t first_row
):
    """Fill ``out`` with the draws numbered from ``first_row`` on."""
    cdef Heads heads = Heads(weights, out)
    cdef Trunk trunk = heads.trunk
    cdef uint32_t escaped
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while heads.begin_next():
            draw_block(heads, trunk, seed, first_row + heads.first)
            heads.store(trunk.live, &out[heads.first, 0])
            # A row's stream is replayed, not continued: fresh numbers would bias the sample
            # against the rows that escape.
            escaped = trunk.escaped()
            if escaped:
                trunk.additive = True
                draw_block(heads, trunk, seed, first_row + heads.first)
                heads.store(escaped, &out[heads.first, 0])
        restore_subnormals(mode)
