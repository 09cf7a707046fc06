"""The forward pass: the outputs of every site, and the scores that follow from them."""

from libc.stdint cimport uint32_t, uint64_t

from nade._core.dispatch cimport BLOCK, flush_subnormals, restore_subnormals
from nade._core.heads cimport Heads
from nade._core.nodes cimport NodeTable
from nade._core.sites cimport Site
from nade._core.weights cimport Weights


cdef void forward(Trunk trunk) noexcept nogil:
    """Fill the trunk's outputs from its inputs."""
    trunk.start_outputs(trunk.weights, 0, trunk.sites.n_outputs, trunk.outputs)
    trunk.forward(0, trunk.sites.n_outputs)


cdef void forward_in_range(Trunk trunk) noexcept nogil:
    """Walk, with the whole block in additive state if any of its rows needs that."""
    forward(trunk)
    if trunk.escaped():
        trunk.block.additive = True
        forward(trunk)


cdef void write_scores(Heads heads, uint32_t rows, double* out, bint by_column) noexcept nogil:
    cdef double[BLOCK] log_p
    cdef Py_ssize_t r, s, width = heads.sites.n_sites if by_column else 1
    cdef const Site* site
    for s in range(width):
        site = &heads.sites.at[s]
        if by_column:
            heads.score(site, log_p)
        else:
            heads.score_rows(log_p)
        for r in range(BLOCK):
            if rows >> r & 1:
                out[r * width + (site.column if by_column else 0)] = log_p[r]


def score(Weights weights not None, rows, double[:, ::1] out not None):
    """Write log p of each row to ``out``: one term for each column, or their sum if it has one."""
    cdef Trunk trunk = Trunk(weights, rows)
    cdef Heads heads = trunk.heads
    cdef bint by_column = out.shape[1] != 1
    if out.shape[0] != heads.n_rows or (by_column and out.shape[1] != weights.sites.n_sites):
        raise ValueError("out does not match the rows")
    cdef uint32_t escaped
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            forward(trunk)
            write_scores(heads, trunk.ws.live, &out[heads.first, 0], by_column)
            # Only the rows that need it take the other path's rounding, so that no row's
            # score depends on its neighbours.
            escaped = trunk.escaped()
            if escaped:
                trunk.block.additive = True
                forward(trunk)
                write_scores(heads, escaped, &out[heads.first, 0], by_column)
        restore_subnormals(mode)


def nodes(Weights weights not None, rows, rule):
    """Of the last site of each row"""
    cdef Trunk trunk = Trunk(weights, rows)
    cdef NodeTable table = NodeTable(trunk.heads, weights.sites.n_sites - 1, rule)
    cdef uint32_t escaped
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            forward(trunk)
            table.write(trunk.ws.live)
            escaped = trunk.escaped()
            if escaped:
                trunk.block.additive = True
                forward(trunk)
                table.write(escaped)
        restore_subnormals(mode)
    return table.arrays()
