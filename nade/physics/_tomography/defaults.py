"""The rule behind each "auto" option of a reconstruction."""

import numpy as np

from nade.physics._training.defaults import Budget


def reconstruction_budget(n_shots: int, terms_per_shot: float) -> Budget:
    """About ten passes over the shots or more, in batches of at most about 2^15 amplitudes"""
    batch_size = int(np.clip(2**15 / terms_per_shot, 16, 512))
    return Budget(64, int(np.clip(10 * n_shots / batch_size, 1200, 10_000)), batch_size)
