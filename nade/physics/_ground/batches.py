"""What a solver sees of a wavefunction that is a sum over copies."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nade._networks.protocol import Differentiable
from nade._solvers.batch import SKETCH_ROWS, Batch
from nade._utils.arrays import Array, Doubles, Reals
from nade._utils.linalg import product
from nade._utils.memory import check_memory
from nade.physics._ansatz.local.network import Local
from nade.physics._ansatz.local.pair import Pair
from nade.physics._models.spins import Bits


@dataclass(frozen=True)
class SymmetrizedBatch(Batch):
    """The gradient of 2 log psi at a row is the sum of its copies' gradients, by their shares.

    The Kronecker factors, conjugate gradients and the trust region take the network's own Fisher
    matrix at the copies. For a mixture that is an upper bound on the state's, which only the solve
    in the space of the rows uses.

    With complex shares the network is a Pair, and the rows come twice: for the real part of the
    gradient and then for its imaginary part, each centred by itself.
    """

    copies: Bits = field(kw_only=True)  # (rows * copies, sites)
    shares: Array = field(kw_only=True)  # (rows, copies)
    # The rows' gradients, once they are asked for. A batch serves one network.
    known: list[Reals] = field(kw_only=True, default_factory=list)

    def combine_gradients(self, network: Differentiable, coefficients: Doubles) -> Reals:
        if self.known:
            return product(coefficients[None].astype(self.known[0].dtype), self.known[0]).ravel()
        by_row: Array = coefficients
        if isinstance(network, Pair):
            real, imaginary = coefficients.reshape(2, -1)
            by_row = real - 1j * imaginary
        weights = (by_row[:, None] * self.shares).ravel()
        return network.gradient(self.copies, weights, self.seed, self.workers)

    def row_gradients(self, network: Differentiable, which: slice) -> Reals:
        if not self.known:
            needed = 3 * len(self.mass) * network.theta.nbytes
            check_memory(needed, "curvature='sample'", "Lower batch_size, or use 'kronecker'")
            self.known.append(self._all_gradients(network))
        return self.known[0][which]

    def fisher_product(self, network: Differentiable, vector: Reals) -> Doubles:
        return self.sketch(4 * SKETCH_ROWS).fisher_product(network, vector)

    def sketch(self, n_rows: int = SKETCH_ROWS) -> Batch:
        odds = np.abs(self.shares) ** (1 + np.iscomplexobj(self.shares))
        mass = (self.mass[: len(odds), None] * odds / odds.sum(axis=1, keepdims=True)).ravel()
        mass /= mass.sum()
        return Batch(self.copies, mass, mass, self.n_data, workers=self.workers).sketch(n_rows)

    def _all_gradients(self, network: Any) -> Reals:
        if not isinstance(network, Pair):
            return self._summed(network, self.shares)
        halves = []
        for shares in (self.shares, -1j * self.shares):
            by_modulus = self._summed(network.modulus, shares.real)
            half = np.hstack([by_modulus, self._summed(network.phase, -shares.imag)])
            halves.append(half - product(2 * self.mass[None, : len(half)].astype(half.dtype), half))
        return np.concatenate(halves)

    def _summed(self, network: Any, shares: Doubles) -> Reals:
        if isinstance(network, Local):
            return network.group_gradients(self.copies, shares, self.workers)
        total: Reals = np.zeros((len(shares), len(network.theta)), network.theta.dtype)
        for g, own in enumerate(shares.T):
            copies = np.ascontiguousarray(self.copies[g :: shares.shape[1]])
            total += own[:, None] * network.row_gradients(copies, self.workers)
        return total
