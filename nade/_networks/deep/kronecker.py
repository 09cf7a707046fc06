"""K-FAC for a deep network: an approximate inverse of F, with a block for each layer.

A block is S (R_in x R_out) S. S^2 is its damped diagonal, and the Rs are the correlations of the
layer's centred inputs and of the gradients at its sums. U's has no R_out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nade._networks.deep.layout import Layout
from nade._networks.protocol import Moments
from nade._networks.whitening import TINY, Whitening, block_products, squares_of
from nade._utils.arrays import Reals
from nade._utils.linalg import product, row_dots
from nade._utils.threads import Workers

# Of each correlation matrix towards the identity. Masks make the gradient noisy, and whitening
# magnifies noise in the directions of little curvature, so an order-agnostic network needs more.
SHRINKAGE, AGNOSTIC_SHRINKAGE = 0.1, 0.5


class Layer(NamedTuple):
    """Sums over places. Those of inputs are weighted by the curvature there."""

    weight: Reals  # (1,)
    sums: Reals  # (inputs,)
    inputs: Reals  # blocks of x x^T
    outputs: Reals  # blocks of g g^T

    @classmethod
    def of(cls, x: Reals, g: Reals, workers: Workers) -> "Layer":
        weights = row_dots(g, g)
        weights += weights.mean()  # so that a few places do not decide it all
        weighted = x * weights[:, None]
        return cls(
            weights.sum(keepdims=True),
            weighted.sum(axis=0),
            block_products(weighted, x, workers),
            block_products(g, g, workers),
        )

    @property
    def mean(self) -> Reals:
        mean: Reals = self.sums / (self.weight + TINY)
        return mean

    def covariances(self) -> Iterator[tuple[slice, Reals]]:
        mean = self.mean
        for block, square in squares_of(self.inputs, len(mean)):
            centred = square / (self.weight + TINY) - np.outer(mean[block], mean[block])
            # Of inputs that are constant, that difference leaves only rounding.
            yield block, centred + np.diag(1e-4 * mean[block] ** 2)


def _diagonal(squares: list[tuple[slice, Reals]]) -> Reals:
    return np.concatenate([square.diagonal() for _, square in squares]).clip(0)


class Block(NamedTuple):
    mean: Reals  # of the inputs
    scale: Reals  # 1 / S
    left: list[tuple[slice, Whitening]]
    right: list[tuple[slice, Whitening]]

    def whiten(self, matrix: Reals, workers: Workers) -> Reals:
        for block, whitening in self.left:
            whitening.apply(matrix[block], workers)
        for block, whitening in self.right:
            whitening.apply(matrix[:, block].T, workers)
        return matrix


class KroneckerInverse:
    """From the moments that Deep gives: each output's curvature, its sum with h for each row of U,
    the first matrix's diagonal, and then a Layer for each hidden layer and for U. Immutable."""

    def __init__(self, layout: Layout, moments: Moments, damping: float, workers: Workers) -> None:
        shrinkage = AGNOSTIC_SHRINKAGE if layout.agnostic else SHRINKAGE

        def whitenings(squares: list[tuple[slice, Reals]]) -> list[tuple[slice, Whitening]]:
            return [(block, Whitening.of(square, shrinkage, workers)) for block, square in squares]

        curvature, hidden_sums, first_diagonal, *rest = moments.arrays
        *layers, top = (Layer(*rest[k : k + 4]) for k in range(0, len(rest), 4))
        self.layout, self.blocks = layout, []
        for k, layer in enumerate(layers):
            inputs = list(layer.covariances())
            outputs = squares_of(layer.outputs, layout.widths[k])
            variance, mean = np.append(1, _diagonal(inputs)), layer.mean
            diagonal = np.outer(variance, _diagonal(outputs))
            if k == 0:
                diagonal = first_diagonal.copy()
                diagonal[1:] *= ((variance[1:] + 1e-6) / (variance[1:] + mean**2 + 1e-6))[:, None]
            left = whitenings(inputs)
            left = [(slice(block.start + 1, block.stop + 1), w) for block, w in left]
            scale = (1 / np.sqrt(diagonal + damping)).astype(mean.dtype)
            self.blocks.append(Block(mean, scale, left, whitenings(outputs)))
        inputs, totals = list(top.covariances()), self._by_row(curvature)
        scale = 1 / np.sqrt(np.outer(totals, _diagonal(inputs)) + damping)
        mean = hidden_sums / (totals[:, None] + TINY)
        self.top = Block(mean, scale, [], whitenings(inputs))
        self.bias_scale = 1 / (curvature + damping)

    def __deepcopy__(self, memo: object) -> "KroneckerInverse":
        return self

    def _by_row(self, of_outputs: Reals) -> Reals:
        return np.bincount(self.layout.output_rows, of_outputs).astype(of_outputs.dtype)

    def __call__(self, gradient: Reals, workers: Workers, longest: float) -> Reals:
        direction = np.empty_like(gradient)
        *layers, u, b = self.layout.split(gradient)
        *steps, u_step, b_step = self.layout.split(direction)

        def solve(block: Block, centred: Reals, out: Reals) -> None:
            centred *= block.scale
            np.multiply(block.whiten(centred, workers), block.scale, out=out)
            out.clip(-longest, longest, out=out)

        for block, g, step in zip(self.blocks, layers, steps, strict=True):
            solve(block, g - np.outer(np.append(0, block.mean).astype(g.dtype), g[0]), step)
            step[0] -= product(block.mean[None], step[1:])[0]
        solve(self.top, u - self._by_row(b)[:, None] * self.top.mean, u_step)
        b_step[:] = np.clip(b * self.bias_scale, -longest, longest)
        b_step -= row_dots(u_step, self.top.mean)[self.layout.output_rows]
        return direction

    def roots(self) -> Reals:
        scales = [block.scale.ravel() for block in (*self.blocks, self.top)]
        roots: Reals = 1 / np.concatenate([*scales, np.ones_like(self.bias_scale)])
        return roots
