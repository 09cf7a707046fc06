"""The signs that a Hamiltonian's elements ask of its ground state."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nade._utils.arrays import Doubles, Mask
from nade.physics._models.spins import Bits
from nade.physics._models.terms import Connections, Terms, X, Y

N_STARTS, N_ROUNDS, MOMENTUM = 16, 300, 0.9
# Other angles than the rule's are worth a start if they gain this share of the elements' sum.
WORTHWHILE = 0.01


class SignRule(NamedTuple):
    """A factor of -1 for each down spin on a negated site. It is exact if it makes every move's
    element negative, for then the ground state is positive (Perron and Frobenius). On a bipartite
    antiferromagnet that is Marshall's rule."""

    negated: Mask
    exact: bool

    def applied(self, terms: Terms) -> Terms:
        flipping = (terms.letters == X) | (terms.letters == Y)
        odd = (flipping & self.negated[terms.sites]).sum(axis=1) % 2
        return replace(terms, coefficients=terms.coefficients * (1 - 2 * odd))


def sign_rule(found: Connections, n_sites: int) -> SignRule:
    """Each kind of move asks for the parity of the negated sites among its own. Elimination over
    GF(2), with integers as sets of sites, grants the strongest wishes first."""
    moves, which = np.unique(found.flips, axis=0, return_inverse=True)
    means = np.bincount(which.ravel(), found.elements.real) / np.bincount(which.ravel())
    pivots: dict[int, tuple[int, bool]] = {}
    for k in np.argsort(-np.abs(means), kind="stable"):
        sites, odd = sum(1 << site for site in moves[k].tolist() if site >= 0), bool(means[k] > 0)
        while sites.bit_length() in pivots:
            other, other_odd = pivots[sites.bit_length()]
            sites, odd = sites ^ other, odd ^ other_odd
        if sites:
            pivots[sites.bit_length()] = sites, odd
    solution = 0
    for length, (sites, odd) in sorted(pivots.items()):
        solution |= ((sites & solution).bit_count() % 2 ^ odd) << (length - 1)
    negated = np.array([solution >> site & 1 for site in range(n_sites)], bool)
    elements = found.elements * signs_of_moves(negated, found)
    return SignRule(negated, bool(np.all((elements.real < 0) & (elements.imag == 0))))


def signs_of_moves(negated: Mask, found: Connections) -> Doubles:
    signs: Doubles = np.append(1 - 2.0 * negated, 1.0)[found.flips].prod(axis=1)
    return signs


def starting_angles(
    found: Connections, bits: Bits, rule: SignRule, rng: np.random.Generator
) -> list[Doubles]:
    """Phases exp(i angles . bits) to start from: the rule's, and if they are better, those of the
    best classical order in the plane, such as a spiral."""
    n_sites, steps = bits.shape[1], found.steps(bits)
    kinds, which = np.unique((found.flips + 1) * steps, axis=0, return_inverse=True)
    which, (kind, entry) = which.ravel(), np.nonzero(kinds)
    sums = np.bincount(which, found.elements.real) + 1j * np.bincount(which, found.elements.imag)
    # A move of k spins finds them in its own state in one row of 2^k.
    elements = (sums / np.bincount(which) / 2.0 ** (kinds != 0).sum(axis=1))[:, None]
    places = kind, np.abs(kinds[kind, entry]) - 1
    moves = sparse.csr_array((np.sign(kinds[kind, entry]), places), (len(kinds), n_sites))
    stiffness = abs(moves).T @ np.abs(elements) + 1e-300

    def energies(angles: Doubles) -> Doubles:
        totals: Doubles = (elements * np.exp(1j * (moves @ angles))).real.sum(axis=0)
        return totals

    angles, velocity = rng.uniform(0, 2 * np.pi, (n_sites, N_STARTS)), 0.0
    for _ in range(N_ROUNDS):
        slope = moves.T @ (elements * np.exp(1j * (moves @ angles))).imag
        velocity = MOMENTUM * velocity + 0.3 * slope / stiffness
        angles += velocity
    own, best = np.where(rule.negated, np.pi, 0.0), angles[:, energies(angles).argmin()]
    gain = -np.diff(energies(np.stack([own, best], axis=1)))[0]
    worthwhile = gain > WORTHWHILE * np.abs(elements).sum()
    return [own, np.angle(np.exp(1j * best))] if worthwhile else [own]
