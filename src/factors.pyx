"""Multiplies by the inverse of a Kronecker factor, a strip of columns at a time."""

from cython cimport floating
from libc.string cimport memset

from nade._core.dispatch cimport BLOCK, microkernels_for
from nade._core.memory cimport Arena
from nade._core.team cimport Job, Team

cdef enum:
    BAND = 32  # rows of a triangle that are multiplied as one rectangle


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + BLOCK - 1) // BLOCK * BLOCK


cdef Factor factor_of(whitening, Py_ssize_t first, Py_ssize_t end, int itemsize) except *:
    """It points into the whitening's arrays."""
    cdef const unsigned char[:, ::1] root = whitening.root.view("uint8")
    cdef const unsigned char[:, ::1] back = whitening.back.view("uint8")
    cdef Py_ssize_t n_rows = root.shape[0], n_columns = padded(end - first)
    cdef bint triangular = whitening.is_triangular
    if (
        (root.shape[1], back.shape[0]) != (n_columns * itemsize, n_columns)
        or back.shape[1] != n_rows * itemsize or n_rows % BLOCK or not 0 < n_rows <= n_columns
        or triangular and n_rows != n_columns
    ):
        raise ValueError("the factor does not match the matrix")
    return Factor(
        microkernels_for(itemsize), first, end - first, n_rows, n_columns, <const char*>&root[0, 0],
        <const char*>&back[0, 0], triangular, whitening.scale,
    )


cdef Py_ssize_t strip_bytes(const Factor* factor) noexcept nogil:
    return (factor.n_rows + factor.n_columns) * STRIP * factor.kernels.itemsize


cdef Strip strip_in(
    char* memory, const Factor* factor, Py_ssize_t height, Py_ssize_t width
) noexcept nogil:
    """Of a triangular factor, a strip may cover only the first features."""
    cdef Py_ssize_t row_bytes = width * factor.kernels.itemsize
    memset(memory + height * row_bytes, 0, (padded(height) - height) * row_bytes)
    return Strip(height, width, memory, memory + factor.n_columns * STRIP * factor.kernels.itemsize)


cdef void apply_root(const Factor* factor, Strip* strip) noexcept nogil:
    """y = root x"""
    cdef Py_ssize_t i = 0, size = factor.kernels.itemsize, step = factor.n_columns
    cdef Py_ssize_t n_rows = padded(strip.height) if factor.triangular else factor.n_rows
    memset(strip.y, 0, n_rows * strip.width * size)
    while i < n_rows:
        factor.kernels.multiply(
            min(n_rows - i, BAND), strip.width,
            min(i + BAND, strip.height) if factor.triangular else strip.height,
            factor.root + i * step * size, step, 1, strip.x, strip.y + i * strip.width * size,
        )
        i += BAND


cdef void apply_back(const Factor* factor, Strip* strip) noexcept nogil:
    """x = back y if the factor is triangular, and otherwise x += back y"""
    cdef Py_ssize_t i = 0, size = factor.kernels.itemsize, step = factor.n_rows
    cdef Py_ssize_t n_rows = padded(strip.height), row_bytes = strip.width * size
    if not factor.triangular:
        factor.kernels.multiply(n_rows, strip.width, step, factor.back, step, 1, strip.y, strip.x)
        return
    memset(strip.x, 0, n_rows * row_bytes)
    while i < n_rows:
        factor.kernels.multiply(
            min(n_rows - i, BAND), strip.width, strip.height - i,
            factor.back + (i * step + i) * size, step, 1, strip.y + i * row_bytes,
            strip.x + i * row_bytes,
        )
        i += BAND


cdef struct Product:
    Factor factor
    char* matrix
    Py_ssize_t n_columns, down, across  # the steps are in reals
    char* memory  # [member]


cdef void whiten_task(floating* kind, int task, int member) noexcept nogil:
    cdef const Product* job = <Product*>kind
    cdef Py_ssize_t i, k, first = <Py_ssize_t>task * STRIP, down = job.down, across = job.across
    cdef Strip strip = strip_in(
        job.memory + member * strip_bytes(&job.factor), &job.factor, job.factor.size,
        min(job.n_columns - first, STRIP),
    )
    cdef floating* matrix = <floating*>job.matrix + first * across
    cdef floating* x = <floating*>strip.x
    cdef floating scale = job.factor.scale
    for i in range(strip.height):
        for k in range(strip.width):
            x[i * strip.width + k] = matrix[i * down + k * across]
    apply_root(&job.factor, &strip)
    apply_back(&job.factor, &strip)
    for i in range(strip.height):
        for k in range(strip.width):
            matrix[i * down + k * across] = scale * x[i * strip.width + k]


def whiten(whitening, floating[:, :] matrix not None, Team team not None):
    """matrix = whitening matrix"""
    cdef Py_ssize_t size = sizeof(floating), n_columns = matrix.shape[1]
    cdef Factor factor = factor_of(whitening, 0, matrix.shape[0], size)
    if not n_columns:
        return
    cdef Arena arena = Arena()
    cdef Product job = Product(
        factor, <char*>&matrix[0, 0], n_columns, matrix.strides[0] // size,
        matrix.strides[1] // size, <char*>arena.take(team.n_members * strip_bytes(&factor)),
    )
    with nogil:
        team.run(<Job>whiten_task[floating], &job, (n_columns + STRIP - 1) // STRIP)
