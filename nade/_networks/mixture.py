"""The equal mixture of several networks, which is a network too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax

from nade._networks.heads import Head
from nade._networks.protocol import Evidence, Network
from nade._utils.arrays import Array, Doubles, Indices, Mask, Rows
from nade._utils.options import draw_seed
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers


class Sampler(Protocol):
    def sample(self, n_rows: int, seed: int, workers: Workers) -> Array: ...


def sample_mixture(members: Sequence[Sampler], n_rows: int, seed: int, workers: Workers) -> Array:
    """Each row is drawn by one member, chosen uniformly."""
    rng = np.random.default_rng(seed)
    chosen = rng.integers(len(members), size=n_rows)
    parts = [
        member.sample(int(np.count_nonzero(chosen == m)), draw_seed(rng), workers)
        for m, member in enumerate(members)
    ]
    rows = np.empty_like(parts[0], shape=(n_rows, parts[0].shape[1]))
    for m, part in enumerate(parts):
        rows[chosen == m] = part
    return rows


@stored("networks.Mixture")
@dataclass(frozen=True, eq=False)
class Mixture:
    """p(row) is the mean of the members' p(row). Mixing variable by variable is normalised, but is
    not what a sampler draws."""

    members: tuple[Network, ...]

    @property
    def heads(self) -> Mapping[int, Head]:
        return self.members[0].heads

    @property
    def order(self) -> Indices:
        return self.members[0].order

    @property
    def chunk_rows(self) -> int:
        return max(1, self.members[0].chunk_rows // len(self.members))

    def score(self, rows: Rows, workers: Workers = SERIAL) -> Doubles:
        return _log_mean_exp([member.score(rows, workers) for member in self.members])

    def score_variables(self, rows: Array, skipped: Mask | None = None) -> Doubles:
        """Members' terms, averaged by each member's share of the row's probability. What that
        leaves of the mixture's score, between -log(members) and 0, is spread over the variables."""
        terms = np.array([member.score_variables(rows, skipped) for member in self.members])
        scores = terms.sum(axis=2)
        mixed: Doubles = np.einsum("mn,mnc->nc", softmax(scores, axis=0), terms)
        counted = np.ones(rows.shape, bool) if skipped is None else ~skipped
        rest = (_log_mean_exp(list(scores)) - mixed.sum(axis=1)) / counted.sum(axis=1).clip(1)
        mixed += counted * rest[:, None]
        return mixed

    def sample(self, n_rows: int, seed: int, workers: Workers = SERIAL) -> Array:
        return sample_mixture(self.members, n_rows, seed, workers)

    def complete(self, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        """Every member completes the row, and one is kept in proportion to its weight."""
        rng, total = np.random.default_rng(seed), np.full(len(evidence.rows), -np.inf)
        for member in self.members:
            own = evidence._replace(rows=evidence.rows.copy())
            log_weights = member.complete(own, draw_seed(rng), workers)
            total = np.logaddexp(total, log_weights)
            taken = rng.standard_exponential(len(total)) >= total - log_weights
            evidence.rows[taken] = own.rows[taken]
        total -= math.log(len(self.members))
        return total

    def complete_at_random(self, evidence: Evidence, seed: int, workers: Workers) -> Doubles:
        """One member completes each row. That is exact if they would all give it one weight."""
        rng, log_weights = np.random.default_rng(seed), np.empty(len(evidence.rows))
        chosen = rng.integers(1 if evidence.alike else len(self.members), size=len(log_weights))
        for m in np.unique(chosen).tolist():
            own = evidence.take(which := np.flatnonzero(chosen == m))
            log_weights[which] = self.members[m].complete(own, draw_seed(rng), workers)
            evidence.rows[which] = own.rows
        return log_weights

    def confounders(self, evidence: Evidence) -> Mask:
        found: Mask = np.logical_or.reduce([each.confounders(evidence) for each in self.members])
        return found

    def guess(self, evidence: Evidence, wanted: Mask, workers: Workers) -> Mask:
        return np.zeros_like(wanted)


def mixed(members: list[Network]) -> Network:
    return members[0] if len(members) == 1 else Mixture(tuple(members))


def _log_mean_exp(scores: list[Doubles]) -> Doubles:
    total: Doubles = np.logaddexp.reduce(scores) - math.log(len(scores))
    return total
