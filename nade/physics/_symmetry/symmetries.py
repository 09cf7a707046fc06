"""A model's symmetries, found or given, over which a learnt state is averaged.

The free energy and the energy of sqrt(q) are both convex in q, so the average is never worse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.cached import cached_property
from nade._utils.options import is_auto
from nade._utils.registry import stored
from nade._utils.threads import chunk_slices
from nade.physics._models.spins import Bits, hashes, probes, site_keys
from nade.physics._models.terms import Connections, Terms
from nade.physics._symmetry import groups
from nade.physics._symmetry.automorphisms import automorphisms

# A number for each row that a symmetry leaves alone, if it also moves an angle for each site
Signature: TypeAlias = Callable[[Bits, Doubles], Array]

# Every element of a given group costs each score a pass.
LARGEST_GROUP = 2048
HASHES_AT_ONCE = 2**20
TOLERANCE = 1e-6  # of the spread of a signature


class Orbits(NamedTuple):
    first: Indices  # by orbit: one of its rows
    orbit: Indices  # by row
    copy: Indices  # by row: the copy of it that all rows of its orbit have in common


@stored("physics.Symmetries")
@dataclass(frozen=True, eq=False)
class Symmetries:
    """Maps of configurations v to v[permutation], and also to their negatives if ``flip``"""

    flip: bool
    permutations: Indices  # (copies, sites). The identity is one; they need not form a group.

    @classmethod
    def only_flip(cls, flip: bool, n_sites: int) -> "Symmetries":
        return cls(flip, groups.trivial(n_sites))

    def __len__(self) -> int:
        return len(self.permutations) * (1 + self.flip)

    @cached_property
    def columns(self) -> Indices:
        """(copies, sites): where each spin stands in each copy"""
        return np.repeat(np.argsort(self.permutations).astype(np.int32), 1 + self.flip, axis=0)

    def copies(self, bits: Bits) -> Bits:
        """(rows * copies, sites). Each permutation is followed by its negative."""
        moved = np.take(bits, self.permutations, axis=1)
        both = np.stack([moved, moved ^ 1], axis=2) if self.flip else moved
        return both.reshape(-1, bits.shape[1])

    @cached_property
    def is_group(self) -> bool:
        known = set(hashes(self.permutations).tolist())
        return all(
            known.issuperset(hashes(order[self.permutations]).tolist())
            for order in self.permutations
        )

    def orbits(self, bits: Bits) -> Orbits:
        """Of a group. Rows are told apart by 64-bit hashes."""
        _, first, same = np.unique(hashes(bits), return_index=True, return_inverse=True)
        keys = site_keys(bits.shape[1])
        least, copy = np.empty(len(first), np.uint64), np.empty(len(first), np.intp)
        for chunk in chunk_slices(len(first), max(1, HASHES_AT_ONCE // len(self))):
            own = np.einsum("ni,gi->ng", bits[first[chunk]], keys[self.columns[:: 1 + self.flip]])
            if self.flip:
                own = np.stack([own, keys.sum() - own], axis=2).reshape(len(own), -1)
            least[chunk], copy[chunk] = own.min(axis=1), own.argmin(axis=1)
        _, chosen, orbit = np.unique(least, return_index=True, return_inverse=True)
        return Orbits(first[chosen], orbit[same], copy[same])


class Invariances(NamedTuple):
    """All that is known to leave a model alone"""

    flip: bool
    pool: Indices  # the whole group, or some elements if that is too large to list
    given: bool

    def include(self, symmetries: Symmetries) -> bool:
        known = np.isin(hashes(symmetries.permutations[1:]), hashes(self.pool)).all()
        return bool(known) and self.flip >= symmetries.flip

    def can_continue(self, start: Symmetries) -> bool:
        """Under the flip, a network may hold just one ordered phase, and cannot find the other."""
        return self.flip or not start.flip

    def subgroup(self, most_copies: int, abelian: bool = False) -> Symmetries:
        most = most_copies // (1 + self.flip)
        return Symmetries(self.flip, groups.subgroup(self.pool, most, abelian))

    def around(self, subgroup: Symmetries, most_copies: int) -> Symmetries:
        """What a state that was trained with the subgroup is averaged over in the end"""
        if self.given:
            return Symmetries(self.flip, self.pool)
        most = most_copies // (1 + self.flip)
        return Symmetries(self.flip, groups.with_cosets(subgroup.permutations, self.pool, most))


def invariances(
    signature: Signature | None,
    n_sites: int,
    terms: Terms | None,
    given: Any,
    n_down: int | None = None,
) -> Invariances:
    """Without a signature the terms are the model, and decide exactly. With one they only suggest
    symmetries, which are tested on probe rows, all with ``n_down`` down spins if that is given."""
    if signature is None:
        assert terms is not None
        keeps: Callable[[Indices, bool], bool] = terms.invariant
    else:
        keeps = _probed(signature, probes(n_sites, n_down))
    flip = (n_down is None or 2 * n_down == n_sites) and keeps(np.arange(n_sites), True)
    if is_auto(given):
        found = np.zeros((0, n_sites), np.intp) if terms is None else automorphisms(terms)
        found = found[[keeps(order, False) for order in found]]
        whole = groups.generated(found, LARGEST_GROUP)
        return Invariances(flip, found if whole is None else whole, given=False)
    generators = _permutations(given, n_sites)
    for k, order in enumerate(generators):
        if not keeps(order, False):
            raise ValueError(
                f"symmetries[{k}] is not a symmetry of H: moving the sites by "
                f"{np.array2string(order, threshold=40)} changes it."
            )
    if (whole := groups.generated(generators, LARGEST_GROUP)) is None:
        raise ValueError(
            f"These symmetries generate a group of more than {LARGEST_GROUP} elements, each of "
            "which costs a pass of the network. Give fewer, or leave symmetries='auto'."
        )
    return Invariances(flip, whole, given=True)


def _probed(signature: Signature, bits: Bits) -> Callable[[Indices, bool], bool]:
    angles = 2 * np.pi * np.random.default_rng(0).random(int(bits.shape[1]))
    own = signature(bits, angles)
    slack = TOLERANCE * np.abs(own - own.mean()).max() + 1e-12 * np.abs(own).max()

    def keeps(order: Indices, flip: bool) -> bool:
        rows = np.ascontiguousarray(bits[:, order] ^ np.uint8(flip))
        return bool(np.abs(signature(rows, angles[order] * (-1) ** flip) - own).max() <= slack)

    return keeps


def operator_signature(connections: Callable[[Bits], Connections], moduli: bool) -> Signature:
    """The local energy of exp(i angles . bits). A state with known signs needs only the moduli of
    the elements to be symmetric."""

    def signature(bits: Bits, angles: Doubles) -> Array:
        found = connections(bits)
        turns = np.exp(1j * (found.steps(bits) * angles[found.flips]).sum(axis=1))
        elements = np.abs(found.elements) if moduli else found.elements
        return found.diagonal + found.by_row(elements * turns)

    return signature


def _permutations(given: Any, n_sites: int) -> Indices:
    wanted = f"symmetries must be 'auto', None or a list of permutations of range({n_sites})"
    if isinstance(given, str) or not (given is None or np.iterable(given) or np.ndim(given)):
        raise ValueError(f"{wanted}; got {given!r}.")
    listed = np.asarray(given) if hasattr(given, "__array__") else given
    orders = [np.asarray(order) for order in (() if given is None else listed)]
    for k, order in enumerate(orders):
        whole = order.dtype.kind in "iu" and order.shape == (n_sites,)
        if not (whole and np.array_equal(np.sort(order), np.arange(n_sites))):
            raise ValueError(f"{wanted}, but symmetries[{k}] is {order}.")
    return np.array(orders, np.intp).reshape(-1, n_sites)
