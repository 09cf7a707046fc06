"""Sums of Pauli strings, and the rows that an operator connects a row to."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nade._utils.arrays import Array, Doubles, Indices, Mask
from nade._utils.cached import cached_property
from nade._utils.memory import check_memory
from nade._utils.threads import chunk_slices
from nade.physics._models.spins import Bits, count_states, enumerated, indices_of, site_keys

X, Y, Z = 1, 2, 3  # and 0 pads a term
ELEMENTS_AT_ONCE = 2**20
# An element under this share of its terms' sizes is what rounding left of a cancellation.
ROUNDING = 1e-13
EQUAL = 1e-9  # the relative difference up to which a symmetry takes two coefficients for equal
# A move whose element depends on more parities than this is tried on 2 to this power of rows.
MOST_CASE_SITES = 12


class Connections(NamedTuple):
    """Some rows of a matrix. A move leads from row v to the column v' with a few spins flipped."""

    diagonal: Doubles
    owners: Indices  # the row of each move, in ascending order
    flips: Indices  # (moves, most spins), as int32: in ascending order, padded with -1
    elements: Array  # <v|H|v'>, never 0

    def of(self, chunk: slice) -> "Connections":
        own = slice(*np.searchsorted(self.owners, [chunk.start, chunk.stop]))
        return Connections(
            self.diagonal[chunk],
            self.owners[own] - chunk.start,
            self.flips[own],
            self.elements[own],
        )

    def only(self, moves: Mask) -> "Connections":
        return Connections(self.diagonal, *(part[moves] for part in self[1:]))

    def local_energies(self, ratios: Array) -> Array:
        """<v|H|psi> / <v|psi>, given psi(v') / psi(v)"""
        return self.diagonal + self.by_row(self.elements * ratios)

    @property
    def starts(self) -> Indices:
        """Of each row's moves, and their end"""
        return np.searchsorted(self.owners, np.arange(len(self.diagonal) + 1))

    def by_row(self, values: Array) -> Array:
        """The sum over each row's moves"""
        sums = np.bincount(self.owners, values.real, len(self.diagonal)).astype(np.float64)
        return sums + 1j * self.by_row(values.imag) if np.iscomplexobj(values) else sums

    def steps(self, bits: Bits) -> Array:
        """Like ``flips``: the change of each bit, and 0 in the padding"""
        changes: Array = (1 - 2 * bits[self.owners[:, None], self.flips].view(np.int8)) * (
            self.flips >= 0
        )
        return changes

    def targets(self, bits: Bits, moves: Indices | slice = slice(None)) -> Bits:
        rows, flips = bits[self.owners[moves]], self.flips[moves]
        move, entry = np.nonzero(flips >= 0)
        rows[move, flips[move, entry]] ^= 1
        return rows

    def matrix(self, columns: Indices) -> sparse.csr_array:
        """Square, given the index of each move's target among the rows"""
        moves = sparse.csr_array((self.elements, columns, self.starts), (len(self.diagonal),) * 2)
        moves = moves.sorted_indices()
        return sparse.csr_array(moves + sparse.diags_array(self.diagonal))

    def target_indices(self, bits: Bits) -> Indices:
        """In the order of a state's amplitudes"""
        masks = np.append(1 << np.arange(bits.shape[1])[::-1], 0)
        indices: Indices = indices_of(bits)[self.owners] ^ masks[self.flips].sum(axis=1)
        return indices


class Connected(Protocol):
    """An operator, as a wavefunction sees it"""

    n_sites: int

    def _connections(self, bits: Bits) -> Connections: ...


