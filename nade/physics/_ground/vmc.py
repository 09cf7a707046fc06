"""Variational Monte Carlo by stochastic reconfiguration: steps in imaginary time."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nade._solvers.batch import SolverSettings
from nade._solvers.natural import NaturalGradient
from nade._training.run import Run
from nade._utils.arrays import Array, Doubles
from nade._utils.linalg import dot
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.local.pair import Pair
from nade.physics._ansatz.projection import PHASE_SCALE, ProjectedState
from nade.physics._ansatz.reversal import with_reversal
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.batches import SymmetrizedBatch
from nade.physics._ground.exact import ExactState
from nade.physics._ground.listing import Listing
from nade.physics._ground.problem import Problem
from nade.physics._ground.sampler import Sample, Sampler, by_orbit, thinned
from nade.physics._ground.slow_modes import SlowModes
from nade.physics._ground.tunnelling import tunnelling
from nade.physics._models.spins import Bits
from nade.physics._models.terms import Connections
from nade.physics._training.defaults import SHRINKAGE
from nade.physics._training.variational import AVERAGING_POWER

# A draw costs far less than a local energy, so a batch is picked from this many times as many.
OVERDRAW = 4
# At a learning rate of 1, a step is this long in imaginary time, in units of 1 / stiffness.
TIME_STEP = 0.8
# Only rows over so many times the mean stiffness are slowed. Weights that differ from row to row
# roughen the step, and a network generalises that badly.
STIFF = 2.0
# See Scales. It is in units of the stiffness, and so many times lower where a phase is learnt.
EXCITATION, PHASES = 3.0, 3.0
# The cosine under which two steps oppose each other, and its effect on the learning rate's limit
REVERSAL, BRAKE, RECOVERY = -0.3, 0.9, 1.01
# The steps between two searches for the slow modes, and the most copies for which they are cheap
MODE_INTERVAL, MOST_RELAXED_COPIES = 25, 32
LONGEST_PULL = 2.0  # on a row's log psi, towards an exact state


class Scales(NamedTuple):
    """Energies that a state sets. A constant adds nothing, nor does a term that it avoids."""

    excitation: float  # of what a trained state still holds beside the ground state
    size: float  # of the state's energy

    @classmethod
    def of(
        cls, q: Distribution, found: Connections, mass: Doubles, flows: Doubles, stiffness: float
    ) -> "Scales":
        """In an ordered state a move's flow is element^2 / excitation, far below either."""
        n_sites, signs_known = q.n_sites, not isinstance(q, ProjectedState)
        squares = dot(mass[found.owners], np.abs(found.elements) ** 2)
        excitation = squares / (dot(mass[found.owners], flows) or math.inf)
        size = n_sites * max(stiffness, math.sqrt(squares / n_sites))
        return cls(max(EXCITATION * stiffness, excitation) / (1 if signs_known else PHASES), size)


class BatchEnergy(NamedTuple):
    """What one batch shows. All but the loss are of the balanced operator."""

    loss: float  # the energy of H itself
    energy: float
    excess: float  # the variance over the excitation: about how far the energy is too high
    roughness: float  # that, over the energy's size


class Rows(NamedTuple):
    """Part of a step. It minimises sum(metric |change of 2 log psi - pull / metric|^2)."""

    bits: Bits
    shares: Array
    metric: Doubles
    pull: Array


def stiffnesses(
    found: Connections, mass: Doubles, flows: Doubles, deviations: Array, n_sites: int
) -> Doubles:
    """The rate at which imaginary time relaxes each row: its fastest flow |element psi' / psi|,
    plus its local energy's deviation for one site, which counts as at least twice their spread.
    Neither grows with the system, and a large term enters only in the rows that it acts on."""
    spread = math.sqrt(dot(mass, np.abs(deviations) ** 2))
    fastest = np.zeros(len(deviations))
    np.maximum.at(fastest, found.owners, flows)
    rates: Doubles = fastest + np.maximum(np.abs(deviations), 2 * spread) / math.sqrt(n_sites)
    return rates


