"""The interface between a training loop and a solver: a Batch goes in, and a network comes out."""

from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self

import numpy as np

from nade._core import updates
from nade._networks.protocol import (
    AnyNetwork,
    Differentiable,
    HasFisherProduct,
    HasRowGradients,
    Moments,
    Shrinkage,
)
from nade._utils.arrays import Doubles, Reals, Rows
from nade._utils.linalg import dot
from nade._utils.options import is_auto
from nade._utils.threads import SERIAL, Workers

SKETCH_ROWS = 256
FOR_TABLES = Shrinkage()


@dataclass(frozen=True)
class Batch:
    """An objective to climb: sum(weights * log p(rows)), less a penalty.

    A solver sees rows only through these methods, and does not know where the weights came from.
    """

    rows: Rows
    weights: Doubles  # may be negative
    mass: Doubles  # each row's share, summing to 1, of the average that gives the Fisher matrix
    n_data: float  # the size of the data that the batch was drawn from
    l1: float = 0.0  # the penalty's strength for each row
    workers: Workers = SERIAL
    shrinkage: Shrinkage = FOR_TABLES
    seed: int = 0

    def gradient(self, network: Differentiable, multiples: Reals | None = None) -> Reals:
        """Of the objective, with its L1 penalty. ``multiples`` scales that for each parameter."""
        gradient = self.likelihood_gradient(network)
        for group, multiple in network.penalty_groups if self.l1 else ():
            own = None if multiples is None else multiples[group]
            l1, team = multiple * self.l1, self.workers.team
            updates.penalise(gradient[group], network.theta[group], l1, own, team)
        return gradient

    def likelihood_gradient(self, network: Differentiable) -> Reals:
        return self.combine_gradients(network, self.weights)

    def moved(self, network: AnyNetwork, direction: Reals, rate: float) -> AnyNetwork:
        theta = np.empty_like(network.theta)
        updates.move(theta, network.theta, direction, rate, self.workers.team)
        return network.with_parameters(theta)

    def combine_gradients(self, network: Differentiable, coefficients: Doubles) -> Reals:
        return network.gradient(self.rows, coefficients, self.seed, self.workers)

    def row_gradients(self, network: Differentiable, which: slice) -> Reals:
        if not isinstance(network, HasRowGradients):
            raise TypeError(f"{type(network).__name__} gives no gradient for each row.")
        return network.row_gradients(self.rows[which], self.workers)

    def fisher_product(self, network: Differentiable, vector: Reals) -> Doubles:
        if not isinstance(network, HasFisherProduct):
            raise TypeError(f"{type(network).__name__} gives no product with its Fisher matrix.")
        return network.fisher_product(vector, self.rows, self.mass, self.seed, self.workers)

    def moments(self, network: Differentiable, seed: int) -> Moments:
        return network.moments(self.rows[:], self.mass, seed, self.workers)

    def divergence(self, network: Differentiable, other: Differentiable, n_rows: int) -> float:
        """The symmetric KL divergence between two networks, measured on some of the rows"""
        few = self.sketch(n_rows)
        return dot(few.mass, network.divergences(other, few.rows[:], self.seed, self.workers))

    def sketch(self, n_rows: int = SKETCH_ROWS) -> "Batch":
        """A systematic sample of the rows, few enough to measure curvature on. Half the picks go by
        mass and half are uniform, so that rows of little mass are seen too. Importance weights
        keep the average right."""
        if len(self.mass) <= n_rows:
            return self
        odds = (self.mass + 1 / len(self.mass)) / 2
        picked = np.searchsorted(np.cumsum(odds)[:-1], (np.arange(n_rows) + 0.5) / n_rows)
        mass = self.mass[picked] / odds[picked]
        mass /= mass.sum()
        return replace(self, rows=self.rows[picked], weights=mass, mass=mass)


class Solver(Protocol):
    """The changing state of one run"""

    def step(self, network: AnyNetwork, batch: Batch, lr_scale: float = 1.0) -> AnyNetwork:
        """A network that does better on the batch. ``lr_scale`` scales the learning rate."""


@dataclass(frozen=True)
class SolverSettings:
    """A setting that is "auto" was not given, and is left to whatever is being trained."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, so that a search can set ``solver__learning_rate`` and the like.

        Parameters
        ----------
        deep : ignored

        Returns
        -------
        dict
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _over(self, defaults: Self) -> Self:
        """The settings that were given, and those of ``defaults`` for the rest"""
        return replace(
            self, **{k: v for k, v in defaults.get_params().items() if is_auto(getattr(self, k))}
        )

    def _completed(self) -> Self:
        """With the solver's own default for each setting that is still left open"""
        raise NotImplementedError

    def _start(self, network: Differentiable, rng: np.random.Generator) -> Solver:
        raise NotImplementedError
