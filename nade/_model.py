"""A fitted distribution over the user's tables: an equal mixture of one or more networks."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from nade._arrays import Array, Doubles
from nade._columns.schema import Columns, Encoded
from nade._columns.tables import Table
from nade._network import Network
from nade._options import draw_seed
from nade._storage import stored
from nade._threads import Workers


@stored("Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Immutable. A call that reads it once sees one whole set of weights, without a lock."""

    columns: Columns
    networks: tuple[Network, ...]

    def score(self, table: Table, workers: Workers, refusal: str | None = None) -> Doubles:
        if table.n_rows == 1:  # where a call's overhead is most of its time
            return self.score_encoded(self.columns.encode(table.take(slice(1)), refusal))
        scores = np.empty(table.n_rows)

        def fill(chunk: slice) -> None:
            scores[chunk] = self.score_encoded(self.columns.encode(table.take(chunk), refusal))

        workers.run(fill, self.chunks(table.n_rows))
        return scores

    def score_columns(self, table: Table, workers: Workers, refusal: str | None) -> Doubles:
        terms = np.empty((table.n_rows, table.n_columns))

        def fill(chunk: slice) -> None:
            terms[chunk] = self._mixed_terms(self.columns.encode(table.take(chunk), refusal))

        workers.run(fill, self.chunks(table.n_rows))
        return terms

    def score_encoded(self, encoded: Encoded) -> Doubles:
        scores = [
            network.score(encoded.rows)
            if encoded.unseen is None
            else self._terms(network, encoded).sum(axis=1)
            for network in self.networks
        ]
        return _log_mean_exp(scores)

    def sample(self, n_rows: int, rng: np.random.Generator, workers: Workers) -> Array:
        if len(self.networks) == 1:
            return self.networks[0].sample(n_rows, draw_seed(rng), workers)
        rows = np.empty((n_rows, len(self.columns)), self.networks[0].layout.cell_dtype)
        members = rng.integers(len(self.networks), size=n_rows)
        for index, network in enumerate(self.networks):
            chosen = members == index
            rows[chosen] = network.sample(int(chosen.sum()), draw_seed(rng), workers)
        return rows

    def chunks(self, n_rows: int, passes: int = 1) -> list[slice]:
        return self.networks[0].chunks(n_rows, passes)

    def _terms(self, network: Network, encoded: Encoded) -> Doubles:
        terms = network.score_columns(encoded.rows)
        if encoded.unseen is not None:
            np.copyto(terms, self.columns.unseen_scores, where=encoded.unseen)
        return terms

    def _mixed_terms(self, encoded: Encoded) -> Doubles:
        """Members' terms, averaged by each member's share of the row's probability. What that
        leaves of the mixture's score, between -log(members) and 0, is spread over the columns."""
        terms = [self._terms(network, encoded) for network in self.networks]
        if len(terms) == 1:
            return terms[0]
        scores = [member.sum(axis=1) for member in terms]
        total = _log_mean_exp(scores)
        mixed = np.zeros_like(terms[0])
        for member, score in zip(terms, scores, strict=True):
            mixed += np.exp(score - total)[:, None] / len(terms) * member
        mixed += (total - mixed.sum(axis=1))[:, None] / mixed.shape[1]
        return mixed


def _log_mean_exp(scores: list[Doubles]) -> Doubles:
    if len(scores) == 1:
        return scores[0]
    return np.asarray(logsumexp(scores, axis=0)) - math.log(len(scores))
