"""A mixed state: a purification in two networks, plus white noise.

    rho = (1 - noise) sum_a |psi_a><psi_a| + noise I / 2^n,
    psi_a(v) = sqrt(p(a, v)) exp(i phi(a, v)).

The networks' first sites are ancillas, whose row a numbers the pure components (Torlai and Melko,
2018). As p is normalised so is rho, and drawing (a, v) and dropping a measures it in the Z basis.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from nade._utils.arrays import Array, Doubles
from nade._utils.cached import cached_property
from nade._utils.options import draw_seed
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade.physics._ansatz.distribution import SPINS_AT_ONCE, Distribution, SpinNetwork
from nade.physics._ansatz.start import initial_phase, with_ancillas
from nade.physics._ansatz.wavefunction import Phase, Wavefunction
from nade.physics._models.operators import Operator
from nade.physics._models.spins import Bits, distinct, enumerated
from nade.physics._symmetry.symmetries import Symmetries


@stored("physics.DensityOperator")
@dataclass(frozen=True, eq=False)
class DensityOperator:
    """It answers what an estimator asks of a Wavefunction."""

    modulus: SpinNetwork
    phase: Phase
    n_ancillas: int = 0
    noise: float = 0.0
    conjugated: bool = False

    @classmethod
    def of(cls, q: Distribution, phase: Phase) -> "DensityOperator":
        """From what a state stores: the inverse of ``(rho.q, rho.phase)``"""
        if isinstance(q, Marginal):
            return cls(q.network, phase, q.n_ancillas, q.noise)
        return cls(q.network, phase)

    @property
    def n_sites(self) -> int:
        return len(self.modulus.order) - self.n_ancillas

    @property
    def is_pure(self) -> bool:
        return not (self.n_ancillas or self.noise)

    @cached_property
    def q(self) -> Distribution:
        """The diagonal of rho"""
        plain = self.modulus, Symmetries.only_flip(False, self.n_sites)
        return (
            Distribution(*plain) if self.is_pure else Marginal(*plain, self.n_ancillas, self.noise)
        )

    def grown(self, n_ancillas: int, noise: float, rng: np.random.Generator) -> "DensityOperator":
        """With this many ancillas in all. The new components are perturbed copies of the old."""
        if not (more := n_ancillas - self.n_ancillas):
            return replace(self, noise=noise)
        assert self.phase.network is not None
        modulus, network = with_ancillas(self.modulus, self.phase.network, more, rng)
        negated = np.append(np.zeros(more, bool), self.phase.negated)
        gates = None if self.phase.gates is None else self.phase.gates + more
        return DensityOperator(modulus, Phase(negated, network, gates), n_ancillas, noise)

    def with_new_phases(self, rng: np.random.Generator) -> "DensityOperator":
        network = initial_phase(len(self.modulus.order), self.modulus.n_hidden, rng)
        return replace(self, phase=replace(self.phase, network=network))

    def table(self, bits: Bits, workers: Workers) -> tuple[Doubles, Array]:
        """(rows, components): log p(a, v) and e^(i phi(a, v))"""
        rows, shape = joint_rows(bits, self.n_ancillas), (len(bits), -1)
        log_p, factors = self.modulus.score(rows, workers), self.phase.factors(rows, workers)
        return log_p.reshape(shape), (factors.conj() if self.conjugated else factors).reshape(shape)

    def coherences(self, above: Bits, below: Bits, workers: Workers) -> tuple[Doubles, Array]:
        """rho(above, below) / rho(below, below), as the log of sqrt(q(above) / q(below)) and the
        rest, whose modulus is at most 1"""
        pairs = np.hstack([above, below])
        first, inverse = distinct(pairs)
        above, below = above[first], below[first]
        (log_q, ket, noisy), (own_log_q, bra, _) = (self._units(b, workers) for b in (above, below))
        overlaps = np.sum(ket * bra.conj(), axis=1) + noisy * (above == below).all(axis=1)
        return ((log_q - own_log_q) / 2)[inverse], overlaps[inverse]

    def local_energies(self, H: Operator, bits: Bits, workers: Workers) -> Array:
        """<v|H rho|v> / q(v)"""
        first, inverse = distinct(bits)
        _, units, noisy = self._units(rows := bits[first], workers)
        total = noisy * _diagonal_and_moves(H, rows)[0] if self.noise else np.zeros(len(rows))
        for psi, unit in zip(self._components, units.T, strict=True):
            total = total + np.abs(unit) ** 2 * psi.local_energies(H, rows, workers)
        values: Array = total[inverse]
        return values

    def with_applied(self, H: Operator, bits: Bits, workers: Workers) -> Array:
        """Each component's ``Wavefunction.with_applied`` side by side, weighted by its share of q.
        White noise's components are the rows v themselves, with H|v> split along and across v."""
        _, units, noisy = self._units(bits, workers)
        parts = [
            np.abs(unit)[:, None, None] * psi.with_applied(H, bits, workers)
            for psi, unit in zip(self._components, units.T, strict=True)
        ]
        white = np.zeros((len(bits), 2, 2))
        white[:, 0, 0], (white[:, 0, 1], white[:, 1, 1]) = 1, _diagonal_and_moves(H, bits)
        return np.concatenate([*parts, np.sqrt(noisy)[:, None, None] * white], axis=1)

    def _units(self, bits: Bits, workers: Workers) -> tuple[Doubles, Array, Doubles]:
        """log q, each component's amplitude over sqrt(q), and white noise's share of q"""
        first, inverse = distinct(bits)
        log_p, factors = self.table(bits[first], workers)
        log_q = _with_noise(logsumexp(log_p, axis=1), self.noise, self.n_sites)
        units = factors * np.exp((log_p + math.log1p(-self.noise) - log_q[:, None]) / 2)
        noisy = np.maximum(1 - np.sum(np.abs(units) ** 2, axis=1), 0) * bool(self.noise)
        return log_q[inverse], units[inverse], noisy[inverse]

    @cached_property
    def _components(self) -> list[Wavefunction]:
        negated, symmetries = self.phase.negated[self.n_ancillas :], self.q.symmetries
        return [
            Wavefunction(
                _Component(self.modulus, symmetries, ancillas),
                _ComponentPhase(
                    negated,
                    self.phase.network,
                    joint=self.phase,
                    ancillas=ancillas,
                    conjugated=self.conjugated,
                ),
            )
            for ancillas in _ancilla_rows(self.n_ancillas)
        ]


