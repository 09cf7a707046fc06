"""Epochs over weighted rows, with averaged weights."""

import copy
from typing import Self

import numpy as np

from nade._core import updates
from nade._network import Network
from nade._solvers.data import Source
from nade._solvers.interface import Batch, Penalty, SolverSettings
from nade._threads import Workers

# Step t enters the average with a share of (power + 1) / (t + power), so the average always
# covers about the last seventh of the run.
AVERAGING_POWER = 6
# Direct connections are penalised this many times as hard as W and U.
DIRECT_PENALTY = 2.5
DIVERGED = "Training diverged. Lower the solver's learning_rate."


class Run:
    """A solver's path through weight space, and its running average"""

    def __init__(
        self, network: Network, settings: SolverSettings, rng: np.random.Generator, n_steps: int = 0
    ) -> None:
        """``n_steps`` is the number of steps that ``network`` is already the average of."""
        self.network, self.rng, self.n_steps = network, rng, n_steps
        self.settings = settings
        self.solver = settings._start(network, rng)
        self._average = network.theta.copy()

    def fork(self) -> Self:
        return copy.deepcopy(self)

    def average(self) -> Network:
        if not np.isfinite(self._average).all():
            raise FloatingPointError(DIVERGED)
        return Network(self.network.layout, self._average.copy())

    def step(self, batch: Batch, pace: float = 1.0) -> None:
        self.network = self.solver.step(self.network, batch, pace)
        self.n_steps += 1
        share = (AVERAGING_POWER + 1) / (self.n_steps + AVERAGING_POWER)
        updates.blend(self._average, self.network.theta, share)

    def epoch(
        self, data: Source, batch_size: int, l1: float, n_data: float, pace: float, workers: Workers
    ) -> None:
        """Climb the log-likelihood of n_data rows like these, less l1 times the weights' size."""
        penalty = Penalty(l1 / n_data, DIRECT_PENALTY * l1 / n_data)
        for batch in data.objectives(batch_size, n_data, penalty, self.rng, workers):
            self.step(batch, pace)
