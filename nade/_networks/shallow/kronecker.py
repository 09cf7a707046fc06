"""K-FAC for a shallow network: an approximate inverse of F, by Kronecker factors.

Each weight matrix has a block of its own, of the form S (R x I) S. S^2 is the block's damped
diagonal, weight by weight, and R the correlation of the features that the matrix multiplies:
inputs for W and V, hidden units for U. The features of U and V are centred, which frees those
blocks from b's.
"""

import numpy as np

from nade._core.precondition import precondition
from nade._networks.protocol import Shrinkage
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.moments import Factors
from nade._networks.whitening import TINY, WIDEST_BLOCK, Whitening, squares_of
from nade._utils.arrays import Reals
from nade._utils.threads import Workers

# A sketch may lack the rows that matter to a weight, so its diagonal keeps this share of what
# independence of input and output would give.
INDEPENDENT_SHARE = 0.1
# Whitening a direct connection costs a multiply-add for each input of its block. On a wide table of
# numbers that would outweigh the gradient, so beyond this many in all the blocks are narrower.
MOST_DIRECT_COST, NARROW_BLOCK = 2**26, 64
# A number's inputs and SiLUs are unbounded, and a few rows carry much of its curvature. A sketch
# that lacks those asks too much of some weights, and the trust region then shortens the step of
# all. So there a weight may move only this share of the usual longest move.
LONGEST_SHARE = 0.15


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
        self.layout, s = layout, moments.curvature
        self.scales = np.empty(layout.n_parameters, s.dtype)  # 1 / S, and for b its square
        scales = layout.split(self.scales)
        scales.b[:] = 1 / (s + damping)
        mean = moments.hidden_sum / (s + TINY)[:, None]
        u_diagonal = np.maximum(moments.hidden_squares - moments.hidden_sum * mean, 0)
        w_diagonal = moments.w_diagonal + damping
        if layout.tied:
            # The block is the sum of W's and U's. Each weight's step is split between their
            # two inverses by their shares of its diagonal.
            w_diagonal[1:] += u_diagonal
            u_scales = np.sqrt(u_diagonal) / w_diagonal[1:]
            scales.w[:] = np.sqrt(moments.w_diagonal + damping) / w_diagonal
        else:
            u_scales = np.reciprocal(np.sqrt(u_diagonal + damping), out=scales.u)
            np.reciprocal(np.sqrt(w_diagonal), out=scales.w)
        # The means of the features are weighted by each output's curvature.
        self.u_scales, self.hidden_mean = u_scales.ravel(), mean.ravel()
        self.direct_mean = np.empty_like(scales.v)
        self.hidden = [
            (block, Whitening.of(square, shrinkage.hidden, workers))
            for block, square in squares_of(moments.hidden, layout.n_hidden)
        ]
        self.inputs = [
            (block, Whitening.of(square, shrinkage.inputs, workers))
            for block, square in squares_of(moments.reach, layout.sites.n_inputs)
        ]
        self.direct: list[tuple[slice, Whitening]] = []
        if layout.n_direct:
            self._factor_direct(
                moments, shrinkage.direct_damping * damping, shrinkage.direct, workers
            )

    def __deepcopy__(self, memo: object) -> "KroneckerInverse":
        return self

    def __call__(self, gradient: Reals, workers: Workers, longest: float) -> Reals:
        direction = np.empty_like(gradient)
        share = LONGEST_SHARE if self.layout.regression else 1
        precondition(self, gradient, direction, share * longest, longest, workers.team)
        return direction

    def roots(self) -> Reals:
        return np.reciprocal(self.scales)

    def _factor_direct(
        self, moments: Factors, damping: float, shrinkage: float, workers: Workers
    ) -> None:
        layout, scales = self.layout, self.layout.split(self.scales).v
        is_costly = layout.regression and layout.n_direct * WIDEST_BLOCK > MOST_DIRECT_COST
        for whole, square in squares_of(moments.inputs, len(layout.linked)):
            starts = range(whole.start, whole.stop, NARROW_BLOCK if is_costly else len(square))
            ranges = [slice(start, min(start + starts.step, whole.stop)) for start in starts]
            for block in layout.direct_blocks(ranges):
                at = slice(block.inputs.start - whole.start, block.inputs.stop - whole.start)
                mean = moments.input_sum[block.inputs] / moments.input_sum[0]
                covariance = square[at, at] / moments.input_sum[0] - np.outer(mean, mean)
                # Of inputs that are constant, that difference leaves only rounding.
                covariance += np.diag(1e-4 * mean**2)
                mask, sums = block.mask, moments.direct_sum[block.packed]
                s = np.broadcast_to(moments.curvature[block.outputs], mask.shape)[mask]
                centre = np.divide(sums, s + TINY, out=self.direct_mean[block.packed])
                own = np.maximum(moments.direct_squares[block.packed] - centre * sums, 0)
                independent = covariance.diagonal().repeat(block.counts) * s
                diagonal = own + INDEPENDENT_SHARE * (independent - own)
                scales[block.packed] = 1 / np.sqrt(np.maximum(diagonal, 0) + damping)
                self.direct.append((block.inputs, Whitening.exact(covariance, shrinkage, workers)))
