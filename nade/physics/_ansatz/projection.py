"""A complex wavefunction of two networks, projected onto one character of its symmetries."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers
from nade.physics._ansatz.distribution import LARGEST_EXPONENT, Distribution
from nade.physics._ansatz.local.network import Local
from nade.physics._models.spins import Bits, Complexes
from nade.physics._models.terms import Connections

# phi is this times a second network's log p. Phases of order pi then leave its logits small,
# where log p = sum_i (v_i - 1/2) z_i + a constant, and no conditional saturates.
PHASE_SCALE = 4.0
# Some rows' terms cancel by symmetry. Their amplitude is this share of one term, not 0.
NODE = 1e-12
MOST_ENUMERATED_SITES, N_NORM_DRAWS = 20, 2**15
MOST_PROPOSED_SPINS = 2**22


@stored("physics.Projection")
@dataclass(frozen=True, eq=False)
class ProjectedState(Distribution):
    """psi(v) = the mean over g of characters[g] sqrt(p) exp(i phi) at copy g of v, over its norm.

    Terms can cancel, so an amplitude can shrink through zero and come out with the other sign.
    With a modulus and a phase kept apart, a wrong sign is a local minimum of the energy.

    Before it is normalised, |psi|^2 is at most the mixture q, by Cauchy and Schwarz. So keeping
    each of q's draws with the probability |psi|^2 / q draws from psi exactly.
    """

    phase: Local
    characters: Complexes

    @property
    def envelope(self) -> Distribution:
        return Distribution(self.network, self.symmetries)

    @property
    def confined(self) -> bool:
        return True

    def acceptances(self, bits: Bits, workers: Workers) -> Doubles:
        logs = self.log_amplitudes(bits, workers).real - self.envelope.log_amplitudes(bits, workers)
        chances: Doubles = np.exp(2 * logs)
        return chances

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        envelope, kept, n_kept, n_proposed = self.envelope, [], 0, 0
        while n_kept < n_rows:
            size = math.ceil(1.1 * (n_rows - n_kept) * (n_proposed + 1) / (n_kept + 1))
            bits = envelope.sample(min(size, MOST_PROPOSED_SPINS // self.n_sites), rng, workers)
            kept.append(bits[rng.random(len(bits)) < self.acceptances(bits, workers)])
            n_kept, n_proposed = n_kept + len(kept[-1]), n_proposed + len(bits)
        return np.concatenate(kept)[:n_rows]

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        return super().score(bits, workers) - self._log_norm

    def move_ratios(self, bits: Bits, found: Connections) -> Array:
        logs = np.minimum(self._changes(self.network, bits, found), LARGEST_EXPONENT)
        angles = PHASE_SCALE * self._changes(self.phase, bits, found)
        moved = np.exp(logs / 2) * (np.cos(angles) + 1j * np.sin(angles))
        ratios: Array = np.einsum("mg,mg->m", moved, self.shares(bits, SERIAL)[found.owners])
        return ratios

    @cached_property
    def _log_norm(self) -> float:
        """A sum where that is possible, and otherwise an estimate that is the same each time"""
        if self.n_sites <= MOST_ENUMERATED_SITES:
            return float(logsumexp(2 * self.log_amplitudes(self.sector.rows(), SERIAL).real))
        bits = self.network.sample(N_NORM_DRAWS, 0)
        return math.log(self.acceptances(bits, SERIAL).mean())

    def _terms(self, bits: Bits, workers: Workers) -> tuple[Doubles, Array]:
        largest, squares = super()._terms(bits, workers)
        angles = PHASE_SCALE * self.phase.score(self.symmetries.copies(bits), workers)
        terms = np.sqrt(squares) * np.exp(1j * angles.reshape(squares.shape)) * self.characters
        terms[:, 0] += NODE
        return largest, terms

    def _logs(self, largest: Doubles, terms: Array) -> Array:
        logs: Array = largest / 2 + np.log(terms.mean(axis=1))
        return logs

    def turns(self, copies: Indices) -> Array:
        turns: Array = 1j * np.angle(self.characters)[copies]
        return turns
