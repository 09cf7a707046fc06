"""The rule behind each "auto" option of a reconstruction."""

import numpy as np

from nade.physics._training.defaults import Budget

TERMS_IN_BATCH = 2**15


def reconstruction_budget(n_shots: int, n_outcomes: int, terms_per_outcome: float) -> Budget:
    """A batch sums at most about 2^15 amplitudes. It holds all distinct outcomes if they fit, and
    then has no noise. Otherwise the steps make about ten passes over the shots, or more."""
    affordable = TERMS_IN_BATCH / terms_per_outcome
    batch_size = int(np.clip(affordable, 16, 512))
    if n_outcomes <= min(affordable, 4 * batch_size):
        return Budget(64, 1000, max(n_outcomes, batch_size))
    return Budget(64, int(np.clip(10 * n_shots / batch_size, 1200, 10_000)), batch_size)
