"""psi = sqrt(q) exp(i phi), and its local energy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nade._utils.arrays import Array, Doubles
from nade._utils.storage import stored
from nade._utils.threads import Workers
from nade.physics._distribution import Distribution, SpinNetwork
from nade.physics._hamiltonians import TransverseIsing
from nade.physics._spins import Bits, Complexes

# phi is this times a second network's log p. Phases of order pi then leave its logits small,
# where log p = sum_i (v_i - 1/2) z_i + a constant, and no conditional saturates.
PHASE_SCALE = 4.0


@stored("physics.Phase")
@dataclass(frozen=True, eq=False)
class Phase:
    """exp(i phi): a factor of -1 for each down spin on a negated site, and a network's part"""

    negated: NDArray[np.bool_]
    network: SpinNetwork | None = None

    def factors(self, bits: Bits, workers: Workers) -> Array:
        """Real if there is no network"""
        signs: Doubles = 1 - 2.0 * (bits[:, self.negated].sum(axis=1) % 2)
        if self.network is None:
            return signs
        turns: Complexes = np.exp(1j * PHASE_SCALE * self.network.score(bits, workers))
        return turns * signs

    def flip_ratios(self, bits: Bits, workers: Workers) -> Array:
        """Broadcasts to (rows, sites): the factor with that one spin flipped, over the row's own"""
        signs: Doubles = 1 - 2.0 * self.negated
        if self.network is None:
            return signs
        own = self.network.score(bits, workers)[:, None]
        changes = self.network.score_flips(bits, workers) - own
        turns: Complexes = np.exp(1j * PHASE_SCALE * changes)
        return turns * signs


def transverse_energies(
    model: TransverseIsing, distribution: Distribution, phase: Phase, bits: Bits, workers: Workers
) -> Array:
    """The field's part of the local energy <v|H|psi> / <v|psi>"""
    ratios = distribution.flip_ratios(bits, workers) * phase.flip_ratios(bits, workers)
    energies: Array = -np.einsum("ni,i->n", ratios, model.field)
    return energies
