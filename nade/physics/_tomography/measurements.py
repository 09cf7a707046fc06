"""Shots in Pauli bases, and the weights on rows that climb their likelihood."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.threads import chunk_slices
from nade.physics._models.spins import Bits, Complexes, distinct
from nade.physics._tomography.shots import Shots

# A shot with k rotated sites sums 2^k amplitudes. All shots together may sum this many spins.
MOST_SPINS = 2**30
MOST_TERMS = 2**25
TERMS_AT_ONCE = 2**18


class Outcomes(NamedTuple):
    """Some outcomes' amplitudes, A = rotation @ psi(rows)"""

    rows: Bits
    rotation: Any  # sparse, (outcomes, rows)
    shares: Doubles  # of the shots, summing to 1


class Likelihood(NamedTuple):
    """The log-probability of some shots, and its derivatives by (row, component)"""

    value: float  # the mean
    log_p: Doubles  # of each outcome
    by_log_p: Doubles
    by_phase: Doubles
    mass: Doubles  # the share of the shots, were there no interference: p on average
    noisy: float  # the share of the shots that white noise explains


class Measurements:
    """Distinct outcomes, each a row of a sparse matrix over the configurations that any needs"""

    def __init__(self, shots: Shots) -> None:
        self.n_shots, self.n_sites = int(shots.counts.sum()), int(shots.codes.shape[1])
        self.rotated = bool((shots.codes > 1).any())
        self.all = Outcomes(*_expand(shots.codes), shots.counts / self.n_shots)
        self.terms_per_outcome = self.all.rotation.nnz / len(shots.codes)
        self._counts, self._ends = shots.counts, np.cumsum(shots.counts)

    def draw(self, n_shots: int, rng: np.random.Generator) -> Outcomes:
        """A batch of shots, or all of them if that has no more outcomes"""
        if len(self._ends) <= n_shots:
            return self.all
        drawn = np.searchsorted(self._ends, rng.integers(self.n_shots, size=n_shots), "right")
        return self._only(*np.unique(drawn, return_counts=True))

    def resampled(self, rng: np.random.Generator) -> "Measurements":
        """As many shots, drawn from these with replacement"""
        return self._recounted(rng.multinomial(self.n_shots, self.all.shares))

    def split(self, share: float) -> tuple["Measurements", "Measurements | None"]:
        """Shots to train on, and about this share of them held out, unless there are too few. The
        split is always the same, so that a resumed run has not seen those held out."""
        held = np.random.default_rng(0).binomial(self._counts, share)
        if not 0 < held.sum() < self.n_shots:
            return self, None
        return self._recounted(self._counts - held), self._recounted(held)

    def chunks(self) -> Iterator[Outcomes]:
        """All outcomes in their order, a few at a time"""
        size = max(1, int(TERMS_AT_ONCE / self.terms_per_outcome))
        for chunk in chunk_slices(len(self._counts), size):
            yield self._only(np.arange(chunk.start, chunk.stop), self._counts[chunk])

    def _recounted(self, counts: Indices) -> "Measurements":
        other, seen = copy.copy(self), np.flatnonzero(counts)
        other.all, other.n_shots = self._only(seen, counts[seen]), int(counts.sum())
        other._counts, other._ends = counts[seen], np.cumsum(counts[seen])
        return other

    def _only(self, which: Indices, counts: Indices) -> Outcomes:
        part = self.all.rotation[which]
        used, columns = np.unique(part.indices, return_inverse=True)
        rotation = sparse.csr_array((part.data, columns, part.indptr), (len(which), len(used)))
        return Outcomes(self.all.rows[used], rotation, counts / counts.sum())


