"""The Fisher matrix: its exact product with a vector, and the pieces of its approximations."""

from cython cimport floating
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from nade._core.backward cimport add_block, backward
from nade._core.dispatch cimport BLOCK, Block, Panel, flush_subnormals, restore_subnormals
from nade._core.forward cimport forward_in_range
from nade._core.heads cimport Heads, check_row_weights
from nade._core.reals cimport read
from nade._core.sites cimport Head, Site
from nade._core.trunk cimport Trunk, state_of
from nade._core.weights cimport Gradient, Weights


cdef void forward_with_tangent(Trunk trunk, Weights tangent) noexcept nogil:
    """The forward pass, which also leaves J tangent = db + dV x + dU h + U dh in the deltas"""
    cdef int p
    trunk.list_inputs(0, trunk.sites.n_outputs)
    trunk.start_outputs(trunk.weights, 0, trunk.sites.n_outputs, trunk.outputs)
    trunk.start_outputs(tangent, 0, trunk.sites.n_outputs, trunk.deltas)
    for p in range(trunk.weights.n_panels):
        trunk.kernels.forward_tangent(
            trunk.block, &trunk.weights.panels[p], &tangent.panels[p], state_of(trunk, p),
            trunk.outputs, trunk.deltas,
        )


def fisher_product(
    Weights weights not None, Weights tangent not None, rows,
    const double[::1] row_weights not None, uint64_t first_row,
):
    """The Gradient sum_n row_weights[n] F(rows[n]) tangent

    What a mixture head draws depends on the row's number alone, so F is one fixed matrix.
    """
    cdef Trunk trunk = Trunk(weights, rows)
    cdef Heads heads = trunk.heads
    check_row_weights(heads, row_weights)
    if (
        tangent.sites is not weights.sites or tangent.kernels != weights.kernels
        or (tangent.n_hidden, tangent.direct) != (weights.n_hidden, weights.direct)
    ):
        raise ValueError("the tangent does not match the weights")
    cdef Gradient total = Gradient(weights)
    cdef double[BLOCK] weight
    cdef uint64_t[BLOCK] streams
    cdef const Site* site
    cdef Py_ssize_t s
    cdef uint64_t mode
    heads.number_rows(first_row)
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            forward_with_tangent(trunk, tangent)
            if trunk.escaped():
                trunk.block.additive = True
                forward_with_tangent(trunk, tangent)
            heads.block_weights(&row_weights[0], weight)
            heads.start_streams(0, streams)
            for s in range(trunk.sites.n_sites):
                site = &trunk.sites.at[s]
                (<Head>site.head).apply_fisher(trunk.ws, site, weight, streams)
            backward(trunk, total)
        restore_subnormals(mode)
    return total


def divergences(Weights weights not None, Weights other not None, rows, double[::1] out not None):
    """out[n] = the sum over sites of the symmetric KL divergence between two networks'
    conditionals, given the earlier variables of row n"""
    if other.sites is not weights.sites or other.kernels != weights.kernels:
        raise ValueError("the weights do not match")
    cdef Trunk trunk = Trunk(weights, rows), moved = Trunk(other, rows)
    cdef Heads heads = trunk.heads
    cdef const Site* site
    check_row_weights(heads, out)
    cdef double[BLOCK] total
    cdef Py_ssize_t s
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True) and moved.begin_next(True):
            forward_in_range(trunk)
            forward_in_range(moved)
            memset(total, 0, sizeof(total))
            for s in range(weights.sites.n_sites):
                site = &trunk.sites.at[s]
                (<Head>site.head).add_divergence(trunk.ws, moved.ws, site, total)
            memcpy(&out[heads.first], total, trunk.block.n_rows * sizeof(double))
        restore_subnormals(mode)