class VMCDriver:
    """One run. The energy's gradient is the mean of Re[(E_local - E)* grad 2 log psi].

    The Fisher matrix weights a stiff row by its stiffness, as in Jacobi's preconditioner for H - E.
    Rare rows of high energy, as under a blockade, then take short steps and the others long ones.

    Attributes
    ----------
    exact : ExactState or None
        A state that the steps are drawn towards as well.
    bias : array of shape (n_sites,) or None
        A field on the spins, in units of the temperature.
    """

    def __init__(
        self,
        problem: Problem,
        start: Wavefunction,
        settings: SolverSettings,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        H, small = problem.balanced, bool(problem.exact)
        self.H, self.start, self.batch_size, self.rng = H, start, batch_size, rng
        self.readings = list[BatchEnergy]()
        self.relaxes = len(start.q.symmetries) <= MOST_RELAXED_COPIES and not small
        self.exact: ExactState | None = None
        self.bias: Doubles | None = None
        self.modes: SlowModes | None = None
        self.field = H.field(start.q.sector)
        self.sampler = Sampler(H, start.q.sector, rng)
        # Orbits that are no more than a batch's draws are listed, with their exact weights.
        listed = small and start.q.sector.size <= OVERDRAW * batch_size * len(start.q.symmetries)
        self.listing = Listing(start.q) if listed else None
        network: Any = start.q.network
        if isinstance(start.q, ProjectedState):
            network = Pair(network, start.q.phase, 2 * PHASE_SCALE)
        if isinstance(settings, NaturalGradient) and settings.curvature == "cg":
            # Few orbits leave F a large null space, in which only damping holds an old gradient.
            settings = replace(settings, momentum=0.0)
        self.stable_scale, self.last_move = 1.0, np.zeros_like(network.theta)
        self.run = Run(network, settings, rng, power=AVERAGING_POWER)

    def average(self) -> Wavefunction:
        return self._with(self.run.average())

    def weigh_reversal(self, workers: Workers) -> None:
        """Gives the state's reversal the weight that suits the network as it is now."""
        odds = tunnelling(self.average(), self.H, self.rng, workers, self.recent(0.1).excess)
        q = with_reversal(self.start.q, odds.best)
        if type(q) is not type(self.start.q):
            self.modes = None
        self.start = self.start._replace(q=q)

    def recent(self, share: float) -> BatchEnergy:
        """The mean over that share of the steps so far"""
        last = self.readings[-math.ceil(share * len(self.readings)) :]
        return BatchEnergy(*np.mean(last, axis=0).tolist())

    def step(self, lr_scale: float, heat: float, workers: Workers, trust: float = 1.0) -> float:
        """Returns the batch's energy. ``heat`` is a temperature in units of the field, at which the
        entropy of |psi|^2 counts too. ``trust`` weights the energy against an exact state."""
        psi = self._with(self.run.network)
        if (sample := self._sample(psi, workers)) is None:
            self.readings.append(BatchEnergy(math.inf, math.inf, 0.0, 0.0))
            return math.inf
        bits, found, ratios = sample.bits, sample.found, sample.ratios
        mass, flows = sample.mass, sample.flows
        loss = dot(mass, self.H.restored(bits, found).local_energies(ratios).real)
        local = found.local_energies(ratios)
        energy, temperature = dot(mass, local.real), heat * self.field
        variance = dot(mass, np.abs(local - energy) ** 2)
        if temperature:
            favour = 0.0 if self.bias is None else np.einsum("ni,i->n", 1 - 2.0 * bits, self.bias)
            local = local + temperature * (2 * sample.logs.real - favour)
        local = local - np.sum(mass * local)
        stiffness = stiffnesses(found, mass, flows, local, self.H.n_sites) + temperature
        unit = dot(mass, stiffness) or 1.0
        scales = Scales.of(psi.q, found, mass, flows, unit)
        excess = variance / scales.excitation
        self.readings.append(BatchEnergy(loss, energy, excess, excess / scales.size))

        metric = mass * np.maximum(stiffness / (STIFF * unit), 1)
        rows = Rows(bits, sample.shares, metric, -2 * TIME_STEP / unit * mass * local)
        if self.relaxes and not temperature:
            if self.modes is None or len(self.readings) % MODE_INTERVAL == 0:
                self.modes = SlowModes.of(sample, psi.q.copied)
            # Undamped, noise alone would take whole steps between two ordered states, until one
            # is never drawn again. This way both stay until the local energy can tell them apart.
            damping = math.sqrt(variance)
            changes = self.modes.relaxation(sample, local, damping).changes
            rows = rows._replace(pull=rows.pull + mass * changes)
        if self.exact is not None:
            rows = self._guided(psi.q, rows, sample, trust, workers)
        self._advance(self._batch(psi.q, rows, workers), lr_scale)
        return loss

    def _advance(self, batch: SymmetrizedBatch, lr_scale: float) -> None:
        """A step that undoes the last one was too long for the highest excitation, so the limit on
        the learning rate falls. It creeps back up while steps agree."""
        before, lr_scale = self.run.network.theta, min(lr_scale, self.stable_scale)
        self.run.step(batch, lr_scale)
        move = self.run.network.theta - before
        if (length := math.sqrt(dot(move, move))) > 0:
            move /= np.float32(length)
            reverses = dot(move, self.last_move) < REVERSAL
            self.stable_scale = lr_scale * (BRAKE if reverses else RECOVERY)
            self.last_move = move

    def _with(self, network: Any) -> Wavefunction:
        q = self.start.q
        if isinstance(q, ProjectedState):
            return self.start._replace(q=replace(q, network=network.modulus, phase=network.phase))
        return self.start._replace(q=replace(q, network=network))

    def _sample(self, psi: Wavefunction, workers: Workers) -> Sample | None:
        """An exact state supplies the other half of a batch."""
        n_rows = self.batch_size // (1 + bool(self.exact))
        if self.listing is None:
            return self.sampler.drawn(psi, OVERDRAW * self.batch_size, n_rows, workers)
        return self.sampler.listed(psi, self.listing, n_rows, workers)

    def _guided(
        self, q: Distribution, own: Rows, sample: Sample, trust: float, workers: Workers
    ) -> Rows:
        """Adds a regression of log psi on that of the exact state, over the rows of both. That has
        no barrier between two ordered states, or between two patterns of signs."""
        assert self.exact is not None
        others = self.exact.draw(OVERDRAW * self.batch_size, self.rng, 2)
        others, weights = by_orbit(q.symmetries, others, np.full(len(others), 1 / len(others)))
        kept, weights = thinned(weights, self.batch_size // 2, self.rng)
        logs, shares = q.logs_and_shares(others[kept], workers)
        bits, norm = np.concatenate([own.bits, others[kept]]), sample.weights.sum()
        mass = np.append(sample.weights / norm, weights) / 2
        gaps = self.exact.logs(bits) - np.append(sample.logs, logs) + math.log(norm) / 2
        pull: Array = np.clip(gaps.real, -LONGEST_PULL, LONGEST_PULL)
        if isinstance(q, ProjectedState):
            # A row that should be empty has no phase to match.
            turns = np.exp(np.minimum(gaps.real, 0) + 1j * gaps.imag)
            pull = pull + 1j * np.abs(turns) * np.angle(turns * np.sum(mass * turns).conj())
        pull = 2 * mass * (pull - np.sum(mass * pull))
        spare = 0, len(kept)
        metric = mass + trust * np.pad(own.metric, spare)
        pull += trust * np.pad(own.pull, spare)
        return Rows(bits, np.concatenate([own.shares, shares]), metric, pull)

    def _batch(self, q: Distribution, rows: Rows, workers: Workers) -> SymmetrizedBatch:
        bits, mass = rows.bits, rows.metric + np.finfo(np.float32).tiny
        mass, weights = mass / mass.sum(), rows.pull / max(mass.sum(), 1)
        copies = q.copied.copies(bits)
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
            shares=rows.shares,
        )
