"""How ordinary rows are, by densities that each left one fold of the training rows out."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nade._columns.blur import Blur
from nade._columns.schema import Columns, Encoded
from nade._data.tables import Table
from nade._inference.model import Model
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.registry import stored
from nade._utils.threads import Workers

MEDIAN_ROWS = 4096


@stored("Committee")
@dataclass(frozen=True)
class CrossFitted:
    """A cell's excess is how far its score falls short of its column's median. A row's oddness is
    its largest excess in any view, plus their sum in the mean view over the root of their number.
    The sum alone, which is the density, would lose one wild cell in the noise of the others."""

    columns: Columns
    blur: Blur | None
    members: tuple[Model, ...]
    medians: tuple[Doubles, ...]  # of each member's cell scores, on the rows that it left out
    digests: Array  # of the training rows, ascending
    folds: Indices  # of each digest

    @classmethod
    def of(
        cls,
        columns: Columns,
        blur: Blur | None,
        members: tuple[Model, ...],
        table: Table,
        folds: Indices,
        workers: Workers,
    ) -> Self:
        each = np.concatenate([_digests(columns.encode(table.take(at))) for at in table.chunks()])
        digests, first = np.unique(each, return_index=True)
        cross_fitted, medians = cls(columns, blur, members, (), digests, folds[first]), []
        for fold, member in enumerate(members):
            own = np.flatnonzero(folds == fold)
            part = table.take(own[:: -(-len(own) // MEDIAN_ROWS)])
            terms = cross_fitted._terms(member, part, columns.encode(part), workers)
            medians.append(np.median(terms, axis=1, keepdims=True))
        return replace(cross_fitted, medians=tuple(medians))

    def score(self, table: Table, on_unknown: str | None, workers: Workers) -> Doubles:
        """Minus the members' mean oddness. A training row has that of the one that left it out."""
        scores = np.empty(table.n_rows)
        for chunk in table.chunks():
            encoded = self.columns.encode(part := table.take(chunk), on_unknown)
            oddness = np.empty((len(self.members), part.n_rows))
            for fold, member in enumerate(self.members):
                excess = self.medians[fold] - self._terms(member, part, encoded, workers)
                total = excess.mean(axis=0).sum(axis=1)
                oddness[fold] = excess.max(axis=(0, 2)) + total / math.sqrt(excess.shape[2])
            digests = _digests(encoded)
            at = np.searchsorted(self.digests, digests).clip(max=len(self.digests) - 1)
            own = oddness[self.folds[at], np.arange(len(at))]
            scores[chunk] = -np.where(self.digests[at] == digests, own, oddness.mean(axis=0))
        return scores

    def _terms(self, member: Model, table: Table, encoded: Encoded, workers: Workers) -> Doubles:
        """(views, rows, cells)"""
        if self.blur is None:
            return member.score_columns(table, workers, None)[None, :, self.columns.modelled]
        views = map(Table, self.blur.views(encoded))
        return np.array([member.score_columns(view, workers, None)[:, 1:] for view in views])


def _digests(encoded: Encoded) -> Array:
    """Alike for equal rows, whatever the signs of their zeros and the bits of their NaNs"""
    rows, unseen = encoded
    rows = np.where(np.isnan(rows), np.inf, rows + 0.0)
    if unseen is not None:
        rows[unseen] = -np.inf
    found = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
    return np.frombuffer(found, "<u8")
