"""K-FAC for a shallow network: an approximate inverse of F, by Kronecker factors.

Each weight matrix has a block of its own, of the form S (R x I) S. S^2 is the block's damped
diagonal, weight by weight, and R the correlation of the features that the matrix multiplies:
inputs for W and V, hidden units for U. The features of U and V are centred, which frees those
blocks from b's.
"""

from typing import NamedTuple

import numpy as np

from nade._core.linalg import Shape
from nade._networks.protocol import Shrinkage
from nade._networks.shallow.layout import Layout, Parts
from nade._networks.shallow.moments import Factors
from nade._networks.whitening import TINY, Whitening, correlation, squares_of
from nade._utils.arrays import Array, Reals
from nade._utils.linalg import FULL, LOWER, UPPER, inverse_cholesky, product, row_dots
from nade._utils.threads import Workers

# A sketch may lack the rows that matter to a weight, so its diagonal keeps this share of what
# independence of input and output would give.
INDEPENDENT_SHARE = 0.1


class DirectBlock(NamedTuple):
    inputs: slice
    outputs: slice  # those that the first of the inputs feeds
    packed: slice  # the block's place in V
    mask: Array  # (inputs, outputs): the pairs that are connected
    shape: Shape  # of the mask
    mean: Reals  # of each input, weighted by each output's curvature
    scale: Reals  # 1 / S, and 0 outside the mask
    root: Reals  # L^-1, with L L^T = R


class KroneckerInverse:
    """Applies an approximation of (F + damping I)^-1. Immutable."""

    def __init__(
        self,
        layout: Layout,
        moments: Factors,
        damping: float,
        shrinkage: Shrinkage,
        workers: Workers,
    ) -> None:
        self.layout = layout
        s = moments.curvature
        self.bias_scale = 1 / (s + damping)
        self.hidden_mean = moments.hidden_sum / (s + TINY)[:, None]
        u_diagonal = np.maximum(moments.hidden_squares - moments.hidden_sum * self.hidden_mean, 0)
        w_diagonal = moments.w_diagonal + damping
        if layout.tied:
            # The block is the sum of W's and U's. Each weight's step is split between their
            # two inverses by their shares of its diagonal.
            w_diagonal[1:] += u_diagonal
            self.u_scale = np.sqrt(u_diagonal) / w_diagonal[1:]
            self.w_scale = np.sqrt(moments.w_diagonal + damping) / w_diagonal
        else:
            self.u_scale = 1 / np.sqrt(u_diagonal + damping)
            self.w_scale = 1 / np.sqrt(w_diagonal)
        self.hidden_inverses = [
            (block, Whitening.of(square, shrinkage.hidden, workers))
            for block, square in squares_of(moments.hidden, layout.n_hidden)
        ]
        self.input_inverses = [
            (block, Whitening.of(square, shrinkage.inputs, workers))
            for block, square in squares_of(moments.reach, layout.sites.n_inputs)
        ]
        self.direct_blocks: list[DirectBlock] = []
        if layout.direct:
            self._factor_direct(
                moments, shrinkage.direct_damping * damping, shrinkage.direct, workers
            )

    def __deepcopy__(self, memo: object) -> "KroneckerInverse":
        return self

    def __call__(self, gradient: Reals, workers: Workers, longest: float) -> Reals:
        direction = np.empty_like(gradient)
        g, d = self.layout.split(gradient), self.layout.split(direction)
        centred = g.u - g.b[:, None] * self.hidden_mean
        w = np.concatenate([g.w[:1], centred]) if self.layout.tied else g.w
        for block, matrix in self.input_inverses:
            scale = self.w_scale[block]
            np.multiply(matrix.on_left(w[block] * scale, workers), scale, out=d.w[block])
        centred *= self.u_scale
        for block, matrix in self.hidden_inverses:
            centred[:, block] = matrix.on_right(centred[:, block], workers)
        if self.layout.tied:
            d.u[:] += centred * self.u_scale
        else:
            np.multiply(centred, self.u_scale, out=d.u)
        d.u.clip(-longest, longest, out=d.u)
        d.w.clip(-longest, longest, out=d.w)
        d.b[:] = np.clip(g.b * self.bias_scale, -longest, longest) - row_dots(d.u, self.hidden_mean)
        for direct_block in self.direct_blocks:
            self._apply_direct(direct_block, g, d, workers, longest)
        return direction

    def roots(self) -> Reals:
        scales = np.ones(self.layout.n_parameters, self.w_scale.dtype)
        parts = self.layout.split(scales)
        parts.u[:], parts.w[:] = self.u_scale, self.w_scale  # with tied weights, W's stands
        for block in self.direct_blocks:
            parts.v[block.packed] = block.scale[block.mask]
        return np.reciprocal(scales, out=scales)

    def _factor_direct(
        self, moments: Factors, damping: float, shrinkage: float, workers: Workers
    ) -> None:
        start = 0
        for block, square in squares_of(moments.inputs, len(self.layout.linked)):
            skip = int(block.start == 0)  # the constant input is b's
            inputs = slice(block.start + skip, block.stop)
            mean = moments.input_sum[inputs] / moments.input_sum[0]
            covariance = square[skip:, skip:] / moments.input_sum[0] - np.outer(mean, mean)
            # Of inputs that are constant, that difference leaves only rounding.
            covariance += np.diag(1e-4 * mean**2)
            mask = self.layout.direct_mask(inputs)
            outputs = slice(np.count_nonzero(~mask[:1]), None)
            mask = mask[:, outputs]
            s, sums = moments.curvature[outputs], moments.direct_sum[inputs, outputs]
            centre = sums / (s + TINY)
            own = np.maximum(moments.direct_squares[inputs, outputs] - centre * sums, 0)
            diagonal = own + INDEPENDENT_SHARE * (np.outer(covariance.diagonal(), s) - own)
            self.direct_blocks.append(
                DirectBlock(
                    inputs,
                    outputs,
                    slice(start, start := start + int(np.count_nonzero(mask))),
                    mask,
                    FULL if np.tril(mask, -1).any() else UPPER,
                    centre,
                    mask / np.sqrt(np.maximum(diagonal, 0) + damping),
                    inverse_cholesky(correlation(covariance, shrinkage), workers),
                )
            )

    def _apply_direct(
        self, block: DirectBlock, g: Parts, d: Parts, workers: Workers, longest: float
    ) -> None:
        """An output needs the inverse of R's leading block over the inputs before it. Those are
        the leading blocks of one L^-1, so a mask between two products serves every output."""
        dense: Reals = block.mean * -g.b[block.outputs]
        dense[block.mask] += g.v[block.packed]
        dense *= block.scale
        dense = product(block.root, dense, workers, (LOWER, block.shape, block.shape))
        dense *= block.mask
        dense = product(block.root.T, dense, workers, (UPPER, block.shape, block.shape))
        dense *= block.scale
        dense.clip(-longest, longest, out=dense)
        d.v[block.packed] = dense[block.mask]
        d.b[block.outputs] -= np.einsum("jo,jo->o", block.mean, dense)
