"""Product states by mean field: classical valleys, whose depths owe nothing to a network.

Their energies have no noise, so they rank valleys that are too close for a batch to tell apart.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nade._utils.arrays import Array, Doubles
from nade.physics._models.classical import Ising
from nade.physics._models.spins import Bits, distinct, to_spins
from nade.physics._models.terms import Terms, Z
from nade.physics._training.annealing import anneal, energy_scale

# The search for a valley ends at this beta, in units of the energy's scale.
COLD, MEAN_FIELD_ROUNDS, FIRST_TILT = 10, 30, 0.1
FACTORS_AT_ONCE = 2**22
ORDERED = 0.8  # the least mean size of an ordered valley's spins


class Valley(NamedTuple):
    energy: float  # an upper bound on the ground state's
    spins: Doubles  # the mean of each site's Z

    @property
    def is_ordered(self) -> bool:
        return bool(np.abs(self.spins).mean() > ORDERED)

    @property
    def row(self) -> Bits:
        """(1, sites): the likeliest"""
        return (self.spins < 0).astype(np.uint8)[None]


def lowest_valley(terms: Terms) -> Valley:
    """Of annealed states of the terms Z and ZZ, and their reversals. The same each time."""
    classical = _ising_part(terms)
    bits = anneal(classical, COLD / energy_scale(classical), np.random.default_rng(0)).bits
    return valley_below(terms, np.stack([bits, bits ^ 1], axis=1).reshape(-1, terms.n_sites))


def valley_below(terms: Terms, bits: Bits) -> Valley:
    """The lowest that damped mean field reaches from one of these rows. A site's state is its Bloch
    vector, of length at most 1."""
    n_sites, rng = terms.n_sites, np.random.default_rng(0)
    spins = to_spins(bits[np.sort(distinct(bits)[0])])
    spins = spins[: max(1, FACTORS_AT_ONCE // max(terms.sites.size, 1))]
    bloch = rng.normal(0, FIRST_TILT, (n_sites, 3, len(spins)))
    bloch[:, Z - 1] = spins.T
    places = np.where(terms.sites >= 0, 3 * terms.sites + terms.letters - 1, 3 * n_sites)
    values = np.repeat(terms.coefficients, places.shape[1])
    shape = 3 * n_sites + 1, places.size
    gather = sparse.csr_array((values, (places.ravel(), np.arange(places.size))), shape)

    def factors() -> Array:
        padded: Array = np.vstack([bloch.reshape(3 * n_sites, -1), np.ones(len(spins))])[places]
        return padded

    bloch /= np.linalg.norm(bloch, axis=1, keepdims=True)
    for _ in range(MEAN_FIELD_ROUNDS):
        own = factors()
        others = np.ones_like(own)
        others[:, 1:] *= np.cumprod(own[:, :-1], axis=1)
        others[:, :-1] *= np.cumprod(own[:, :0:-1], axis=1)[:, ::-1]
        field = (gather @ others.reshape(places.size, len(spins)))[:-1].reshape(bloch.shape)
        bloch -= (field / (np.linalg.norm(field, axis=1, keepdims=True) + 1e-300) + bloch) / 2
    energies = np.einsum("t,tn->n", terms.coefficients, factors().prod(axis=1))
    return Valley(float(energies.min()), bloch[:, Z - 1, energies.argmin()])


def _ising_part(terms: Terms) -> Ising:
    n_letters, n_sites = (terms.sites >= 0).sum(axis=1), terms.n_sites
    diagonal = (terms.letters == Z).sum(axis=1) == n_letters
    single, pair = diagonal & (n_letters == 1), diagonal & (n_letters == 2)
    h = np.bincount(terms.sites[single, 0], -terms.coefficients[single], n_sites)
    ends = terms.sites[pair, :2].reshape(-1, 2).T
    J = sparse.coo_array((-terms.coefficients[pair], (ends[0], ends[1])), (n_sites, n_sites))
    return Ising(J + J.T, h)
