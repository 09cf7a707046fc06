"""The components of a Bernoulli mixture that rows came from.

With log p(v, k) = biases[k] + v . slopes[:, k], only a row's 1s cost anything, and only the few
components with a share of it are counted. Dense products would skip neither.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport exp, log
from libc.string cimport memcpy

from nade._core.blas cimport axpy
from nade._core.memory cimport Arena

# A share below exp(-40) = 4e-18 of the largest is lost in their sum, and is taken as 0.
cdef double LEAST_LOG_SHARE = -40


@cython.final
cdef class Assignment:
    """Of one row at a time"""

    cdef const double[::1] biases
    cdef const double[:, ::1] slopes
    cdef Arena arena
    cdef Py_ssize_t n_ones
    cdef Py_ssize_t* ones  # the columns that hold a 1
    cdef double* shares  # p(k | v)

    def __cinit__(self, biases not None, slopes not None, Py_ssize_t n_columns):
        self.biases, self.slopes, self.arena = biases, slopes, Arena()
        cdef Py_ssize_t n_components = self.biases.shape[0]
        if (self.slopes.shape[0], self.slopes.shape[1]) != (n_columns, n_components):
            raise ValueError("the rows, biases and slopes do not match")
        if n_columns == 0 or not 0 < n_components <= INT_MAX:
            raise ValueError("there must be a column, and 1 to INT_MAX components")
        self.ones = <Py_ssize_t*>self.arena.take(n_columns * sizeof(Py_ssize_t))
        self.shares = <double*>self.arena.take(n_components * sizeof(double))

    cdef double read(self, const unsigned char* row) noexcept nogil:
        """Fills ``ones`` and ``shares``. Returns log sum_k p(v, k)."""
        cdef Py_ssize_t j, k, n_ones = 0, n_components = self.biases.shape[0]
        cdef double* shares = self.shares
        cdef double peak, total = 0
        for j in range(self.slopes.shape[0]):  # with no branch to mispredict
            self.ones[n_ones] = j
            n_ones += row[j] != 0
        self.n_ones = n_ones
        memcpy(shares, &self.biases[0], n_components * sizeof(double))
        for j in range(n_ones):
            axpy(n_components, 1, &self.slopes[self.ones[j], 0], shares)
        peak = shares[0]
        for k in range(n_components):
            peak = max(peak, shares[k])
        for k in range(n_components):
            shares[k] = exp(shares[k] - peak) if shares[k] - peak > LEAST_LOG_SHARE else 0
            total += shares[k]
        for k in range(n_components):
            shares[k] /= total
        return peak + log(total)


def assign(
    biases, slopes, const unsigned char[:, ::1] rows not None, double[::1] scores not None,
    double[:, ::1] shares=None,
):
    """scores[r] = log sum_k p(rows[r], k), and shares[r, k] = p(k | rows[r])"""
    cdef Assignment row = Assignment(biases, slopes, rows.shape[1])
    cdef Py_ssize_t r, n_rows = rows.shape[0], n_components = row.biases.shape[0]
    cdef bint keep = shares is not None
    if scores.shape[0] != n_rows or keep and (
        (shares.shape[0], shares.shape[1]) != (n_rows, n_components)
    ):
        raise ValueError("the outputs do not match the rows and components")
    with nogil:
        for r in range(n_rows):
            scores[r] = row.read(&rows[r, 0])
            if keep:
                memcpy(&shares[r, 0], row.shares, n_components * sizeof(double))


def count(
    biases, slopes, const unsigned char[:, ::1] rows not None, const double[::1] weights not None,
    double[::1] sizes not None, double[:, ::1] ones not None,
):
    """With ``assign``'s results and s = weights[:, None] * shares: sizes += s.sum(axis=0) and
    ones += s.T @ rows. Returns weights @ scores."""
    cdef Assignment row = Assignment(biases, slopes, rows.shape[1])
    cdef Py_ssize_t r, j, k, n_components = row.biases.shape[0]
    cdef double share, total = 0
    if (weights.shape[0], sizes.shape[0], ones.shape[0], ones.shape[1]) != (
        rows.shape[0], n_components, n_components, rows.shape[1]
    ):
        raise ValueError("the weights and outputs do not match the rows and components")
    with nogil:
        for r in range(rows.shape[0]):
            total += weights[r] * row.read(&rows[r, 0])
            for k in range(n_components):
                if row.shares[k] > 0:
                    share = weights[r] * row.shares[k]
                    sizes[k] += share
                    for j in range(row.n_ones):
                        ones[k, row.ones[j]] += share
    return total
