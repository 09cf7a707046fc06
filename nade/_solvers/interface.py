"""What the training loop and a solver know of each other."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from nade._arrays import Array, Doubles, Reals
from nade._core import updates
from nade._network import Network
from nade._threads import SERIAL, Workers


class Penalty(NamedTuple):
    """L1 strengths per row, for W and U and for V. Biases go free."""

    hidden: float = 0.0
    direct: float = 0.0


@dataclass(frozen=True)
class Batch:
    """An objective to climb: sum(weights * log p(rows)), less a penalty.

    A solver does not know where the weights came from, and they may be negative. ``mass`` is
    each row's share of the distribution over which the Fisher matrix is averaged.
    """

    rows: Array
    weights: Doubles
    mass: Doubles
    penalty: Penalty = Penalty()
    workers: Workers = SERIAL

    def gradient(self, network: Network) -> Reals:
        theta, layout = network.theta, network.layout
        gradient = network.gradient(self.rows, self.weights, self.workers, theta.dtype)
        parts = layout.hidden_weights, layout.direct_weights
        for part, strength in zip(parts, self.penalty, strict=True):
            if strength:
                updates.penalise(gradient[part], theta[part], strength)
        return gradient

    def fisher_product(self, network: Network, vector: Reals) -> Doubles:
        return network.fisher_product(vector, self.rows, self.mass, self.workers)


class Solver(Protocol):
    """The changing state of one run."""

    def step(self, network: Network, batch: Batch, pace: float = 1.0) -> Network:
        """A network that does better on the batch. ``pace`` scales the learning rate."""


class SolverSettings(Protocol):
    def start(self, network: Network, n_rows: float, rng: np.random.Generator) -> Solver:
        """A solver for this network, on data of this size."""
