"""The heads of all sites, on one block of rows at a time. Any trunk may fill their outputs."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint16_t
from libc.string cimport memset

from nade._core.bernoulli cimport set_bit_input
from nade._core.dispatch cimport BLOCK
from nade._core.sites cimport WORK_PLANES, Draw, Head, bytes_of, values_of
from nade._core.streams cimport stream_of


cdef Heads heads_for(Sites sites, const Microkernels* kernels, rows):
    cdef Heads heads = Heads.__new__(Heads)
    heads.sites, heads.block_rows, heads.arena = sites, BLOCK, Arena()
    heads.bind(rows)

    cdef Workspace* ws = &heads.ws
    ws.kernels, ws.itemsize = kernels, kernels.itemsize
    cdef Py_ssize_t j, r, n_inputs = sites.n_inputs, block_bytes = BLOCK * sizeof(double)
    cdef Py_ssize_t output_bytes = bytes_of(ws, sites.n_outputs)
    cdef Py_ssize_t n_variables = 0 if sites.all_bernoulli else sites.n_sites
    cdef Py_ssize_t work_bytes = <Py_ssize_t>WORK_PLANES * sites.most_outputs * block_bytes
    # In one piece: malloc would hand several back to the system after every call.
    ws.outputs = <char*>heads.arena.take(
        2 * output_bytes + work_bytes + (n_inputs + n_variables) * block_bytes
        + n_inputs * sizeof(uint32_t) + sites.n_sites * sizeof(uint16_t)
    )
    ws.deltas = ws.outputs + output_bytes
    ws.work = ws.deltas + output_bytes
    ws.variables = <double*>memset(ws.work + work_bytes, 0, n_variables * block_bytes)
    ws.block.inputs = ws.variables + n_variables * BLOCK
    ws.block.active = <uint32_t*>(ws.block.inputs + n_inputs * BLOCK)
    ws.ones = <uint16_t*>memset(
        ws.block.active + n_inputs, 0, sites.n_sites * sizeof(uint16_t)
    )
    ws.block.n_outputs, ws.block.n_before = sites.n_outputs, sites.n_before
    cdef double* inputs = ws.block.inputs
    cdef double step
    for j in range(n_inputs):
        step = sites.steps[j]
        for r in range(BLOCK):
            inputs[j * BLOCK + r] = step
    return heads


cdef int check_row_weights(Heads heads, const double[::1] row_weights) except -1:
    if row_weights.shape[0] != heads.n_rows:
        raise ValueError("there must be one weight for each row")
    return 0


@cython.final
cdef class Heads:
    cdef int bind(self, rows) except -1:
        """Start again, on these rows. None lets go of the last."""
        if self.sites.all_bernoulli:
            self.bits = rows
        else:
            self.numbers = rows
        self.first = self.n_rows = self.ws.block.n_rows = 0
        if rows is None:
            return 0
        if rows.shape[1] != self.sites.n_sites:
            raise ValueError(f"rows must have {self.sites.n_sites} columns")
        self.n_rows = len(rows)
        return 0

    cdef int impose(self, roles, limits) except -1:
        """Give each variable a Role, and perhaps limits."""
        self.roles, self.limits, self.conditional = roles, limits, True
        if roles.shape != (self.n_rows, self.sites.n_sites) or (
            limits is not None and limits.shape != (*roles.shape, 2)
        ):
            raise ValueError("the roles or limits do not match the rows")
        if roles.max(initial=0) >= Role.RANKED and (limits is None or not limits.flags.writeable):
            raise ValueError("these roles need limits to write to")
        return 0

    cdef bint begin_next(self) noexcept nogil:
        """Move on to the next block, if there is one."""
        self.first += self.ws.block.n_rows
        self.ws.block.n_rows = min(self.n_rows - self.first, self.block_rows)
        self.ws.block.active[0] = self.ws.live = (1u << self.ws.block.n_rows) - 1
        return self.ws.block.n_rows > 0

    cdef bint load_next_values(self) noexcept nogil:
        cdef Py_ssize_t r, c, n_sites = self.sites.n_sites
        cdef const unsigned char* row
        cdef uint16_t* ones = self.ws.ones
        cdef double* variables = self.ws.variables
        cdef uint16_t bit
        if not self.begin_next():
            return False
        memset(ones, 0, n_sites * sizeof(uint16_t))
        for r in range(self.ws.block.n_rows):
            bit = 1 << r
            if self.sites.all_bernoulli:
                row = &self.bits[self.first + r, 0]
                for c in range(n_sites):
                    ones[c] |= row[c] * bit
            else:
                for c in range(n_sites):
                    variables[c * BLOCK + r] = self.numbers[self.first + r, c]
                    ones[c] |= (variables[c * BLOCK + r] == 1) * bit
        return True

    cdef bint load_next(self) noexcept nogil:
        """Move on to the next block, if there is one, and set all its inputs."""
        cdef const Site* sites = self.sites.at
        cdef int c
        if not self.load_next_values():
            return False
        for c in range(self.sites.n_sites):
            if sites[c].is_bit:
                set_bit_input(&self.ws, &sites[c])
            else:
                self.set_inputs(&sites[c])
        return True

    cdef void store(self, uint32_t rows) noexcept nogil:
        """Write these rows of the block back. The caller has checked that it may."""
        cdef Py_ssize_t r, c, n_sites = self.sites.n_sites
        cdef const uint16_t* ones = self.ws.ones
        cdef unsigned char* row
        for r in range(self.ws.block.n_rows):
            if rows >> r & 1 and self.sites.all_bernoulli:
                row = <unsigned char*>&self.bits[self.first + r, 0]
                for c in range(n_sites):
                    row[c] = ones[c] >> r & 1
            elif rows >> r & 1:
                for c in range(n_sites):
                    (<double*>&self.numbers[self.first + r, 0])[c] = values_of(&self.ws, c)[r]

    cdef uint32_t rows_with(self, const Site* site, Role role) noexcept nogil:
        if not self.conditional:
            return self.ws.live * (role == Role.FREE)
        cdef uint32_t rows = 0
        cdef int r
        for r in range(self.ws.block.n_rows):
            rows |= <uint32_t>(self.roles[self.first + r, site.column] == role) << r
        return rows & self.ws.live

    cdef void set_inputs(self, const Site* site) noexcept nogil:
        (<Head>site.head).set_inputs(&self.ws, site)

    cdef void score(self, const Site* site, double* log_p) noexcept nogil:
        (<Head>site.head).score(&self.ws, site, log_p)

    cdef void score_rows(self, double* total) noexcept nogil:
        """total[row] = the sum of `score` over the sites"""
        cdef double[BLOCK] log_p
        cdef int r, s
        memset(total, 0, sizeof(log_p))
        if self.sites.all_bernoulli:
            self.ws.kernels.bernoulli_log(
                self.ws.outputs, self.ws.ones, self.sites.columns, self.sites.n_outputs,
                self.ws.block.n_rows, total,
            )
            return
        for s in range(self.sites.n_sites):
            self.score(&self.sites.at[s], log_p)
            for r in range(BLOCK):
                total[r] += log_p[r]

    cdef void block_weights(self, const double* row_weights, double* out) noexcept nogil:
        """This block's, from those of all rows. A weight of 0 silences the spare rows."""
        cdef int r
        for r in range(BLOCK):
            out[r] = row_weights[self.first + r] if r < self.ws.block.n_rows else 0

    cdef int number_rows(self, first_row) except -1:
        """Row n draws from stream first_row + n. With None, they all draw from one."""
        self.first_stream, self.stream_step = first_row or 0, first_row is not None
        return 0

    cdef void start_streams(self, uint64_t seed, uint64_t* streams) noexcept nogil:
        cdef int r
        for r in range(BLOCK):
            streams[r] = stream_of(seed, self.first_stream + self.stream_step * (self.first + r))

    cdef void transform(self, const Site* site, Role role) noexcept nogil:
        """One step of the Rosenblatt transform, or of its inverse"""
        cdef double[BLOCK] levels, below, through
        cdef double* limits
        cdef int r, n_rows = self.ws.block.n_rows, back = role == Role.CONTINUED and site.column > 0
        for r in range(BLOCK):
            levels[r] = self.limits[self.first + r, site.column - back, back] if r < n_rows else 0
        if role != Role.RANKED:
            (<Head>site.head).invert(&self.ws, site, levels)
        (<Head>site.head).cumulate(&self.ws, site, below, through)
        for r in range(n_rows):
            limits = <double*>&self.limits[self.first + r, site.column, 0]
            if role == Role.RANKED:
                limits[0], limits[1] = below[r], through[r]
            elif through[r] > below[r]:
                limits[1] = min(max((levels[r] - below[r]) / (through[r] - below[r]), 0), 1)

    cdef void draw(self, const Site* site, uint64_t* streams, double* log_weight) noexcept nogil:
        """Draw the site's variables as their roles say, and set its inputs. Adds the
        log-probability of each role's condition to log_weight."""
        cdef double[BLOCK] log_p, low, high
        cdef uint32_t known = self.rows_with(site, Role.KNOWN)
        cdef Draw draw = Draw(
            streams, self.ws.live & ~known, self.rows_with(site, Role.PRESENT), &low[0],
            &high[0], log_weight,
        )
        cdef int r
        if self.conditional and self.roles[self.first, site.column] >= Role.RANKED:
            self.transform(site, <Role>self.roles[self.first, site.column])
            draw.rows = 0
        for r in range(BLOCK if draw.present else 0):
            low[r], high[r] = -INFINITY, INFINITY
            if draw.present >> r & 1 and self.limits is not None:
                low[r] = self.limits[self.first + r, site.column, 0]
                high[r] = self.limits[self.first + r, site.column, 1]
        if draw.rows:
            (<Head>site.head).draw(&self.ws, site, &draw)
        for r in range(BLOCK if site.is_bit and not self.sites.all_bernoulli else 0):
            if self.ws.live >> r & 1:
                values_of(&self.ws, site.column)[r] = self.ws.ones[site.column] >> r & 1
        if known:
            self.score(site, log_p)
            for r in range(BLOCK):
                log_weight[r] += log_p[r] if known >> r & 1 else 0
        self.set_inputs(site)
