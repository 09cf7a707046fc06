# The Bernoulli head, for a whole block of rows at once. Bit r of `ones` is row r's value.

from libc.stdint cimport uint32_t, uint64_t

from nade._core.dispatch cimport BLOCK
from nade._core.reals cimport read
from nade._core.sites cimport Site
from nade._core.streams cimport uniform
from nade._core.trunk cimport Trunk, output_at


cdef inline const char* logits(Trunk trunk, const Site* site) noexcept nogil:
    return trunk.outputs + output_at(trunk, site.first_output)


cdef inline void set_input(Trunk trunk, const Site* site, uint32_t ones) noexcept nogil:
    cdef Py_ssize_t r, j = site.first_input
    if site.offset * (1 - site.offset) == 0:
        trunk.block.active[j] = ones ^ (trunk.live * (site.offset == 1))
    else:
        trunk.block.active[j] = trunk.live
        for r in range(BLOCK):
            trunk.block.inputs[j * BLOCK + r] = (ones >> r & 1) - site.offset


cdef inline void variance(Trunk trunk, const Site* site, double* out) noexcept nogil:
    """p (1 - p). Against 0s the residual is -p, and against 1s it is 1 - p: neither cancels."""
    cdef double[BLOCK] q
    cdef int r
    trunk.tiles.bernoulli_residual(logits(trunk, site), 0, out)
    trunk.tiles.bernoulli_residual(logits(trunk, site), ~0u, q)
    for r in range(BLOCK):
        out[r] *= -q[r]


cdef inline uint32_t draw(Trunk trunk, const Site* site, uint64_t* streams) noexcept nogil:
    """Tests u exp(-z) < 1 - u for u < p, so a 0 stays possible where p has rounded to 1."""
    cdef double[BLOCK] odds  # room for either precision
    cdef double u
    cdef uint32_t ones = 0
    cdef int r, itemsize = trunk.itemsize
    trunk.tiles.exponentiate(logits(trunk, site), BLOCK, -1, odds)
    for r in range(trunk.block.n_rows):
        u = uniform(&streams[r])
        ones |= <uint32_t>(u * read(odds, r, itemsize) < 1 - u) << r
    return ones
