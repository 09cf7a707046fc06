"""Adam (Kingma and Ba, 2015), on centred hidden units."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from nade._core import updates
from nade._linalg import row_dots
from nade._network import Network
from nade._options import check_number
from nade._solvers.interface import Batch
from nade._storage import stored

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


@stored("Adam")
@dataclass(frozen=True)
class Adam:
    """Settings for Adam, to pass as ``solver=``.

    Parameters
    ----------
    learning_rate : float, default=0.03
        Roughly the most that one step moves a parameter.
    """

    learning_rate: float = 0.03

    def __post_init__(self) -> None:
        check_number("learning_rate", self.learning_rate, above=0)

    def _start(self, network: Network, rng: np.random.Generator) -> "AdamSolver":
        return AdamSolver(self, network)


class AdamSolver:
    def __init__(self, settings: Adam, network: Network) -> None:
        self.settings = settings
        self.mean = np.zeros_like(network.theta)
        self.square = np.zeros_like(network.theta)
        self.n_steps = 0
        self.centre = expit(network.layout.split(network.theta).w[0])

    def step(self, network: Network, batch: Batch, pace: float = 1.0) -> Network:
        self.n_steps += 1
        vector = batch.gradient(network)
        parts = network.layout.split(vector)
        # Step as if the outputs were b' + U (h - centre), so that U's steps do not all push on b.
        parts.u[:] -= self.centre * parts.b[:, None]
        updates.adam(
            vector,
            self.mean,
            self.square,
            # These shares keep the moments free of their start at zero.
            (1 - MEAN_DECAY) / (1 - MEAN_DECAY**self.n_steps),
            (1 - SQUARE_DECAY) / (1 - SQUARE_DECAY**self.n_steps),
            pace * self.settings.learning_rate,
            EPSILON,
        )
        parts.b[:] -= row_dots(parts.u, self.centre)
        vector += network.theta
        return Network(network.layout, vector)
