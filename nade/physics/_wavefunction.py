"""psi = a distribution's amplitude times a phase, and its local energy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Array, Doubles, Mask
from nade._utils.storage import stored
from nade._utils.threads import Workers, spans
from nade.physics._distribution import SPINS_AT_ONCE, Distribution, SpinNetwork
from nade.physics._local.network import Local
from nade.physics._operators import Operator
from nade.physics._projection import PHASE_SCALE
from nade.physics._signs import signs_of_moves
from nade.physics._spins import Bits, Complexes, distinct
from nade.physics._terms import Connections

# The sites of the moved images in one task: some milliseconds
TASK_SITES = 2**20
# The kernel scores a move this many times as fast as a whole row.
KERNEL_GAIN = 3
MOVES_AT_ONCE = 2**20


@stored("physics.Phase")
@dataclass(frozen=True, eq=False)
class Phase:
    """exp(i phi): a factor of -1 for each down spin on a negated site, and a network's part"""

    negated: Mask
    network: SpinNetwork | None = None

    def factors(self, bits: Bits, workers: Workers) -> Array:
        """Real if there is no network"""
        signs: Doubles = 1 - 2.0 * (bits[:, self.negated].sum(axis=1) % 2)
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

    def local_energies(self, H: Operator, bits: Bits, workers: Workers) -> Array:
        """Worked out once for each distinct row, and for a bounded number of moves at a time"""
        first, inverse = distinct(np.packbits(bits, axis=1))
        n_moves, parts = len(H._connections(bits[:1]).owners) + H.n_sites, []
        for span in spans(len(first), max(1, MOVES_AT_ONCE // n_moves)):
            rows = bits[first[span]]
            found = H._connections(rows)
            parts.append(found.local_energies(self.ratios(rows, found, workers)))
        energies: Array = np.concatenate(parts)[inverse]
        return energies

    def ratios(self, bits: Bits, found: Connections, workers: Workers) -> Array:
        """psi(target) / psi(row) for each move. It is 0 for a move that leaves the sector."""
        q, n_moves = self.q, len(found.owners)
        compiled = isinstance(q.network, Local) and self.phase.network is None
        if not compiled or q.repeats_orbits(n_moves // KERNEL_GAIN):
            return self._by_whole_rows(bits, found, workers)
        stays = q.sector.keeps(found.steps(bits).sum(axis=1))
        inside = found if stays.all() else found.only(stays)
        cost = q.symmetries.columns.size * (1 + n_moves // len(bits))
        parts = workers.map(
            lambda span: q.move_ratios(bits[span], inside.of(span)),
            spans(len(bits), max(1, TASK_SITES // cost)),
        )
        moduli = np.concatenate(list(parts))
        ratios = np.zeros(n_moves, moduli.dtype)
        ratios[stays] = moduli
        return ratios * signs_of_moves(self.phase.negated, found)

    def _by_whole_rows(self, bits: Bits, found: Connections, workers: Workers) -> Array:
        parts = []
        cost = bits.shape[1] * (1 + len(found.owners) // len(bits))
        for span in spans(len(bits), max(1, SPINS_AT_ONCE // cost)):
            rows, own = bits[span], found.of(span)
            logs, turns = self.polar(np.concatenate([rows, own.targets(rows)]), workers)
            moduli = np.exp(logs[len(rows) :] - logs[own.owners])
            parts.append(moduli * turns[len(rows) :] / turns[own.owners])
        return np.concatenate(parts)
