"""Single-spin Metropolis sweeps of an Ising model whose couplings are in CSR form."""

from libc.math cimport exp, fabs
from libc.stdint cimport uint64_t

from nade._core.memory cimport Arena
from nade._core.streams cimport stream_of, uniform


cdef struct Graph:
    Py_ssize_t n_sites
    const Py_ssize_t* starts
    const Py_ssize_t* neighbours
    const double* couplings
    const double* fields


cdef inline bint accepts(double cost, uint64_t* stream) noexcept nogil:
    """With probability min(1, exp(-cost)), but 1/2 for a tie: were ties always flipped, sweeps in
    a fixed order could cycle for ever. A tie is seldom exact, as the local fields are running
    sums, and letting their rounding decide it would break detailed balance."""
    if fabs(cost) < 1e-9:
        return uniform(stream) < 0.5
    if cost < 0:
        return True
    cdef double u = uniform(stream)
    # This cubic is below exp(cost), so it settles most refusals without an exponential.
    if u * (1 + cost * (1 + cost * (0.5 + cost * (1.0 / 6)))) >= 1:
        return False
    return u < exp(-cost)


cdef void sweep_row(
    const Graph* graph, unsigned char* bits, double* spins, double* local, double beta,
    Py_ssize_t n_sweeps, uint64_t stream,
) noexcept nogil:
    """local = J spins + h is kept up to date, so a refused flip reads no neighbour."""
    cdef Py_ssize_t i, k
    cdef double total
    for i in range(graph.n_sites):
        spins[i] = 1 - 2 * bits[i]
    for i in range(graph.n_sites):
        total = graph.fields[i]
        for k in range(graph.starts[i], graph.starts[i + 1]):
            total += graph.couplings[k] * spins[graph.neighbours[k]]
        local[i] = total
    for _ in range(n_sweeps):
        for i in range(graph.n_sites):
            if accepts(2 * beta * spins[i] * local[i], &stream):
                spins[i] = -spins[i]
                for k in range(graph.starts[i], graph.starts[i + 1]):
                    local[graph.neighbours[k]] += 2 * spins[i] * graph.couplings[k]
    for i in range(graph.n_sites):
        bits[i] = spins[i] < 0


cdef bint is_graph(const Graph* graph, Py_ssize_t n_entries) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(graph.n_sites):
        if not 0 <= graph.starts[i] <= graph.starts[i + 1] <= n_entries:
            return False
    for i in range(n_entries):
        if not 0 <= graph.neighbours[i] < graph.n_sites:
            return False
    return True


def sweep(
    const Py_ssize_t[::1] starts not None, const Py_ssize_t[::1] neighbours not None,
    const double[::1] couplings not None, const double[::1] fields not None,
    unsigned char[:, ::1] bits not None, double beta, Py_ssize_t n_sweeps, uint64_t seed,
    uint64_t first_row,
):
    """Sweep each row of ``bits`` in place, with the random streams from ``first_row`` on."""
    cdef Py_ssize_t r, n_sites = bits.shape[1], n_entries = neighbours.shape[0]
    if n_sites == 0 or (starts.shape[0], fields.shape[0], couplings.shape[0]) != (
        n_sites + 1, n_sites, n_entries
    ):
        raise ValueError("the model does not match the rows")
    cdef Graph graph = Graph(n_sites, &starts[0], NULL, NULL, &fields[0])
    if n_entries:
        graph.neighbours, graph.couplings = &neighbours[0], &couplings[0]
    if not is_graph(&graph, n_entries):
        raise ValueError("the couplings are not a valid CSR matrix")
    cdef Arena arena = Arena()
    cdef double* scratch = <double*>arena.take(2 * n_sites * sizeof(double))
    with nogil:
        for r in range(bits.shape[0]):
            sweep_row(
                &graph, &bits[r, 0], scratch, scratch + n_sites, beta, n_sweeps,
                stream_of(seed, first_row + r),
            )
