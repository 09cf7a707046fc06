"""The default sizes and solvers of a run that trains one distribution."""

from typing import NamedTuple

from nade._networks.protocol import Shrinkage
from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade.physics._ansatz.distribution import SpinNetwork

# Fresh rows cannot be overfitted. But with much less shrinkage, a feature that varies only in a
# rare mode takes such large steps that the mode is lost.
SHRINKAGE = Shrinkage(
    inputs=0.1, hidden=0.1, direct=0.1, direct_damping=1.0, longest=0.15, standardised=False
)


class Budget(NamedTuple):
    n_hidden: int
    n_steps: int
    batch_size: int
    annealing: float = 0.0  # its share of the steps
    damping: float = 0.0  # over the number of parameters for each row of a batch
    least_damping: float = 0.0
    learning_rate: float = 0.15
    radius: float = 0.03
    shrinkage: Shrinkage = SHRINKAGE

    def annealed(self, progress: float) -> float:
        """How far the problem has moved, from 0 to 1, from its easy start to the one asked for"""
        return min(1.0, progress / self.annealing)


def default_solvers(
    network: SpinNetwork, batch_size: int, budget: Budget
) -> tuple[NaturalGradient, Adam]:
    """A step's noise is in proportion to the variance of the loss, and adds to it a share of about
    rate * parameters / rows. Damping keeps that below 1, past which the state collapses."""
    damping = max(budget.least_damping, budget.damping * len(network.theta) / batch_size)
    rate, radius = budget.learning_rate, budget.radius
    natural = NaturalGradient(radius=radius, learning_rate=rate, momentum=0.9, damping=damping)
    return natural, Adam(min(0.05, 1 / len(network.order)))
