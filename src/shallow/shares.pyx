"""How a team shares a pass over rows: the scratch memory, and sums of gradients over chunks."""

cimport cython
from cython cimport floating

from nade._core.dispatch cimport BLOCK
from nade._core.heads cimport check_row_weights

cdef enum:
    MOST_CHUNKS = 16
    MOST_SUMMED = 1 << 23  # parameters in all the chunks' sums, if there are more than two


@cython.final
cdef class Scratch:
    """Two trunks for each member and a sum for each chunk, all made when first wanted. Fresh pages
    for them would cost a step a tenth of its time."""

    cdef int bind(self, Py_ssize_t index, Weights weights, rows) except -1:
        """Have this trunk take these rows through these weights."""
        while len(self.own_trunks) <= index:
            self.own_trunks.append(Trunk(weights, rows))
        cdef Trunk trunk = self.own_trunks[index]
        trunk.weights, trunk.ws.training, self.trunks[index] = weights, False, <PyObject*>trunk
        return trunk.heads.bind(rows)

    cdef int give_back(self, Team team) except -1:
        if team.kept is not None:
            team.kept[self.shape] = self
        return 0


cdef Scratch borrow(Team team, Weights weights, bint diagonal):
    shape = (
        weights.sites, weights.residuals, weights.n_hidden, weights.tied, weights.direct,
        <size_t>weights.kernels, diagonal,
    )
    cdef Scratch scratch = None if team.kept is None else team.kept.pop(shape, None)
    if scratch is None:
        scratch = Scratch.__new__(Scratch)
        scratch.shape, scratch.own_trunks, scratch.own_sums, scratch.arena = shape, [], [], Arena()
        scratch.trunks = <PyObject**>scratch.arena.take(2 * team.n_members * sizeof(PyObject*))
        scratch.sums = <PyObject**>scratch.arena.take(MOST_CHUNKS * sizeof(PyObject*))
    return scratch


cdef Py_ssize_t count_chunks(Py_ssize_t n_rows, Py_ssize_t n_parameters) noexcept:
    """About the root of the number of blocks. Each costs as much as some ten rows to clear and add
    up, whether or not there is a thread for it."""
    cdef Py_ssize_t n = 1 + (n_rows >= 2 * BLOCK)
    while n < MOST_CHUNKS and 4 * n * n * BLOCK <= n_rows and 2 * n * n_parameters <= MOST_SUMMED:
        n *= 2
    return n


cdef void sum_chunk(void* context, int task, int member) noexcept nogil:
    cdef PyObject* trunk = (<Summation>context).scratch.trunks[member]
    cdef PyObject* total = (<Summation>context).scratch.sums[task]
    cdef Py_ssize_t size = (<Summation>context).chunk_rows, n_rows = (<Summation>context).n_rows
    cdef double[BLOCK] weight
    (<Gradient>total).clear()
    seek(<Trunk>trunk, min(task * size, n_rows), min((task + 1) * size, n_rows))
    while (<Trunk>trunk).begin_next(True):
        (<Trunk>trunk).heads.block_weights((<Summation>context).row_weights, weight)
        (<Summation>context).add_rows(<Trunk>trunk, weight, <Gradient>total)


cdef void add_up(void* context, int task, int member) noexcept nogil:
    cdef PyObject** sums = (<Summation>context).scratch.sums
    cdef Py_ssize_t k
    for k in range((<Summation>context).n_chunks):
        (<Gradient>sums[k]).add_band(
            task, (<Summation>context).flat, (<Summation>context).flat_itemsize,
            k or (<Summation>context).adds,
        )


cdef class Summation:
    """A weighted sum over rows, to which ``add_rows`` adds each block. The chunks and their order
    depend on the problem alone, so the sum is the same for any team."""

    def __cinit__(self, Weights weights not None, *arguments):
        self.weights = weights

    cdef void add_rows(self, Trunk trunk, const double* weight, Gradient total) noexcept nogil:
        pass

    def write(
        self, rows, const double[::1] row_weights not None, floating[::1] flat not None,
        bint adds, Team team not None,
    ):
        """Set the flat vector to the sum or, if it ``adds``, add the sum to it. It is at least as
        precise as the weights."""
        cdef Scratch scratch = borrow(team, self.weights, self.diagonal)
        for member in range(team.n_members):
            scratch.bind(member, self.weights, rows)
        check_row_weights((<Trunk>scratch.trunks[0]).heads, row_weights)
        self.n_rows, self.scratch, self.adds = row_weights.shape[0], scratch, adds
        self.n_chunks = count_chunks(self.n_rows, self.weights.n_parameters)
        self.chunk_rows = ((self.n_rows - 1) // (self.n_chunks * BLOCK) + 1) * BLOCK
        for k in range(len(scratch.own_sums), self.n_chunks):
            scratch.own_sums.append(Gradient(self.weights, self.diagonal))
            scratch.sums[k] = <PyObject*>scratch.own_sums[k]
        cdef Gradient first = scratch.own_sums[0]
        if flat.shape[0] != first.size or <int>sizeof(floating) < first.itemsize:
            raise ValueError("flat does not match the weights")
        self.row_weights = &row_weights[0] if self.n_rows else NULL
        self.flat, self.flat_itemsize = <char*>&flat[0], sizeof(floating)
        with nogil:
            team.run(sum_chunk, <void*>self, self.n_chunks)
            team.run(add_up, <void*>self, first.n_bands)
        if not self.diagonal:  # which is seldom wanted
            scratch.give_back(team)
