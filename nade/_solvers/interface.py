"""What a training loop and a solver know of each other."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from nade._arrays import Doubles, Reals, Rows
from nade._core import curvature, updates
from nade._linalg import dot
from nade._network import Network
from nade._solvers.kronecker import Shrinkage
from nade._solvers.moments import Moments, measure
from nade._threads import SERIAL, Workers, spans

SKETCH_ROWS = 256


class Penalty(NamedTuple):
    """L1 strengths per row, for W and U and for V. Biases go free."""

    hidden: float = 0.0
    direct: float = 0.0


NO_PENALTY, FOR_TABLES = Penalty(), Shrinkage()


@dataclass(frozen=True)
class Batch:
    """An objective to climb: sum(weights * log p(rows)), less a penalty.

    A solver sees rows only through these methods, and does not know where the weights came from.
    """

    rows: Rows
    weights: Doubles  # may be negative
    mass: Doubles  # each row's share, summing to 1, of the average that gives the Fisher matrix
    n_data: float  # the size of the data that the batch was drawn from
    penalty: Penalty = NO_PENALTY
    workers: Workers = SERIAL
    shrinkage: Shrinkage = FOR_TABLES

    def gradient(self, network: Network) -> Reals:
        gradient = self.likelihood_gradient(network)
        parts = network.layout.hidden_weights, network.layout.direct_weights
        for part, strength in zip(parts, self.penalty, strict=True):
            if strength:
                updates.penalise(gradient[part], network.theta[part], strength)
        return gradient

    def likelihood_gradient(self, network: Network) -> Reals:
        return self.combine_gradients(network, self.weights)

    def combine_gradients(self, network: Network, coefficients: Doubles) -> Reals:
        return network.gradient(self.rows, coefficients, self.workers, network.theta.dtype)

    def row_gradients(self, network: Network, which: slice) -> Reals:
        rows = self.rows[which]
        out = np.empty((len(rows), len(network.theta)), network.theta.dtype)
        self.workers.run(
            lambda chunk: curvature.row_gradients(network.weights, rows[chunk], out[chunk]),
            spans(len(rows), 64),
        )
        return out

    def fisher_product(self, network: Network, vector: Reals) -> Doubles:
        return network.fisher_product(vector, self.rows, self.mass, self.workers)

    def moments(self, network: Network, rng: np.random.Generator) -> Moments:
        return measure(network, self.rows[:], self.mass, rng, self.workers)

    def divergence(self, network: Network, other: Network, n_rows: int) -> float:
        """The symmetric KL divergence between two networks, measured on some of the rows"""
        few = self.sketch(n_rows)
        return dot(few.mass, network.divergences(other, few.rows[:]))

    def sketch(self, n_rows: int = SKETCH_ROWS) -> "Batch":
        """Few enough of the rows to measure curvature on. Light rows get half the picks, because
        they are there to show what the heavy ones cannot."""
        if len(self.mass) <= n_rows:
            return self
        odds = (self.mass + 1 / len(self.mass)) / 2
        picked = np.searchsorted(np.cumsum(odds)[:-1], (np.arange(n_rows) + 0.5) / n_rows)
        mass = self.mass[picked] / odds[picked]
        mass /= mass.sum()
        return replace(self, rows=self.rows[picked], weights=mass, mass=mass)


class Solver(Protocol):
    """The changing state of one run"""

    def step(self, network: Network, batch: Batch, pace: float = 1.0) -> Network:
        """A network that does better on the batch. ``pace`` scales the learning rate."""


class SolverSettings(Protocol):
    def _start(self, network: Network, rng: np.random.Generator) -> Solver: ...
