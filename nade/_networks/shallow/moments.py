"""The moments behind the Kronecker factors of the Fisher matrix.

With s the curvature of an output's head, h the hidden state that it sees, x the inputs and
g = U[o] dh / da, every moment is a mass-weighted sum over rows, so moments of parts add up.
"""

from typing import NamedTuple

import numpy as np

from nade._core import curvature
from nade._core.dispatch import BLOCK_ROWS
from nade._core.weights import Weights
from nade._networks.shallow.layout import Layout
from nade._networks.whitening import block_products, blocks_of
from nade._utils.arrays import Array, Doubles, Reals
from nade._utils.linalg import product, row_dots
from nade._utils.threads import Workers

# All (row, output) pairs would cost H times as much as a gradient. This many are enough.
N_PAIRS = 512


class Factors(NamedTuple):
    """The last three are stacks of the diagonal blocks of a matrix: see ``squares_of``."""

    curvature: Reals  # (outputs,): s
    hidden_sum: Reals  # (outputs, hidden): s h
    hidden_squares: Reals  # (outputs, hidden): s h^2
    w_diagonal: Reals  # (inputs, hidden): x^2 times the sum of s g^2 over later outputs
    input_sum: Reals  # (linked inputs,): x
    direct_sum: Reals  # like V: s x
    direct_squares: Reals  # and s x^2
    hidden: Reals  # blocks of hidden units: the sum over outputs of s (h - its mean there)^2
    reach: Reals  # blocks of inputs: x_j x_k times the sum of s |g|^2 over outputs after both
    inputs: Reals  # blocks of linked inputs: x_j x_k, where there are direct connections


def measure(
    layout: Layout,
    weights: Weights,
    u: Reals,
    rows: Array,
    mass: Doubles,
    x: Reals,
    s: Reals,
    sums: Reals,
    seed: int,
    workers: Workers,
) -> Factors:
    """From each row's x and s, and the sums, that ``curvature.layer_statistics`` gives"""
    w_diagonal, hidden_sum, total, squares = layout.plain.split(sums)
    outputs, h = sample_hidden(weights, rows, s, np.random.default_rng(seed))
    later = _later_curvature(layout, u, s, h)
    h -= hidden_sum[outputs] / np.maximum(total[outputs, None], np.finfo(s.dtype).tiny)
    linked = x[:, layout.linked] if layout.regression else x
    weighted = linked * mass.astype(s.dtype)[:, None]
    return Factors(
        total,
        hidden_sum,
        squares.reshape(hidden_sum.shape),
        w_diagonal,
        weighted.sum(axis=0),
        *_direct_sums(layout, linked, s, workers),
        block_products(h, h, workers) * (float(total.sum()) / N_PAIRS),
        block_products(x * later, x, workers),
        block_products(weighted, linked, workers) if layout.direct else np.zeros(0, s.dtype),
    )


def _direct_sums(layout: Layout, x: Reals, s: Reals, workers: Workers) -> tuple[Reals, Reals]:
    sums, squares = np.empty((2, layout.n_direct), s.dtype)
    for block in layout.direct_blocks(blocks_of(x.shape[1])):
        own, later = x[:, block.inputs], s[:, block.outputs]
        sums[block.packed] = product(own.T, later, workers)[block.mask]
        steps = own.max(axis=0) + own.min(axis=0)
        if np.all((own == 0) | (own == steps)):  # each input has one value other than 0
            squares[block.packed] = sums[block.packed] * steps.repeat(block.counts)
        else:
            squares[block.packed] = product(np.square(own).T, later, workers)[block.mask]
    return sums, squares


def sample_hidden(
    weights: Weights, rows: Array, s: Reals, rng: np.random.Generator
) -> tuple[Array, Reals]:
    """The output and the h of (row, output) pairs drawn in proportion to s"""
    n_outputs = s.shape[1]
    cumulative = np.cumsum(s, dtype=np.float64)
    points = (np.arange(N_PAIRS) + rng.random(N_PAIRS)) * (cumulative[-1] / N_PAIRS)
    row, output = np.divmod(np.searchsorted(cumulative[:-1], points), n_outputs)
    keys = np.sort((row // BLOCK_ROWS * n_outputs + output) * BLOCK_ROWS + row % BLOCK_ROWS)
    h = np.empty((N_PAIRS, weights.n_hidden), s.dtype)
    curvature.hidden_states(weights, rows, keys.astype(np.int64), h)
    return keys // BLOCK_ROWS % n_outputs, h


def _later_curvature(layout: Layout, u: Reals, s: Reals, h: Reals) -> Reals:
    """(rows, inputs): the sum of s |g|^2 over later outputs, with dh / da averaged over pairs"""
    slopes = np.clip(2 * h + 0.3, 0, 1) if layout.regression else h * (1 - h)  # a SiLU's, roughly
    gain = row_dots(u * u, np.mean(np.square(slopes), axis=0))
    tails = np.zeros((len(s), s.shape[1] + 1), s.dtype)
    np.cumsum((s * gain)[:, ::-1], axis=1, out=tails[:, -2::-1])
    return tails.take(np.searchsorted(layout.output_sites, layout.input_sites, "right"), axis=1)
