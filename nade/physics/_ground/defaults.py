"""The rule behind each "auto" option of a ground state."""

import math
from typing import NamedTuple

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade.physics._symmetry.sectors import Sector

GROUND_ADAM = Adam(0.01)
GROUND_REACH = 64  # the most spins in a Local network's windows
BATCH_SIZE = 256
# A state is rough if its variance suggests a relative error of the energy over the first of these.
# Its network then grows to this width. Under the last, it is done.
ROUGH, WIDE_HIDDEN, CONVERGED = 5e-4, 96, 1e-8


class GroundBudget(NamedTuple):
    n_steps: int
    solver: NaturalGradient
    # The most symmetries: in the search for a symmetry sector, in training, and in the result
    search_copies: int
    copies: int
    final_copies: int


def ground_budget(
    sector: Sector, n_symmetries: int, signs_known: bool, rough: bool = False
) -> GroundBudget:
    """A batch that holds most of the orbits has little noise, so a few long steps will do. As its
    share of them falls, the steps become more and shorter, and more damped if the state is rough.

    Training takes as many symmetries as a fixed cost allows. A copy costs about n_sites^2 for each
    row, or at most one pass over the sector.
    """
    n_sites = sector.n_sites
    affordable = max(10_500 // n_sites**2, 2**26 // sector.size)
    copies = int(np.clip(affordable, 2, 256 if signs_known else 128))
    log_orbits = math.log2(sector.size) - math.log2(min(copies, n_symmetries))
    sparseness = float(np.clip((log_orbits - 9) / 8, 0, 1))
    slowness = 4**sparseness
    rate = max(0.1, (0.4 if signs_known else 0.2) / slowness) * 0.6 ** (rough * sparseness)
    forgetting = max(0.1, 0.3 / slowness) * 0.75 ** (rough * sparseness)
    # The solve in the space of the rows moves in one direction for each row, and a state has about
    # n_sites^2 to move in. With too few, Kronecker factors are faster.
    spans = n_sites**2 <= 8 * BATCH_SIZE
    solver = NaturalGradient(
        radius=rate / 4,
        learning_rate=rate,
        momentum=1 - forgetting,
        damping=1e-4 * 10 ** (rough * sparseness) if spans else 3e-5 * n_sites,
        curvature="sample" if spans else "kronecker",
    )
    n_steps = round(300 * 5**sparseness if signs_known else 200 * slowness)
    return GroundBudget(n_steps, solver, min(copies, 32), copies, max(copies, min(8 * copies, 64)))
