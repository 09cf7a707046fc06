"""The rule behind each "auto" option of a ground state."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade.physics._ansatz.start import LOCAL_HIDDEN
from nade.physics._symmetry.sectors import Sector

GROUND_ADAM, MOST_SAMPLE_SPACE_SITES = Adam(0.01), 48
GROUND_REACH = 64  # the most spins in a Local network's windows


class GroundBudget(NamedTuple):
    n_hidden: int
    n_steps: int
    batch_size: int
    solver: NaturalGradient
    # The most symmetries: in a race of characters, in training, and in the trained state
    search_copies: int
    copies: int
    final_copies: int


def ground_budget(
    sector: Sector, n_symmetries: int, signs_known: bool, n_neighbours: int
) -> GroundBudget:
    """A batch that holds most of the orbits has little noise, so a few long steps will do, and
    every symmetry is worth its cost. A large system needs many short steps instead."""
    n_sites = sector.n_sites
    copies = (256 if signs_known else 128) if n_sites <= 20 else 8 if n_sites <= 48 else 2
    log_orbits = math.log2(sector.size) - math.log2(min(copies, n_symmetries))
    slowness = 2 ** float(np.clip((log_orbits - 9) / 4, 0, 2))  # from 1 to 4
    n_steps = round((300 if signs_known else 200) * slowness**1.35)
    rate = max(0.1, (0.4 if signs_known else 0.2) / slowness)
    momentum = 1 - max(0.1, 0.3 / slowness)
    n_hidden, damping = LOCAL_HIDDEN, 1e-4
    exchanges_widely = sector.n_down is not None and n_neighbours > 2
    if signs_known and exchanges_widely and 20 < n_sites <= MOST_SAMPLE_SPACE_SITES:
        # Width and the steps' noise limit the energy here. Chains and transverse-field models
        # have a far smaller variance, and lose up to ten times in it by such damped steps.
        n_hidden, n_steps, damping = 96, min(n_steps, 1100), 1e-3
        rate, momentum = 0.6 * rate, 1 - 0.75 * (1 - momentum)
    if n_sites > MOST_SAMPLE_SPACE_SITES:  # a batch spans too few of the directions
        n_steps, damping = min(n_steps, 1500), 3e-5 * n_sites
    solver = NaturalGradient(
        radius=rate / 4, learning_rate=rate, momentum=momentum, damping=damping
    )
    if n_sites <= MOST_SAMPLE_SPACE_SITES:
        solver = replace(solver, curvature="sample")
    final_copies = max(copies, 64 if n_sites <= 48 else 16)
    return GroundBudget(n_hidden, n_steps, 256, solver, min(copies, 32), copies, final_copies)
