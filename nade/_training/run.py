"""Epochs over weighted rows, with averaged weights."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Generic, Self

import numpy as np

from nade._core import updates
from nade._networks.protocol import AnyNetwork
from nade._solvers.batch import Batch, SolverSettings
from nade._training.budget import Budget
from nade._training.data import Source
from nade._utils.threads import Workers

# Polyak averaging, with polynomial decay: step t enters the average with a share of (power + 1) /
# (t + power), so the average always covers about the last 1 / (power + 1) of the run.
AVERAGING_POWER = 3.5
# Long steps learn features and short ones shed noise, so the learning rate falls as
# (1 + t / 20)^-0.2.
EASING_STEPS, EASING_POWER = 20, 0.2
DIVERGED = "Training diverged. Lower the solver's learning_rate."


class Run(Generic[AnyNetwork]):
    """One training run: the current network, the solver's state, and the Polyak average of the
    weights. Steps move the current network. The average is what is validated and published."""

    def __init__(
        self,
        network: AnyNetwork,
        settings: SolverSettings,
        rng: np.random.Generator,
        n_steps: int = 0,
        power: float = AVERAGING_POWER,
    ) -> None:
        """``n_steps`` is the number of steps that ``network`` is already the average of."""
        self.network, self.rng, self.n_steps, self.power = network, rng, n_steps, power
        self.settings = settings
        self.solver = settings._start(network, rng)
        self._average = network.theta.copy()

    def fork(self) -> Self:
        return copy.deepcopy(self)

    def average(self) -> AnyNetwork:
        if not np.isfinite(self._average).all():
            raise FloatingPointError(DIVERGED)
        return self.network.with_parameters(self._average.copy())

    def step(self, batch: Batch, lr_scale: float = 1.0) -> None:
        self.network = self.solver.step(self.network, batch, lr_scale)
        self.n_steps += 1
        share = (self.power + 1) / (self.n_steps + self.power)
        updates.blend(self._average, self.network.theta, share, batch.workers.team)

    def epoch(
        self,
        data: Source,
        batch_size: int,
        l1: float,
        n_data: float,
        lr_scale: float,
        workers: Workers,
        weight: float = 1.0,
    ) -> None:
        """Climb the log-likelihood of n_data rows like these, less l1 times the weights' size.
        ``weight`` multiplies that objective."""
        batches = data.minibatches(batch_size, n_data, self.rng, workers)
        if weight != 1:
            batches = (replace(batch, weights=weight * batch.weights) for batch in batches)
        self.follow(batches, weight * l1 / n_data, lr_scale)

    def follow(
        self, batches: Iterable[Batch], l1: float, lr_scale: float, budget: Budget | None = None
    ) -> None:
        """A step for each batch, until the budget is spent. Here ``l1`` is for each row."""
        for batch in batches:
            easing = (1 + self.n_steps / EASING_STEPS) ** -EASING_POWER
            self.step(replace(batch, l1=l1), lr_scale * easing)
            if budget and budget.check():
                return
