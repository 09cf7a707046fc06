"""The one rule, for all data, behind each "auto" option of training."""

import math

import numpy as np


def l1(n_rows: float) -> float:
    """Where the search starts. On few rows a weak penalty is cheap to leave, as it overfits
    within a few epochs where a strong one crawls."""
    return min(max(math.sqrt(n_rows) / 140, 0.4), 1.5)


def batch_size(n_rows: float) -> int:
    return int(np.clip(2 ** round(math.log2(2.5 * math.sqrt(n_rows))), 16, 1024))


def patience(steps_per_epoch: int) -> int:
    return int(np.clip(math.ceil(100 / steps_per_epoch), 2, 15))
