"""A fitted distribution over the user's tables: an equal mixture of one or more networks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from nade._arrays import Array, Doubles
from nade._columns.schema import Columns, Encoded
from nade._columns.tables import Table
from nade._network import Network
from nade._options import draw_seed
from nade._storage import stored
from nade._threads import Workers, spans

# Encoding pays for each column at each call, so it takes up to this many chunks at once.
SLAB_CHUNKS = 16


@stored("Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Immutable. A call that reads it once sees one whole set of weights, without a lock."""

    columns: Columns
    networks: tuple[Network, ...]

    def score(self, table: Table, workers: Workers, refusal: str | None = None) -> Doubles:
        return self._answer(self.score_encoded, np.empty(table.n_rows), table, workers, refusal)

    def score_columns(self, table: Table, workers: Workers, refusal: str | None) -> Doubles:
        terms = np.empty((table.n_rows, table.n_columns))
        return self._answer(self._mixed_terms, terms, table, workers, refusal)

    def score_outcomes(
        self, table: Table, j: int, workers: Workers, refusal: str | None
    ) -> Doubles:
        """Each row's score with each outcome of column j in place of its own"""
        n_outcomes = self.columns.items[j].n_outcomes

        def score_each(encoded: Encoded) -> Doubles:
            rows, scores = encoded.rows.copy(), []
            for outcome in range(n_outcomes):
                rows[:, j] = outcome
                scores.append(self.score_encoded(Encoded(rows, encoded.unseen)))
            return np.column_stack(scores)

        out = np.empty((table.n_rows, n_outcomes))
        return self._answer(score_each, out, table, workers, refusal, j, n_outcomes)

    def score_encoded(self, encoded: Encoded) -> Doubles:
        scores = [network.score(encoded.rows) for network in self.networks]
        if encoded.unseen is not None:
            # Only these rows are summed another way, so that no score depends on its neighbours.
            odd = encoded.unseen.any(axis=1)
            few = Encoded(encoded.rows[odd], encoded.unseen[odd])
            for score, network in zip(scores, self.networks, strict=True):
                score[odd] = self._terms(network, few).sum(axis=1)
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

    def _answer(
        self,
        question: Callable[[Encoded], Doubles],
        out: Doubles,
        table: Table,
        workers: Workers,
        refusal: str | None,
        ignore: int | None = None,
        passes: int = 1,
    ) -> Doubles:
        """Fill ``out`` with each row's answer, which costs ``passes`` scorings."""

        def fill(slab: slice) -> None:
            out[slab] = question(self.columns.encode(table.take(slab), refusal, ignore=ignore))

        n_rows, chunk = table.n_rows, self.networks[0].chunk_rows // (passes * len(self.networks))
        if n_rows <= chunk:
            fill(slice(0, n_rows))
        else:
            n_slabs = -(-n_rows // max(1, min(SLAB_CHUNKS * chunk, table.slab_rows)))
            # As many for each thread, where there are chunks enough to go round
            n_slabs += -n_slabs % min(workers.n_threads, -(-n_rows // max(1, chunk)))
            workers.run(fill, spans(n_rows, -(-n_rows // n_slabs)))
        return out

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
