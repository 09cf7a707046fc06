"""The order in which a row is read, and the head, inputs and outputs of each site on the way."""

cimport cython
from libc.limits cimport INT_MAX
from libc.string cimport memcpy, memset

from nade._core.reals cimport read, write


cdef class Head:
    """What a variable means: its inputs to a trunk, and its distribution given the trunk's outputs.

    Each method works on a whole block. A row's weight of 0 gives it deltas of 0, whatever it holds.
    """

    def check(self, n_columns):
        """Raises if the head reads a variable that rows of this width lack."""

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        pass

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        """log_p[row] = the log-probability of the site's variable"""

    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        """deltas = weight[row] * d log p / d outputs"""

    cdef void apply_fisher(
        self, Workspace* ws, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil:
        """deltas = weight[row] * (the head's Fisher matrix) deltas. Where that has no closed form,
        it is the outer product of the gradient at a draw from the head."""
        cdef double[BLOCK] kept, along, ones
        cdef char* deltas = deltas_of(ws, site)
        cdef char* tangent = plane(ws, site, WORK_PLANES - 1)
        cdef Draw draw = Draw(streams, ws.live, 0, NULL, NULL, NULL)
        cdef Py_ssize_t i, size = self.n_outputs * BLOCK
        memcpy(tangent, deltas, bytes_of(ws, self.n_outputs))
        memcpy(kept, values_of(ws, site.column), sizeof(kept))
        for i in range(BLOCK):
            along[i], ones[i] = 0, weight[i] != 0
        self.draw(ws, site, &draw)
        self.differentiate(ws, site, ones)
        memcpy(values_of(ws, site.column), kept, sizeof(kept))
        for i in range(size):
            along[i % BLOCK] += read(deltas, i, ws.itemsize) * read(tangent, i, ws.itemsize)
        for i in range(size):
            write(
                deltas, i, ws.itemsize,
                weight[i % BLOCK] * along[i % BLOCK] * read(deltas, i, ws.itemsize),
            )

    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil:
        """deltas = weight[row] * the diagonal of the head's Fisher matrix, or a bound on it"""

    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil:
        """total[row] += the symmetric KL divergence between the distributions in two workspaces.
        For logits z it is sum (p - p') (z - z'), which stays large where only one side is
        certain."""

    def count_nodes(self, rule):
        raise ValueError("this head has no nodes")

    cdef void tabulate(self, Workspace* ws, const Site* site, const Nodes* nodes) noexcept nogil:
        """A node for each label or point mass, and for each level of each component"""

    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil:
        pass

    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil:
        """For these rows at least: the likeliest label that is not missing, or a number's mean"""

    cdef void cumulate(
        self, Workspace* ws, const Site* site, double* below, double* through
    ) noexcept nogil:
        """The probability of a lesser value than each row's, and of one that is not greater. A
        missing value is the greatest."""

    cdef void invert(self, Workspace* ws, const Site* site, const double* levels) noexcept nogil:
        """Give each row the value for which below <= its level < through, or at a density, both
        are the level."""


@cython.final
cdef class Context(Head):
    """A variable that is read and not modelled: another head's inputs, and no outputs"""

    cdef Head inner

    def __cinit__(self, Head inner not None):
        self.inner, self.n_inputs, self.fixed_steps = inner, inner.n_inputs, inner.fixed_steps

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil:
        self.inner.set_inputs(ws, site)

    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil:
        memset(log_p, 0, BLOCK * sizeof(double))

    cdef void apply_fisher(
        self, Workspace* ws, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil:
        pass


@cython.final
cdef class Sites:
    """Site s reads column ``order[s]``. Input 0 is the constant 1, and precedes every site.

    ``heads`` maps each column to its Head, where that is not ``bernoulli``. Those in
    ``context`` get inputs and no outputs. ``extra`` maps a column to a number of inputs that
    follow its head's, for the trunk to set.
    """

    def __cinit__(self, order, offsets, heads, Head bernoulli not None, context=(), extra=None):
        self.n_sites = len(order)
        if sorted(order) != list(range(self.n_sites)) or self.n_sites == 0:
            raise ValueError("order must be a permutation of the columns")
        context = frozenset(context)
        if not context < set(order):
            raise ValueError("context must be some of the columns, and not all")
        self.arena, self.heads = Arena(), []
        self.at = <Site*>self.arena.take(self.n_sites * sizeof(Site))
        self.columns = <int*>self.arena.take(self.n_sites * sizeof(int))
        self.n_inputs, self.all_bernoulli = 1, not heads
        cdef Site* site
        cdef int s, j, n_scored = 0
        for head in heads.values():
            head.check(self.n_sites)
        for s in range(self.n_sites):
            site = &self.at[s]
            site.column, site.offset = order[s], offsets[order[s]]
            site.is_bit, head = order[s] not in heads, heads.get(order[s], bernoulli)
            if order[s] in context:
                head = Context(head)
            else:
                self.columns[n_scored], n_scored = site.column, n_scored + 1
            self.heads.append(head)
            self.place(site, head)
            site.end_input = self.n_inputs = self.n_inputs + (extra or {}).get(order[s], 0)
        self.link()

        self.steps = <double*>self.arena.take(self.n_inputs * sizeof(double))
        for j in range(self.n_inputs):
            self.steps[j] = 1
        self.fixed_steps = True
        for s in range(self.n_sites):
            site = &self.at[s]
            if site.is_bit and site.offset == 1:
                self.steps[site.first_input] = -1
            elif not (<Head>site.head).fixed_steps or (site.is_bit and site.offset != 0):
                self.fixed_steps = False

    def input_counts(self):
        return [self.at[s].end_input - self.at[s].first_input for s in range(self.n_sites)]

    def output_counts(self):
        return [self.at[s].end_output - self.at[s].first_output for s in range(self.n_sites)]

    cdef int place(self, Site* site, Head head) except -1:
        """Give the site its head, and the next inputs and outputs."""
        if head is None or head.n_outputs >= INT_MAX // BLOCK - self.n_outputs:
            raise ValueError("too many outputs")  # an int indexes [output, row]
        if head.n_inputs >= INT_MAX // BLOCK - self.n_inputs:
            raise ValueError("too many inputs")
        site.head = <void*>head
        site.first_input, site.first_output = self.n_inputs, self.n_outputs
        site.end_input = self.n_inputs = self.n_inputs + head.n_inputs
        site.end_output = self.n_outputs = self.n_outputs + head.n_outputs
        self.most_outputs = max(self.most_outputs, head.n_outputs)
        return 0

    cdef int link(self) except -1:
        """Note which inputs come before which outputs."""
        self.n_before = <int*>self.arena.take(self.n_outputs * sizeof(int))
        self.first_fed = <int*>self.arena.take(self.n_inputs * sizeof(int))
        self.direct_at = <Py_ssize_t*>self.arena.take(self.n_inputs * sizeof(Py_ssize_t))
        cdef const Site* site
        cdef int s, o, j
        for s in range(self.n_sites):
            site = &self.at[s]
            for o in range(site.first_output, site.end_output):
                self.n_before[o] = site.first_input
            for j in range(site.first_input, site.end_input):
                self.first_fed[j], self.direct_at[j] = site.end_output, self.n_direct
                self.n_direct += self.n_outputs - site.end_output
        return 0
