"""The Fisher matrix: its exact product with a vector, and the pieces of its approximations."""

cimport cython
from cpython.ref cimport PyObject
from cython cimport floating
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from nade._core.backward cimport add_block, backward
from nade._core.dispatch cimport BLOCK, Block, Panel, flush_subnormals, restore_subnormals
from nade._core.forward cimport forward_in_range
from nade._core.heads cimport Heads, check_row_weights
from nade._core.reals cimport read, write
from nade._core.shares cimport Scratch, Summation, borrow, seek
from nade._core.sites cimport Head, Site
from nade._core.team cimport Team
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


@cython.final
cdef class FisherProduct(Summation):
    """Sums F(row) tangent. What a mixture head draws depends on the row's number alone, counted
    from ``first_row``, so F is one fixed matrix."""

    cdef Weights tangent
    cdef uint64_t first_row

    def __cinit__(self, Weights weights not None, Weights tangent not None, uint64_t first_row):
        check_alike(weights, tangent)
        self.tangent, self.first_row = tangent, first_row

    cdef void add_rows(self, Trunk trunk, const double* weight, Gradient total) noexcept nogil:
        cdef uint64_t[BLOCK] streams
        cdef const Site* site
        cdef Py_ssize_t s
        forward_with_tangent(trunk, self.tangent)
        if trunk.escaped():
            trunk.block.additive = True
            forward_with_tangent(trunk, self.tangent)
        trunk.heads.first_stream, trunk.heads.stream_step = self.first_row, 1
        trunk.heads.start_streams(0, streams)
        for s in range(trunk.sites.n_sites):
            site = &trunk.sites.at[s]
            (<Head>site.head).apply_fisher(trunk.ws, site, weight, streams)
        backward(trunk, total)


cdef int check_alike(Weights weights, Weights other) except -1:
    if (
        other.sites is not weights.sites or other.residuals is not weights.residuals
        or other.kernels != weights.kernels
        or (other.n_hidden, other.direct) != (weights.n_hidden, weights.direct)
    ):
        raise ValueError("the weights do not match")
    return 0


# Some blocks of rows, each with a trunk of either network
cdef struct Comparison:
    PyObject** trunks
    Py_ssize_t first, n_rows
    double* out


cdef void forward_task(void* context, int task, int member) noexcept nogil:
    cdef const Comparison* job = <Comparison*>context
    seek(<Trunk>job.trunks[task], job.first + task // 2 * BLOCK, job.n_rows)
    (<Trunk>job.trunks[task]).begin_next(True)
    forward_in_range(<Trunk>job.trunks[task])


cdef void compare(Trunk trunk, Trunk moved, double* out) noexcept nogil:
    cdef double[BLOCK] total
    cdef const Site* site
    cdef Py_ssize_t s
    memset(total, 0, sizeof(total))
    for s in range(trunk.sites.n_sites):
        site = &trunk.sites.at[s]
        (<Head>site.head).add_divergence(trunk.ws, moved.ws, site, total)
    memcpy(out + trunk.heads.first, total, trunk.block.n_rows * sizeof(double))


cdef void compare_task(void* context, int task, int member) noexcept nogil:
    cdef const Comparison* job = <Comparison*>context
    compare(<Trunk>job.trunks[2 * task], <Trunk>job.trunks[2 * task + 1], job.out)


def divergences(
    Weights weights not None, Weights other not None, rows, double[::1] out not None,
    Team team not None,
):
    """out[n] = the sum over sites of the symmetric KL divergence between two networks'
    conditionals, given the earlier variables of row n"""
    check_alike(weights, other)
    cdef Py_ssize_t n_rows = out.shape[0], n_blocks
    cdef Py_ssize_t most = min(team.n_members, n_rows // BLOCK + 1)
    cdef Scratch scratch = borrow(team, weights, False)
    for k in range(2 * most):
        scratch.bind(k, other if k % 2 else weights, rows)
    check_row_weights((<Trunk>scratch.trunks[0]).heads, out)
    cdef double* first = &out[0] if n_rows else NULL
    cdef Comparison job = Comparison(scratch.trunks, 0, n_rows, first)
    with nogil:
        while job.first < n_rows:
            n_blocks = min(most, (n_rows - job.first + BLOCK - 1) // BLOCK)
            team.run(forward_task, &job, 2 * n_blocks)
            team.run(compare_task, &job, n_blocks)
            job.first += n_blocks * BLOCK
    scratch.give_back(team)


@cython.final
cdef class LayerStatistics(Summation):
    """Writes each row's inputs x, and s = its weight times the heads' Fisher diagonal, in the
    weights' precision. Sums the diagonal Gradient for that s."""

    cdef unsigned char[:, ::1] inputs, curvatures

    def __cinit__(self, Weights weights not None, inputs, curvatures):
        self.diagonal = True
        self.inputs, self.curvatures = inputs.view("uint8"), curvatures.view("uint8")
        if (
            self.inputs.shape[1] != weights.sites.n_inputs * weights.itemsize
            or self.curvatures.shape[1] != weights.sites.n_outputs * weights.itemsize
        ):
            raise ValueError("inputs or curvatures does not match the weights")

    def write(self, rows, *arguments):
        if not self.inputs.shape[0] == self.curvatures.shape[0] == len(rows):
            raise ValueError("inputs or curvatures does not match the rows")
        Summation.write(self, rows, *arguments)

    cdef void add_rows(self, Trunk trunk, const double* weight, Gradient total) noexcept nogil:
        cdef const Block* block = trunk.block
        cdef const Site* site
        cdef void* out
        cdef Py_ssize_t r, i
        cdef int size = trunk.itemsize
        forward_in_range(trunk)
        for i in range(trunk.sites.n_sites):
            site = &trunk.sites.at[i]
            (<Head>site.head).fisher_diagonal(trunk.ws, site, weight)
        for r in range(block.n_rows):
            out = &self.inputs[trunk.heads.first + r, 0]
            for i in range(trunk.sites.n_inputs):
                write(out, i, size, block.inputs[i * BLOCK + r] if block.active[i] >> r & 1 else 0)
            out = &self.curvatures[trunk.heads.first + r, 0]
            for i in range(trunk.sites.n_outputs):
                write(out, i, size, read(trunk.deltas, i * BLOCK + r, size))
        backward(trunk, total)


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
    cdef int band
    heads.block_rows = 1
    with nogil:
        mode = flush_subnormals()
        while trunk.begin_next(True):
            gradient.clear()
            add_block(trunk, only_first, gradient)
            for band in range(gradient.n_bands):
                gradient.add_band(band, <char*>&out[heads.first, 0], sizeof(floating), False)
        restore_subnormals(mode)
