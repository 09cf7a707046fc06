"""The elementwise parts of a training step, each in one pass that a team shares."""

from cython cimport floating
from libc.math cimport sqrt, sqrtf

from nade._core.team cimport Job, Team

cdef enum:
    PIECE = 16384  # parameters in a task


cdef struct Update:
    void* vectors[3]
    double scalars[3]
    Py_ssize_t size


cdef int run(Team team, Job job, Update* update, bint matching) except -1:
    if not matching:
        raise ValueError("the vectors do not match")
    with nogil:
        team.run(job, update, (update.size + PIECE - 1) // PIECE)
    return 0


cdef inline void* start(const floating[::1] vector):
    return <void*>&vector[0] if vector is not None and vector.shape[0] else NULL


cdef inline Py_ssize_t end_of(const Update* update, Py_ssize_t task) noexcept nogil:
    return min(update.size, (task + 1) * PIECE)


cdef inline floating sign(floating x) noexcept nogil:
    cdef floating one = 1, zero = 0
    return (one if x > zero else zero) - (one if x < zero else zero)


# In each task, the type of `kind` picks the precision.
cdef void penalise_task(floating* kind, int task, int member) noexcept nogil:
    cdef const Update* update = <Update*>kind
    cdef floating* gradient = <floating*>update.vectors[0]
    cdef const floating* theta = <floating*>update.vectors[1]
    cdef const floating* multiples = <floating*>update.vectors[2]
    cdef floating l1 = update.scalars[0]
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>task * PIECE, end_of(update, task)):
        gradient[i] -= l1 * (multiples[i] if multiples else 1) * sign(theta[i])


def penalise(
    floating[::1] gradient not None, const floating[::1] theta not None, double l1,
    const floating[::1] multiples, Team team not None,
):
    """gradient -= l1 multiples sign(theta)"""
    cdef Py_ssize_t n = theta.shape[0]
    cdef Update update = Update(
        [start[floating](gradient), start(theta), start(multiples)], [l1, 0, 0], n
    )
    run(
        team, <Job>penalise_task[floating], &update,
        gradient.shape[0] == n and (multiples is None or multiples.shape[0] == n),
    )


cdef void blend_task(floating* kind, int task, int member) noexcept nogil:
    cdef const Update* update = <Update*>kind
    cdef floating* average = <floating*>update.vectors[0]
    cdef const floating* new = <floating*>update.vectors[1]
    cdef floating share = update.scalars[0]
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>task * PIECE, end_of(update, task)):
        average[i] += share * (new[i] - average[i])


def blend(
    floating[::1] average not None, const floating[::1] new not None, double share,
    Team team not None,
):
    """average += share (new - average)"""
    cdef Py_ssize_t n = new.shape[0]
    cdef Update update = Update([start[floating](average), start(new), NULL], [share, 0, 0], n)
    run(team, <Job>blend_task[floating], &update, average.shape[0] == n)


cdef void move_task(floating* kind, int task, int member) noexcept nogil:
    cdef const Update* update = <Update*>kind
    cdef floating* out = <floating*>update.vectors[0]
    cdef const floating* theta = <floating*>update.vectors[1]
    cdef const floating* direction = <floating*>update.vectors[2]
    cdef floating rate = update.scalars[0]
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>task * PIECE, end_of(update, task)):
        out[i] = theta[i] + rate * direction[i]


def move(
    floating[::1] out not None, const floating[::1] theta not None,
    const floating[::1] direction not None, double rate, Team team not None,
):
    """out = theta + rate direction"""
    cdef Py_ssize_t n = theta.shape[0]
    cdef Update update = Update(
        [start[floating](out), start(theta), start(direction)], [rate, 0, 0], n
    )
    run(team, <Job>move_task[floating], &update, out.shape[0] == direction.shape[0] == n)


cdef void adam_task(floating* kind, int task, int member) noexcept nogil:
    cdef const Update* update = <Update*>kind
    cdef floating* gradient = <floating*>update.vectors[0]
    cdef floating* mean = <floating*>update.vectors[1]
    cdef floating* square = <floating*>update.vectors[2]
    cdef floating mean_share = update.scalars[0], square_share = update.scalars[1]
    cdef floating epsilon = update.scalars[2], g, root
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t>task * PIECE, end_of(update, task)):
        g = gradient[i]
        mean[i] += mean_share * (g - mean[i])
        square[i] += square_share * (g * g - square[i])
        if floating is float:
            root = sqrtf(square[i])
        else:
            root = sqrt(square[i])
        gradient[i] = mean[i] / (root + epsilon)


def adam(
    floating[::1] gradient not None, floating[::1] mean not None, floating[::1] square not None,
    double mean_share, double square_share, double epsilon, Team team not None,
):
    """Update Adam's two moments, and overwrite the gradient with the direction."""
    cdef Py_ssize_t n = gradient.shape[0]
    cdef Update update = Update(
        [start[floating](gradient), start[floating](mean), start[floating](square)],
        [mean_share, square_share, epsilon], n,
    )
    run(team, <Job>adam_task[floating], &update, mean.shape[0] == square.shape[0] == n)
