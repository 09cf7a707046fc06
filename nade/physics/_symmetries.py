"""Finds symmetries of a model, over which a learnt distribution is then averaged.

The free energy and the energy of sqrt(q) are both convex in q, so the average is never worse.
"""

import math
from dataclasses import dataclass

import numpy as np

from nade._utils.arrays import Doubles, Indices
from nade._utils.storage import stored
from nade.physics._hamiltonians import Energy, Ising

# Each costs every score one more pass, or two with the reversal.
MOST_SHIFTS = 4


@stored("physics.Symmetries")
@dataclass(frozen=True, eq=False)
class Symmetries:
    """Maps of configurations v to v[permutation], and also to their negatives if ``flip``"""

    flip: bool
    permutations: Indices  # (images, sites). The identity is one; they need not form a group.

    @classmethod
    def only_flip(cls, flip: bool, n_sites: int) -> "Symmetries":
        return cls(flip, np.arange(n_sites)[None])


def symmetries_of(energy: Energy, field: Doubles | None = None) -> Symmetries:
    """Tries cyclic shifts of the site numbers, their reversal, and the transposition of a square.
    In row-major order, those are a lattice's translations, inversion and diagonal mirror."""
    flip, n_sites = energy._is_symmetric(), energy.n_sites
    if not isinstance(energy, Ising):
        return Symmetries.only_flip(flip, n_sites)
    J, by_site = energy.J, np.array([energy.h] if field is None else [energy.h, field])

    def holds(order: Indices) -> bool:
        return np.array_equal(by_site[:, order], by_site) and not (J[order][:, order] != J).nnz

    sites, side = np.arange(n_sites), math.isqrt(n_sites)
    period = next(k for k in sites + 1 if n_sites % k == 0 and holds(np.roll(sites, k)))
    shifts = np.unique(np.arange(MOST_SHIFTS) * (n_sites // period) // MOST_SHIFTS) * period
    images = [np.roll(sites, shift) for shift in shifts]
    if side**2 == n_sites and holds(transposed := sites.reshape(side, side).T.ravel()):
        images = images * 2 if len(images) == 1 else images
        images[1::2] = [image[transposed] for image in images[1::2]]
    if holds(sites[::-1]):
        images += [image[::-1] for image in images]
    return Symmetries(flip, np.unique(images, axis=0))
