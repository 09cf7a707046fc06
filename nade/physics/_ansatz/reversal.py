"""An ordered state together with its reversal, where a weak field tells them apart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit

from nade._utils.arrays import Doubles
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.spins import Bits
from nade.physics._symmetry.symmetries import Symmetries

LONGEST_ODDS = 11.0  # in nats. A weight under 2e-5 is not worth a second copy.


@stored("physics.WithReversal")
@dataclass(frozen=True, eq=False)
class WithReversal(Distribution):
    """q(v) = (1 - w) p(v) + w p(-v), where p is averaged over symmetries without the reversal.

    One network serves both ordered states, so its errors are the same in both, and cancel from the
    difference of their energies. That can be far smaller than the errors are.
    """

    log_odds: float  # of w

    @cached_property
    def copied(self) -> Symmetries:
        return replace(self.symmetries, flip=True)

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        return self._some_reversed(super().sample(n_rows, rng, workers), rng)

    def sample_orbits(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        return self._some_reversed(super().sample_orbits(n_rows, rng, workers), rng)

    def _some_reversed(self, bits: Bits, rng: np.random.Generator) -> Bits:
        bits[rng.random(len(bits)) < expit(self.log_odds)] ^= 1
        return bits

    @property
    def _log_weights(self) -> Doubles:
        pair = np.log(2) + log_expit([-self.log_odds, self.log_odds])
        return np.tile(pair, len(self.symmetries))


def with_reversal(q: Distribution, log_odds: float) -> Distribution:
    """The same network, with these odds of its reversal"""
    if log_odds >= -LONGEST_ODDS:
        return WithReversal(q.network, q.symmetries, log_odds)
    return Distribution(q.network, q.symmetries) if isinstance(q, WithReversal) else q


def odds_of_reversal(q: Distribution) -> float:
    return q.log_odds if isinstance(q, WithReversal) else -np.inf
