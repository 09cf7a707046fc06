"""Applies nade._networks.shallow.kronecker.KroneckerInverse, a strip of weights at a time.

Each strip is centred, scaled, whitened, scaled again and clipped while it is in the cache.
"""

from cython cimport floating
from libc.string cimport memset

from nade._core.factors cimport (
    STRIP, Factor, Strip, apply_back, apply_root, factor_of, strip_bytes, strip_in,
)
from nade._core.memory cimport Arena
from nade._core.sites cimport Sites
from nade._core.team cimport Job, Team


cdef struct Factors:
    Factor* at
    Py_ssize_t n


cdef struct Solve:
    Py_ssize_t n_hidden, n_outputs, u_at, b_at, v_at  # the last three in the flat vector
    bint tied
    double longest, longest_bias
    Factors inputs, hidden, direct
    const int* n_before  # these three are of the linked inputs
    const int* first_fed
    const Py_ssize_t* direct_at
    const void* gradient
    void* direction
    const void* scales  # like the flat vector
    const void* u_scales
    const void* hidden_mean  # like U
    const void* direct_mean  # like V
    char* memory  # [member]
    Py_ssize_t member_bytes


cdef inline floating clipped(floating x, floating longest) noexcept nogil:
    """A NaN stays one."""
    x = longest if x > longest else x
    return -longest if x < -longest else x


cdef inline Py_ssize_t n_strips(Py_ssize_t width) noexcept nogil:
    return (width + STRIP - 1) // STRIP


