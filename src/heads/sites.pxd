cimport cython
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from nade._core.dispatch cimport BLOCK, Block, Microkernels
from nade._core.memory cimport Arena


# One autoregressive conditional, p(x_i | the variables before it)
cdef struct Site:
    void* head  # its Head
    bint is_bit  # whether that is Bernoulli
    int column  # where a row holds this site's variable
    int first_input, end_input
    int first_output, end_output
    double offset  # Bernoulli: the input is the bit less this. Softmax: the label with no input


# All that heads and a trunk know of each other, for one block of rows. The heads write the inputs
# and the deltas, and the trunk writes the outputs.
cdef struct Workspace:
    const Microkernels* kernels
    int itemsize
    Block block  # with the inputs
    uint32_t live  # one bit for each of the block's rows
    bint training  # whether a gradient may be bent to bound a variable's pull, or to pass a clamp
    char* outputs  # [output, row]
    char* deltas  # [output, row]: gradients at the outputs
    uint16_t* ones  # [column]: the rows in which a Bernoulli site holds a 1
    double* variables  # [column, row]: what any other site holds
    char* work  # WORK_PLANES planes, each of a double for each [output of one site, row]


cdef enum:
    WORK_PLANES = 5  # the last is Head's own


# Which of a block's rows to draw, and how
cdef struct Draw:
    uint64_t* streams  # [row]
    uint32_t rows
    uint32_t present  # those of them that must be no gap, and lie within the limits
    const double* low  # [row]
    const double* high
    double* log_weight  # [row]: gains the log-probability of that condition


# Where to write a distribution as values and their masses, and by which nade._networks.nodes.Rule
cdef struct Nodes:
    const double* levels
    const double* log_weights
    int n_levels
    double log_minor
    int n_steps
    uint32_t rows
    Py_ssize_t width
    double* values  # [row, node]
    double* log_masses


cdef class Head:
    cdef int n_inputs, n_outputs
    cdef bint fixed_steps  # whether each input has only one value other than 0

    cdef void set_inputs(self, Workspace* ws, const Site* site) noexcept nogil
    cdef void score(self, Workspace* ws, const Site* site, double* log_p) noexcept nogil
    cdef void differentiate(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil
    cdef void apply_fisher(
        self, Workspace* ws, const Site* site, const double* weight, uint64_t* streams
    ) noexcept nogil
    cdef void fisher_diagonal(
        self, Workspace* ws, const Site* site, const double* weight
    ) noexcept nogil
    cdef void add_divergence(
        self, Workspace* ws, Workspace* other, const Site* site, double* total
    ) noexcept nogil
    cdef void tabulate(self, Workspace* ws, const Site* site, const Nodes* nodes) noexcept nogil
    cdef void draw(self, Workspace* ws, const Site* site, const Draw* draw) noexcept nogil
    cdef void guess(
        self, Workspace* ws, const Site* site, uint32_t rows, double* out
    ) noexcept nogil
    cdef void cumulate(
        self, Workspace* ws, const Site* site, double* below, double* through
    ) noexcept nogil
    cdef void invert(self, Workspace* ws, const Site* site, const double* levels) noexcept nogil


@cython.final
cdef class Sites:
    cdef Arena arena
    cdef list heads
    cdef Site* at
    cdef int* columns  # at[s].column of each site that has outputs, for the microkernels
    cdef readonly int n_sites, n_inputs, n_outputs
    cdef int most_outputs  # at one site
    cdef int* n_before  # [output]: how many inputs come before it
    cdef int* first_fed  # [input]: the first output after it. It has a weight to each from there on
    cdef Py_ssize_t* direct_at  # [input]: where those weights begin in V
    cdef readonly Py_ssize_t n_direct
    cdef bint all_bernoulli
    cdef double* steps  # the one non-zero value of each input, where it has only one
    cdef bint fixed_steps  # whether every input has only one

    cdef int place(self, Site* site, Head head) except -1
    cdef int link(self) except -1


cdef inline Py_ssize_t bytes_of(const Workspace* ws, Py_ssize_t n_outputs) noexcept nogil:
    return n_outputs * BLOCK * ws.itemsize


cdef inline char* outputs_of(const Workspace* ws, const Site* site) noexcept nogil:
    return ws.outputs + bytes_of(ws, site.first_output)


cdef inline char* deltas_of(const Workspace* ws, const Site* site) noexcept nogil:
    return ws.deltas + bytes_of(ws, site.first_output)


cdef inline double* values_of(const Workspace* ws, Py_ssize_t column) noexcept nogil:
    return ws.variables + column * BLOCK


cdef inline char* plane(const Workspace* ws, const Site* site, int index) noexcept nogil:
    return ws.work + <Py_ssize_t>index * (site.end_output - site.first_output) * BLOCK * 8
