"""How far a large system's trained state is from the ground state, by what its own rows show."""

import math

import numpy as np

from nade._utils.arrays import Array, Doubles
from nade._utils.linalg import dot
from nade._utils.threads import Workers
from nade.physics._ansatz.reversal import odds_of_reversal
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.balanced import Balanced
from nade.physics._ground.reference import Accuracy, Relaxed
from nade.physics._ground.sampler import Sample, Sampler
from nade.physics._ground.slow_modes import SlowModes
from nade.physics._ground.state import FLOAT32_ERROR, FLOAT64_ERROR
from nade.physics._ground.tunnelling import tunnelling
from nade.physics._ground.vmc import Scales, stiffnesses

N_ROWS, MOST_DRAWN_SPINS = 2048, 2**22
# Slow modes lower the typical energy of a state's excited part by at most this factor.
SOFTEST = 16
# A row lies high if its diagonal element is over so many deviations above the mean.
HIGH = 3


class Residual:
    """What is left of (H - E) psi. Energies are of the balanced operator, unless said.

    Attributes
    ----------
    suggested : float
        The excess of the energy, if the state's excited part lay at the usual excitation.
    own_energy, own_variance : float
        Of H itself.
    """

    def __init__(
        self, psi: Wavefunction, H: Balanced, rng: np.random.Generator, workers: Workers
    ) -> None:
        self.psi, self.H, self.rng, self.workers = psi, H, rng, workers
        self.sample = sample = self._wide_sample()
        bits, found, mass, flows = sample.bits, sample.found, sample.mass, sample.flows
        local = found.local_energies(sample.ratios)
        self.energy, self.variance = dot(mass, local.real), _variance(mass, local)
        deviations = local - np.sum(mass * local)
        stiffness = dot(mass, stiffnesses(found, mass, flows, deviations, H.n_sites)) or 1.0
        self.excitation, self.size = Scales.of(psi.q, found, mass, flows, stiffness)
        self.modes = SlowModes.of(sample, psi.q.copied)
        self.relaxed = self.modes.relaxation(sample, deviations)
        # An error on a row that lies high, as with a hole in a core orbital, costs less.
        heights = found.diagonal - dot(mass, found.diagonal)
        heights -= HIGH * math.sqrt(dot(mass, heights**2))
        costs = np.abs(deviations) ** 2 / np.maximum(heights, self.excitation)
        self.suggested = dot(mass, costs) + self.relaxed.gain
        own = H.restored(bits, found).local_energies(sample.ratios)
        self.own_energy, self.own_variance = dot(mass, own.real), _variance(mass, own)

    @property
    def sure_energy(self) -> float:
        """The state's is no lower."""
        return self.energy - 4 * math.sqrt(self.variance / N_ROWS)

    def accuracy(self, fall: float) -> Accuracy:
        """``fall`` is what the energy of H itself gained late in training. It may gain as much
        again, where low levels hide from the variance."""
        H, gain = self.H, self.relaxed.gain
        # A slow mode holds a share of the excess. If it costs less than that, its weight is noise.
        lowest = min(self.excitation, self.relaxed.gap * math.sqrt(H.n_sites))
        typical = max(math.sqrt(self.excitation * lowest), self.excitation / SOFTEST)
        excess = (self.suggested - gain) * self.excitation / typical + gain
        unexplained = excess / max(lowest, excess, np.finfo(float).tiny)
        odds = tunnelling(self.psi, H, self.rng, self.workers, excess)
        log_odds = odds.farthest_from(odds_of_reversal(self.psi.q))
        reference = Relaxed(self.modes, self.relaxed.coefficients, log_odds)
        # A part's excess is its variance over its excitation energy, and so scales with its unit.
        unit = max(math.sqrt(self.own_variance / (self.variance or 1.0)), float(H.units.min()))
        kinetic = dot(self.sample.mass, self.sample.found.by_row(self.sample.flows))
        # Rows that are too rare for any draw leave about as much as float32 does.
        floor = FLOAT32_ERROR * unit * (kinetic + H.n_sites * H.field(self.psi.q.sector))
        left = max(unit * excess, fall) + floor + FLOAT64_ERROR * abs(self.own_energy)
        return Accuracy(reference, left, self.own_variance, unexplained, min(excess / typical, 1.0))

    def _wide_sample(self) -> Sample:
        """Where draws repeat, more are cheap, and reach the rare rows that hold the variance."""
        sampler, n_draws = Sampler(self.H, self.psi.q.sector, self.rng), 2 * N_ROWS
        while True:
            sample = sampler.drawn(self.psi, n_draws, N_ROWS, self.workers)
            assert sample is not None
            n_draws *= 8
            if 2 * len(sample.bits) > N_ROWS or n_draws * self.H.n_sites > MOST_DRAWN_SPINS:
                return sample


def _variance(mass: Doubles, local: Array) -> float:
    return dot(mass, np.abs(local - np.sum(mass * local)) ** 2)