def layer_statistics(
    Weights weights not None, rows, const double[::1] row_weights not None,
    floating[:, ::1] inputs not None, floating[:, ::1] curvatures not None,
):
    """Write each row's inputs x, and s = its weight times the heads' Fisher diagonal.

    Returns the diagonal Gradient for that s.
    """
    cdef Trunk trunk = Trunk(weights, rows)
    cdef Heads heads = trunk.heads
    check_row_weights(heads, row_weights)
    if (
        (inputs.shape[0], inputs.shape[1]) != (heads.n_rows, trunk.sites.n_inputs)
        or (curvatures.shape[0], curvatures.shape[1]) != (heads.n_rows, trunk.sites.n_outputs)
    ):
        raise ValueError("inputs or curvatures does not match the rows")
    cdef Gradient total = Gradient(weights, diagonal=True)
    cdef double[BLOCK] weight
    cdef const Block* block = trunk.block
    cdef const Site* site
    cdef Py_ssize_t r, row, i
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            forward_in_range(trunk)
            heads.block_weights(&row_weights[0], weight)
            for i in range(trunk.sites.n_sites):
                site = &trunk.sites.at[i]
                (<Head>site.head).fisher_diagonal(trunk.ws, site, weight)
            for r in range(trunk.block.n_rows):
                row = heads.first + r
                for i in range(trunk.sites.n_inputs):
                    inputs[row, i] = (block.active[i] >> r & 1) * block.inputs[i * BLOCK + r]
                for i in range(trunk.sites.n_outputs):
                    curvatures[row, i] = read(trunk.deltas, i * BLOCK + r, trunk.itemsize)
            backward(trunk, total)
        restore_subnormals(mode)
    return total


cdef Py_ssize_t copy_hidden(
    Trunk trunk, const int64_t* keys, Py_ssize_t n_keys, int64_t first_key, char* out
) noexcept nogil:
    """Run one block forward, copy h for those of the keys that fall in it, and count them."""
    cdef const Panel* panel
    cdef char* state
    cdef Py_ssize_t p, i = 0, row_bytes = trunk.kernels.units * trunk.itemsize
    cdef int reached, end
    trunk.list_inputs(0, trunk.sites.n_outputs)
    for p in range(trunk.weights.n_panels):
        panel, state, i, reached = &trunk.weights.panels[p], state_of(trunk, p), 0, 0
        while i < n_keys and keys[i] - first_key < trunk.sites.n_outputs * BLOCK:
            end = max(0, keys[i] - first_key) // BLOCK + 1
            trunk.kernels.forward(trunk.block, panel, state, reached, end, NULL)
            memcpy(
                out + (i * trunk.weights.n_hidden + panel.first_unit) * trunk.itemsize,
                state + trunk.kernels.hidden_at + (keys[i] & (BLOCK - 1)) * row_bytes,
                panel.n_units * trunk.itemsize,
            )
            i, reached = i + 1, end
    return i


def hidden_states(
    Weights weights not None, rows, const int64_t[::1] keys not None,
    floating[:, ::1] out not None,
):
    """Write the h that chosen outputs of chosen rows see.

    ``keys`` ascend, and are flat indices into (block, output, row within the block).
    """
    cdef Trunk trunk = Trunk(weights, rows)
    cdef Heads heads = trunk.heads
    if (
        (out.shape[0], out.shape[1]) != (keys.shape[0], weights.n_hidden)
        or <int>sizeof(floating) != weights.itemsize
    ):
        raise ValueError("out does not match the keys and the weights")
    cdef Py_ssize_t count, done = 0, n_keys = keys.shape[0] if weights.n_hidden else 0
    cdef int64_t first_key
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        while done < n_keys and trunk.begin_next(True):
            first_key = heads.first * trunk.sites.n_outputs
            count = copy_hidden(trunk, &keys[done], n_keys - done, first_key, <char*>&out[done, 0])
            if count and trunk.escaped():
                trunk.block.additive = True
                copy_hidden(trunk, &keys[done], n_keys - done, first_key, <char*>&out[done, 0])
            done += count
        restore_subnormals(mode)


def row_gradients(Weights weights not None, rows, floating[:, ::1] out not None):
    """Write the flat gradient of log p of each row."""
    cdef Trunk trunk = Trunk(weights, rows)
    cdef Heads heads = trunk.heads
    if (
        (out.shape[0], out.shape[1]) != (heads.n_rows, weights.n_parameters)
        or <int>sizeof(floating) != weights.itemsize
    ):
        raise ValueError("out does not match the rows and the weights")
    cdef Gradient gradient = Gradient(weights)
    cdef double[BLOCK] only_first
    memset(only_first, 0, sizeof(only_first))
    only_first[0] = 1
    cdef uint64_t mode
    heads.block_rows = 1
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            gradient.clear()
            add_block(trunk, only_first, gradient)
            memset(&out[heads.first, 0], 0, out.shape[1] * sizeof(floating))
            gradient.add_flat(<char*>&out[heads.first, 0], sizeof(floating))
        restore_subnormals(mode)
