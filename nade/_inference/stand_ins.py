"""What stands in for a value of the context that training never showed.

A model has no distribution of its context, and no input for such a value. So its answers are
averaged over stand-ins from a Gaussian copula of the training rows, given the rest of the context.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from nade._columns.schema import Columns, Encoded
from nade._networks.heads import variable_dtype
from nade._utils.arrays import Array, Doubles, Indices, Mask, Reals
from nade._utils.linalg import inverse, inverse_cholesky, product
from nade._utils.registry import stored
from nade._utils.threads import chunk_slices

N_STAND_INS = 64
LEVELS = (np.arange(N_STAND_INS) + 0.5) / N_STAND_INS
# A wider context counts as independent, which keeps the file and the cost small.
MOST_CORRELATED = 256
CELLS_AT_ONCE = 2**20


@stored("StandIns")
@dataclass(frozen=True, eq=False)
class StandIns:
    quantiles: Doubles  # (context columns, LEVELS): of each one's last variable, NaN last
    precision: Reals | None  # the inverse of the correlations of their normal scores

    @classmethod
    def of(cls, columns: Columns, rows: Array) -> Self:
        """From a fair sample of the training rows"""
        values = columns.last_variables(rows)[:, columns.context]
        quantiles = np.sort(values, axis=0)[(LEVELS * len(rows)).astype(np.intp)].T.copy()
        if len(quantiles) > MOST_CORRELATED:
            return cls(quantiles, None)
        scores = _normal_scores(quantiles, values)
        # Shrunk, as if by as many more rows of independent scores as there are columns
        products = product(scores.T.copy(), scores) + len(quantiles) * np.eye(len(quantiles))
        roots = np.sqrt(products.diagonal())
        return cls(quantiles, inverse(products / np.outer(roots, roots)))

    def sample(self, columns: Columns, n_rows: int, rng: np.random.Generator) -> Array:
        """Rows of which only the context has been drawn"""
        rows = np.zeros((n_rows, len(columns.owners)), variable_dtype(columns.heads))
        cases = rng.integers(N_STAND_INS, size=(n_rows, len(columns.context)))
        self.fill(columns, rows, np.ones(rows.shape, bool), cases)
        return rows

    def completions(self, columns: Columns, encoded: Encoded) -> Iterator[tuple[Indices, Encoded]]:
        """Some of the rows that have an unseen context, and each of them with every stand-in"""
        rows, unseen = encoded
        if unseen is None:
            return
        odd = np.flatnonzero(unseen[:, columns.in_context].any(axis=1))
        for chunk in chunk_slices(len(odd), max(1, CELLS_AT_ONCE // N_STAND_INS // rows.shape[1])):
            copies, unknown = (each[odd[chunk]].repeat(N_STAND_INS, 0) for each in (rows, unseen))
            self.fill(columns, copies, unknown, np.arange(len(copies)) % N_STAND_INS)
            unknown &= ~columns.in_context
            yield odd[chunk], Encoded(copies, unknown if unknown.any() else None)

    def fill(self, columns: Columns, rows: Array, unknown: Mask, cases: Indices) -> None:
        """In place. Each row's unknown variables of the context get the stand-in that its case
        numbers. A row may have a case for each of its unknown columns.

        With P the precision, the unknown scores u given the known k have the covariance
        P_uu^-1 and the mean -P_uu^-1 P_uk k.
        """
        places = [columns.places[j] for j in columns.context]
        lacking = unknown[:, [place.start for place in places]]
        scores = _normal_scores(self.quantiles, columns.last_variables(rows)[:, columns.context])
        patterns, pattern_of = np.unique(lacking, axis=0, return_inverse=True)
        for p, pattern in enumerate(patterns):
            which, own = np.flatnonzero(pattern_of == p), np.flatnonzero(pattern)
            drawn = np.take_along_axis(_noise(own), cases.reshape(len(rows), -1)[which], 0)
            if self.precision is not None:
                root = inverse_cholesky(self.precision[np.ix_(own, own)])
                pull = np.einsum("nk,uk->nu", scores[which] * ~pattern, self.precision[own])
                drawn = np.einsum("nv,vu->nu", drawn - np.einsum("nu,vu->nv", pull, root), root)
            ranks = np.minimum(ndtr(drawn) * N_STAND_INS, N_STAND_INS - 1).astype(np.intp)
            for c, rank in zip(own.tolist(), ranks.T, strict=True):
                column = columns.items[columns.context[c]]
                rows[which, places[c]] = column.variables_of(self.quantiles[c, rank])


def _normal_scores(quantiles: Doubles, values: Doubles) -> Doubles:
    """(rows, columns): the normal quantile of each value's mid-rank, standardised, since ties
    leave those of labels with less than a unit of variance"""
    scores = np.empty(values.shape)
    for c, own in enumerate(quantiles):
        asked = np.concatenate([own, values[:, c]])
        ranks = (np.searchsorted(own, asked) + np.searchsorted(own, asked, "right")) / 2
        found = ndtri(np.clip(ranks / N_STAND_INS, LEVELS[0], LEVELS[-1]))
        usual, spread = found[:N_STAND_INS].mean(), found[:N_STAND_INS].std()
        scores[:, c] = (found[N_STAND_INS:] - usual) / spread if spread > 1e-9 else 0
    return scores


def _noise(which: Indices) -> Doubles:
    """(N_STAND_INS, columns): a Latin hypercube of normal quantiles, the same in every call"""
    orders = [np.random.default_rng(c).permutation(N_STAND_INS) for c in which.tolist()]
    return ndtri(LEVELS[np.reshape(orders, (-1, N_STAND_INS)).T.astype(np.intp)])
