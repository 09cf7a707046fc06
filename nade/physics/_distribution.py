"""A normalised distribution over spins: one network, or its even mixture with its mirror image."""

import math
from dataclasses import dataclass

import numpy as np

from nade._arrays import Doubles
from nade._core import flips
from nade._network import Network
from nade._options import draw_seed
from nade._storage import stored
from nade._threads import Workers, spans
from nade.physics._spins import Bits

# About a millisecond, so that a batch of local energies is several tasks
FLIP_TASK_COST = 2**25


@stored("physics.Distribution")
@dataclass(frozen=True, eq=False)
class Distribution:
    """q(v) = p(v), or (p(v) + p(-v)) / 2 if symmetric, with p the network's distribution"""

    network: Network
    symmetric: bool

    @property
    def n_sites(self) -> int:
        return len(self.network.layout.order)

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        bits: Bits = self.network.sample(n_rows, draw_seed(rng), workers)
        if self.symmetric:
            bits ^= rng.integers(2, size=(n_rows, 1), dtype=np.uint8)
        return bits

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        own = self.network.score(bits, workers)
        if not self.symmetric:
            return own
        mixed: Doubles = np.logaddexp(own, self.network.score(bits ^ 1, workers)) - math.log(2)
        return mixed

    def flip_ratios(self, bits: Bits, workers: Workers) -> Doubles:
        """(rows, sites): sqrt(q(v with that one spin flipped) / q(v))"""
        images = (bits, bits ^ 1) if self.symmetric else (bits,)
        log_q = self.score(bits, workers)[:, None]
        ratios = [np.exp(score_flips(self.network, rows, workers) - log_q) for rows in images]
        roots: Doubles = np.sqrt(np.mean(ratios, axis=0))
        return roots


def score_flips(network: Network, bits: Bits, workers: Workers) -> Doubles:
    """(rows, sites): log p of the row with that one bit flipped"""
    scores = np.empty(bits.shape)
    cost = network.layout.row_cost * bits.shape[1] * flips.ROWS_AT_ONCE
    workers.run(
        lambda chunk: flips.score_flips(network.weights, bits[chunk], scores[chunk]),
        spans(len(bits), max(1, FLIP_TASK_COST // cost) * flips.ROWS_AT_ONCE),
    )
    return scores
