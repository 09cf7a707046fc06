"""psi = a distribution's amplitude times a phase, and its local energy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade.physics._ansatz.distribution import SPINS_AT_ONCE, Distribution, SpinNetwork
from nade.physics._ansatz.projection import PHASE_SCALE
from nade.physics._models.signs import signs_of_moves
from nade.physics._models.spins import Bits, Complexes, distinct, hashes
from nade.physics._models.terms import Connected, Connections

# The sites of the moved copies in one task: some milliseconds
TASK_SITES = 2**20
MOVES_AT_ONCE = 2**20


@stored("physics.Phase")
@dataclass(frozen=True, eq=False)
class Phase:
    """exp(i phi): a factor of -1 for each down spin on a negated site, another for each
    controlled-Z gate whose two spins are down, and a network's part"""

    negated: Mask
    network: SpinNetwork | None = None
    gates: Indices | None = None  # (gates, 2)

    def signs(self, bits: Bits) -> Doubles:
        count = bits[:, self.negated].sum(axis=1)
        if self.gates is not None:
            count += (bits[:, self.gates[:, 0]] & bits[:, self.gates[:, 1]]).sum(axis=1)
        signs: Doubles = 1 - 2.0 * (count % 2)
        return signs

    def sign_ratios(self, bits: Bits, found: Connections) -> Doubles:
        """By move: the sign of its target over that of its row"""
        if self.gates is None:
            return signs_of_moves(self.negated, found)
        ratios: Doubles = self.signs(found.targets(bits)) * self.signs(bits)[found.owners]
        return ratios

    def factors(self, bits: Bits, workers: Workers) -> Array:
        """Real if there is no network"""
        signs = self.signs(bits)
        if self.network is None:
            return signs
        turns: Complexes = np.exp(1j * PHASE_SCALE * self.network.score(bits, workers))
        return turns * signs


class Wavefunction(NamedTuple):
    q: Distribution
    phase: Phase

    def polar(self, bits: Bits, workers: Workers) -> tuple[Doubles, Array]:
        """log |psi| up to a constant, and psi / |psi|"""
        logs, factors = self.q.log_amplitudes(bits, workers), self.phase.factors(bits, workers)
        return logs.real, factors * np.exp(1j * logs.imag) if np.iscomplexobj(logs) else factors

    def coherences(self, above: Bits, below: Bits, workers: Workers) -> tuple[Doubles, Array]:
        """psi(above) / psi(below), as the log of its modulus and its phase factor"""
        (logs, turns), (own_logs, own_turns) = (self.polar(b, workers) for b in (above, below))
        return logs - own_logs, turns / own_turns

    def local_energies(self, H: Connected, bits: Bits, workers: Workers) -> Array:
        return _once_each(
            H, bits, lambda own, found: found.local_energies(self.ratios(bits[own], found, workers))
        )

    def with_applied(self, H: Connected, bits: Bits, workers: Workers) -> Array:
        """(draws, 2, 2): psi and H psi, at each draw and at a random move from it, scaled so that
        a product summed over those two rows has the inner product as its mean.

        H psi can be large where psi is never drawn. The two rows together reach v in proportion to
        D(v) = |psi(v)|^2 + sum over its moves of |psi(v')|^2 / n_sites, which bounds |H psi(v)|^2.
        """
        # Every state that is given these draws makes the same moves.
        rng, moved, counts = np.random.default_rng(hashes(bits).sum()), bits.copy(), []
        for chunk in _chunks(H, bits):
            found = H._connections(bits[chunk])
            counts.append(own := np.diff(found.starts))
            moves = found.starts[:-1][own > 0] + rng.integers(own[own > 0])
            moved[chunk][own > 0] = found.targets(bits[chunk], moves)
        at_moved = self._over_reach(H, moved, bits, workers)
        at_moved *= np.sqrt(np.concatenate(counts) / H.n_sites)[:, None]
        return np.stack([self._over_reach(H, bits, bits, workers), at_moved], axis=1)

    def ratios(self, bits: Bits, found: Connections, workers: Workers) -> Array:
        """psi(target) / psi(row) for each move. It is 0 for a move that leaves the sector."""
        q, n_moves = self.q, len(found.owners)
        if self.phase.network is not None or not q.has_move_kernel(n_moves):
            return self._by_whole_rows(bits, bits, found, workers)
        stays = q.sector.keeps(found.steps(bits).sum(axis=1))
        inside = found if stays.all() else found.only(stays)
        cost = q.symmetries.columns.size * (1 + n_moves // len(bits))

        def signed(chunk: slice) -> Array:
            rows, own = bits[chunk], inside.of(chunk)
            return q.move_ratios(rows, own) * self.phase.sign_ratios(rows, own)

        chunks = chunk_slices(len(bits), max(1, TASK_SITES // cost))
        kept = np.concatenate(list(workers.map(signed, chunks)))
        ratios = np.zeros(n_moves, kept.dtype)
        ratios[stays] = kept
        return ratios

    def _over_reach(self, H: Connected, bits: Bits, origins: Bits, workers: Workers) -> Array:
        """(rows, 2): psi and H psi over sqrt(D). Outside the sector, a row's origin is the unit."""

        def scaled(own: Indices, found: Connections) -> Array:
            rows, held = bits[own], self.q.sector.holds(bits[own])
            if held.all():
                ratios = self.ratios(rows, found, workers)
            else:
                units = np.where(held[:, None], rows, origins[own])
                ratios = self._by_whole_rows(rows, units, found, workers)
            applied = held * found.diagonal + found.by_row(found.elements * ratios)
            reach = held + found.by_row(np.abs(ratios) ** 2) / H.n_sites
            pairs: Array = np.stack([held, applied], axis=1) / np.sqrt(reach)[:, None]
            return pairs

        return _once_each(H, bits, scaled)

    def _by_whole_rows(
        self, bits: Bits, units: Bits, found: Connections, workers: Workers
    ) -> Array:
        """psi(target) / psi(its row's unit)"""
        parts = []
        cost = bits.shape[1] * (1 + len(found.owners) // len(bits))
        for chunk in chunk_slices(len(bits), max(1, SPINS_AT_ONCE // cost)):
            rows, own = bits[chunk], found.of(chunk)
            logs, turns = self.polar(np.concatenate([units[chunk], own.targets(rows)]), workers)
            moduli = np.exp(logs[len(rows) :] - logs[own.owners])
            parts.append(moduli * turns[len(rows) :] / turns[own.owners])
        return np.concatenate(parts)


def _chunks(H: Connected, bits: Bits) -> list[slice]:
    """Each with a bounded number of moves"""
    n_moves = len(H._connections(bits[:1]).owners) + H.n_sites
    return chunk_slices(len(bits), max(1, MOVES_AT_ONCE // n_moves))


def _once_each(H: Connected, bits: Bits, work: Callable[[Indices, Connections], Array]) -> Array:
    """A value for each row. ``work`` is given the indices and the moves of distinct ones."""
    first, inverse = distinct(np.packbits(bits, axis=1))
    parts = [first[chunk] for chunk in _chunks(H, bits[first])]
    values: Array = np.concatenate([work(own, H._connections(bits[own])) for own in parts])[inverse]
    return values