cdef void solve_w(floating* kind, int task, int member) noexcept nogil:
    """One block of inputs, and one strip of hidden units"""
    cdef const Solve* job = <Solve*>kind
    cdef const Factor* factor = &job.inputs.at[task // n_strips(job.n_hidden)]
    cdef Py_ssize_t i, k, at, n_hidden = job.n_hidden, first = task % n_strips(n_hidden) * STRIP
    cdef Py_ssize_t width = min(n_hidden - first, STRIP)
    cdef Strip strip = strip_in(job.memory + member * job.member_bytes, factor, factor.size, width)
    cdef const floating* g = <floating*>job.gradient
    cdef const floating* scales = <floating*>job.scales
    cdef const floating* mean = <floating*>job.hidden_mean
    cdef floating* d = <floating*>job.direction
    cdef floating* x = <floating*>strip.x
    cdef floating by_bias, scale = factor.scale, longest = job.longest
    for i in range(factor.size):
        at = (factor.first + i) * n_hidden + first
        if job.tied and factor.first + i:  # the row is U's too, and so is centred
            by_bias = g[job.b_at + factor.first + i - 1]
            for k in range(width):
                x[i * width + k] = (g[at + k] - by_bias * mean[at - n_hidden + k]) * scales[at + k]
        else:
            for k in range(width):
                x[i * width + k] = g[at + k] * scales[at + k]
    apply_root(factor, &strip)
    apply_back(factor, &strip)
    for i in range(factor.size):
        at = (factor.first + i) * n_hidden + first
        for k in range(width):
            d[at + k] = clipped(scale * x[i * width + k] * scales[at + k], longest)


cdef void solve_u(
    const Solve* job, const Factor* factor, Py_ssize_t first, Py_ssize_t width, char* memory,
    floating* by_mean,
) noexcept nogil:
    """One block of hidden units, for some outputs. by_mean gains the direction times h's mean."""
    cdef Strip strip = strip_in(memory, factor, factor.size, width)
    cdef const floating* g = <floating*>job.gradient + job.u_at
    cdef const floating* scales = <floating*>job.u_scales
    cdef const floating* mean = <floating*>job.hidden_mean
    cdef floating* d = <floating*>job.direction + job.u_at
    cdef floating* x = <floating*>strip.x
    cdef floating by_bias, step, total, scale = factor.scale, longest = job.longest
    cdef Py_ssize_t o, k, at, size = factor.size
    cdef bint tied = job.tied
    for o in range(width):
        at = (first + o) * job.n_hidden + factor.first
        by_bias = (<floating*>job.gradient)[job.b_at + first + o]
        for k in range(size):
            x[k * width + o] = (g[at + k] - by_bias * mean[at + k]) * scales[at + k]
    apply_root(factor, &strip)
    apply_back(factor, &strip)
    for o in range(width):
        at, total = (first + o) * job.n_hidden + factor.first, 0
        for k in range(size):
            step = scale * x[k * width + o] * scales[at + k]
            d[at + k] = clipped(step + d[at + k] if tied else step, longest)
        for k in range(size):
            total += d[at + k] * mean[at + k]
        by_mean[o] += total


cdef void solve_v(
    const Solve* job, const Factor* factor, Py_ssize_t first, Py_ssize_t width, char* memory,
    floating* by_mean,
) noexcept nogil:
    """One block of inputs, for some outputs. An output needs the inverse of R's leading block over
    the inputs before it. With R = L L^T, that is made of the leading block of L^-1, so a mask
    between the two products serves every output."""
    cdef Py_ssize_t height = min(factor.size, job.n_before[first + width - 1] - factor.first)
    if height <= 0:
        return
    cdef Strip strip = strip_in(memory, factor, height, width)
    cdef const floating* g = <floating*>job.gradient + job.v_at
    cdef const floating* by_bias = <floating*>job.gradient + job.b_at + first
    cdef const floating* scales = <floating*>job.scales + job.v_at
    cdef const floating* mean = <floating*>job.direct_mean
    cdef const int* first_fed = job.first_fed + factor.first
    cdef const Py_ssize_t* direct_at = job.direct_at + factor.first
    cdef floating* d = <floating*>job.direction + job.v_at
    cdef floating* x = <floating*>strip.x
    cdef floating longest = job.longest
    cdef Py_ssize_t j, o, at, unfed
    for j in range(height):
        unfed, at = max(first_fed[j] - first, 0), direct_at[j] + first - first_fed[j]
        memset(x + j * width, 0, unfed * sizeof(floating))
        for o in range(unfed, width):
            x[j * width + o] = (g[at + o] - by_bias[o] * mean[at + o]) * scales[at + o]
    apply_root(factor, &strip)
    for j in range(height):
        memset(<floating*>strip.y + j * width, 0, max(first_fed[j] - first, 0) * sizeof(floating))
    apply_back(factor, &strip)
    for j in range(height):
        unfed, at = max(first_fed[j] - first, 0), direct_at[j] + first - first_fed[j]
        for o in range(unfed, width):
            d[at + o] = clipped(x[j * width + o] * scales[at + o], longest)
        for o in range(unfed, width):
            by_mean[o] += d[at + o] * mean[at + o]


cdef void solve_outputs(floating* kind, int task, int member) noexcept nogil:
    """U, V and b for one strip of outputs. The last have most inputs, so they come first."""
    cdef const Solve* job = <Solve*>kind
    cdef Py_ssize_t k, first = (n_strips(job.n_outputs) - 1 - task) * STRIP
    cdef Py_ssize_t width = min(job.n_outputs - first, STRIP), at = job.b_at + first
    cdef char* memory = job.memory + member * job.member_bytes
    cdef floating[STRIP] by_mean
    cdef floating step, longest = job.longest_bias
    memset(by_mean, 0, sizeof(by_mean))
    for k in range(job.hidden.n):
        solve_u(job, &job.hidden.at[k], first, width, memory, &by_mean[0])
    for k in range(job.direct.n):
        solve_v(job, &job.direct.at[k], first, width, memory, &by_mean[0])
    for k in range(width):
        step = (<floating*>job.gradient)[at + k] * (<floating*>job.scales)[at + k]
        (<floating*>job.direction)[at + k] = clipped(step, longest) - by_mean[k]


cdef Factors factors_of(blocks, Py_ssize_t end, int itemsize, Arena arena, Solve* job) except *:
    cdef Factors factors = Factors(<Factor*>arena.take(len(blocks) * sizeof(Factor)), len(blocks))
    for k, (block, whitening) in enumerate(blocks):
        if not 0 <= block.start < block.stop <= end:
            raise ValueError("a block lies outside its matrix")
        factors.at[k] = factor_of(whitening, block.start, block.stop, itemsize)
        job.member_bytes = max(job.member_bytes, strip_bytes(&factors.at[k]))
    return factors


cdef inline const void* start(const floating[::1] vector, Py_ssize_t size) except? NULL:
    if vector.shape[0] != size:
        raise ValueError("a vector does not match the layout")
    return &vector[0] if size else NULL


def precondition(
    inverse, const floating[::1] gradient not None, floating[::1] direction not None,
    double longest, double longest_bias, Team team not None,
):
    """Write the direction, in which no weight moves by more than ``longest``. An output's bias
    moves by at most ``longest_bias``, beside what offsets the other weights' moves."""
    layout = inverse.layout
    cdef Sites sites = layout.sites, linked = layout.linked_part
    cdef Arena arena = Arena()
    cdef int size = sizeof(floating)
    cdef Solve job
    job.n_hidden, job.n_outputs, job.tied = layout.n_hidden, sites.n_outputs, layout.tied
    job.u_at = job.n_hidden * (1 if job.tied else sites.n_inputs)
    job.b_at = job.u_at + job.n_hidden * job.n_outputs
    job.v_at, job.member_bytes = job.b_at + job.n_outputs, 0
    job.longest, job.longest_bias = longest, longest_bias
    job.inputs = factors_of(inverse.inputs, sites.n_inputs, size, arena, &job)
    job.hidden = factors_of(inverse.hidden, job.n_hidden, size, arena, &job)
    job.direct = factors_of(inverse.direct, linked.n_inputs, size, arena, &job)
    job.n_before, job.first_fed, job.direct_at = linked.n_before, linked.first_fed, linked.direct_at
    cdef Py_ssize_t n_direct = linked.n_direct if job.direct.n else 0
    job.gradient = start(gradient, job.v_at + n_direct)
    job.direction = <void*>start[floating](direction, job.v_at + n_direct)
    job.scales = start[floating](inverse.scales, job.v_at + n_direct)
    job.u_scales = start[floating](inverse.u_scales, job.b_at - job.u_at)
    job.hidden_mean = start[floating](inverse.hidden_mean, job.b_at - job.u_at)
    job.direct_mean = start[floating](inverse.direct_mean, n_direct)
    job.memory = <char*>arena.take(team.n_members * job.member_bytes)
    with nogil:
        team.run(<Job>solve_w[floating], &job, job.inputs.n * n_strips(job.n_hidden))
        team.run(<Job>solve_outputs[floating], &job, n_strips(job.n_outputs))
