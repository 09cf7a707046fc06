"""How ordinary rows are, by densities that each left one fold of the training rows out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.special import logsumexp, softmax

from nade._columns.blur import VIEWS, Blur
from nade._columns.schema import Columns, Encoded
from nade._core.heads import Role
from nade._data.tables import Records, Table
from nade._inference.folds import keys_of, own_folds
from nade._inference.model import Model
from nade._inference.surprise import surprises
from nade._networks.protocol import Evidence
from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import SERIAL, Workers

MEDIAN_ROWS = 4096
# The excess of a value beyond declared bounds, or of a wild date
WILD_NATS = 50.0
# An absent value is summed out over so many draws.
N_DRAWS = 32


class Roster(Protocol):
    def shares(self, encoded: Encoded) -> Doubles:
        """(members, rows): each member's share in each row's answer"""


class Features(NamedTuple):
    """Of some rows, each as (rows, features)"""

    values: Array
    unseen: Mask | None  # unless ``values`` show it
    wild: Mask
    absent: Mask  # for want of a record's key

    def take(self, which: Indices) -> "Features":
        unseen = None if self.unseen is None else self.unseen[which]
        return Features(self.values[which], unseen, self.wild[which], self.absent[which])


@stored("Committee")
@dataclass(frozen=True)
class CrossFitted:
    """Every row is judged by the member that left its fold out, so new rows and training rows fare
    alike. Without a ``blur``, the features are the modelled columns.

    A feature's excess is how far its score falls short of its median. A row's oddness is its
    largest excess in any view, plus their sum in the mean view over the root of their number.
    The sum alone, which is the density, would lose one wild cell in the noise of the others.
    """

    columns: Columns
    blur: Blur | None
    salt: int = 0
    members: tuple[Model, ...] = ()
    medians: tuple[Doubles, ...] = ()  # (views, 1, features), on the rows that each left out
    roster: Roster | None = None  # in a file of format 2, in place of the salt

    def keys(self, table: Table) -> Array:
        return np.concatenate(
            [keys_of(self._features(table.take(chunk), None)[0].values) for chunk in table.chunks()]
        )

    def with_members(self, members: list[Model], table: Table, folds: Indices) -> Self:
        medians = []
        for fold, member in enumerate(members):
            own = np.flatnonzero(folds == fold)
            features, _ = self._features(table.take(own[:: -(-len(own) // MEDIAN_ROWS)]), None)
            terms = self._by_view(member.score_variables(self._views(member, features)))
            medians.append(np.median(terms, axis=1, keepdims=True))
        return replace(self, members=tuple(members), medians=tuple(medians))

    def score(self, table: Table, on_unknown: str | None, workers: Workers) -> Doubles:
        """Minus each row's oddness"""
        scores = np.zeros(table.n_rows)

        def add(task: tuple[int, Indices, Doubles, Features]) -> None:
            fold, rows, shares, features = task
            excess = self.medians[fold] - self._by_view(self._completed(fold, features)[1])
            judged = self._judged & ~features.absent
            excess = np.where(judged, excess, 0) + WILD_NATS * features.wild
            counts = np.maximum(judged.sum(axis=1), 1)
            total = (excess.sum(axis=0) / len(excess)).sum(axis=1) / np.sqrt(counts)
            worst = np.where(judged | features.wild, excess, -np.inf).max(axis=(0, 2))
            scores[rows] -= shares * (np.where(worst > -np.inf, worst, 0) + total)

        for tasks in self._tasks(table, on_unknown):
            workers.run(add, tasks)
        return scores

    def explain(self, table: Table, on_unknown: str | None, workers: Workers) -> Doubles:
        """(rows, columns): log(1 + u / p), with u / p averaged over the views"""
        out = np.zeros((table.n_rows, len(self.columns)))

        def add(task: tuple[int, Indices, Doubles, Features]) -> None:
            fold, rows, shares, features = task
            member, (views, _) = self.members[fold], self._completed(fold, features)
            each = self._by_view(surprises(member, views)[:, member.columns.owners])
            found = logsumexp(each, axis=0) - math.log(len(each))
            found = np.where(self._judged & ~features.absent, found, 0) + WILD_NATS * features.wild
            out[rows] += shares[:, None] * self._by_column(found)

        for tasks in self._tasks(table, on_unknown):
            workers.run(add, tasks)
        return out

    def _by_column(self, found: Doubles) -> Doubles:
        """A column has the surprise of its oddest feature. It shares that of a residual in which
        it is a term, by the chance 1 - exp(-surprise) that it was overwritten itself."""
        own = np.zeros((len(found), len(self.columns)))
        if self.blur is None:
            own[:, self.columns.modelled] = found
            return own
        np.maximum.at(own.T, self.blur.owners, found.T)
        is_term = self.blur.reads & (self.blur.owners != np.arange(len(self.columns))[:, None])
        for j in np.flatnonzero(is_term.any(axis=1)):
            own[:, j] -= np.expm1(-own[:, j]) * found[:, is_term[j]].max(axis=1)
        return own

    @property
    def _places(self) -> slice:
        """Of the features, among a member's variables"""
        return slice(self.blur is not None, None)

    @property
    def _n_views(self) -> int:
        return 1 if self.blur is None else len(VIEWS)

    def _by_view(self, terms: Doubles) -> Doubles:
        """(views, rows, features), from a term for each of a member's variables in ``_views``"""
        return terms.reshape(self._n_views, -1, terms.shape[1])[:, :, self._places]

    @cached_property
    def _judged(self) -> Mask:
        return ~(self.columns.in_context if self.blur is None else self.blur.is_context)

    def _features(self, table: Table, on_unknown: str | None) -> tuple[Features, Encoded]:
        encoded = self.columns.encode(table, on_unknown, any_coding=True)
        absent = np.zeros((table.n_rows, len(self.columns)), bool)
        if isinstance(table, Records):
            absent[:] = [[name not in record for name in table.names] for record in table.data]
        if self.blur is None:
            absent = absent[:, self.columns.owners]
            return Features(*encoded, np.zeros_like(absent), absent), encoded
        values = self.blur.values(encoded)
        absent = absent @ self.blur.reads if absent.any() else np.zeros(values.shape, bool)
        return Features(values, None, self.blur.wild(encoded) & ~absent, absent), encoded

    def _tasks(
        self, table: Table, on_unknown: str | None
    ) -> Iterator[list[tuple[int, Indices, Doubles, Features]]]:
        """Lists of (member, rows, its shares in their answers, features), with no row twice"""
        for chunk in table.chunks():
            features, encoded = self._features(table.take(chunk), on_unknown)
            if self.roster is None:
                folds = own_folds(keys_of(features.values), self.salt)
                shares = (folds == np.arange(len(self.members))[:, None]).astype(np.float64)
            else:
                shares = self.roster.shares(encoded)
            for fold in shares.any(axis=1).nonzero()[0].tolist():
                (rows,), step = shares[fold].nonzero(), 8 * self.members[fold].network.chunk_rows
                parts = (rows[first : first + step] for first in range(0, len(rows), step))
                yield [
                    (fold, chunk.start + at, shares[fold, at], features.take(at)) for at in parts
                ]

    def _views(self, member: Model, features: Features) -> Encoded:
        """All the rows in each view in turn"""
        if self.blur is None:
            return Encoded(features.values, features.unseen)
        return member.columns.encode(Table(self.blur.views(features.values)))

    def _completed(self, fold: int, features: Features) -> tuple[Encoded, Doubles]:
        """The views, with their absent values at their likeliest draw, and their variables' scores,
        averaged over the draws by the probability that each gives the rest of the row"""
        member, absent = self.members[fold], features.absent & self._judged
        views = self._views(member, features)
        terms = member.score_variables(views)
        if absent.any():
            absent = np.tile(absent, (self._n_views, 1))
            which = np.flatnonzero(absent.any(axis=1))
            views = _summed_out(member, views, which, absent, self._places, terms)
        return views, terms


def _summed_out(
    member: Model, view: Encoded, which: Indices, absent: Mask, places: slice, terms: Doubles
) -> Encoded:
    """Rewrites the terms of these rows."""
    free = np.zeros(view.rows.shape, bool)
    free[:, places] = absent
    unseen = np.zeros_like(free) if view.unseen is None else view.unseen & ~free
    roles = np.where(free[which], np.uint8(Role.FREE), np.uint8(Role.KNOWN))
    draws = np.tile(view.rows[which], (N_DRAWS, 1, 1))
    log_weights = [
        member.network.complete(
            Evidence(drawn, roles, None, roles == Role.KNOWN, True), seed, SERIAL
        )
        for seed, drawn in enumerate(draws)
    ]
    each = [member.score_variables(Encoded(drawn, unseen[which])) for drawn in draws]
    terms[which] = np.einsum("dn,dnv->nv", softmax(log_weights, axis=0), each)
    rows = view.rows.copy()
    rows[which] = draws[np.argmax(log_weights, axis=0), np.arange(len(which))]
    return Encoded(rows, unseen)
