"""A normalised distribution over spins: one network, averaged over some symmetries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nade._arrays import Doubles, Indices
from nade._core import flips
from nade._network import Network
from nade._options import draw_seed
from nade._storage import stored
from nade._threads import Workers, spans
from nade.physics._spins import ONE, Bits
from nade.physics._symmetries import Symmetries

# About a millisecond, so that a batch of local energies is several tasks
FLIP_TASK_COST = 2**25


@stored("physics.Distribution")
@dataclass(frozen=True, eq=False)
class Distribution:
    """q(v) = the mean of the network's p over the images of v. Whole rows are mixed."""

    network: Network
    symmetries: Symmetries

    @property
    def n_sites(self) -> int:
        return len(self.network.layout.order)

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        bits: Bits = self.network.sample(n_rows, draw_seed(rng), workers)
        inverses = np.argsort(self.symmetries.permutations)
        if len(inverses) > 1:
            images = rng.integers(len(inverses), size=n_rows)
            for image, inverse in enumerate(inverses):
                bits[images == image] = bits[images == image][:, inverse]
        if self.symmetries.flip:
            bits ^= rng.integers(2, size=(n_rows, 1), dtype=np.uint8)
        return bits

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        scores = [self.network.score(rows, workers) for rows, _ in self._images(bits)]
        mixed: Doubles = np.logaddexp.reduce(scores) - math.log(len(scores))
        return mixed

    def as_drawn(self, bits: Bits, rng: np.random.Generator, workers: Workers) -> Bits:
        """For each row, one of its images, picked by its share of q. Rows that follow q then
        follow the network's own p."""
        images = [rows for rows, _ in self._images(bits)]
        if len(images) == 1:
            return bits
        scores = np.array([self.network.score(rows, workers) for rows in images])
        picked = np.argmax(scores + rng.gumbel(size=scores.shape), axis=0)
        drawn: Bits = np.array(images)[picked, np.arange(len(bits))]
        return drawn

    def flip_ratios(self, bits: Bits, workers: Workers) -> Doubles:
        """(rows, sites): sqrt(q(v with that one spin flipped) / q(v))"""
        log_q, total, n_images = self.score(bits, workers), np.zeros(bits.shape), 0
        for rows, order in self._images(bits):
            total[:, order] += np.exp(score_flips(self.network, rows, workers) - log_q[:, None])
            n_images += 1
        return np.sqrt(total / n_images)

    def _images(self, bits: Bits) -> Iterator[tuple[Bits, Indices | slice]]:
        """Each image of the rows, with the site that each of its columns came from"""
        permutations = self.symmetries.permutations
        for order in permutations if len(permutations) > 1 else [slice(None)]:
            rows = np.ascontiguousarray(bits[:, order])
            yield rows, order
            if self.symmetries.flip:
                yield rows ^ ONE, order


def score_flips(network: Network, bits: Bits, workers: Workers) -> Doubles:
    """(rows, sites): log p of the row with that one bit flipped"""
    scores = np.empty(bits.shape)
    cost = network.layout.row_cost * bits.shape[1] * flips.ROWS_AT_ONCE
    workers.run(
        lambda chunk: flips.score_flips(network.weights, bits[chunk], scores[chunk]),
        spans(len(bits), max(1, FLIP_TASK_COST // cost) * flips.ROWS_AT_ONCE),
    )
    return scores
