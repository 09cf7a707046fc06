"""What a site's value means: its inputs to the trunk, and its distribution given the outputs."""

cimport cython
from libc.string cimport memset

from nade._core.dispatch cimport BLOCK
from nade._core.reals cimport read, write
from nade._core.streams cimport uniform
from nade._core.trunk cimport output_at
from nade._core.weights cimport Weights


@cython.final
cdef class Heads:
    """The heads of all sites, on a trunk of their own, for one block of ``rows`` at a time."""

    def __cinit__(self, Weights weights not None, const unsigned char[:, ::1] rows not None):
        if rows.shape[1] != weights.sites.n_sites:
            raise ValueError(f"rows must have {weights.sites.n_sites} columns")
        self.trunk, self.rows, self.n_rows = Trunk(weights), rows, rows.shape[0]
        self.ones = <uint16_t*>self.trunk.arena.take(rows.shape[1] * sizeof(uint16_t))
        self.block_rows = BLOCK

    cdef bint begin_next(self) noexcept nogil:
        """Move on to the next block, if there is one."""
        self.first += self.trunk.n_rows
        self.trunk.begin(min(self.n_rows - self.first, self.block_rows))
        return self.trunk.n_rows > 0

    cdef bint load_next(self) noexcept nogil:
        """Move on to the next block, if there is one, and set all its inputs."""
        cdef Py_ssize_t r, c, n_columns = self.rows.shape[1]
        cdef const unsigned char* row
        cdef uint16_t* ones = self.ones
        cdef uint16_t bit
        if not self.begin_next():
            return False
        memset(ones, 0, n_columns * sizeof(uint16_t))
        for r in range(self.trunk.n_rows):
            row, bit = &self.rows[self.first + r, 0], 1 << r
            for c in range(n_columns):
                ones[c] |= row[c] * bit
        for c in range(n_columns):
            self.set_inputs(&self.trunk.sites.at[c])
        return True

    cdef void set_inputs(self, const Site* site) noexcept nogil:
        cdef uint32_t ones = self.ones[site.column]
        cdef Py_ssize_t r, j = site.first_input
        if site.offset == 0:
            self.trunk.active[j] = ones
        elif site.offset == 1:
            self.trunk.active[j] = ones ^ self.trunk.live
        else:
            self.trunk.active[j] = self.trunk.live
            for r in range(BLOCK):
                self.trunk.inputs[j * BLOCK + r] = (ones >> r & 1) - site.offset

    cdef void score(self, const Site* site, double* log_p) noexcept nogil:
        """log_p[row] = the log-probability of the site's value"""
        self.trunk.tiles.bernoulli_log(logits(self, site), self.ones[site.column], log_p)

    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil:
        """deltas = weight[row] * d log p / d outputs"""
        cdef double[BLOCK] residual
        cdef Py_ssize_t r
        self.trunk.tiles.bernoulli_residual(logits(self, site), self.ones[site.column], residual)
        for r in range(BLOCK):
            set_delta(self, site.first_output, r, weight[r] * residual[r])

    cdef void apply_fisher(self, const Site* site, const double* weight) noexcept nogil:
        """deltas = weight[row] * (the head's Fisher matrix) deltas"""
        cdef double[BLOCK] variance
        cdef Py_ssize_t r, o = site.first_output
        bernoulli_variance(self, site, variance)
        for r in range(BLOCK):
            set_delta(
                self, o, r,
                weight[r] * variance[r] * read(self.trunk.deltas, o * BLOCK + r, self.trunk.itemsize),
            )

    cdef void fisher_diagonal(self, const Site* site, const double* weight) noexcept nogil:
        """deltas = weight[row] * the diagonal of the head's Fisher matrix"""
        cdef double[BLOCK] variance
        cdef Py_ssize_t r
        bernoulli_variance(self, site, variance)
        for r in range(BLOCK):
            set_delta(self, site.first_output, r, weight[r] * variance[r])

    cdef void draw(self, const Site* site, uint64_t* streams) noexcept nogil:
        """Draw the site's value in each row, and set its inputs."""
        cdef double[BLOCK] p, q
        cdef double u
        cdef uint32_t ones = 0
        cdef int r
        # Against 0s the residual is -p, and against 1s it is q = 1 - p. Testing u q < (1 - u) p
        # for u < p keeps a rare 0 possible where p has rounded to 1.
        self.trunk.tiles.bernoulli_residual(logits(self, site), 0, p)
        self.trunk.tiles.bernoulli_residual(logits(self, site), ~0u, q)
        for r in range(self.trunk.n_rows):
            u = uniform(&streams[r])
            ones |= <uint32_t>(u * q[r] < (u - 1) * p[r]) << r
        self.ones[site.column] = ones
        self.set_inputs(site)

    cdef void store(self, uint32_t rows, unsigned char* out) noexcept nogil:
        """Write the drawn values of these rows of the block."""
        cdef Py_ssize_t r, c, n_columns = self.rows.shape[1]
        cdef const uint16_t* ones = self.ones
        for r in range(self.trunk.n_rows):
            if rows >> r & 1:
                for c in range(n_columns):
                    out[r * n_columns + c] = ones[c] >> r & 1


cdef inline char* logits(Heads heads, const Site* site) noexcept nogil:
    return heads.trunk.outputs + output_at(heads.trunk, site.first_output)


cdef inline void set_delta(Heads heads, Py_ssize_t o, Py_ssize_t r, double value) noexcept nogil:
    write(heads.trunk.deltas, o * BLOCK + r, heads.trunk.itemsize, value)


cdef inline void bernoulli_variance(Heads heads, const Site* site, double* out) noexcept nogil:
    """p (1 - p), with each factor computed apart so that neither cancels"""
    cdef double[BLOCK] q
    cdef int r
    heads.trunk.tiles.bernoulli_residual(logits(heads, site), 0, out)
    heads.trunk.tiles.bernoulli_residual(logits(heads, site), ~0u, q)
    for r in range(BLOCK):
        out[r] *= -q[r]
