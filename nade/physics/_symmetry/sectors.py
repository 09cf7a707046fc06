"""The configurations that a state is confined to."""

import math
from dataclasses import dataclass

import numpy as np

from nade._utils.arrays import Indices, Mask
from nade._utils.registry import stored
from nade.physics._models.spins import Bits, count_states, enumerated


@stored("physics.Sector")
@dataclass(frozen=True)
class Sector:
    """A fixed number of down spins, or a fixed parity of that number, or neither"""

    n_sites: int
    n_down: int | None = None
    parity: int | None = None

    def __str__(self) -> str:
        if self.n_down is not None:
            return f"magnetization={self.n_sites - 2 * self.n_down}"
        return "no sector" if self.parity is None else f"{('even', 'odd')[self.parity]} parity"

    @property
    def size(self) -> int:
        if self.n_down is not None:
            return math.comb(self.n_sites, self.n_down)
        return 1 << (self.n_sites - (self.parity is not None))

    @property
    def survives_flip(self) -> bool:
        if self.n_down is not None:
            return 2 * self.n_down == self.n_sites
        return self.parity is None or self.n_sites % 2 == 0

    def holds(self, bits: Bits) -> Mask:
        if self.n_down is None and self.parity is None:
            return np.ones(len(bits), bool)
        counts = bits.sum(axis=1)
        held: Mask = counts == self.n_down if self.parity is None else counts % 2 == self.parity
        return held

    def keeps(self, changes: Indices) -> Mask:
        """Which changes in the number of down spins stay inside"""
        period = self.n_sites + 1 if self.n_down is not None else 1 + (self.parity is not None)
        kept: Mask = changes % period == 0
        return kept

    def uniform(self, n_rows: int, rng: np.random.Generator) -> Bits:
        if self.n_down is not None:
            row = (np.arange(self.n_sites) < self.n_down).astype(np.uint8)
            return rng.permuted(np.tile(row, (n_rows, 1)), axis=1)
        bits = rng.integers(2, size=(n_rows, self.n_sites), dtype=np.uint8)
        bits[:, -1] ^= ~self.holds(bits)
        return bits

    def rows(self) -> Bits:
        """All of them, in the order of a state's amplitudes"""
        bits = enumerated(slice(0, count_states(self.n_sites)), self.n_sites)
        return bits[self.holds(bits)]
