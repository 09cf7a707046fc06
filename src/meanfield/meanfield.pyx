"""Mean-field rounds for one conditional of an RBM, on a block of SIDE rows at a time."""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove, memset

from nade._core.blas cimport SIDE, gemm, pieces
from nade._core.dispatch cimport (
    BLOCK, Microkernels, flush_subnormals, microkernels_for, restore_subnormals,
)
from nade._core.memory cimport Arena


@cython.final
cdef class Layer:
    """One layer's Bernoulli factors. Each matrix has a row for each row of the block."""

    cdef const Microkernels* kernels
    cdef Py_ssize_t n_units
    cdef double* logits  # lambda
    cdef double* targets  # E_q[eta]
    cdef double* means  # sigmoid(lambda)

    def __cinit__(self, Arena arena not None, Py_ssize_t n_units):
        cdef Py_ssize_t n_bytes = SIDE * n_units * sizeof(double)
        self.kernels, self.n_units = microkernels_for(sizeof(double)), n_units
        # The sigmoid works on whole vectors, so it reads a little past the rows in use.
        self.logits = <double*>memset(arena.take(n_bytes), 0, n_bytes)
        self.targets = <double*>memset(arena.take(n_bytes), 0, n_bytes)
        self.means = <double*>arena.take(n_bytes)

    cdef void set_bias(self, Py_ssize_t r, const double* bias, Py_ssize_t width) noexcept nogil:
        memcpy(self.targets + r * self.n_units, bias, width * sizeof(double))

    cdef void find_means(self, Py_ssize_t n_rows) noexcept nogil:
        cdef Py_ssize_t i, size = n_rows * self.n_units
        for i in range(pieces(size, BLOCK)):  # 0 - sigmoid
            self.kernels.bernoulli_residual(self.logits + i * BLOCK, 0, self.means + i * BLOCK)
        for i in range(size):
            self.means[i] = -self.means[i]

    cdef void add_field(
        self, Layer other, const double* w, bint transposed, Py_ssize_t n_rows, Py_ssize_t width
    ) noexcept nogil:
        """targets[:, :width] += other.means @ (w.T if transposed else w)[:, :width]"""
        other.find_means(n_rows)
        gemm(
            False, transposed, n_rows, width, other.n_units, other.means, other.n_units,
            w, other.n_units if transposed else self.n_units, self.targets, self.n_units,
        )

    cdef void climb(self, Py_ssize_t n_rows, Py_ssize_t width, double step) noexcept nogil:
        """lambda += step (E_q[eta] - lambda), for the first ``width`` units"""
        cdef Py_ssize_t r, i
        if step == 1:
            self.logits, self.targets = self.targets, self.logits
            return
        for r in range(n_rows):
            for i in range(r * self.n_units, r * self.n_units + width):
                self.logits[i] += step * (self.targets[i] - self.logits[i])

    cdef bint is_settled(self, Py_ssize_t r, double tol) noexcept nogil:
        """Whether no entry of the row's natural gradient exceeds tol"""
        cdef Py_ssize_t i
        for i in range(r * self.n_units, (r + 1) * self.n_units):
            if fabs(self.targets[i] - self.logits[i]) > tol:
                return False
        return True

    cdef void move_row(self, Py_ssize_t source, Py_ssize_t r) noexcept nogil:
        cdef Py_ssize_t n = self.n_units
        memmove(self.logits + r * n, self.logits + source * n, n * sizeof(double))


cdef struct Schedule:
    Py_ssize_t n_rounds
    double step, tol


cdef void solve_block(
    Layer hidden, Layer visible, const double* w, const double* b, const double* a,
    Py_ssize_t n_rows, Schedule schedule, double* out,
) noexcept nogil:
    cdef Py_ssize_t[SIDE] origin  # rows leave the block as they settle, and others move up
    cdef bint[SIDE] settled
    cdef Py_ssize_t t, r, width
    cdef double step
    cdef bint last
    for r in range(n_rows):
        origin[r] = r
    for t in range(schedule.n_rounds):
        # The first round starts from mu = 0, which has no finite logit to step from.
        step, last = schedule.step if t else 1, t == schedule.n_rounds - 1

        for r in range(n_rows):
            hidden.set_bias(r, a + origin[r] * hidden.n_units, hidden.n_units)
        if t:
            hidden.add_field(visible, w, False, n_rows, hidden.n_units)
        for r in range(n_rows):
            settled[r] = t > 0 and hidden.is_settled(r, schedule.tol)
        hidden.climb(n_rows, hidden.n_units, step)

        width = 1 if last else visible.n_units  # in the end only the first unit is read
        for r in range(n_rows):
            visible.set_bias(r, b, width)
        visible.add_field(hidden, w, True, n_rows, width)
        for r in range(n_rows):
            settled[r] = last or (settled[r] and visible.is_settled(r, schedule.tol))
        visible.climb(n_rows, width, step)

        for r in range(n_rows - 1, -1, -1):
            if settled[r]:
                out[origin[r]] = visible.logits[r * visible.n_units]
                if not last:
                    n_rows -= 1
                    origin[r] = origin[n_rows]
                    hidden.move_row(n_rows, r)
                    visible.move_row(n_rows, r)
        if n_rows == 0:
            return


def first_logits(
    const double[:, ::1] w not None, const double[::1] b not None, const double[:, ::1] a not None,
    Py_ssize_t n_rounds, double step, double tol, double[::1] out not None,
):
    """out[r] = the mean-field logit of visible unit 0, in the RBM with weights w (visible x
    hidden), visible biases b and hidden biases a[r]."""
    cdef Py_ssize_t block, first
    cdef Py_ssize_t n_rows = a.shape[0], n_visible = w.shape[0], n_hidden = w.shape[1]
    if (b.shape[0], a.shape[1], out.shape[0]) != (n_visible, n_hidden, n_rows):
        raise ValueError("the arrays do not match")
    if min(n_visible, n_hidden, n_rounds) < 1 or max(n_visible, n_hidden) > INT_MAX:
        raise ValueError("there must be a round, and 1 to INT_MAX units in each layer")
    cdef Arena arena = Arena()
    cdef Layer hidden = Layer(arena, n_hidden), visible = Layer(arena, n_visible)
    cdef Schedule schedule = Schedule(n_rounds, step, tol)
    cdef uint64_t mode
    with nogil:
        mode = flush_subnormals()
        for block in range(pieces(n_rows, SIDE)):
            first = block * SIDE
            solve_block(
                hidden, visible, &w[0, 0], &b[0], &a[first, 0], min(n_rows - first, SIDE),
                schedule, &out[first],
            )
        restore_subnormals(mode)
