"""The variational posterior of a Bernoulli mixture, and its natural gradient.

The mixing weights have a Dirichlet factor, and each component's mean in each column a Beta factor,
which is a Dirichlet over the outcomes (0, 1). A Dirichlet's concentrations are its natural
parameters plus 1, so differences of concentrations are differences of natural parameters.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from nade._core import assignments
from nade._training.data import Data
from nade._utils.arrays import Array, Doubles, Rows
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices

# Multiply-adds, and cells, in the rows that are worked on together
CHUNK_COST = 2**26
CHUNK_CELLS = 2**17


class Prior(NamedTuple):
    """The concentrations of the symmetric Dirichlet and Beta priors"""

    weights: float
    means: float


class Components(NamedTuple):
    """log p(v, k) = biases[k] + v . slopes[:, k]"""

    biases: Doubles
    slopes: Doubles

    @classmethod
    def from_logs(cls, log_weights: Doubles, log_outcomes: Doubles) -> "Components":
        log_zeros, log_ones = log_outcomes
        slopes = np.ascontiguousarray((log_ones - log_zeros).T)
        return cls(log_weights + log_zeros.sum(axis=1), slopes)

    def score(self, rows: Rows, workers: Workers, shares: Doubles | None = None) -> Doubles:
        """log sum_k p(v, k) for each row. ``shares`` receives p(k | v)."""
        scores = np.empty(len(rows))

        def fill(chunk: slice) -> None:
            wanted = None if shares is None else shares[chunk]
            assignments.assign(*self, rows[chunk], scores[chunk], wanted)

        workers.run(fill, self.chunks(len(rows)))
        return scores

    def chunks(self, n_rows: int) -> list[slice]:
        most = min(CHUNK_COST // self.slopes.size, CHUNK_CELLS // len(self.slopes))
        return chunk_slices(n_rows, max(64, most))


@stored("meanfield.Posterior")
@dataclass(frozen=True, eq=False)
class Concentrations:
    """Concentrations, with the outcomes of each Dirichlet along the first axis"""

    weights: Doubles  # (components,)
    means: Doubles  # (2, components, columns)

    @cached_property
    def predictive(self) -> Components:
        """The factors are independent, so a new row sees the mixture at their means."""
        return Components.from_logs(_log_mean(self.weights), _log_mean(self.means))

    def mean_weights(self) -> Doubles:
        return np.asarray(self.weights / self.weights.sum())

    def mean_means(self) -> Doubles:
        return np.asarray(self.means[1] / self.means.sum(axis=0))

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        means = self.mean_means()
        members = rng.choice(len(means), n_rows, p=self.mean_weights())
        rows = np.empty((n_rows, means.shape[1]), np.uint8)
        for chunk in self.predictive.chunks(n_rows):
            rows[chunk] = rng.random(rows[chunk].shape) < means[members[chunk]]
        return rows

    def optimum(self, data: Data, prior: Prior, workers: Workers) -> tuple["Concentrations", float]:
        """(E_q[eta], the rows' part of the ELBO), with each row's own factor at its best.

        E_q[eta] is the prior plus the expected counts. The natural gradient is it less ``self``.
        """
        expected = Components.from_logs(_mean_log(self.weights), _mean_log(self.means))

        def count(chunk: slice) -> tuple[Doubles, Doubles, float]:
            sizes, ones = np.zeros_like(self.weights), np.zeros_like(self.means[1])
            counts = np.ascontiguousarray(data.counts[chunk])
            bound = assignments.count(*expected, data[chunk], counts, sizes, ones)
            return sizes, ones, bound

        sizes, ones, bound = np.zeros_like(self.weights), np.zeros_like(self.means[1]), 0.0
        for part in workers.map(count, expected.chunks(len(data))):
            sizes, ones, bound = sizes + part[0], ones + part[1], bound + part[2]
        zeros = np.maximum(sizes[:, None] - ones, 0)
        return Concentrations(prior.weights + sizes, prior.means + np.stack([zeros, ones])), bound

    def towards(self, optimum: "Concentrations", step: float) -> "Concentrations":
        """lambda + step (E_q[eta] - lambda), in a form that rounding keeps positive"""
        return Concentrations(
            (1 - step) * self.weights + step * optimum.weights,
            (1 - step) * self.means + step * optimum.means,
        )

    def divergence(self, prior: Prior) -> float:
        """KL(q | prior). The ELBO is the rows' part less this."""
        return _divergence(self.weights, prior.weights) + _divergence(self.means, prior.means)


def _log_mean(concentrations: Doubles) -> Doubles:
    return np.asarray(np.log(concentrations) - np.log(concentrations.sum(axis=0)))


def _mean_log(concentrations: Doubles) -> Doubles:
    return np.asarray(digamma(concentrations) - digamma(concentrations.sum(axis=0)))


def _log_beta(concentrations: Doubles) -> Doubles:
    return np.asarray(gammaln(concentrations).sum(axis=0) - gammaln(concentrations.sum(axis=0)))


def _divergence(concentrations: Doubles, prior: float) -> float:
    normalisers = _log_beta(np.full(len(concentrations), prior)) - _log_beta(concentrations)
    return float(normalisers.sum() + np.sum((concentrations - prior) * _mean_log(concentrations)))
