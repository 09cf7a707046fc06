"""The two networks of a complex wavefunction, as one network for a solver."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nade._networks.protocol import Moments, Shrinkage
from nade._utils.arrays import Array, Doubles, Reals, Rows
from nade._utils.cached import cached_property
from nade._utils.threads import Workers
from nade.physics._ansatz.local.curvature import BlockInverse
from nade.physics._ansatz.local.network import Local


@dataclass(frozen=True, eq=False)
class Pair:
    """2 log psi = log p + i scale log p', for the two networks' p and p'. The phase's weights stand
    in theta times the scale, so that each half has its own network's gradient and Fisher matrix."""

    modulus: Local
    phase: Local
    scale: float

    @cached_property
    def theta(self) -> Reals:
        return np.concatenate([self.modulus.theta, np.float32(self.scale) * self.phase.theta])

    @property
    def penalty_groups(self) -> list[tuple[slice, float]]:
        return []

    def with_parameters(self, theta: Reals) -> "Pair":
        first, second = np.split(theta, [len(self.modulus.theta)])
        phase = self.phase.with_parameters(second / np.float32(self.scale))
        return Pair(self.modulus.with_parameters(first), phase, self.scale)

    def gradient(self, rows: Rows, weights: Array, seed: int | None, workers: Workers) -> Reals:
        """Of Re sum(weights * 2 log psi), for weights that may be complex"""
        halves = (self.modulus, weights.real.copy()), (self.phase, -weights.imag)
        return np.concatenate([half.gradient(rows, own, seed, workers) for half, own in halves])

    def fisher_product(
        self, vector: Reals, rows: Rows, weights: Doubles, seed: int, workers: Workers
    ) -> Doubles:
        halves = zip(
            (self.modulus, self.phase), np.split(vector, [len(self.modulus.theta)]), strict=True
        )
        return np.concatenate(
            [network.fisher_product(half, rows, weights, seed, workers) for network, half in halves]
        )

    def divergences(self, other: "Pair", rows: Array, seed: int, workers: Workers) -> Doubles:
        turned = self.phase.divergences(other.phase, rows, seed, workers)
        return self.modulus.divergences(other.modulus, rows, seed, workers) + self.scale**2 * turned

    def moments(self, rows: Array, mass: Doubles, seed: int, workers: Workers) -> Moments:
        one, other = (n.moments(rows, mass, seed, workers) for n in (self.modulus, self.phase))
        return Moments(
            np.concatenate([one.curvature, other.curvature]), [*one.factors, *other.factors]
        )

    def preconditioner(
        self, moments: Moments, damping: float, shrinkage: Shrinkage, workers: Workers
    ) -> "PairInverse":
        modulus, phase = moments.factors
        return PairInverse(
            BlockInverse(self.modulus.stencil, modulus, damping, shrinkage, workers),
            BlockInverse(self.phase.stencil, phase, damping, shrinkage, workers),
        )

    def centring(self) -> None:
        return None


class PairInverse(NamedTuple):
    modulus: BlockInverse
    phase: BlockInverse

    def __call__(self, gradient: Reals, workers: Workers, longest: float) -> Reals:
        first, second = np.split(gradient, [self.modulus.stencil.n_parameters])
        return np.concatenate(
            [self.modulus(first, workers, longest), self.phase(second, workers, longest)]
        )

    def roots(self) -> Reals:
        return np.concatenate([self.modulus.roots(), self.phase.roots()])
