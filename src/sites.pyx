"""The order in which a row is walked, and the inputs and outputs of each site on the way."""

cimport cython
from libc.limits cimport INT_MAX

from nade._core.dispatch cimport BLOCK


@cython.final
cdef class Sites:
    """Site s reads column ``order[s]``. Input 0 is the constant 1, and precedes every site.

    ``heads`` maps each column that is not Bernoulli to its nade._heads.Softmax or Mixture.
    """

    def __cinit__(self, order, offsets, heads):
        self.n_sites = len(order)
        if sorted(order) != list(range(self.n_sites)) or self.n_sites == 0:
            raise ValueError("order must be a permutation of the columns")
        self.arena = Arena()
        self.at = <Site*>self.arena.take(self.n_sites * sizeof(Site))
        self.columns = <int*>self.arena.take(self.n_sites * sizeof(int))
        self.n_inputs, self.all_bernoulli = 1, not heads
        cdef Site* site
        cdef int s, j
        for s in range(self.n_sites):
            site = &self.at[s]
            site.column, site.offset = order[s], offsets[order[s]]
            self.columns[s] = site.column
            self.describe(site, heads.get(order[s]))
        self.link()

        self.steps = <double*>self.arena.take(self.n_inputs * sizeof(double))
        for j in range(self.n_inputs):
            self.steps[j] = 1
        self.fixed_steps = True
        for s in range(self.n_sites):
            site = &self.at[s]
            if site.head == BERNOULLI and site.offset == 1:
                self.steps[site.first_input] = -1
            elif site.head == MIXTURE or (site.head == BERNOULLI and site.offset != 0):
                self.fixed_steps = False

    def input_counts(self):
        return [self.at[s].end_input - self.at[s].first_input for s in range(self.n_sites)]

    def output_counts(self):
        return [self.at[s].end_output - self.at[s].first_output for s in range(self.n_sites)]

    cdef int describe(self, Site* site, head) except -1:
        """Give the site its head, and the next inputs and outputs."""
        site.missing = head is not None and head.missing
        if head is None:
            site.head, n_inputs, n_outputs = BERNOULLI, 1, 1
        elif hasattr(head, "n_labels"):
            if not 0 <= site.offset < head.n_labels:
                raise ValueError("a softmax's offset must be one of its labels")
            site.head, site.n_logits = SOFTMAX, head.n_labels
            n_inputs, n_outputs = head.n_labels - 1, head.n_labels
        else:
            site.head, site.scale = MIXTURE, copy_scale(head, self.arena)
            n_inputs = 1 + len(head.atoms) + site.missing
            site.n_logits = head.n_components + n_inputs - 1
            n_outputs = site.n_logits + 2 * head.n_components
        if self.n_outputs + n_outputs >= INT_MAX // BLOCK:  # an int indexes [input, row]
            raise ValueError("too many outputs")
        site.first_input, site.first_output = self.n_inputs, self.n_outputs
        site.end_input = self.n_inputs = self.n_inputs + n_inputs
        site.end_output = self.n_outputs = self.n_outputs + n_outputs
        self.most_outputs = max(self.most_outputs, n_outputs)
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


cdef Scale* copy_scale(head, Arena arena) except NULL:
    if head.n_components < 1:
        raise ValueError("a mixture needs a component")
    cdef Scale* scale = <Scale*>arena.take(sizeof(Scale))
    cdef double* atoms = <double*>arena.take(len(head.atoms) * sizeof(double))
    for i, atom in enumerate(head.atoms):
        atoms[i] = atom
    scale[0] = Scale(
        head.n_components, len(head.atoms), head.integer, head.resolution, head.low, head.high,
        head.origin, head.spread, head.knot, head.mean, head.deviation, atoms,
    )
    return scale
