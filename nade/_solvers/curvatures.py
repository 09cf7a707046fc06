"""Three ways from a batch to the natural gradient, (F + damping I)^-1 gradient.

F is the Fisher matrix. K-FAC approximates it, conjugate gradients need only its products with
vectors, and the sample-space solve inverts a matrix of rows by rows in its place.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from nade._core import updates
from nade._networks.protocol import Differentiable, Moments, Preconditioner
from nade._solvers.batch import Batch
from nade._solvers.linear import conjugate_gradients, solve_positive
from nade._utils.arrays import Doubles, Reals
from nade._utils.linalg import dot, product, symmetric_product
from nade._utils.options import draw_seed
from nade._utils.threads import chunk_slices

# Factors are measured ever less often, up to this many steps apart, and each measurement
# replaces this share of the running moments.
LONGEST_INTERVAL, MOMENT_SHARE = 24, 0.35
# If an output's curvature has fallen so many times, the old moments would take ages to fade.
STALE = 1000
# A weight's noise falls as the root of its curvature, so a penalty that grows with that root asks
# the same evidence of every weight. It is the plain one at this root, and at most so many times it.
USUAL_ROOT, HARDEST_PENALTY = 0.037, 10
CG_TOLERANCE, CG_ITERATIONS = 0.03, 25
# The sample-space solve holds per-row gradients in two chunks of at most this many bytes.
CHUNK_BYTES = 2**27


class Direction(NamedTuple):
    vector: Reals
    square_length: float  # vector^T F vector, by the curvature's own F


class Curvature(Protocol):
    def direction(self, network: Differentiable, batch: Batch, damping: float) -> Direction:
        """An estimate of (F + damping I)^-1 gradient, with momentum. May raise LinAlgError."""


class Kronecker:
    """K-FAC (Martens and Grosse, 2015), applied to an exponential moving average of the gradient.

    For a layer z = W x whose gradient at z is g, the block of F is E[x x^T (x) g g^T], which is
    approximated by the Kronecker product E[x x^T] (x) E[g g^T]. Then the direction is
    E[g g^T]^-1 G E[x x^T]^-1, for the gradient G of W. Each network measures and inverts its own
    factors. This class decides when, and keeps their running average.
    """

    def __init__(self, momentum: float, rng: np.random.Generator) -> None:
        self.momentum, self.rng = momentum, rng
        self.n_steps = self.n_measurements = self.next_measurement = 0
        self.penalties: Reals | None = None
        self.mean: Reals
        self.moments: Moments
        self.inverse: Preconditioner

    def direction(self, network: Differentiable, batch: Batch, damping: float) -> Direction:
        self.update(network, batch, damping)
        vector = self.inverse(self.mean, batch.workers, batch.shrinkage.longest)
        return Direction(vector, dot(vector, self.mean))

    def update(self, network: Differentiable, batch: Batch, damping: float) -> None:
        """Average in the batch's gradient and, when they are due, its factors."""
        self.n_steps += 1
        if self.n_steps > self.next_measurement:
            self.next_measurement = self.n_steps + min(LONGEST_INTERVAL, self.n_steps)
            self._measure(network, batch, damping)
            self.inverse = network.preconditioner(
                self.moments, damping, batch.shrinkage, batch.workers
            )
            if batch.shrinkage.standardised:
                self.penalties = np.minimum(self.inverse.roots() / USUAL_ROOT, HARDEST_PENALTY)
        gradient = batch.gradient(network, self.penalties)
        if self.n_steps == 1:
            self.mean = gradient
        else:
            share = (1 - self.momentum) / (1 - self.momentum**self.n_steps)
            updates.blend(self.mean, gradient, share, batch.workers.team)

    def _measure(self, network: Differentiable, batch: Batch, damping: float) -> None:
        moments = batch.sketch().moments(network, draw_seed(self.rng))
        self.n_measurements += 1
        first = self.n_measurements == 1
        if first or (self.moments.curvature > STALE * (moments.curvature + damping)).any():
            self.moments = moments
            return
        share = max(MOMENT_SHARE, 1 / self.n_measurements)
        for running, new in zip(self.moments.arrays, moments.arrays, strict=True):
            updates.blend(running.reshape(-1), new.reshape(-1), share, batch.workers.team)


