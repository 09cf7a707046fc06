"""A fitted distribution over the user's tables."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from nade._columns.schema import Columns, Encoded
from nade._data.tables import Table
from nade._networks.protocol import Network
from nade._utils.arrays import Doubles
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices

# Encoding pays for each column at each call, so it takes up to this many chunks at once.
CHUNKS_PER_TASK = 16


@stored("Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Immutable. A call that reads it once sees one whole set of weights, without a lock."""

    columns: Columns
    network: Network

    def score(self, table: Table, workers: Workers, on_unknown: str | None = None) -> Doubles:
        return self.answer(self.score_encoded, np.empty(table.n_rows), table, workers, on_unknown)

    def score_columns(self, table: Table, workers: Workers, on_unknown: str | None) -> Doubles:
        def by_column(encoded: Encoded) -> Doubles:
            return self.columns.by_column(self._terms(encoded))

        terms = np.empty((table.n_rows, table.n_columns))
        return self.answer(by_column, terms, table, workers, on_unknown)

    def score_outcomes(
        self, table: Table, j: int, workers: Workers, on_unknown: str | None
    ) -> Doubles:
        """Each row's score with each outcome of column j in place of its own"""
        n_outcomes, place = self.columns.items[j].n_outcomes, self.columns.places[j]

        def score_each(encoded: Encoded) -> Doubles:
            rows, scores = encoded.rows.copy(), []
            for outcome in range(n_outcomes):
                rows[:, place] = outcome
                scores.append(self.score_encoded(Encoded(rows, encoded.unseen)))
            return np.column_stack(scores)

        others = [k for k in self.columns.modelled if k != j]
        out = np.empty((table.n_rows, n_outcomes))
        return self.answer(score_each, out, table, workers, on_unknown, others, n_outcomes)

    def score_encoded(self, encoded: Encoded) -> Doubles:
        scores = self.network.score(encoded.rows)
        if encoded.unseen is not None:
            # Only these rows are summed another way, so that no score depends on its neighbours.
            odd = encoded.unseen.any(axis=1)
            scores[odd] = self._terms(Encoded(encoded.rows[odd], encoded.unseen[odd])).sum(axis=1)
        return scores

    def answer(
        self,
        question: Callable[[Encoded], Doubles],
        out: Doubles,
        table: Table,
        workers: Workers,
        on_unknown: str | None,
        only: Collection[int] | None = None,
        passes: int = 1,
    ) -> Doubles:
        """Fill ``out`` with each row's answer, which costs ``passes`` scorings."""

        def fill(task: slice) -> None:
            out[task] = question(self.columns.encode(table.take(task), on_unknown, only=only))

        n_rows, chunk = table.n_rows, self.network.chunk_rows // passes
        if n_rows <= chunk:
            fill(slice(0, n_rows))
        else:
            n_tasks = -(-n_rows // max(1, min(CHUNKS_PER_TASK * chunk, table.chunk_rows)))
            # As many for each thread, where there are chunks enough to go round
            n_tasks += -n_tasks % min(workers.n_threads, -(-n_rows // max(1, chunk)))
            workers.run(fill, chunk_slices(n_rows, -(-n_rows // n_tasks)))
        return out

    def _terms(self, encoded: Encoded) -> Doubles:
        terms = self.network.score_variables(encoded.rows, encoded.unseen)
        if encoded.unseen is not None:
            np.copyto(terms, self.columns.unseen_scores, where=encoded.unseen)
        return terms
