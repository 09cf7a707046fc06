"""The inverse of the Kronecker-factored Fisher matrix."""

import numpy as np

from nade._arrays import Reals
from nade._layout import Layout
from nade._linalg import FULL, LOWER, UPPER, inverse, inverse_cholesky, product
from nade._solvers.moments import Moments, input_blocks
from nade._threads import Workers

TINY = 1e-12
K = dict(du=1., dw=1., dv=1., pu=1., pw=1., pv=1., ru=1., rw=1., rv=1.)


def _split_damping(damping: float, left_scale: float, right_scale: float, p=1) -> tuple[float, float]:
    """(l, r) such that (L + l I) x (R + r I) is near L x R + damping I (Martens and Grosse,
    2015), given the mean eigenvalues of L and R."""
    balance = p*np.sqrt((left_scale + TINY) / (right_scale + TINY))
    return float(np.sqrt(damping) * balance), float(np.sqrt(damping) / balance)


class KroneckerInverse:
    """Applies (F + damping I)^-1, with F block-diagonal and each block a Kronecker product."""

    def __init__(self, layout: Layout, moments: Moments, damping: float, workers: Workers) -> None:
        self.layout = layout
        self.blocks = input_blocks(layout)
        s = moments.curvature
        mean_s, n_hidden = float(s.mean()), max(layout.n_hidden, 1)
        self.bias_scale = 1 / (s + damping)

        # U[o]: s[o] times one covariance of h, centred on its mean at that output.
        self.hidden_mean = (moments.hidden_sum + TINY / 2) / (s + TINY)[:, None]
        covariance = moments.hidden / (float(s.sum()) + TINY)
        left, right = _split_damping(damping*K['du'], mean_s, np.trace(covariance) / n_hidden, K['pu'])
        self.output_scale = K['ru'] / (s + left)[:, None]
        self.hidden_inverse = inverse(covariance, right, workers)

        # W and c: the inputs' reach times the backward moment, normalised to trace 1.
        backward = moments.backward / (float(np.trace(moments.backward)) + TINY)
        mean_reach = np.einsum("bii", moments.reach).sum() / layout.sites.n_inputs
        left, right = _split_damping(damping*K['dw'], mean_reach, 1 / n_hidden, K['pw'])
        self.backward_inverse = K['rw']*inverse(backward, right, workers)
        self.reach_inverses = [
            inverse(square[: block.stop - block.start, : block.stop - block.start], left, workers)
            for square, block in zip(moments.reach, self.blocks, strict=True)
        ]

        if layout.direct:
            self._factor_direct(moments, damping, workers)

    def _factor_direct(self, moments: Moments, damping: float, workers: Workers) -> None:
        """V[o]: s[o] times the covariance of the inputs before o. The leading blocks of one
        inverse Cholesky factor serve every o."""
        self.input_mean = mean = moments.input_sum / moments.input_sum[0]
        inputs = moments.inputs / moments.input_sum[0]
        variance = (np.einsum("bii", inputs).sum() - np.square(mean).sum()) / len(mean)
        s = moments.curvature
        left, right = _split_damping(damping*K['dv'], float(s.mean()), max(variance, 0), K['pv'])
        self.direct_scale = K['rv'] / (s + left)
        self.direct_blocks = []
        for square, block in zip(inputs, self.blocks, strict=True):
            varying = slice(max(block.start, 1), block.stop)
            within = slice(varying.start - block.start, block.stop - block.start)
            covariance = square[within, within] - np.outer(mean[varying], mean[varying])
            mask = self.layout.direct_mask(varying)
            fed = slice(np.count_nonzero(~mask[0]), None)
            root = inverse_cholesky(covariance, right, workers)
            self.direct_blocks.append((varying, fed, mask[:, fed], root))

    def __call__(self, gradient: Reals, workers: Workers) -> Reals:
        direction = np.empty_like(gradient)
        g, d = self.layout.split(gradient), self.layout.split(direction)
        d.b[:] = g.b * self.bias_scale
        for block, reach_inverse in zip(self.blocks, self.reach_inverses, strict=True):
            d.w[block] = product(
                product(reach_inverse, g.w[block], workers), self.backward_inverse, workers
            )
        du = product(g.u - g.b[:, None] * self.hidden_mean, self.hidden_inverse, workers)
        np.multiply(du, self.output_scale, out=d.u)
        d.b[:] -= np.einsum("ok,ok->o", d.u, self.hidden_mean)
        if self.layout.direct:
            self._apply_direct(g.v, g.b, d.v, d.b, workers)
        return direction

    def _apply_direct(self, gv: Reals, gb: Reals, dv: Reals, db: Reals, workers: Workers) -> None:
        shape = UPPER
        start = 0
        for inputs, fed, mask, root in self.direct_blocks:
            packed = slice(start, start := start + np.count_nonzero(mask))
            mean = self.input_mean[inputs]
            dense = np.outer(-mean, gb[fed])
            dense[mask] += gv[packed]
            whitened = product(root, dense, workers, (LOWER, FULL, shape))
            whitened *= mask
            whitened *= self.direct_scale[fed]
            dense = product(root.T, whitened, workers, (UPPER, shape, shape))
            dv[packed] = dense[mask]
            db[fed] -= np.einsum("j,jo->o", mean, dense)
