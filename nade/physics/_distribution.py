"""A normalised distribution over spins: one network, averaged over some symmetries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, cast

import numpy as np

from nade._networks.mixture import Mixture
from nade._networks.protocol import Network, Trainable
from nade._utils.arrays import Doubles, Indices
from nade._utils.options import draw_seed
from nade._utils.storage import stored
from nade._utils.threads import Workers
from nade.physics._spins import Bits
from nade.physics._symmetries import Symmetries


class SpinNetwork(Trainable, Protocol):
    @property
    def n_hidden(self) -> int: ...

    def score_flips(self, bits: Bits, workers: Workers) -> Doubles:
        """(rows, sites): the score of the row with that one bit flipped"""


@dataclass(frozen=True, eq=False)
class Image:
    """The network's distribution of the rows v[permutation] ^ flip. It only scores and draws."""

    network: SpinNetwork
    permutation: Indices | slice
    flip: np.uint8

    def of(self, bits: Bits) -> Bits:
        return np.ascontiguousarray(bits[:, self.permutation] ^ self.flip)

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        return self.network.score(self.of(bits), workers)

    def sample(self, n_rows: int, seed: int, workers: Workers) -> Bits:
        drawn = self.network.sample(n_rows, seed, workers)
        bits: Bits = np.empty_like(drawn)
        bits[:, self.permutation] = drawn ^ self.flip
        return bits


@stored("physics.Distribution")
@dataclass(frozen=True, eq=False)
class Distribution:
    """q(v) = the mean of the network's p over the images of v"""

    network: SpinNetwork
    symmetries: Symmetries

    @property
    def n_sites(self) -> int:
        return len(self.network.order)

    @cached_property
    def images(self) -> tuple[Image, ...]:
        permutations = self.symmetries.permutations
        return tuple(
            Image(self.network, order, np.uint8(flip))
            for order in (permutations if len(permutations) > 1 else [slice(None)])
            for flip in range(1 + self.symmetries.flip)
        )

    @property
    def mixture(self) -> Mixture:
        return Mixture(cast(tuple[Network, ...], self.images))

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Bits:
        return self.mixture.sample(n_rows, draw_seed(rng), workers)

    def score(self, bits: Bits, workers: Workers) -> Doubles:
        return self.mixture.score(bits, workers)

    def as_drawn(self, bits: Bits, rng: np.random.Generator, workers: Workers) -> Bits:
        """For each row, one of its images, picked by its share of q. Rows that follow q then
        follow the network's own p."""
        if len(self.images) == 1:
            return bits
        scores = np.array([image.score(bits, workers) for image in self.images])
        picked = np.argmax(scores + rng.gumbel(size=scores.shape), axis=0)
        drawn: Bits = np.array([image.of(bits) for image in self.images])[
            picked, np.arange(len(bits))
        ]
        return drawn

    def flip_ratios(self, bits: Bits, workers: Workers) -> Doubles:
        """(rows, sites): sqrt(q(v with that one spin flipped) / q(v))"""
        log_q, total = self.score(bits, workers), np.zeros(bits.shape)
        for image in self.images:
            scores = self.network.score_flips(image.of(bits), workers)
            total[:, image.permutation] += np.exp(scores - log_q[:, None])
        return np.sqrt(total / len(self.images))
