"""Shots in Pauli bases, and the weights on rows that climb their likelihood."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nade._utils.arrays import Array, Doubles, Indices
from nade.physics._models.spins import Bits, Complexes, distinct
from nade.physics._tomography.shots import Shots

# A shot with k rotated sites sums 2^k amplitudes. All shots together may sum this many spins.
MOST_SPINS = 2**30
MOST_TERMS = 2**25


class Outcomes(NamedTuple):
    """Some outcomes' amplitudes, A = rotation @ psi(rows)"""

    rows: Bits
    rotation: Any  # sparse, (outcomes, rows)
    shares: Doubles  # of the shots, summing to 1


class Likelihood(NamedTuple):
    """The mean log-probability of some shots, and its derivatives at each row of their Outcomes"""

    value: float
    by_log_q: Doubles
    by_phase: Doubles
    mass: Doubles  # each row's share of the shots, were there no interference: q on average


class Measurements:
    """Distinct outcomes, each a row of a sparse matrix over the configurations that any needs"""

    def __init__(self, shots: Shots) -> None:
        self.n_shots, self.n_sites = int(shots.counts.sum()), int(shots.codes.shape[1])
        self.rotated = bool((shots.codes > 1).any())
        self.all = Outcomes(*_expand(shots.codes), shots.counts / self.n_shots)
        self.terms_per_outcome = self.all.rotation.nnz / len(shots.codes)
        self._ends = np.cumsum(shots.counts)

    def draw(self, n_shots: int, rng: np.random.Generator) -> Outcomes:
        """A batch of shots, or all of them if that has no more outcomes"""
        if len(self._ends) <= n_shots:
            return self.all
        drawn = np.searchsorted(self._ends, rng.integers(self.n_shots, size=n_shots), "right")
        return self._only(*np.unique(drawn, return_counts=True))

    def resampled(self, rng: np.random.Generator) -> "Measurements":
        """As many shots, drawn from these with replacement"""
        counts, other = rng.multinomial(self.n_shots, self.all.shares), copy.copy(self)
        seen = np.flatnonzero(counts)
        other.all, other._ends = self._only(seen, counts[seen]), np.cumsum(counts[seen])
        return other

    def _only(self, which: Indices, counts: Indices) -> Outcomes:
        part = self.all.rotation[which]
        used, columns = np.unique(part.indices, return_inverse=True)
        rotation = sparse.csr_array((part.data, columns, part.indptr), (len(which), len(used)))
        return Outcomes(self.all.rows[used], rotation, counts / counts.sum())


def likelihood(outcomes: Outcomes, log_q: Doubles, factors: Array, dephasing: float) -> Likelihood:
    """With t = rotation[x, v] psi(v) and A = sum_v t, an outcome has the probability
    P = (1 - dephasing) |A|^2 + dephasing sum_v |t|^2.

    Dephasing fills in the zeros of A, which are infinite barriers between one phase and another.
    """
    starts, rows = outcomes.rotation.indptr, outcomes.rotation.indices
    outcome = np.repeat(np.arange(len(outcomes.shares)), np.diff(starts))
    # Each outcome is scaled by its largest term, so that no amplitude underflows.
    largest = np.maximum.reduceat(log_q[rows], starts[:-1])
    t = outcomes.rotation.data * factors[rows] * np.exp((log_q[rows] - largest[outcome]) / 2)
    squares = np.abs(t) ** 2
    amplitude, incoherent = (np.add.reduceat(values, starts[:-1]) for values in (t, squares))
    probability = (1 - dephasing) * np.abs(amplitude) ** 2 + dephasing * incoherent
    weight = (outcomes.shares / probability)[outcome]
    interference = (1 - dephasing) * amplitude.conj()[outcome] * t

    def by_row(values: Doubles) -> Doubles:
        return np.bincount(rows, values, len(log_q)).astype(np.float64, copy=False)

    return Likelihood(
        float(np.sum(outcomes.shares * (np.log(probability) + largest))),
        by_row(weight * (interference.real + dephasing * squares)),
        by_row(-2 * weight * interference.imag),
        by_row((outcomes.shares / incoherent)[outcome] * squares),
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
