"""Shots in Pauli bases, and the weights on rows that climb their likelihood."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nade._utils.arrays import Array, Doubles, Indices
from nade.physics._spins import Bits, Complexes

# A shot with k rotated sites sums 2^k amplitudes. All shots together may sum this many spins.
MOST_SPINS = 2**30
MOST_TERMS = 2**25


class Terms(NamedTuple):
    """Some outcomes' amplitudes, A = rotation @ psi(rows)"""

    rows: Bits
    rotation: Any  # sparse, (outcomes, rows)
    shares: Doubles  # of the shots, summing to 1


class Likelihood(NamedTuple):
    """The mean log-probability of some shots, and its derivatives at each row of their Terms"""

    value: float
    by_log_q: Doubles
    by_phase: Doubles
    mass: Doubles  # each row's share of the shots, were there no interference: q on average


class Measurements:
    """Distinct outcomes, each a row of a sparse matrix over the configurations that any needs"""

    def __init__(self, shots: Any, bases: Any) -> None:
        bits = _shot_bits(shots)
        self.n_shots, self.n_sites = bits.shape
        # A code is the outcome's bit, plus 2 for the X basis or 4 for the Y basis.
        codes, self._outcome_of_shot = _distinct(bits + 2 * _axes(bases, bits.shape))
        self.rotated = bool((codes > 1).any())
        self._rows, self._rotation = _expand(codes)
        self.terms_per_outcome = self._rotation.nnz / len(codes)
        self.all = Terms(self._rows, self._rotation, np.bincount(self._outcome_of_shot) / len(bits))

    def draw(self, n_shots: int, rng: np.random.Generator) -> Terms:
        """A batch of shots, or all of them if that has no more outcomes"""
        if self._rotation.shape[0] <= n_shots:
            return self.all
        return self._terms(rng.choice(self._outcome_of_shot, n_shots))

    def _terms(self, outcomes: Indices) -> Terms:
        distinct, counts = np.unique(outcomes, return_counts=True)
        part = self._rotation[distinct]
        used, columns = np.unique(part.indices, return_inverse=True)
        rotation = sparse.csr_array((part.data, columns, part.indptr), (len(distinct), len(used)))
        return Terms(self._rows[used], rotation, counts / len(outcomes))


def likelihood(terms: Terms, log_q: Doubles, factors: Array, dephasing: float) -> Likelihood:
    """With t = rotation[x, v] psi(v) and A = sum_v t, an outcome has the probability
    P = (1 - dephasing) |A|^2 + dephasing sum_v |t|^2.

    Dephasing fills in the zeros of A, which are infinite barriers between one phase and another.
    """
    starts, rows = terms.rotation.indptr, terms.rotation.indices
    outcome = np.repeat(np.arange(len(terms.shares)), np.diff(starts))
    # Each outcome is scaled by its largest term, so that no amplitude underflows.
    largest = np.maximum.reduceat(log_q[rows], starts[:-1])
    t = terms.rotation.data * factors[rows] * np.exp((log_q[rows] - largest[outcome]) / 2)
    squares = np.abs(t) ** 2
    amplitude, incoherent = (np.add.reduceat(values, starts[:-1]) for values in (t, squares))
    probability = (1 - dephasing) * np.abs(amplitude) ** 2 + dephasing * incoherent
    weight = (terms.shares / probability)[outcome]
    interference = (1 - dephasing) * amplitude.conj()[outcome] * t

    def by_row(values: Doubles) -> Doubles:
        return np.bincount(rows, values, len(log_q)).astype(np.float64, copy=False)

    return Likelihood(
        float(np.sum(terms.shares * (np.log(probability) + largest))),
        by_row(weight * (interference.real + dephasing * squares)),
        by_row(-2 * weight * interference.imag),
        by_row((terms.shares / incoherent)[outcome] * squares),
    )


def _shot_bits(shots: Any) -> Bits:
    array = np.asarray(shots)
    if array.ndim != 2 or array.size == 0:
        raise ValueError(f"shots must have shape (n_shots, n_sites); got {array.shape}.")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"shots must be numbers, 0/1 or -1/+1; got {array.dtype}.")
    ones = array == 1
    if ones.all() and array.dtype.kind in "if":
        raise ValueError(
            "Every shot is all 1s, which as bits means spin -1 and as spins means +1. Pass "
            "booleans, with True for spin -1."
        )
    if (ones | (array == 0)).all():
        return np.ascontiguousarray(ones, np.uint8)
    if (ones | (array == -1)).all():
        return np.ascontiguousarray(~ones, np.uint8)
    raise ValueError(f"shots must be all 0/1 or all -1/+1; got the values {np.unique(array)[:6]}.")


def _axes(bases: Any, shape: tuple[int, ...]) -> Bits:
    """0 for Z, 1 for X and 2 for Y"""
    if bases is None:
        return np.zeros(shape, np.uint8)
    letters = np.asarray(bases).astype(str)
    if letters.ndim < 2 and len(set(np.char.str_len(letters.ravel()).tolist())) == 1:
        words = np.array([list(word) for word in letters.ravel().tolist()])
        letters = words.T if words.shape == (shape[1], 1) != shape else words
    if letters.shape not in (shape, (1, shape[1])):
        raise ValueError(
            f"bases must give {shape[1]} letters for each of the {shape[0]} shots, or for all at "
            f"once; got shape {letters.shape}."
        )
    known = np.isin(letters, ("X", "Y", "Z"))
    if not known.all():
        raise ValueError(f"Unknown basis letter {str(letters[~known][0])!r}: expected X, Y or Z.")
    return np.broadcast_to((letters == "X") + 2 * (letters == "Y"), shape).astype(np.uint8)


def _distinct(rows: Bits) -> tuple[Bits, Indices]:
    """As np.unique along axis 0 with the inverse, but comparing whole rows as bytes"""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], inverse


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
    distinct, columns = _distinct(rows)
    values = turns * math.sqrt(0.5) ** n_rotated[outcome]
    return distinct, sparse.csr_array((values, columns, starts), (len(codes), len(distinct)))
