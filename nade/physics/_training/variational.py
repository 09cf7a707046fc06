"""Minimises the mean of a local loss over rows that the model itself draws."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nade._solvers.batch import Batch
from nade._solvers.choice import solver_settings
from nade._training.run import Run
from nade._utils.arrays import Doubles
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.spins import Bits
from nade.physics._states.state import Schedule
from nade.physics._symmetry.symmetries import Symmetries
from nade.physics._training.defaults import Budget, default_solvers
from nade.physics._training.loop import AnyState, Options, train

# Once annealing is over, the learning rate falls linearly to this share.
FINAL_RATE_SCALE = 0.1
# A short average, which forgets the annealing
AVERAGING_POWER = 6


def rate_scale_at(progress: float, annealing: float) -> float:
    return float(np.interp(progress, (annealing, 1), (1, FINAL_RATE_SCALE)))


class Sample(NamedTuple):
    """One step's rows. The step climbs sum(weights * log p(rows))."""

    rows: Bits
    weights: Doubles
    mass: Doubles  # each row's share of the Fisher matrix
    loss: float


class Minimiser:
    """The gradient of E_q[loss] is E_q[(loss - its mean) grad log q]. If q is a mixture, the
    loss is even in v, and so that equals the same average over p with grad log p: one backward
    pass, on rows that match p's Fisher matrix."""

    def __init__(
        self,
        start: Distribution,
        draw: Callable[[Distribution, int, float, Workers], Sample],
        budget: Budget,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        """``draw`` is told the size of a batch, and the share of the annealing that is done."""
        self.symmetries, self.draw = start.symmetries, draw
        self.budget, self.options = budget, options
        # The flip frees the network to hold just one of two ordered phases. The permutations
        # would multiply the cost of a step, so they are applied only to the result.
        self.trained_with = Symmetries.only_flip(start.symmetries.flip, start.n_sites)
        self.n_steps = options.count("n_steps", budget.n_steps)
        self.batch_size = options.count("batch_size", budget.batch_size)
        solvers = default_solvers(start.network, self.batch_size, budget)
        settings = solver_settings(options.solver, *solvers)
        self.run = Run(start.network, settings, rng, power=AVERAGING_POWER)

    def __call__(
        self, name: str, history: Schedule, state: Callable[[Distribution, Schedule], AnyState]
    ) -> AnyState:
        with Workers(self.options.n_jobs) as workers:
            return train(
                name,
                lambda progress: self._step(progress, workers),
                lambda history: state(Distribution(self.run.average(), self.symmetries), history),
                history,
                self.n_steps,
                self.options,
            )

    def _step(self, progress: float, workers: Workers) -> float:
        q, size = (
            Distribution(self.run.network, self.trained_with),
            self.batch_size,
        )
        rows, weights, mass, loss = self.draw(q, size, self.budget.annealed(progress), workers)
        batch = Batch(rows, weights, mass, size, workers=workers, shrinkage=self.budget.shrinkage)
        self.run.step(batch, rate_scale_at(progress, self.budget.annealing))
        return loss
