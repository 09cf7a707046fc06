"""A fitted distribution over the user's tables."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from nade._columns.schema import Columns, Encoded
from nade._core.heads import Role
from nade._data.tables import Table
from nade._inference.stand_ins import N_STAND_INS, StandIns
from nade._networks.nodes import Rule, nodes_given_context, tabulates
from nade._networks.protocol import Evidence, Network
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers, chunk_slices

# Encoding pays for each column at each call, so it takes up to this many chunks at once.
CHUNKS_PER_TASK = 16
FOR_LABELS = Rule.midpoints(1, 1)  # which have no components to integrate


@stored("Model")
@dataclass(frozen=True, eq=False)
class Model:
    """Immutable. A call that reads it once sees one whole set of weights, without a lock."""

    columns: Columns
    network: Network
    stand_ins: StandIns | None = None  # without them, an unseen context counts as the typical one

    def score(self, table: Table, workers: Workers, on_unknown: str | None = None) -> Doubles:
        return self.answer(self.score_encoded, np.empty(table.n_rows), table, workers, on_unknown)

    def score_columns(self, table: Table, workers: Workers, on_unknown: str | None) -> Doubles:
        def by_column(encoded: Encoded) -> Doubles:
            return self.columns.by_column(self.score_variables(encoded))

        terms = np.empty((table.n_rows, table.n_columns))
        return self.answer(by_column, terms, table, workers, on_unknown)

    def score_outcomes(
        self, table: Table, j: int, workers: Workers, on_unknown: str | None
    ) -> Doubles:
        """Each row's score with each outcome of column j in place of its own, up to a term for
        each row"""
        column, place = self.columns.items[j], self.columns.places[j]
        outcomes, network = column.outcomes, self.network
        # A last label's outputs are its distribution. In a mixture they are only if the members'
        # weights depend on nothing, as when all else is context.
        is_last = tabulates(network) and network.order[-1] == place.start
        in_one_pass = not column.is_numeric and (is_last or self.columns.scored == (j,))

        def score_each(encoded: Encoded) -> Doubles:
            if in_one_pass:
                return self._last_label(encoded, len(outcomes))
            rows, scores = encoded.rows.copy(), []
            for outcome in outcomes:
                rows[:, place] = outcome
                scores.append(self.score_encoded(Encoded(rows, encoded.unseen)))
            return np.column_stack(scores)

        others = [k for k in self.columns.modelled if k != j]
        out = np.empty((table.n_rows, len(outcomes)))
        passes = 1 if in_one_pass else len(outcomes)
        return self.answer(score_each, out, table, workers, on_unknown, others, passes)

    def _last_label(self, encoded: Encoded, n_outcomes: int) -> Doubles:
        log_masses = nodes_given_context(self.network, encoded.rows, FOR_LABELS).log_masses
        scores: Doubles = log_masses
        if log_masses.shape[1] > n_outcomes:  # those of each member
            scores = logsumexp(log_masses.reshape(len(log_masses), -1, n_outcomes), axis=1)
        for which, each in self.completions(encoded):
            joint = self._last_label(each, n_outcomes)
            if len(self.columns.scored) > 1:  # the other columns favour some of the stand-ins
                joint += self.score_variables(each)[:, self.network.order[:-1]].sum(
                    axis=1, keepdims=True
                )
            scores[which] = logsumexp(joint.reshape(len(which), N_STAND_INS, -1), axis=1)
        return scores

    def score_encoded(self, encoded: Encoded) -> Doubles:
        scores = self.network.score(encoded.rows)
        if encoded.unseen is not None:
            # Only these rows are summed another way, so that no score depends on its neighbours.
            odd = encoded.unseen.any(axis=1)
            scores[odd] = self.score_variables(Encoded(encoded.rows[odd], encoded.unseen[odd])).sum(
                axis=1
            )
        return scores

    def seen_rows(self, encoded: Encoded, name: str) -> Array:
        """For the method of that name, which has no answer for a value never seen in training"""
        if encoded.unseen is not None:
            column = self.columns.names[self.columns.owners[encoded.unseen.any(axis=0).argmax()]]
            raise ValueError(
                f"Column {column!r} holds a label or a missing value that it never did in "
                f"training, for which {name} has no answer. Drop those rows."
            )
        return encoded.rows

    def sample_like(self, rows: Array, n_rows: int, seed: int) -> Array:
        """Draws, which take whatever context they need from these rows in turn"""
        if not self.columns.context:
            return self.network.sample(n_rows, seed)
        drawn = rows[np.arange(n_rows) % len(rows)]
        given = np.tile(self.columns.in_context, (n_rows, 1))
        roles = np.where(given, Role.KNOWN, Role.FREE).astype(np.uint8)
        self.network.complete(Evidence(drawn, roles, None, given), seed, SERIAL)
        return drawn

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

    def completions(self, encoded: Encoded) -> Iterable[tuple[Indices, Encoded]]:
        """See StandIns.completions."""
        return self.stand_ins.completions(self.columns, encoded) if self.stand_ins else ()

    def score_variables(self, encoded: Encoded) -> Doubles:
        rows, skipped = encoded
        if self.columns.context:
            in_context = self.columns.in_context[None].repeat(len(rows), axis=0)
            skipped = in_context if skipped is None else skipped | in_context
        terms = self.network.score_variables(rows, skipped)
        if encoded.unseen is not None:
            np.copyto(terms, self.columns.unseen_scores, where=encoded.unseen)
        for which, each in self.completions(encoded):
            # The chain rule, along the ordering, for the equal mixture of the stand-ins
            order = self.network.order
            sums = (
                self.score_variables(each)[:, order]
                .cumsum(axis=1)
                .reshape(len(which), N_STAND_INS, -1)
            )
            terms[np.ix_(which, order)] = np.diff(logsumexp(sums, 1, 1 / N_STAND_INS), prepend=0)
            terms[np.ix_(which, self.columns.in_context)] = 0
        return terms
