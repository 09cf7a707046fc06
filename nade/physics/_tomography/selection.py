"""How mixed a state is: challengers of higher rank, judged on shots that were held out."""

import math
from typing import Any

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.threads import Workers
from nade.physics._tomography.density import DensityOperator
from nade.physics._tomography.measurements import Measurements
from nade.physics._tomography.shot_fit import ShotFit, likelihood_of

FIRST_NOISE = 0.02
# A challenger wins if its held-out log-likelihood is higher: than a pure state's, by so many
# standard errors.
LEAST_GAIN = 2.0
# The most ancillas, and the most joint rows that the largest purification may add up to in a batch
MOST_ANCILLAS, MOST_ROWS = 4, 2**12


def select(
    incumbent: DensityOperator,
    data: Measurements,
    held_out: Measurements,
    batch_size: int,
    n_steps: int,
    solver: Any,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[DensityOperator, list[DensityOperator]]:
    """The winner, and the challengers that lost to it.

    White noise is tried first, and then rank 2. Unless both lose, the highest rank that is
    affordable follows.
    """

    def log_p(rho: DensityOperator) -> Doubles:
        return np.concatenate(
            [likelihood_of(rho, part, workers).log_p for part in held_out.chunks()]
        )

    n_rows = len(data.draw(batch_size, rng).rows)
    most = min(MOST_ANCILLAS, data.n_sites, max(1, (MOST_ROWS // n_rows).bit_length() - 1))
    least = incumbent.n_ancillas + (not incumbent.is_pure)
    winner, losers = incumbent, list[DensityOperator]()
    for n_ancillas in (size for size in sorted({0, 1, most}) if size >= least):
        if n_ancillas > 1 and winner.is_pure:
            break
        start = incumbent.grown(n_ancillas, FIRST_NOISE, rng)
        challenger = ShotFit(start, solver, rng).finish(data, batch_size, n_steps, workers)
        gains = log_p(challenger) - log_p(winner)
        gain = np.sum(held_out.all.shares * gains)
        variance = np.sum(held_out.all.shares * (gains - gain) ** 2)
        if gain > winner.is_pure * LEAST_GAIN * math.sqrt(variance / held_out.n_shots):
            winner, losers = challenger, []
        else:
            losers.append(challenger)
    return winner, losers
