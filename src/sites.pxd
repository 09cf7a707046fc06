cimport cython

from nade._core.memory cimport Arena


cdef enum Head:
    BERNOULLI
    SOFTMAX
    MIXTURE


# The fields of nade._heads.Mixture
cdef struct Scale:
    int n_components, n_atoms
    bint integer
    double resolution, low, high, origin, spread, knot, mean, deviation
    const double* atoms


cdef struct Site:
    Head head
    int column  # where a row holds this site's cell
    int first_input, end_input
    int first_output, end_output
    int n_logits  # of a softmax or mixture: its first outputs, which share one softmax
    bint missing  # whether the last of those stands for a gap
    double offset  # Bernoulli: the input is the bit less this. Softmax: the label with no input
    const Scale* scale


@cython.final
cdef class Sites:
    cdef Arena arena
    cdef Site* at
    cdef int* columns  # at[s].column again, for the tiles
    cdef readonly int n_sites, n_inputs, n_outputs
    cdef int most_outputs  # at one site
    cdef int* n_before  # [output]: how many inputs come before it
    cdef int* first_fed  # [input]: the first output after it. It has a weight to each from there on
    cdef Py_ssize_t* direct_at  # [input]: where those weights begin in V
    cdef readonly Py_ssize_t n_direct
    cdef bint all_bernoulli
    cdef double* steps  # the one non-zero value of each input, where it has only one
    cdef bint fixed_steps  # whether every input has only one

    cdef int describe(self, Site* site, head) except -1
    cdef int link(self) except -1
