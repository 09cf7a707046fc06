"""Permutations of the sites that map a sum of Pauli strings onto itself.

Sites are coloured by their surroundings until no colour splits. One site is then singled out and
the colours are refined again, until all differ. Singling out other sites of the same colours gives
a second colouring, and matching the two is a candidate (McKay, 1981). Colours are 64-bit hashes.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nade._utils.arrays import Indices
from nade.physics._models.terms import Terms

Colours: TypeAlias = NDArray[np.uint64]

# So many random elements generate any group that can be listed, but for a chance of under 1%.
N_ELEMENTS = 16
# The search gives up after visiting this many letters. A round counts as at least the second.
MOST_WORK, ROUND_WORK = 2**26, 2**12
DIGITS = 9  # of the largest coefficient, to which two count as equal


def automorphisms(terms: Terms) -> Indices:
    """(elements, sites): random ones, the same each time. There may be none."""
    search = Backtracking(terms)
    start = search.refine(np.zeros(terms.n_sites, np.uint64))
    if len(np.unique(start)) == terms.n_sites:
        return np.zeros((0, terms.n_sites), np.intp)
    path = [start]
    found = [search.match(path, 0, start) for _ in range(N_ELEMENTS)]
    return np.array([p for p in found if p is not None], np.intp).reshape(-1, terms.n_sites)


class Backtracking:
    def __init__(self, terms: Terms) -> None:
        self.terms, self.rng, self.work = terms, np.random.default_rng(0), 0
        largest = np.abs(terms.coefficients).max(initial=0) or 1.0
        # The odd factor keeps round coefficients off the edges between two integers.
        levels = np.rint(terms.coefficients / largest * 0.987654321 * 10**DIGITS)
        self.kinds = _scramble(levels.astype(np.int64).view(np.uint64))
        self.letters = _scramble(terms.letters.astype(np.uint64))
        self.present = terms.sites >= 0
        self.names = _scramble(np.arange(terms.n_sites, dtype=np.uint64))
        self.fingerprint = self._of_terms(self.names).sum()

    def refine(self, colours: Colours) -> Colours:
        n_colours = 0
        while n_colours < (n_colours := len(np.unique(colours))):
            heard = _scramble(self._of_terms(colours)[:, None] + self.letters)
            colours = _scramble(colours)
            np.add.at(colours, self.terms.sites[self.present], heard[self.present])
        return colours

    def match(self, path: list[Colours], depth: int, colours: Colours) -> Indices | None:
        """An automorphism that takes path[depth] to these colours. Extends the path as needed."""
        pending = [(depth, colours, -1)]
        while pending and self.work < MOST_WORK:
            depth, colours, site = pending.pop()
            colours = colours if site < 0 else self._single_out(colours, site)
            if not np.array_equal(np.sort(path[depth]), np.sort(colours)):
                continue
            # Where sites of one colour are interchangeable, any matching will do.
            guess = np.empty(len(colours), np.intp)
            guess[np.argsort(path[depth])] = np.lexsort((self.rng.random(len(colours)), colours))
            if self._of_terms(self.names[guess]).sum() == self.fingerprint:
                return guess
            values, counts = np.unique(colours, return_counts=True)
            if counts.max() > 1:
                cell = values[counts.argmax()]
                if depth + 1 == len(path):
                    path.append(self._single_out(path[depth], int(np.argmax(path[depth] == cell))))
                choices = self.rng.permutation(np.flatnonzero(colours == cell))
                pending += [(depth + 1, colours, choice) for choice in choices.tolist()]
        return None

    def _single_out(self, colours: Colours, site: int) -> Colours:
        return self.refine(colours + (np.arange(len(colours)) == site))

    def _of_terms(self, colours: Colours) -> Colours:
        self.work += max(self.letters.size, ROUND_WORK)
        members = _scramble(colours[self.terms.sites] + self.letters) * self.present
        return _scramble(self.kinds + members.sum(axis=1))


def _scramble(z: Colours) -> Colours:
    """A 64-bit hash: SplitMix64's finaliser"""
    z = z + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
