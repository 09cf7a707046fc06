"""The ground state of a system that is small enough to list, by Lanczos iteration."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackNoConvergence, eigsh

from nade._utils.arrays import Array, Indices
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.balanced import Balanced
from nade.physics._models.spins import Bits, indices_of
from nade.physics._symmetry.sectors import Sector
from nade.physics._symmetry.symmetries import Symmetries

# A matrix within these limits takes a second or two.
MOST_SITES, MOST_ELEMENTS = 20, 2**22
MOST_DENSE_ROWS = 256
KRYLOV_SIZE, MOST_RESTARTS = 32, 200
# Levels count as one if they differ by less than this share of the matrix's norm.
DEGENERATE = 1e-10
EMPTY = 1e-30  # the amplitude that stands for 0
N_HEAVY_ROWS = 256


@stored("physics.ExactState")
@dataclass(frozen=True, eq=False)
class ExactState:
    """A normalised table of amplitudes, without the fixed signs of a state's Phase"""

    n_sites: int
    indices: Indices  # of the rows, in ascending order
    amplitudes: Array

    def logs(self, bits: Bits) -> Array:
        """They are finite, so that a ratio to an empty row is too."""
        wanted = indices_of(bits)
        places = np.minimum(np.searchsorted(self.indices, wanted), len(self.indices) - 1)
        found = self.amplitudes[places] * (self.indices[places] == wanted)
        logs: Array = np.log(np.where(np.abs(found) > EMPTY, found, EMPTY).astype(np.complex128))
        return logs

    def draw(self, n_rows: int, rng: np.random.Generator, power: int) -> Bits:
        """In proportion to that power of the moduli"""
        odds = np.abs(self.amplitudes) ** power
        drawn = rng.choice(self.indices, n_rows, p=odds / odds.sum())
        bits: Bits = (drawn[:, None] >> np.arange(self.n_sites)[::-1] & 1).astype(np.uint8)
        return bits


