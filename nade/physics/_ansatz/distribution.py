"""A normalised distribution over spins: one network, averaged over some symmetries."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nade._networks.mixture import sample_mixture
from nade._networks.protocol import Differentiable
from nade._utils.arrays import Array, Doubles, Indices, Reals, Rows
from nade._utils.cached import cached_property
from nade._utils.options import draw_seed
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers, chunk_slices
from nade.physics._ansatz.local.network import Local
from nade.physics._models.spins import Bits
from nade.physics._models.terms import Connections
from nade.physics._symmetry.sectors import Sector
from nade.physics._symmetry.symmetries import Symmetries

SPINS_AT_ONCE = 2**22  # of copies
# The kernel scores a move this many times as fast as a whole row.
KERNEL_GAIN = 3
LARGEST_EXPONENT = 80  # that float32 can sum


class SpinNetwork(Differentiable, Protocol):
    """A Shallow or a Local network"""

    @property
    def n_hidden(self) -> int: ...

    @property
    def order(self) -> Indices: ...

    def score(self, rows: Rows, workers: Workers = ...) -> Doubles: ...

    def sample(self, n_rows: int, seed: int, workers: Workers = ...) -> Array: ...


@dataclass(frozen=True, eq=False)
class Permuted:
    """The network's distribution of the rows v[permutation] ^ flip. It only draws."""

    network: SpinNetwork
    permutation: Indices
    flip: np.uint8

    def sample(self, n_rows: int, seed: int, workers: Workers) -> Bits:
        drawn = self.network.sample(n_rows, seed, workers)
        bits: Bits = np.empty_like(drawn)
        bits[:, self.permutation] = drawn ^ self.flip
        return bits


@stored("physics.Distribution")
@dataclass(frozen=True, eq=False)
class Distribution:
    """q(v) = the mean of the network's p over the copies of v. Its amplitude is sqrt(q)."""

    network: SpinNetwork
    symmetries: Symmetries

    @property
    def n_sites(self) -> int:
        return len(self.network.order)

    @property
    def sector(self) -> Sector:
        network = self.network
        return network.stencil.sector if isinstance(network, Local) else Sector(self.n_sites)

    @property
    def confined(self) -> bool:
        """Whether some rows may have no weight at all"""
        return self.sector != Sector(self.n_sites)

    @property
    def copied(self) -> Symmetries:
        """The maps that give a row's copies"""
        return self.symmetries

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        return sample_mixture(self._permuted, n_rows, draw_seed(rng), workers)

    def sample_orbits(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        """Draws that are right up to a symmetry of q. Under a group, the network's own will do."""
        if self.symmetries.is_group:
            return self.network.sample(n_rows, draw_seed(rng), workers)
        return sample_mixture(self._permuted, n_rows, draw_seed(rng), workers)

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        scores: Doubles = 2 * self.log_amplitudes(bits, workers).real
        return scores

    def log_amplitudes(self, bits: Bits, workers: Workers) -> Array:
        """log psi of each row, up to a constant"""
        held = self.sector.holds(bits)
        if held.all():
            return self._by_orbit(bits, workers)
        inside = self._by_orbit(bits[held], workers) if held.any() else np.zeros(0)
        logs = np.full(len(bits), -np.inf, inside.dtype)
        logs[held] = inside
        return logs

    def repeats_orbits(self, n_rows: int) -> bool:
        """Whether so many rows are bound to hold copies of each other, which need no new score"""
        n_copies = len(self.symmetries)
        return n_copies > 2 and self.sector.size < n_rows * n_copies and self.symmetries.is_group

    def has_move_kernel(self, n_moves: int) -> bool:
        """Whether ``move_ratios`` exists, and is faster for so many moves than whole rows are"""
        return isinstance(self.network, Local) and not self.repeats_orbits(n_moves // KERNEL_GAIN)

    def shares(self, bits: Bits, workers: Workers) -> Array:
        """(rows, copies): the derivative of log psi by the log amplitude of each copy"""
        return self.logs_and_shares(bits, workers)[1]

    def logs_and_shares(self, bits: Bits, workers: Workers) -> tuple[Array, Array]:
        """Both from one pass, for rows inside the sector"""
        largest, terms = self._terms(bits, workers)
        return self._logs(largest, terms), terms / terms.sum(axis=1, keepdims=True)

    def as_drawn(self, bits: Bits, rng: np.random.Generator, workers: Workers) -> Bits:
        """For each row, one of its copies, picked by its share of q. Rows that follow q then
        follow the network's own p."""
        odds = self.shares(bits, workers)
        chosen = np.argmax(odds / rng.standard_exponential(odds.shape), axis=1)
        rows: Bits = self.copied.copies(bits)[np.arange(len(odds)) * odds.shape[1] + chosen]
        return rows

    def move_ratios(self, bits: Bits, found: Connections) -> Array:
        """psi(target) / psi(row) for each move, by a Local network's kernel"""
        logs = self._changes(self.network, bits, found)
        logs += np.log(self.shares(bits, SERIAL) + 1e-300).astype(np.float32)[found.owners]
        np.exp(np.minimum(logs, LARGEST_EXPONENT, out=logs), out=logs)
        ratios: Array = np.sqrt(logs.sum(axis=1, dtype=np.float64))
        return ratios

    def _changes(self, network: SpinNetwork, bits: Bits, found: Connections) -> Reals:
        assert isinstance(network, Local)
        copies, columns = self.copied.copies(bits), self.copied.columns
        return network.score_moves(copies, columns, found.starts, found.flips)

    def _terms(self, bits: Bits, workers: Workers) -> tuple[Doubles, Array]:
        """The largest log p among each row's copies, and each copy's p over that"""
        copies = self.copied.copies(bits)
        scores = self.network.score(copies, workers).reshape(len(bits), len(self.copied))
        scores = scores + self._log_weights
        largest = scores.max(axis=1)
        return largest, np.exp(scores - largest[:, None])

    @property
    def _log_weights(self) -> Doubles | float:
        """Of the copies, whose weights have a mean of 1"""
        return 0.0

    def _logs(self, largest: Doubles, terms: Array) -> Array:
        logs: Array = (largest + np.log(terms.sum(axis=1)) - math.log(terms.shape[1])) / 2
        return logs

    def turns(self, copies: Indices) -> Array | float:
        """log psi(v) - log psi(that copy of v)"""
        return 0.0

    def _by_orbit(self, bits: Bits, workers: Workers) -> Array:
        orbits = self.symmetries.orbits(bits) if self.repeats_orbits(len(bits)) else None
        rows = bits if orbits is None else bits[orbits.first]
        chunks = chunk_slices(len(rows), max(1, SPINS_AT_ONCE // self.copied.columns.size))
        logs = np.concatenate(
            [self._logs(*self._terms(rows[chunk], workers)) for chunk in chunks] or [np.empty(0)]
        )
        if orbits is None:
            return logs
        common: Array = logs - self.turns(orbits.copy[orbits.first])
        return common[orbits.orbit] + self.turns(orbits.copy)

    @cached_property
    def _permuted(self) -> tuple[Permuted, ...]:
        return tuple(
            Permuted(self.network, order, np.uint8(flip))
            for order in self.symmetries.permutations
            for flip in range(1 + self.symmetries.flip)
        )
