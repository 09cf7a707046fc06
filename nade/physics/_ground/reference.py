"""A better state than the trained one. Their difference is the error of training."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nade._utils.arrays import Array, Doubles
from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.reversal import LONGEST_ODDS, with_reversal
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.exact import ExactState
from nade.physics._ground.slow_modes import SlowModes
from nade.physics._models.spins import Bits


@stored("physics.Relaxed")
@dataclass(frozen=True, eq=False)
class Relaxed:
    """psi exp(coefficients . phi): the state after a Newton step along its slow modes, and with
    these log-odds of its reversal"""

    modes: SlowModes
    coefficients: Doubles
    log_odds: float = -math.inf


@stored("physics.Accuracy")
@dataclass(frozen=True, eq=False)
class Accuracy:
    """What the end of training found out about its own error"""

    reference: ExactState | Relaxed
    excess: float  # of the energy over the ground state's
    variance: float  # of H
    unexplained: float  # the weight on excited states that the reference has too
    # The weight on excited states of all kinds, if the reference is not exact
    scattered: float = 0.0

    def share_of_variance(self, n_sites: int) -> float:
        """What excited states add to the square of a mean's error, over the observable's variance.
        A weight W on one of them adds up to 4 W, and an observable sees about one in n_sites."""
        return self.unexplained**2 + 4 * self.scattered / n_sites

    def better(self, psi: Wavefunction) -> Wavefunction:
        q, reference = psi.q, self.reference

        def logs(bits: Bits, workers: Workers) -> Array:
            if isinstance(reference, ExactState):
                return reference.logs(bits)
            changes = np.einsum("nk,k->n", reference.modes.at(bits), reference.coefficients)
            mixed = with_reversal(q, reference.log_odds)
            changed: Array = mixed.log_amplitudes(bits, workers) + changes
            return changed

        return psi._replace(q=Given(q.network, q.symmetries, logs))

    def shared_draws(
        self, q: Distribution, n_rows: int, rng: np.random.Generator, workers: Workers
    ) -> tuple[Bits, Doubles]:
        """Rows that serve both states, and their log-probabilities. To hold the rare rows as well,
        half of them follow the exact state's moduli, not their squares, or are reversed."""
        reference = self.reference
        if isinstance(reference, Relaxed) and reference.log_odds >= -LONGEST_ODDS:
            q = with_reversal(q, 0.0)
        bits = q.sample(n_rows, rng, workers)
        if not isinstance(reference, ExactState):
            return bits, q.score(bits, workers)
        others = rng.random(n_rows) < 0.5
        bits[others] = reference.draw(int(others.sum()), rng, 1)
        flattened = reference.logs(bits).real - np.log(np.abs(reference.amplitudes).sum())
        return bits, np.logaddexp(q.score(bits, workers), flattened)


@dataclass(frozen=True, eq=False)
class Given(Distribution):
    """Amplitudes from a function, in the sector of a network. It cannot draw."""

    function: Callable[[Bits, Workers], Array]

    def log_amplitudes(self, bits: Bits, workers: Workers) -> Array:
        return self.function(bits, workers)

    def has_move_kernel(self, n_moves: int) -> bool:
        return False
