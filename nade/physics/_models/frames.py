"""Signs that depend on pairs of spins, such as those of a cluster state.

Controlled-Z gates on the edges of a graph A multiply a row v by (-1)^(v^T A v / 2). They turn a
Pauli string that flips the sites x and is signed by the sites z into one signed by z + A x, over
GF(2). A string with z = A x becomes a product of Xs, whose elements all have one sign.
"""

import numpy as np

from nade._utils.arrays import Indices, Mask
from nade.physics._models.terms import Terms, X, Y, Z, listed

# Gates are worth their cost if they give one sign to this share more of the moves' weight.
WORTHWHILE = 0.1

Edges = frozenset[tuple[int, int]]


def controlled_z_frame(terms: Terms) -> Indices:
    """(gates, 2). Elimination over GF(2) grants the strongest strings' wishes first."""
    x, z = _masks(terms)
    sizes, none = np.abs(terms.coefficients) * x.any(axis=1), np.zeros((0, 2), np.intp)
    if not (sizes * (z & ~x).any(axis=1)).any():  # no move is signed by a spin that it leaves
        return none
    pivots: dict[tuple[int, int], tuple[Edges, bool]] = {}
    seen = {bytes(terms.n_sites)}
    for t in np.lexsort((z.sum(axis=1), -sizes)):
        if x[t].tobytes() not in seen:
            seen.add(x[t].tobytes())
            _grant(pivots, np.flatnonzero(x[t]).tolist(), z[t].tolist())
    edges: set[tuple[int, int]] = set()
    for pivot, (others, odd) in sorted(pivots.items()):
        if len(others & edges) % 2 != odd:
            edges.add(pivot)
    gates = np.array(sorted(edges), np.intp).reshape(-1, 2)
    gain = _steady_weight(conjugated(terms, gates)) - _steady_weight(terms)
    return gates if gain > WORTHWHILE * sizes.sum() else none


def conjugated(terms: Terms, gates: Indices) -> Terms:
    """The operator between states that are multiplied by the gates' signs"""
    x, z = _masks(terms)
    moved, signs = z.copy(), np.ones(len(x))
    for i, j in gates.tolist():
        moved[:, i] ^= x[:, j]
        moved[:, j] ^= x[:, i]
        signs[x[:, i] & x[:, j]] *= -1
    # Each Y brings a factor of -i, and their number changes by an even number.
    signs *= (-1.0) ** (((x & z).sum(axis=1) - (x & moved).sum(axis=1)) // 2)
    sites = listed(x | moved)
    letters = np.take_along_axis(np.where(x, np.where(moved, Y, X), Z), sites, 1)
    return Terms.of(terms.n_sites, (sites, letters, signs * terms.coefficients))


def _grant(pivots: dict[tuple[int, int], tuple[Edges, bool]], x: list[int], z: list[bool]) -> None:
    """Adds the equations A x = z, unless they contradict those already granted."""
    added = []
    for j, odd in enumerate(z):
        edges = frozenset((min(i, j), max(i, j)) for i in x if i != j)
        while edges and (pivot := max(edges)) in pivots:
            edges, odd = edges ^ pivots[pivot][0], odd ^ pivots[pivot][1]
        if edges:
            pivots[max(edges)] = edges, odd
            added.append(max(edges))
        elif odd:
            for pivot in added:
                del pivots[pivot]
            return


def _masks(terms: Terms) -> tuple[Mask, Mask]:
    """(terms, sites): the flipped sites and the signing ones"""
    letters = np.zeros((len(terms.sites), terms.n_sites + 1), np.int8)
    np.put_along_axis(letters, terms.sites, terms.letters, axis=1)
    return np.isin(letters[:, :-1], (X, Y)), letters[:, :-1] >= Y


def _steady_weight(terms: Terms) -> float:
    """Of the products of Xs"""
    return float(np.abs(terms.coefficients)[terms.letters.max(axis=1, initial=0) == X].sum())
