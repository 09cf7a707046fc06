"""What a site's cell means: its inputs to the trunk, and its distribution given the outputs.

Bernoulli sites work on a whole block in vectors, and the others row by row in float64.
"""

cimport cython
cimport nade._core.bernoulli as bernoulli
cimport nade._core.mixture as mixture
from libc.string cimport memset

from nade._core.dispatch cimport BLOCK
from nade._core.reals cimport read, write
from nade._core.sites cimport BERNOULLI, MIXTURE, SOFTMAX
from nade._core.softmax cimport choose, softmax
from nade._core.weights cimport Weights


@cython.final
cdef class Heads:
    """The heads of all sites, on a trunk of their own, for one block of ``rows`` at a time."""

    def __cinit__(self, Weights weights not None, rows not None):
        cdef Py_ssize_t n_sites = weights.sites.n_sites, most = weights.sites.most_outputs
        if weights.sites.all_bernoulli:
            self.bits = rows
        else:
            self.numbers = rows
        if rows.shape[1] != n_sites:
            raise ValueError(f"rows must have {n_sites} columns")
        self.trunk, self.n_rows, self.block_rows = Trunk(weights), rows.shape[0], BLOCK
        self.ones = <uint16_t*>self.trunk.arena.take(n_sites * sizeof(uint16_t))
        if not weights.sites.all_bernoulli:
            self.z = <double*>self.trunk.arena.take((4 * most + n_sites * BLOCK) * sizeof(double))
            self.result, self.work, self.cells = self.z + most, self.z + 2 * most, self.z + 4 * most

    cdef bint begin_next(self) noexcept nogil:
        """Move on to the next block, if there is one."""
        self.first += self.trunk.block.n_rows
        self.trunk.begin(min(self.n_rows - self.first, self.block_rows))
        return self.trunk.block.n_rows > 0

    cdef bint load_next(self) noexcept nogil:
        """Move on to the next block, if there is one, and set all its inputs."""
        cdef Py_ssize_t r, c, n_sites = self.trunk.sites.n_sites
        cdef const unsigned char* row
        cdef uint16_t* ones = self.ones
        cdef const Site* sites = self.trunk.sites.at
        cdef uint16_t bit
        if not self.begin_next():
            return False
        memset(ones, 0, n_sites * sizeof(uint16_t))
        for r in range(self.trunk.block.n_rows):
            bit = 1 << r
            if self.cells:
                for c in range(n_sites):
                    self.cells[c * BLOCK + r] = self.numbers[self.first + r, c]
                    ones[c] |= (self.cells[c * BLOCK + r] == 1) * bit
            else:
                row = &self.bits[self.first + r, 0]
                for c in range(n_sites):
                    ones[c] |= row[c] * bit
        for c in range(n_sites):
            if sites[c].head == BERNOULLI:
                bernoulli.set_input(self.trunk, &sites[c], ones[sites[c].column])
            else:
                self.set_inputs(&sites[c])
        return True

    cdef void store(self, uint32_t rows) noexcept nogil:
        """Write these rows of the block back. The caller has checked that it may."""
        cdef Py_ssize_t r, c, n_sites = self.trunk.sites.n_sites
        cdef const uint16_t* ones = self.ones
        cdef const Site* site
        cdef unsigned char* row
        for r in range(self.trunk.block.n_rows):
            if rows >> r & 1 and self.cells:
                for c in range(n_sites):
                    site = &self.trunk.sites.at[c]
                    (<double*>&self.numbers[self.first + r, 0])[site.column] = (
                        ones[site.column] >> r & 1 if site.head == BERNOULLI
                        else cell_of(self, site, r)
                    )
            elif rows >> r & 1:
                row = <unsigned char*>&self.bits[self.first + r, 0]
                for c in range(n_sites):
                    row[c] = ones[c] >> r & 1

    cdef void set_inputs(self, const Site* site) noexcept nogil:
        if site.head == BERNOULLI:
            bernoulli.set_input(self.trunk, site, self.ones[site.column])
            return
        cdef uint32_t* active = self.trunk.block.active + site.first_input
        cdef Py_ssize_t r, k
        memset(active, 0, (site.end_input - site.first_input) * sizeof(uint32_t))
        for r in range(self.trunk.block.n_rows):
            if site.head == SOFTMAX:
                k = label_of(self, site, r)
                if k != site.offset:
                    active[k - (k > site.offset)] |= 1u << r
            else:
                k = mixture.special_of(site, cell_of(self, site, r))
                active[0] |= 1u << r
                active[k + 1] |= 1u << r
                self.trunk.block.inputs[site.first_input * BLOCK + r] = mixture.first_input(
                    site, cell_of(self, site, r)
                )

    cdef void score(self, const Site* site, double* log_p) noexcept nogil:
        """log_p[row] = the log-probability of the site's cell"""
        cdef int r
        for r in range(BLOCK):
            log_p[r] = 0
        if site.head == BERNOULLI:
            self.trunk.tiles.bernoulli_log(
                bernoulli.logits(self.trunk, site), self.ones, &site.column, 1, log_p
            )
        else:
            for r in range(self.trunk.block.n_rows):
                log_p[r] = score_row(self, site, r, NULL)

    cdef void score_rows(self, double* total) noexcept nogil:
        """total[row] = the sum of `score` over the sites"""
        cdef double[BLOCK] log_p
        cdef int r, s, n_sites = self.trunk.sites.n_sites
        for r in range(BLOCK):
            total[r] = 0
        if self.trunk.sites.all_bernoulli:
            self.trunk.tiles.bernoulli_log(
                self.trunk.outputs, self.ones, self.trunk.sites.columns, n_sites, total
            )
            return
        for s in range(n_sites):
            self.score(&self.trunk.sites.at[s], log_p)
            for r in range(BLOCK):
                total[r] += log_p[r]

    cdef void differentiate(self, const Site* site, const double* weight) noexcept nogil:
        """deltas = weight[row] * d log p / d outputs"""
        cdef double[BLOCK] residual
        cdef int r
        if site.head == BERNOULLI:
            self.trunk.tiles.bernoulli_residual(
                bernoulli.logits(self.trunk, site), self.ones[site.column], residual
            )
            write_block(self, site, weight, residual)
            return
        for r in range(BLOCK):
            if weight[r]:
                score_row(self, site, r, self.result)
            write_row(self, site, r, weight[r])

    cdef void apply_fisher(
        self, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil:
        """deltas = weight[row] * (the head's Fisher matrix) deltas"""
        cdef double[BLOCK] variance
        cdef double along
        cdef int r, k
        if site.head == BERNOULLI:
            bernoulli.variance(self.trunk, site, variance)
            for r in range(BLOCK):
                variance[r] *= delta_of(self, site, 0, r)
            write_block(self, site, weight, variance)
            return
        for r in range(BLOCK):
            if not weight[r]:
                write_row(self, site, r, 0)
                continue
            read_row(self, site, r)
            softmax(self.z, site.n_logits, self.result)
            if site.head == MIXTURE:
                # No closed form: the outer product of the gradient at a draw from the head
                k = choose(self.result, site.n_logits, &streams[r])
                mixture.log_probability(
                    site, self.z, mixture.draw_cell(site, self.z, k, &streams[r]), self.work,
                    self.result,
                )
            along = 0
            for k in range(site.end_output - site.first_output):
                along += self.result[k] * delta_of(self, site, k, r)
            for k in range(site.end_output - site.first_output):
                if site.head == MIXTURE:
                    self.result[k] *= along
                else:  # diag(p) - p p^T
                    self.result[k] *= delta_of(self, site, k, r) - along
            write_row(self, site, r, weight[r])

    cdef void fisher_diagonal(self, const Site* site, const double* weight) noexcept nogil:
        """deltas = weight[row] * the diagonal of the head's Fisher matrix, or a bound on it"""
        cdef double[BLOCK] variance
        cdef int r, k
        if site.head == BERNOULLI:
            bernoulli.variance(self.trunk, site, variance)
            write_block(self, site, weight, variance)
            return
        for r in range(BLOCK):
            read_row(self, site, r)
            if site.head == MIXTURE:
                mixture.complete_data_fisher(site, self.z, self.result)
            else:
                softmax(self.z, site.n_logits, self.result)
                for k in range(site.n_logits):
                    self.result[k] *= 1 - self.result[k]
            write_row(self, site, r, weight[r])

    cdef void add_divergence(self, Heads other, const Site* site, double* total) noexcept nogil:
        """total[row] += the symmetric KL divergence between two heads' distributions. For logits z
        it is sum (p - p') (z - z'), which stays large where only one of the two is certain."""
        cdef double[BLOCK] own, others
        cdef Py_ssize_t r, k, at = <Py_ssize_t>site.first_output * BLOCK
        cdef int itemsize = self.trunk.itemsize
        if site.head == BERNOULLI:
            self.trunk.tiles.bernoulli_residual(bernoulli.logits(self.trunk, site), 0, own)
            self.trunk.tiles.bernoulli_residual(bernoulli.logits(other.trunk, site), 0, others)
            for r in range(BLOCK):
                total[r] += (others[r] - own[r]) * (
                    read(self.trunk.outputs, at + r, itemsize)
                    - read(other.trunk.outputs, at + r, itemsize)
                )
            return
        for r in range(self.trunk.block.n_rows):
            read_row(self, site, r)
            read_row(other, site, r)
            softmax(self.z, site.n_logits, self.result)
            softmax(other.z, site.n_logits, other.result)
            for k in range(site.n_logits):
                total[r] += (self.result[k] - other.result[k]) * (self.z[k] - other.z[k])

    cdef void draw(
        self, const Site* site, uint64_t* streams, Role role, double* log_weight
    ) noexcept nogil:
        """Draw the site's cell as its role says, and set its inputs. Adds the log-probability of
        the role's condition to log_weight."""
        cdef double[BLOCK] log_p
        cdef double log_total
        cdef int r, k, n
        if role == Role.KNOWN:
            self.score(site, log_p)
            for r in range(BLOCK):
                log_weight[r] += log_p[r]
            return
        if site.head == BERNOULLI:
            self.ones[site.column] = bernoulli.draw(self.trunk, site, streams)
        for r in range(0 if site.head == BERNOULLI else self.trunk.block.n_rows):
            read_row(self, site, r)
            n = site.n_logits
            log_total = softmax(self.z, n, self.result)
            if role == Role.PRESENT and site.missing and n > 1:
                n -= 1
                log_weight[r] += softmax(self.z, n, self.result) - log_total
            k = choose(self.result, n, &streams[r])
            self.cells[<Py_ssize_t>site.column * BLOCK + r] = (
                k if site.head == SOFTMAX else mixture.draw_cell(site, self.z, k, &streams[r])
            )
        self.set_inputs(site)


cdef inline double cell_of(Heads heads, const Site* site, Py_ssize_t r) noexcept nogil:
    return heads.cells[<Py_ssize_t>site.column * BLOCK + r]


cdef inline int label_of(Heads heads, const Site* site, Py_ssize_t r) noexcept nogil:
    """Always a valid index, whatever the cell holds"""
    cdef double cell = cell_of(heads, site, r)
    return <int>cell if 0 <= cell < site.n_logits else <int>site.offset


cdef inline double delta_of(Heads heads, const Site* site, Py_ssize_t k, int r) noexcept nogil:
    return read(heads.trunk.deltas, (site.first_output + k) * BLOCK + r, heads.trunk.itemsize)


cdef inline void read_row(Heads heads, const Site* site, int r) noexcept nogil:
    cdef Py_ssize_t o
    for o in range(site.first_output, site.end_output):
        heads.z[o - site.first_output] = read(
            heads.trunk.outputs, o * BLOCK + r, heads.trunk.itemsize
        )


cdef inline void write_row(Heads heads, const Site* site, int r, double weight) noexcept nogil:
    """The row's deltas = weight * result. With a weight of 0, result is not read."""
    cdef Py_ssize_t o
    for o in range(site.first_output, site.end_output):
        write(
            heads.trunk.deltas, o * BLOCK + r, heads.trunk.itemsize,
            weight * heads.result[o - site.first_output] if weight else 0,
        )


cdef inline void write_block(
    Heads heads, const Site* site, const double* weight, const double* values
) noexcept nogil:
    cdef Py_ssize_t r, start = <Py_ssize_t>site.first_output * BLOCK
    cdef char* deltas = heads.trunk.deltas
    cdef int itemsize = heads.trunk.itemsize
    for r in range(BLOCK):
        write(deltas, start + r, itemsize, weight[r] * values[r])


cdef double score_row(Heads heads, const Site* site, int r, double* gradient) noexcept nogil:
    """Of a softmax or mixture site. Also writes d log p / d outputs, unless that is NULL."""
    read_row(heads, site, r)
    if site.head == MIXTURE:
        return mixture.log_probability(site, heads.z, cell_of(heads, site, r), heads.work, gradient)
    cdef int k, label = label_of(heads, site, r)
    cdef double log_p = heads.z[label] - softmax(heads.z, site.n_logits, heads.work)
    for k in range(site.n_logits if gradient else 0):
        gradient[k] = (k == label) - heads.work[k]
    return log_p
