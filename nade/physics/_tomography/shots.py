"""The forms in which shots and their bases are given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._utils.arrays import Array, Indices
from nade._utils.options import finite_reals
from nade._utils.registry import stored
from nade.physics._models.spins import Bits, distinct


@stored("physics.Shots")
@dataclass(frozen=True, eq=False)
class Shots:
    """Distinct outcomes. A code is a site's bit, plus 2 for the X basis or 4 for the Y basis."""

    codes: Bits
    counts: Indices

    @classmethod
    def of(cls, shots: Any, bases: Any) -> "Shots":
        bits, counts, bases = _listed(shots, bases)
        codes = (bits + 2 * _axes(bases, bits.shape))[counts > 0]
        first, inverse = distinct(codes)
        return cls(codes[first], np.bincount(inverse, counts[counts > 0]).astype(np.int64))

    @property
    def axes(self) -> Bits:
        """0 for Z, 1 for X and 2 for Y"""
        return self.codes >> np.uint8(1)

    @property
    def complete(self) -> bool:
        """Whether every one of the 3^n bases was measured, so that they determine any state"""
        return bool(len(distinct(self.axes)[0]) == 3 ** int(self.codes.shape[1]))

    def pauli_sum(self, letters: Array) -> tuple[int, int]:
        """The sum of a Pauli string's values in the shots that measured it, and their number"""
        codes, own = self.codes[:, letters != "I"], letters[letters != "I"]
        counts = self.counts * (codes >> 1 == (own == "X") + 2 * (own == "Y")).all(axis=1)
        signs = 1 - 2 * ((codes & 1).sum(axis=1, dtype=np.int64) % 2)
        return int(counts @ signs), int(counts.sum())


def _listed(shots: Any, bases: Any) -> tuple[Bits, Array, Any]:
    """Rows of bits, how often each was seen, and their bases"""
    if isinstance(shots, Mapping) and shots and all(isinstance(v, Mapping) for v in shots.values()):
        if bases is not None:
            raise ValueError("shots names its own bases, as its keys. Leave bases=None.")
        shots, bases = list(shots.values()), list(shots)
    if isinstance(shots, list | tuple) and shots and all(isinstance(v, Mapping) for v in shots):
        if not (bases is None or isinstance(bases, str)):
            if len(bases) != len(shots):
                raise ValueError(
                    f"bases must have an entry for each of {len(shots)} dicts of counts."
                )
            bases = [basis for basis, part in zip(bases, shots, strict=True) for _ in part]
        pairs = [pair for part in shots for pair in part.items()]
    elif isinstance(shots, Mapping):
        pairs = list(shots.items())
    else:
        bits = _shot_bits(shots)
        return bits, np.ones(len(bits)), bases
    if odd := [key for key, _ in pairs if not (isinstance(key, str | bytes) or np.ndim(key))]:
        raise ValueError(
            f"The keys of counts must be bit strings such as '010'; got {odd[0]!r}. For an integer "
            "whose highest bit is site 0, use format(key, f'0{n_sites}b')."
        )
    counts = finite_reals("The counts", [count for _, count in pairs])
    if counts.ndim != 1 or (counts < 0).any() or (counts % 1).any() or not counts.any():
        raise ValueError(
            "The counts must be whole numbers of shots, not all 0. Multiply probabilities by the "
            "number of shots, and round them."
        )
    return _shot_bits([outcome for outcome, _ in pairs]), counts, bases


def _string_bits(strings: Array) -> Bits:
    """Spaces, which Qiskit puts between registers, are dropped."""
    words = np.char.replace(strings.astype(str), " ", "").tolist()
    if odd := [
        word for word in words if word.strip("01") or len(word) != len(words[0]) or not word
    ]:
        raise ValueError(f"Bit strings must be of 0 and 1, and all of one length; got {odd[0]!r}.")
    return np.frombuffer("".join(words).encode(), np.uint8).reshape(len(words), -1) & np.uint8(1)


def _shot_bits(shots: Any) -> Bits:
    array = np.asarray(shots)
    if array.ndim == 1 and array.size and isinstance(array[0], str | bytes):
        return _string_bits(array)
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
