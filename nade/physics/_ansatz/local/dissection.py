"""A hierarchical order for a lattice's Boltzmann distribution (after Bialas et al., 2022).

Planes are drawn first, and cut the lattice into boxes that are then independent. A spin depends
only on the drawn spins around its box, so most windows are small, and equal boxes share weights.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from nade._utils.arrays import Doubles, Indices
from nade.physics._ansatz.local.stencil import Stencil, stencil_of
from nade.physics._models.lattices import Lattice


def dissect(
    J: Any, h: Doubles, lattice: Lattice, n_hidden: int, reach: int
) -> tuple[Stencil, Doubles]:
    """Each site sees the ``reach`` nearest spins around its box. Also returns their distances."""
    n_sites = len(h)
    order = np.concatenate(list(_cuts(np.arange(n_sites).reshape(lattice.shape), lattice.periodic)))
    J, h = J[order][:, order].tocsr(), h[order]

    def steps(site: int, others: Any) -> Indices:
        return lattice.displacements(np.full(len(others), order[site]), order[others])

    sources, distances = np.full((n_sites, reach), -1), np.zeros((n_sites, reach))
    kinds, known = np.zeros(n_sites, np.intp), dict[Hashable, int]()
    # As in a symbolic Cholesky factorisation, summing out a site ties the spins around it together.
    # The last of those to be drawn is its parent.
    around: list[set[int]] = [set() for _ in order]
    children: list[list[int]] = [[] for _ in order]
    for site in reversed(range(n_sites)):
        bonds = slice(*J.indptr[site : site + 2])
        earlier = sorted(k for k in around.pop().union(J.indices[bonds].tolist()) if k < site)
        if earlier:
            around[earlier[-1]].update(earlier)
            children[earlier[-1]].append(site)
        moves = steps(site, earlier)
        lengths = np.sqrt(np.square(moves).sum(axis=0))
        nearest = np.lexsort((*moves, lengths))[:reach]
        sources[site, : len(nearest)] = np.array(earlier)[nearest]
        distances[site, : len(nearest)] = lengths[nearest]
        # Two sites have the same conditional if they have the same terms, and so have their boxes.
        terms = zip(*steps(site, J.indices[bonds]).tolist(), J.data[bonds].tolist(), strict=True)
        boxes = zip(*steps(site, children[site]).tolist(), kinds[children[site]], strict=True)
        key = h[site], frozenset(terms), frozenset(boxes), moves[:, nearest].tobytes()
        kinds[site] = known.setdefault(key, len(known))
    return stencil_of(order, sources, distances, kinds, lattice, n_hidden)


def _cuts(box: Indices, periodic: tuple[bool, ...]) -> Iterator[Indices]:
    """A ring is opened by one plane. After that, the longest axis is halved."""
    if not box.size:
        return
    axis = periodic.index(True) if any(periodic) else int(np.argmax(box.shape))
    at = 0 if periodic[axis] else box.shape[axis] // 2
    before, plane, after = np.split(box, [at, at + 1], axis)
    yield plane.ravel()
    for part in (before, after):
        yield from _cuts(part, tuple(ring and k != axis for k, ring in enumerate(periodic)))
