"""Steps of stochastic reconfiguration: imaginary time, as far as the networks can follow it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nade._solvers.batch import SolverSettings
from nade._solvers.natural import NaturalGradient
from nade._training.run import Run
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.linalg import dot
from nade._utils.options import draw_seed
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.local.pair import Pair
from nade.physics._ansatz.projection import PHASE_SCALE, ProjectedState
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.batches import SymmetrizedBatch
from nade.physics._models.operators import Operator
from nade.physics._models.spins import N_PROBES, Bits
from nade.physics._symmetry.sectors import Sector
from nade.physics._training.defaults import SHRINKAGE
from nade.physics._training.variational import AVERAGING_POWER

MOVED_SHARE = 0.25
# A draw costs far less than a local energy, so a batch is picked from this many times as many.
OVERDRAW = 4
# A projection that keeps less of its envelope than this has no state at all.
EMPTY = 1e-12
# The error of the energy is its variance over a mean excitation, rarely under so many units.
LEAST_EXCITATION = 4


class Scales(NamedTuple):
    """Of a Hamiltonian, over the uniform distribution in a sector"""

    mean: float  # the energy at infinite temperature
    diagonal: float  # the root mean square of the longitudinal field on a site
    unit: float  # and of the whole field
    most_moves: int  # of a row

    @classmethod
    def of(cls, H: Operator, sector: Sector) -> "Scales":
        found = H._connections(sector.uniform(N_PROBES, np.random.default_rng(0)))
        diagonal = math.sqrt(2 * found.diagonal.var() / H.n_sites)
        moves = math.sqrt(np.sum(np.abs(found.elements) ** 2) / (N_PROBES * H.n_sites))
        unit, most_moves = math.hypot(diagonal, moves) or 1.0, int(np.diff(found.starts).max())
        return cls(float(found.diagonal.mean()), diagonal, unit, most_moves)


class BatchEnergy(NamedTuple):
    """Of one batch"""

    energy: float
    hope: float  # about the least that further training could make of that


class VMCDriver:
    """One run. The energy's gradient is the mean of Re[(E_local - E)* grad 2 log psi]. Both factors
    are the same at all copies of a row, so the network's own draws serve, one for each orbit."""

    def __init__(
        self,
        H: Operator,
        start: Wavefunction,
        settings: SolverSettings,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.H, self.start, self.batch_size, self.rng = H, start, batch_size, rng
        self.scales = Scales.of(H, start.q.sector)
        self.most_moves = max(self.scales.most_moves, 1)
        network: Any = start.q.network
        if isinstance(start.q, ProjectedState):
            network = Pair(network, start.q.phase, 2 * PHASE_SCALE)
        if isinstance(settings, NaturalGradient) and settings.curvature == "cg":
            # Few orbits leave F a large null space, in which only damping holds an old gradient.
            settings = replace(settings, momentum=0.0)
        self.run = Run(network, settings, rng, power=AVERAGING_POWER)

    def average(self) -> Wavefunction:
        return self._with(self.run.average())

    def step(self, rate_scale: float, heat: float, workers: Workers) -> BatchEnergy:
        """``heat`` adds that multiple of the diagonal's scale, times -entropy, to the energy."""
        psi = self._with(self.run.network)
        bits, mass = self._draw(psi.q, workers)
        if not len(bits):
            return BatchEnergy(math.inf, math.inf)
        found = self.H._connections(bits)
        ratios = psi.ratios(bits, found, workers)
        if not isinstance(psi.q, ProjectedState):
            mass /= 1 + MOVED_SHARE * np.maximum(found.by_row(ratios**2 - 1) / self.most_moves, -1)
        mass /= mass.sum()
        local = found.local_energies(ratios)
        energy = dot(mass, local.real)
        variance = dot(mass, np.abs(local - energy) ** 2)
        if heat:
            local = local + heat * self.scales.diagonal * psi.q.score(bits, workers)
        self.run.step(self._batch(psi.q, bits, mass, local / self.scales.unit, workers), rate_scale)
        return BatchEnergy(energy, energy - variance / (LEAST_EXCITATION * self.scales.unit))

    def _with(self, network: Any) -> Wavefunction:
        q = self.start.q
        if isinstance(q, ProjectedState):
            return self.start._replace(q=replace(q, network=network.modulus, phase=network.phase))
        return self.start._replace(q=replace(q, network=network))

    def _draw(self, q: Distribution, workers: Workers) -> tuple[Bits, Doubles]:
        """Rows of distinct orbits, and their weights"""
        bits = q.network.sample(OVERDRAW * self.batch_size, draw_seed(self.rng), workers)
        if not isinstance(q, ProjectedState):
            self._move(bits[: round(MOVED_SHARE * len(bits))])
        orbits = q.symmetries.orbits(bits)
        bits, weights = bits[orbits.first], np.bincount(orbits.orbit) / len(bits)
        if isinstance(q, ProjectedState):
            chances = q.acceptances(bits, workers)
            bits, weights = bits[chances > EMPTY], (weights * chances)[chances > EMPTY]
        kept, weights = thinned(weights, self.batch_size, self.rng)
        return bits[kept], weights

    def _move(self, bits: Bits) -> None:
        """An ordered state seldom draws the moved rows that its energy depends on, and loses them
        to the noise. So these draws each try one of ``most_moves`` places in their list of moves.
        That is as likely as its reverse, so importance weights can make up for it."""
        found = self.H._connections(bits)
        starts = found.starts
        self.most_moves = max(self.most_moves, int(np.diff(starts).max()))
        moves = starts[:-1] + self.rng.integers(self.most_moves, size=len(bits))
        exists = moves < starts[1:]
        bits[exists] = found.targets(bits, moves[exists])

    def _batch(
        self, q: Distribution, bits: Bits, mass: Doubles, losses: Array, workers: Workers
    ) -> SymmetrizedBatch:
        copies, shares = q.symmetries.copies(bits), q.shares(bits, workers)
        weights = mass * (np.sum(mass * losses) - losses)
        if isinstance(q, ProjectedState):
            bits, mass = np.concatenate([bits, bits]), np.tile(mass, 2) / 2
            weights = np.append(weights.real, weights.imag) / 2
        return SymmetrizedBatch(
            bits,
            weights,
            mass,
            self.batch_size,
            workers=workers,
            shrinkage=SHRINKAGE,
            copies=copies,
            shares=shares,
        )


def thinned(weights: Doubles, size: int, rng: np.random.Generator) -> tuple[Indices, Doubles]:
    """At most so many of the items, with new weights that leave every sum unbiased: priority
    sampling (Duffield, Lund and Thorup, 2007). Heavy items keep their own."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities)
    return order[:size], np.maximum(weights[order[:size]], priorities[order[size]])