@stored("physics.Marginal")
@dataclass(frozen=True, eq=False)
class Marginal(Distribution):
    """q(v) = (1 - noise) sum_a p(a, v) + noise / 2^n"""

    n_ancillas: int
    noise: float

    @property
    def n_sites(self) -> int:
        return len(self.network.order) - self.n_ancillas

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        bits: Bits = self.network.sample(n_rows, draw_seed(rng), workers)[
            :, self.n_ancillas :
        ].copy()
        noisy = np.flatnonzero(rng.random(n_rows) < self.noise)
        bits[noisy] = rng.integers(2, size=(len(noisy), self.n_sites))
        return bits

    def log_amplitudes(self, bits: Bits, workers: Workers) -> Array:
        first, inverse = distinct(bits)
        log_q, rank = np.empty(len(first)), 1 << self.n_ancillas
        for chunk in chunk_slices(len(first), max(1, SPINS_AT_ONCE // (rank * self.n_sites))):
            log_p = self.network.score(joint_rows(bits[first[chunk]], self.n_ancillas), workers)
            log_q[chunk] = logsumexp(log_p.reshape(-1, rank), axis=1)
        return _with_noise(log_q, self.noise, self.n_sites)[inverse] / 2


@dataclass(frozen=True, eq=False)
class _Component(Distribution):
    """p(a, v) at one row a of the ancillas. It only scores, and is not normalised."""

    ancillas: Bits

    @property
    def n_sites(self) -> int:
        return len(self.network.order) - len(self.ancillas)

    def has_move_kernel(self, n_moves: int) -> bool:
        return False

    def log_amplitudes(self, bits: Bits, workers: Workers) -> Array:
        return self.network.score(_prefixed(self.ancillas, bits), workers) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class _ComponentPhase(Phase):
    """phi(a, v) at one row a of the ancillas"""

    joint: Phase
    ancillas: Bits
    conjugated: bool

    def factors(self, bits: Bits, workers: Workers) -> Array:
        factors = self.joint.factors(_prefixed(self.ancillas, bits), workers)
        return factors.conj() if self.conjugated else factors


def joint_rows(bits: Bits, n_ancillas: int) -> Bits:
    """Each row once behind every row of the ancillas"""
    if not n_ancillas:
        return bits
    ancillas = _ancilla_rows(n_ancillas)
    return np.hstack([np.tile(ancillas, (len(bits), 1)), np.repeat(bits, len(ancillas), axis=0)])


def _ancilla_rows(n_ancillas: int) -> Bits:
    return enumerated(slice(0, 1 << n_ancillas), n_ancillas + 1)[:, 1:]


def _prefixed(ancillas: Bits, bits: Bits) -> Bits:
    return np.hstack([np.tile(ancillas, (len(bits), 1)), bits])


def _with_noise(log_p: Doubles, noise: float, n_sites: int) -> Doubles:
    white = math.log(noise) - n_sites * math.log(2) if noise else -math.inf
    log_q: Doubles = np.logaddexp(log_p + math.log1p(-noise), white)
    return log_q


def _diagonal_and_moves(H: Operator, bits: Bits) -> Doubles:
    """(2, rows): <v|H|v>, and the norm of the rest of H|v>"""
    first, inverse = distinct(bits)
    parts = [H._connections(bits[first[chunk]]) for chunk in chunk_slices(len(first), 2**12)]
    pairs = [(p.diagonal, np.sqrt(p.by_row(np.abs(p.elements) ** 2))) for p in parts]
    return np.concatenate(pairs, axis=1)[:, inverse]
