"""The check of a trained thermal state, against its own draws and against annealed chains."""

import math

import numpy as np

from nade._utils.threads import SERIAL
from nade.physics._states.statistics import Importance
from nade.physics._thermal.state import ThermalState
from nade.physics._training.annealing import Annealed, anneal

N_CHECK_DRAWS, LEAST_EFFECTIVE_SHARE = 4096, 0.2
# The check objects to this share of Z in rows that are drawn this many times too rarely,
MISSING_SHARE, TOO_RARE = 0.005, 100
# or to an annealed log Z that is larger by this much, plus this many standard errors.
MISSING_LOG_MASS, MISSING_ERRORS = 0.02, 4


def convergence_warning(
    state: ThermalState, heated: Annealed, rng: np.random.Generator
) -> str | None:
    """What is wrong with the state, if anything. ``heated`` is the result of ``heat``."""
    importance = Importance(state._draw(N_CHECK_DRAWS, rng).log_weights)
    share, own = importance.effective_share().value, importance.log_normaliser()
    if share < LEAST_EFFECTIVE_SHARE:
        return (
            f"The state has not converged: its effective sample size is {share:.2g} of its draws. "
            "Raise n_steps, batch_size or n_hidden."
        )
    runs = anneal(state._energy, state.beta, rng), heated
    found = np.unique(np.concatenate([run.bits for run in runs]), axis=0)
    log_p = -state.beta * state._energy._energies(found) - own.value
    lost = log_p[state._distribution.score(found, SERIAL) < log_p - math.log(TOO_RARE)]
    # Z is at least what the state sees plus the rows that it is known not to draw.
    gap = float(np.logaddexp.reduce(lost, initial=0.0))
    for other in (run.log_partition for run in runs):
        excess = other.value - own.value
        if excess > MISSING_LOG_MASS + MISSING_ERRORS * math.hypot(own.error, other.error):
            gap = max(gap, excess)
    if gap > MISSING_SHARE:
        return (
            "The state has collapsed onto part of the distribution: annealed Markov chains find "
            f"{-math.expm1(-gap):.1%} of the Boltzmann weight where it hardly draws, so its log Z "
            f"of {own} is about {gap:.2g} too low. Raise n_steps or batch_size."
        )
    return None