class MatrixFree(Kronecker):
    """The batch's exact F, by conjugate gradients with K-FAC as the preconditioner"""

    def direction(self, network: Differentiable, batch: Batch, damping: float) -> Direction:
        self.update(network, batch, damping)
        vector, _ = solve_exactly(
            network, batch, self.mean, damping, self.inverse, CG_TOLERANCE, CG_ITERATIONS
        )
        # The residual of conjugate gradients is orthogonal to its solution, converged or not.
        square_length = dot(vector, self.mean) - damping * dot(vector, vector)
        return Direction(vector.astype(network.theta.dtype), square_length)


def solve_exactly(
    network: Differentiable,
    batch: Batch,
    gradient: Reals,
    damping: float,
    inverse: Preconditioner,
    tolerance: float,
    max_iterations: int,
) -> tuple[Doubles, float]:
    """(F + damping I)^-1 gradient, and its relative residual"""
    return conjugate_gradients(
        lambda vector: batch.fisher_product(network, vector) + damping * vector,
        lambda vector: inverse(vector.astype(network.theta.dtype), batch.workers, math.inf),
        gradient,
        tolerance,
        max_iterations,
    )


class SampleSpace:
    """The solve in the space of the rows (MinSR), with SPRING momentum (Goldshlager et al., 2024).

    With O the rows' gradients, centred and scaled by sqrt(mass), F = O^T O and the gradient is
    O^T e. The direction is m + O^T (O O^T + damping I)^-1 (e - O m), where m is the last
    direction times the momentum. F is the Fisher matrix only if the rows are drawn from the model.
    """

    def __init__(self, momentum: float, rng: np.random.Generator) -> None:
        self.momentum = momentum
        self.previous: Reals | None = None

    def direction(self, network: Differentiable, batch: Batch, damping: float) -> Direction:
        root = np.sqrt(batch.mass)
        carried = np.zeros_like(network.theta) if self.previous is None else self.previous
        carried = self.momentum * carried
        gram, image = self._gram(network, batch, carried)
        # Centring and scaling are both linear in the rows: O = diag(root) (I - 1 mass^T) O_raw.
        gram -= np.einsum("n,nm->m", batch.mass, gram)
        gram -= np.einsum("nm,m->n", gram, batch.mass)[:, None]
        gram *= root * root[:, None]
        image = root * (image - dot(batch.mass, image))
        error = np.divide(batch.weights, root, out=np.zeros_like(root), where=root > 0) - image
        # Centring makes root a null vector. Lifting it changes no solution that matters.
        lifted = gram + np.outer(root, root) + damping * np.eye(len(root))
        solution = solve_positive(lifted, error - root * dot(root, error))
        coefficients = root * solution - batch.mass * dot(root, solution)
        self.previous = carried + batch.combine_gradients(network, coefficients)
        image += np.einsum("nm,m->n", gram, solution)
        return Direction(self.previous.copy(), dot(image, image))

    @staticmethod
    def _gram(network: Differentiable, batch: Batch, vector: Reals) -> tuple[Doubles, Doubles]:
        """O_raw O_raw^T and O_raw vector"""
        n_rows = len(batch.mass)
        gram, image = np.empty((n_rows, n_rows)), np.empty(n_rows)
        chunks = chunk_slices(n_rows, max(1, CHUNK_BYTES // network.theta.nbytes))
        for index, chunk in enumerate(chunks):
            gradients = batch.row_gradients(network, chunk)
            image[chunk] = np.einsum("np,p->n", gradients, vector)
            gram[chunk, chunk] = symmetric_product(gradients, gradients.T, batch.workers)
            for other in chunks[:index]:
                cross = product(gradients, batch.row_gradients(network, other).T, batch.workers)
                gram[chunk, other], gram[other, chunk] = cross, cross.T
        return gram, image
