"""Spins as users see them, -1 and +1, and as the core reads them, bits with 0 for +1."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.options import finite_reals

Bits: TypeAlias = NDArray[np.uint8]
# Not int8, in which a dot product of two rows overflows in silence past 127 sites
Spins: TypeAlias = NDArray[np.int32]
Complexes: TypeAlias = NDArray[np.complex128]
SpinFunction: TypeAlias = Callable[[Spins], Any]

MOST_ENUMERATED_SITES = 24
N_PROBES, MOST_PROBED_SITES = 256, 12


def to_spins(bits: Bits) -> Spins:
    return (1 - 2 * bits.view(np.int8)).astype(np.int32)


def spin_bits(spins: Any, n_sites: int) -> Bits:
    spins = np.asarray(spins)
    if spins.ndim != 2 or spins.shape[1] != n_sites:
        raise ValueError(f"spins must have shape (n_rows, {n_sites}); got {spins.shape}.")
    down = spins == -1
    if spins.dtype.kind not in "if" or not (down | (spins == 1)).all():
        raise ValueError("spins must all be -1 or +1. For 0/1 bits, pass (-1) ** bits.astype(int).")
    return np.ascontiguousarray(down, np.uint8)


def count_states(n_sites: int) -> int:
    if n_sites > MOST_ENUMERATED_SITES:
        raise ValueError(
            f"{n_sites} sites are too many to enumerate: the limit is {MOST_ENUMERATED_SITES}. "
            "Estimate observables from samples instead."
        )
    return 1 << n_sites


def enumerated(chunk: slice, n_sites: int) -> Bits:
    """The configurations with these indices. Site 0 is the most significant bit."""
    index = np.arange(chunk.start, chunk.stop, dtype=">u4")
    return np.ascontiguousarray(np.unpackbits(index.view(np.uint8)).reshape(-1, 32)[:, -n_sites:])


def indices_of(bits: Bits) -> Indices:
    """The inverse of ``enumerated``"""
    indices: Indices = np.einsum("ni,i->n", bits, 1 << np.arange(bits.shape[1])[::-1])
    return indices


def evaluate(function: SpinFunction, bits: Bits) -> Doubles:
    """A user's energy, which must give one finite real number for each row"""
    values = np.asarray(function(to_spins(bits)))
    if values.shape != (len(bits),):
        raise ValueError(
            "the energy function must return one number for each row: for spins of shape "
            f"{bits.shape} it returned shape {values.shape}, not {(len(bits),)}."
        )
    return finite_reals("What the energy function returns", values)


def observe(f: SpinFunction, bits: Bits) -> Doubles:
    """An observable, which may give an array for each row"""
    values = np.asarray(f(to_spins(bits)))
    if values.shape[:1] != (len(bits),) or not values.size:
        raise ValueError(
            f"f must return one number or one array for each row: for spins of shape {bits.shape} "
            f"it returned shape {values.shape}."
        )
    return finite_reals("What f returns", values)


def per_site(name: str, values: Any, n_sites: int) -> Doubles:
    """A read-only vector from one number, or one for each site"""
    array = finite_reals(name, values)
    if array.shape not in ((), (n_sites,)):
        raise ValueError(f"{name} must be a number or have shape ({n_sites},); got {array.shape}.")
    array = np.full(n_sites, array)
    array.flags.writeable = False
    return array


def distinct(rows: Bits) -> tuple[Indices, Indices]:
    """The index and the inverse of np.unique along axis 0, but comparing whole rows as bytes"""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first, inverse


def probes(n_sites: int, n_down: int | None = None) -> Bits:
    """Rows on which to test a model that is known only by its values, the same each time.

    They are all rows, if those are few. Otherwise half are uniform, and the rest run from all up to
    all down, to meet the terms that act only on aligned spins. ``n_down`` confines them.
    """
    rng = np.random.default_rng(0)
    if n_sites <= MOST_PROBED_SITES:
        rows = enumerated(slice(0, 1 << n_sites), n_sites)
        return rows if n_down is None else rows[rows.sum(axis=1) == n_down]
    if n_down is not None:
        return rng.permuted(np.tile(np.arange(n_sites) < n_down, (N_PROBES, 1)), axis=1).view("u1")
    shares = np.append(np.linspace(0, 1, N_PROBES // 2), np.full(N_PROBES // 2, 0.5))
    return (rng.random((N_PROBES, n_sites)) < shares[:, None]).view(np.uint8)


@cache
def site_keys(n_sites: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=n_sites, dtype=np.uint64)


def hashes(rows: Array) -> NDArray[np.uint64]:
    """Of rows of bits or of sites. Two different rows agree about once in 2^64 / n_sites."""
    keys = site_keys(rows.shape[1])
    sums: NDArray[np.uint64] = np.einsum("ni,i->n", rows, keys, dtype=np.uint64, casting="unsafe")
    return sums
