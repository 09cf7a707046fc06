"""An approximate inverse of a Local network's Fisher matrix.

Different sites' own weights have uncorrelated gradients, so their blocks are exact. The shared W
gets a Kronecker product, whose two factors are sums of parts of those blocks.
"""

import numpy as np

from nade._core import local
from nade._networks.protocol import Shrinkage
from nade._networks.whitening import TINY, Whitening
from nade._utils.arrays import Reals
from nade._utils.threads import Workers, chunk_slices
from nade.physics._ansatz.local.stencil import Stencil

SLOTS_IN_BLOCK = 512


class BlockInverse:
    """Applies an approximation of (F + damping I)^-1. Immutable."""

    def __init__(
        self,
        stencil: Stencil,
        blocks: Reals,
        damping: float,
        shrinkage: Shrinkage,
        workers: Workers,
    ) -> None:
        self.stencil, (n_slots, width) = stencil, stencil.w_shape
        self.diagonal = np.einsum("sii->si", blocks) + np.float32(damping)
        self.factors = blocks / np.float32(1 + shrinkage.direct)
        np.einsum("sii->si", self.factors)[:] = self.diagonal
        if not local.factor_blocks(self.factors):
            raise np.linalg.LinAlgError("a site's block is not positive definite")

        by_unit, by_spin = blocks[:, :width, :width], blocks[:, 2 * width + 2 :, 2 * width + 2 :]
        # dz/dW[slot, unit] = s dz/dc[unit], and s^2 = 1.
        squares, w_diagonal = np.einsum("sii->si", by_unit), np.zeros((n_slots, width), np.float32)
        kind, entry = np.nonzero(stencil.sources[stencil.typical] >= 0)
        np.add.at(w_diagonal, stencil.slots[stencil.typical[kind], entry], squares[kind])
        self.w_scale = 1 / np.sqrt(w_diagonal + np.float32(damping))
        self.units = Whitening.of(by_unit.sum(axis=0), shrinkage.hidden, workers)
        weights = squares.sum(axis=1) / (blocks[:, 2 * width, 2 * width] + TINY)
        self.inputs = [
            (block, Whitening.of(self._by_slot(by_spin, weights, block), shrinkage.inputs, workers))
            for block in chunk_slices(n_slots, SLOTS_IN_BLOCK)
        ]

    def __call__(self, gradient: Reals, workers: Workers, longest: float) -> Reals:
        direction = gradient.copy()
        parts = self.stencil.split(direction)
        local.solve_blocks(self.factors, parts.own)
        parts.w[:] *= self.w_scale
        self.units.apply(parts.w.T, workers)
        for block, whitening in self.inputs:
            whitening.apply(parts.w[block], workers)
        parts.w[:] *= self.w_scale
        return direction.clip(-longest, longest, out=direction)

    def roots(self) -> Reals:
        return np.concatenate([1 / self.w_scale.ravel(), np.sqrt(self.diagonal.ravel())])

    def _by_slot(self, by_spin: Reals, weights: Reals, block: slice) -> Reals:
        """The weighted sum of the sites' second moments of their spins, for these slots"""
        size, slots = (
            block.stop - block.start,
            self.stencil.slots[self.stencil.typical] - block.start,
        )
        slots = np.where((slots >= 0) & (slots < size), slots, size)
        pairs = slots[:, :, None] * (size + 1) + slots[:, None, :]
        sums = np.bincount(
            pairs.ravel(), (by_spin * weights[:, None, None]).ravel(), (size + 1) ** 2
        )
        return sums.reshape(size + 1, size + 1)[:size, :size].astype(np.float32)