def joined(parts: list[Connections]) -> Connections:
    firsts = np.cumsum([0] + [len(part.diagonal) for part in parts])
    longest = max(part.flips.shape[1] for part in parts)
    flips = [
        np.pad(part.flips, ((0, 0), (0, longest - part.flips.shape[1])), constant_values=-1)
        for part in parts
    ]
    return Connections(
        np.concatenate([part.diagonal for part in parts]),
        np.concatenate([part.owners + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate(flips),
        np.concatenate([part.elements for part in parts]),
    )


def listed(marks: Array) -> Indices:
    """The columns of each row's true entries, padded with -1"""
    row, column = np.nonzero(marks)
    entry = np.arange(len(row)) - np.searchsorted(row, row)
    lists = np.full((len(marks), entry.max(initial=0) + 1), -1, np.int32)
    lists[row, entry] = column
    return lists


@dataclass(frozen=True, eq=False)
class Terms:
    """sum_t coefficients[t] prod_k letters[t, k] on sites[t, k]. No term occurs twice."""

    n_sites: int
    sites: Indices  # (terms, most letters): in ascending order, padded with -1
    letters: Indices
    coefficients: Doubles

    @classmethod
    def of(cls, n_sites: int, *groups: tuple[Indices, Any, Doubles]) -> "Terms":
        """Each group is sites, letters that broadcast to them, and coefficients."""
        longest = max(sites.shape[1] for sites, _, _ in groups)
        padded = [
            np.pad(sites, ((0, 0), (0, longest - sites.shape[1])), constant_values=-1)
            for sites, _, _ in groups
        ]
        letters = [
            np.where(sites >= 0, group[1], 0) for sites, group in zip(padded, groups, strict=True)
        ]
        coefficients = np.concatenate([group[2] for group in groups]).astype(np.float64)
        kept = coefficients != 0
        sites = np.concatenate(padded).astype(np.int32)
        return cls(n_sites, sites[kept], np.concatenate(letters)[kept], coefficients[kept])

    def graph(self) -> Any:
        """Symmetric and sparse: the total size of the terms that each two sites share"""
        members = self._members(self.sites >= 0, np.sqrt(np.abs(self.coefficients)))
        shared = sparse.triu(members.T @ members, 1)
        return sparse.csr_array(shared + shared.T)

    def connections(self, bits: Bits) -> Connections:
        """<s|X|-s> = 1, <s|Y|-s> = -i s and <s|Z|s> = s, so a string's element is its coefficient
        times a power of -i times the product of the spins under its Ys and Zs."""
        signed, flips, sums = self._by_move
        least, parts = ROUNDING * abs(sums).sum(axis=1)[1:], []
        for chunk in chunk_slices(len(bits), max(1, ELEMENTS_AT_ONCE // (len(self.sites) + 1))):
            odd = (signed @ np.ascontiguousarray(bits[chunk].T)) & 1
            elements = (sums @ (1 - 2 * odd.view(np.int8))).T
            owners, moves = np.nonzero(np.abs(elements[:, 1:]) > least)
            found = owners, flips[1:][moves], elements[owners, moves + 1]
            parts.append(Connections(elements[:, 0].real.copy(), *found))
        return parts[0] if len(parts) == 1 else joined(parts)

    def to_sparse(self) -> sparse.csr_array:
        n_rows = count_states(self.n_sites)
        check_memory(48 * n_rows * len(self._by_move[1]), "This matrix", "Take fewer sites")
        rows = enumerated(slice(0, n_rows), self.n_sites)
        found = self.connections(rows)
        return found.matrix(found.target_indices(rows))

    def words(self) -> dict[str, float]:
        """The coefficient of each string, such as XXI"""
        codes = np.zeros((len(self.sites), self.n_sites + 1), np.intp)
        np.put_along_axis(codes, self.sites, self.letters, axis=1)
        words = map("".join, np.array(list("IXYZ"))[codes[:, :-1]].tolist())
        return dict(zip(words, self.coefficients.tolist(), strict=True))

    def only(self, kept: Mask) -> "Terms":
        return Terms(self.n_sites, self.sites[kept], self.letters[kept], self.coefficients[kept])

    def cases(self) -> tuple[Bits, Connections]:
        """Rows with one move each, which show every element of every move.

        A move's element depends on a row only through the parities that sign its terms. With the
        flipped spins those span a few dimensions over GF(2), whose pivot sites take all values.
        """
        signed, moves, sums = self._by_move
        rng, rows, which, elements = np.random.default_rng(0), [], [], []
        masks = [sum(1 << site for site in own.tolist()) for own in _by_row(signed.indices, signed)]
        by_move = zip(_by_row(sums.indices, sums), _by_row(sums.data, sums), strict=True)
        for k, (terms, factors) in list(enumerate(by_move))[1:]:
            flipped = [1 << site for site in moves[k].tolist() if site >= 0]
            free = _pivots(flipped + [masks[term] for term in terms])
            bits = np.zeros((2 ** min(len(free), MOST_CASE_SITES), self.n_sites), np.uint8)
            if len(free) <= MOST_CASE_SITES:
                bits[:, free] = enumerated(slice(0, len(bits)), len(free))
            else:
                bits[:, free] = rng.integers(2, size=(len(bits), len(free)))
            values = factors @ (1 - 2.0 * ((signed[terms] @ bits.T) & 1))
            kept = np.abs(values) > ROUNDING * np.abs(factors).sum()
            rows.append(bits[kept])
            elements.append(values[kept])
            which += [k] * len(rows[-1])
        bits = np.concatenate([np.zeros((0, self.n_sites), np.uint8), *rows])
        found = np.arange(len(bits)), moves[which], np.concatenate([np.zeros(0), *elements])
        return bits, Connections(np.zeros(len(bits)), *found)

    def invariant(self, order: Indices, flip: bool) -> bool:
        """Whether moving the sites by a permutation, and reversing all spins if ``flip``, maps the
        sum onto itself. The reversal negates Y and Z."""
        keys = site_keys(4 * self.n_sites).reshape(-1, 4)
        names = [
            (keys[sites, self.letters] * (self.sites >= 0)).sum(axis=1)
            for sites in (self.sites, order[self.sites])
        ]
        moved = self.coefficients * (-1.0) ** (flip * (self.letters >= Y).sum(axis=1))
        which = np.unique(np.concatenate(names), return_inverse=True)[1]
        both = np.append(self.coefficients, -moved)
        slack = EQUAL * np.bincount(which, np.abs(both)) + ROUNDING * np.abs(both).max(initial=0)
        return bool(np.all(np.abs(np.bincount(which, both)) <= slack))

    @cached_property
    def _by_move(self) -> tuple[Any, Indices, Any]:
        """Which sites sign each term; the distinct moves, with none first; and their terms"""
        signed = self._members(self.letters >= Y, np.ones(len(self.sites), np.uint8))
        flipping = (self.letters == X) | (self.letters == Y)
        entries = listed(flipping)
        flips = np.where(entries >= 0, np.take_along_axis(self.sites, entries, 1), -1)
        none = np.full((1, flips.shape[1]), -1, np.int32)
        moves, which = np.unique(np.concatenate([none, flips]), axis=0, return_inverse=True)
        factors = np.array([1, -1j, -1, 1j])[(self.letters == Y).sum(axis=1) % 4]
        factors = self.coefficients * (factors if factors.imag.any() else factors.real)
        places = which.ravel()[1:], np.arange(len(factors))
        return signed, moves, sparse.csr_array((factors, places), (len(moves), len(factors)))

    def _members(self, marks: Array, values: Array) -> Any:
        """Sparse, (terms, sites): each term's value at its marked sites"""
        term, entry = np.nonzero(marks)
        places = term, self.sites[term, entry]
        return sparse.csr_array((values[term], places), (len(self.sites), self.n_sites))


def _by_row(entries: Array, matrix: Any) -> list[Array]:
    return np.split(entries, matrix.indptr[1:-1]) if matrix.shape[0] else []


def _pivots(masks: list[int]) -> list[int]:
    """The leading sites of a basis over GF(2), with integers as sets of sites"""
    basis: dict[int, int] = {}
    for mask in masks:
        while mask.bit_length() in basis:
            mask ^= basis[mask.bit_length()]
        if mask:
            basis[mask.bit_length()] = mask
    return [length - 1 for length in basis]


def bonds(J: Any, letter: int, scale: float) -> tuple[Indices, int, Doubles]:
    upper = sparse.triu(J, 1).tocoo()
    return np.stack([upper.row, upper.col], axis=1), letter, scale * upper.data


def fields(h: Doubles, letter: int) -> tuple[Indices, int, Doubles]:
    return np.arange(len(h))[:, None], letter, h