def likelihood(
    outcomes: Outcomes, log_p: Doubles, factors: Array, dephasing: float, noise: float
) -> Likelihood:
    """For the components psi_a(v) = factors exp(log_p / 2), given as (rows, components).

    With t = rotation[x, v] psi_a(v) and A_a = sum_v t, an outcome x has the probability
    (1 - noise) ((1 - dephasing) sum_a |A_a|^2 + dephasing sum_av |t|^2) + noise / 2^n.
    Dephasing fills in the zeros of A, which are infinite barriers between one phase and another.
    """
    rotation, n_sites = outcomes.rotation, outcomes.rows.shape[1]
    starts, columns = rotation.indptr, rotation.indices
    outcome = np.repeat(np.arange(len(outcomes.shares)), np.diff(starts))
    # Each row is scaled to unit norm and each outcome by its largest row, so nothing underflows.
    log_q = np.logaddexp.reduce(log_p, axis=1)
    weights = np.exp(log_p - log_q[:, None])
    largest = np.maximum.reduceat(log_q[columns], starts[:-1])
    scaled = rotation.data * np.exp((log_q[columns] - largest[outcome]) / 2)
    matrix, psi = (
        sparse.csr_array((scaled, columns, starts), rotation.shape),
        factors * weights**0.5,
    )
    amplitudes, squares = matrix @ psi, scaled.real**2 + scaled.imag**2
    incoherent = np.add.reduceat(squares, starts[:-1])
    probability = (1 - dephasing) * np.sum(np.abs(amplitudes) ** 2, axis=1) + dephasing * incoherent
    with np.errstate(divide="ignore"):
        signal = np.log(probability) + largest + math.log1p(-noise)
        log_outcomes = np.logaddexp(signal, np.log(noise) - n_sites * math.log(2))
    explained = outcomes.shares * np.exp(signal - log_outcomes)
    pull = explained / np.maximum(probability, np.finfo(float).tiny)
    interference = (1 - dephasing) * psi * (matrix.T @ (pull[:, None] * amplitudes.conj()))

    def by_row(by_outcome: Doubles) -> Doubles:
        sums: Doubles = weights * np.bincount(columns, by_outcome[outcome] * squares)[:, None]
        return sums

    return Likelihood(
        float(np.sum(outcomes.shares * log_outcomes)),
        log_outcomes,
        interference.real + dephasing * by_row(pull),
        -2 * interference.imag,
        by_row(outcomes.shares / incoherent),
        max(0.0, 1 - float(explained.sum())),
    )


def _expand(codes: Bits) -> tuple[Bits, Any]:
    """The distinct configurations v, and <outcome|v> for each outcome"""
    n_rotated = (codes > 1).sum(axis=1)
    most = min(MOST_TERMS, MOST_SPINS // codes.shape[1])
    if n_rotated.any() and np.exp2(np.minimum(n_rotated, 64)).sum() > most:
        raise ValueError(
            f"These bases rotate too many sites to enumerate: up to {n_rotated.max()} in a shot. "
            f"A shot with k sites in X or Y needs 2^k amplitudes, and the limit is {most:,} over "
            "all distinct shots. Measure more of the sites in Z."
        )
    starts = np.append(0, np.cumsum(1 << n_rotated))
    outcome = np.repeat(np.arange(len(codes)), 1 << n_rotated)
    # The bits of a term's number within its outcome are dealt out to the rotated sites.
    number = np.arange(starts[-1]) - starts[outcome]
    rows, quarter_turns = codes[outcome], np.zeros(len(outcome), np.uint8)
    for site in np.flatnonzero((codes > 1).any(axis=0)):
        code = rows[:, site].copy()
        down = (number & (code > 1)).astype(np.uint8)
        number >>= code > 1
        rows[:, site] = np.where(code > 1, down, code)
        # <x|down> / <x|up> is (-1)^x in the X basis, and -i (-1)^x in the Y basis.
        quarter_turns += down * (2 * (code & 1) + 3 * (code >> 2))
    turns: Complexes = np.array([1, 1j, -1, -1j])[quarter_turns % 4]
    first, columns = distinct(rows)
    values = turns * math.sqrt(0.5) ** n_rotated[outcome]
    return rows[first], sparse.csr_array((values, columns, starts), (len(codes), len(first)))
