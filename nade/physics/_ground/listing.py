"""All the orbits of a small sector, over which sums have no noise."""

import numpy as np

from nade._utils.arrays import Array, Indices
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.spins import indices_of


class Listing:
    """One pass of the network over these rows' copies gives every amplitude in the sector.

    Attributes
    ----------
    rows, counts
        One row of each orbit, and the orbit's size.
    """

    def __init__(self, q: Distribution) -> None:
        everything = q.sector.rows()
        orbits = q.symmetries.orbits(everything)
        self.rows, self.counts = everything[orbits.first], np.bincount(orbits.orbit)
        self._indices, self._orbit = indices_of(everything), orbits.orbit
        turns = np.broadcast_to(q.turns(orbits.copy), len(everything))
        self._turns = turns - turns[orbits.first][orbits.orbit]

    def logs_at(self, indices: Indices, logs: Array) -> Array:
        """log psi of the configurations with these indices, given that of ``rows``"""
        places = np.searchsorted(self._indices, indices)
        found: Array = logs[self._orbit[places]] + self._turns[places]
        return found
