"""The rule behind each "auto" option of a thermal state."""

import numpy as np

from nade._utils.arrays import Doubles
from nade.physics._ansatz.local.dissection import dissect
from nade.physics._ansatz.local.stencil import Stencil
from nade.physics._ansatz.start import LOCAL_HIDDEN
from nade.physics._models.classical import Energy, Ising
from nade.physics._models.lattices import lattice_of
from nade.physics._training.defaults import SHRINKAGE, Budget

THERMAL_COPIES = 16
# Up to so many sites, a thermal state's network sees every earlier spin. See `dissection_of`.
MOST_DENSE_SITES, MOST_DENSE_DISORDERED = 256, 1024
THERMAL_REACH = 128  # the most spins in a Local network's windows


def thermal_budget(n_sites: int, dissected: bool) -> Budget:
    """Small models get more steps, which are cheap, and less damping, since their loss is quiet."""
    if dissected:
        # Its steps are short, and a weight that stands for many sites is no rare mode's alone.
        # The whole lattice's loss is noise to each site, so heavy damping holds back the weights
        # that few sites share. Shared ones sum many sites' curvature, and hardly feel it.
        shrinkage = SHRINKAGE._replace(longest=2.0)
        base = Budget(LOCAL_HIDDEN, 3200, 256, annealing=0.2, damping=1e-4, least_damping=0.4)
        return base._replace(learning_rate=0.1, radius=0.1, shrinkage=shrinkage)
    n_steps = int(np.clip(n_sites**3, 600, np.clip(2**18 // n_sites, 4000, 8000)))
    damping = 1e-3 * min(max(n_sites, 20), 100) / 100
    return Budget(64, n_steps, 1024, annealing=0.4, damping=damping)


def dissection_of(energy: Energy, n_hidden: int) -> tuple[Stencil, Doubles] | None:
    """For a lattice on which a network that sees every earlier spin would be too slow. That comes
    later if its couplings differ from place to place, so that few sites can share weights."""
    if not isinstance(energy, Ising) or energy.n_sites <= MOST_DENSE_SITES:
        return None
    if (lattice := lattice_of(energy.J, energy.shape)) is None:
        return None
    stencil, distances = dissect(energy.J, energy.h, lattice, n_hidden, THERMAL_REACH)
    shares = len(stencil.typical) < 0.75 * energy.n_sites
    return (stencil, distances) if shares or energy.n_sites > MOST_DENSE_DISORDERED else None