@dataclass(frozen=True, eq=False)
class ExactSector:
    """The matrix of H in one sector, and its lowest level"""

    sector: Sector
    rows: Bits
    matrix: sparse.csr_array

    @classmethod
    def of(cls, H: Balanced, sector: Sector) -> Self:
        rows = sector.rows()
        found = H._connections(rows)
        return cls(sector, rows, found.matrix(_places(rows, found.target_indices(rows))))

    @cached_property
    def norm(self) -> float:
        """An upper bound on the size of every level"""
        return float(abs(self.matrix).sum(axis=1).max()) or 1.0

    @cached_property
    def lowest(self) -> tuple[float, Array]:
        """The energy, and a random state that has it"""
        return self._lowest_from(np.random.default_rng(0).normal(1, 1, len(self.rows)))

    def amplitudes(self, psi: Wavefunction, workers: Workers) -> Array:
        logs, turns = psi.polar(self.rows, workers)
        return _normalised(np.exp(logs - logs.max()) * turns)

    def restored(self, H: Balanced) -> sparse.csr_array:
        """The matrix of the operator that was balanced"""
        found = H.restored(self.rows, H._connections(self.rows))
        return found.matrix(_places(self.rows, found.target_indices(self.rows)))

    def share(self, psi: Wavefunction) -> float:
        """Of the random ground state's heaviest rows, how much has the symmetries of ``psi``"""
        if not isinstance(psi.q, ProjectedState):
            return 1.0
        moduli = np.abs(self.lowest[1])
        heavy = np.argsort(-moduli)[:N_HEAVY_ROWS]
        return float(np.sum(np.abs(self._projected(psi, heavy)) ** 2) / np.sum(moduli[heavy] ** 2))

    def nearest(self, psi: Wavefunction, workers: Workers) -> ExactState:
        """The ground state that is closest to ``psi``. Of a degenerate level, a Krylov space holds
        only the projection of its start."""
        amplitudes = self.amplitudes(psi, workers)
        vector = self._projected(psi, slice(None))
        vector = _normalised(vector if np.abs(vector).max() > DEGENERATE else self.lowest[1])
        overlap = np.sum(vector.conj() * amplitudes)
        if abs(overlap) ** 2 < 1 - DEGENERATE**0.5:
            nudge = DEGENERATE**0.5 * np.exp(1j * np.angle(overlap))
            with suppress(ArpackNoConvergence):
                level, found = self._lowest_from(amplitudes + np.real_if_close(nudge) * vector)
                vector = found if level < self.lowest[0] + DEGENERATE * self.norm else vector
        vector = vector * psi.phase.signs(self.rows)
        vector = vector if isinstance(psi.q, ProjectedState) else np.abs(vector)
        return ExactState(self.sector.n_sites, indices_of(self.rows).astype(np.int32), vector)

    def infidelity(self, psi: Wavefunction, workers: Workers) -> float:
        exact = self.nearest(psi, workers).amplitudes * psi.phase.signs(self.rows)
        return float(1 - abs(np.sum(exact.conj() * self.amplitudes(psi, workers))) ** 2)

    def _projected(self, psi: Wavefunction, which: Indices | slice) -> Array:
        """The part of the random ground state that has the symmetries of ``psi``, at some rows.
        With known signs there always is one, since its moduli then give a ground state too."""
        q, rows = psi.q, self.rows[which]
        parts = []
        for chunk in chunk_slices(len(rows), max(1, MOST_ELEMENTS // len(q.symmetries))):
            copies = self.lowest[1][self._places_of_copies(rows[chunk], q.symmetries)]
            if isinstance(q, ProjectedState):
                parts.append((copies * q.characters).mean(axis=1))
            else:
                parts.append(np.sqrt((np.abs(copies) ** 2).mean(axis=1)))
        projected: Array = np.concatenate(parts) * psi.phase.signs(rows)
        return projected

    def _places_of_copies(self, rows: Bits, symmetries: Symmetries) -> Indices:
        keys = (1 << np.arange(rows.shape[1])[::-1]).astype(np.int32)
        indices = np.einsum("ni,gi->ng", rows.astype(np.int32), keys[symmetries.columns])
        if symmetries.flip:
            indices[:, 1::2] ^= int(keys.sum())
        return _places(self.rows, indices)

    def _lowest_from(self, start: Array) -> tuple[float, Array]:
        if len(self.rows) <= MOST_DENSE_ROWS:
            levels, vectors = linalg.eigh(self.matrix.toarray())
            ground = vectors[:, levels < levels[0] + DEGENERATE * self.norm]
            return float(levels[0]), _normalised(ground @ (ground.conj().T @ start))
        # ARPACK cannot see a level at 0, so all are shifted below it.
        shifted = self.matrix - 2 * self.norm * sparse.eye_array(len(self.rows))
        shifted = shifted.astype(np.result_type(shifted.dtype, start.dtype))
        (level,), vectors = eigsh(
            shifted, 1, which="SA", v0=start, ncv=KRYLOV_SIZE, maxiter=MOST_RESTARTS, tol=1e-12
        )
        return float(level) + 2 * self.norm, vectors[:, 0]


def solved(H: Balanced, sectors: list[Sector]) -> dict[Sector, ExactSector]:
    """The sectors that hold a ground state. There are none if the system is too large, or if its
    low levels are too close for Lanczos iteration."""
    if H.n_sites > MOST_SITES:
        return {}
    rng = np.random.default_rng(0)
    moves = [len(H._connections(sector.uniform(16, rng)).owners) / 16 for sector in sectors]
    if np.dot([sector.size for sector in sectors], np.add(moves, 1)) > MOST_ELEMENTS:
        return {}
    parts = [ExactSector.of(H, sector) for sector in sectors]
    try:
        least = min(part.lowest[0] for part in parts)
    except ArpackNoConvergence:
        return {}
    slack = DEGENERATE * max(part.norm for part in parts)
    return {part.sector: part for part in parts if part.lowest[0] < least + slack}


def _places(rows: Bits, indices: Indices) -> Indices:
    """Where the configurations with these indices stand among the rows"""
    table = np.zeros(1 << rows.shape[1], np.int32)
    table[indices_of(rows)] = np.arange(len(rows))
    return table[indices]


def _normalised(vector: Array) -> Array:
    return vector / math.sqrt(np.sum(np.abs(vector) ** 2))
