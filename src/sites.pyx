"""The order in which a row is walked, and the inputs and outputs of each site on the way."""

cimport cython


@cython.final
cdef class Sites:
    """Site s reads column ``order[s]``. Input 0 is the constant 1, and precedes every site."""

    def __cinit__(self, order, offsets):
        self.n_sites = len(order)
        if sorted(order) != list(range(self.n_sites)) or self.n_sites == 0:
            raise ValueError("order must be a permutation of the columns")
        self.arena = Arena()
        self.at = <Site*>self.arena.take(self.n_sites * sizeof(Site))
        self.n_inputs, self.n_outputs = 1, 0
        cdef Site* site
        cdef int s
        for s in range(self.n_sites):
            site = &self.at[s]
            site.head, site.column, site.offset = BERNOULLI, order[s], offsets[order[s]]
            site.first_input, site.first_output = self.n_inputs, self.n_outputs
            self.n_inputs += 1
            self.n_outputs += 1
            site.end_input, site.end_output = self.n_inputs, self.n_outputs

        self.steps = <double*>self.arena.take(self.n_inputs * sizeof(double))
        self.steps[0] = 1
        self.fixed_steps = True
        for s in range(self.n_sites):
            site = &self.at[s]
            site.first_direct = self.n_direct
            self.n_direct += (
                <Py_ssize_t>(site.end_input - site.first_input) * (self.n_outputs - site.end_output)
            )
            self.steps[site.first_input] = -1 if site.offset == 1 else 1
            self.fixed_steps &= site.offset == 0 or site.offset == 1
