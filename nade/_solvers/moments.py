"""The second moments behind the Kronecker factors of the Fisher matrix.

With s the curvature of an output's head, h the hidden state that it sees, x the inputs and
g = U[o] h (1 - h), every moment is a mass-weighted sum over rows. Moments of parts add up.
"""

from typing import NamedTuple

import numpy as np

from nade._arrays import Array, Doubles, Reals
from nade._core import curvature
from nade._core.dispatch import BLOCK_ROWS
from nade._layout import Layout
from nade._linalg import symmetric_product
from nade._network import Network
from nade._threads import Workers, spans

# Inputs are treated as correlated only within blocks of at most this many, which bounds the
# memory and the time of a step on wide data.
WIDEST_INPUT_BLOCK = 1024
K = dict(pairs=1024)


class Moments(NamedTuple):
    curvature: Reals  # (outputs,): s
    hidden_sum: Reals  # (outputs, hidden): s h
    hidden: Reals  # (hidden, hidden): sum over outputs of s (h - its mean there)^2
    backward: Reals  # (hidden, hidden): sum over outputs of s g^2
    input_sum: Reals  # (inputs,): x
    inputs: Reals  # (blocks, size, size): x^2, for direct connections
    reach: Reals  # (blocks, size, size): x_j x_k times the sum of s |g|^2 after both


def input_blocks(layout: Layout) -> list[slice]:
    n_inputs = layout.sites.n_inputs
    n_blocks = -(-n_inputs // WIDEST_INPUT_BLOCK)
    return spans(n_inputs, -(-n_inputs // n_blocks))


def measure(
    network: Network, rows: Array, mass: Doubles, rng: np.random.Generator, workers: Workers
) -> Moments:
    layout, dtype = network.layout, network.theta.dtype
    x = np.empty((len(rows), layout.sites.n_inputs), dtype)
    s = np.empty((len(rows), layout.sites.n_outputs), dtype)
    sums = layout.plain.split(
        network.sum_over_chunks(
            lambda chunk: curvature.layer_statistics(
                network.weights, rows[chunk], mass[chunk], x[chunk], s[chunk]
            ),
            len(rows),
            workers,
            dtype,
        )
    )
    u = layout.split(network.theta).u
    outputs, h = _sample_hidden(network, rows, s, rng)
    pair_mass = float(sums.b.sum()) / len(h)
    slope = h * (1 - h)
    h -= sums.u[outputs] / np.maximum(sums.b[outputs, None], np.finfo(dtype).tiny)
    g = u[outputs] * slope

    # later[n, j] = sum of s |g|^2 over the outputs after input j, with |g|^2 averaged over rows
    gain = np.einsum("ok,ok,k->o", u, u, np.mean(slope**2, axis=0))
    tails = np.zeros((len(rows), s.shape[1] + 1), dtype)
    np.cumsum((s * gain)[:, ::-1], axis=1, out=tails[:, -2::-1])
    later = tails[:, np.searchsorted(layout.output_sites, layout.input_sites, side="right")]

    weighted = x * mass.astype(dtype)[:, None]
    return Moments(
        sums.b.copy(),
        sums.u.copy(),
        pair_mass * symmetric_product(h.T, h, workers),
        pair_mass * symmetric_product(g.T, g, workers),
        weighted.sum(axis=0),
        _block_products(weighted, x, layout, workers) if layout.direct else np.zeros(0, dtype),
        _block_products(x * later, x, layout, workers),
    )


def _sample_hidden(
    network: Network, rows: Array, s: Reals, rng: np.random.Generator
) -> tuple[Array, Reals]:
    """The output and the h of (row, output) pairs drawn in proportion to s.

    All pairs would cost H times as much as a gradient.
    """
    n_pairs, n_outputs = K["pairs"], s.shape[1]
    cumulative = np.cumsum(s, dtype=np.float64)
    points = (np.arange(n_pairs) + rng.random(n_pairs)) * (cumulative[-1] / n_pairs)
    row, output = np.divmod(np.searchsorted(cumulative[:-1], points), n_outputs)
    keys = np.sort((row // BLOCK_ROWS * n_outputs + output) * BLOCK_ROWS + row % BLOCK_ROWS)
    h = np.empty((n_pairs, network.layout.n_hidden), s.dtype)
    curvature.hidden_states(network.weights, rows, keys.astype(np.int64), h)
    return keys // BLOCK_ROWS % n_outputs, h


def _block_products(a: Reals, b: Reals, layout: Layout, workers: Workers) -> Reals:
    """The diagonal blocks of a^T b, each mirrored from its lower triangle"""
    blocks = input_blocks(layout)
    out = np.zeros((len(blocks), blocks[0].stop, blocks[0].stop), a.dtype)
    for square, block in zip(out, blocks, strict=True):
        size = block.stop - block.start
        square[:size, :size] = symmetric_product(a[:, block].T, b[:, block], workers)
    return out
