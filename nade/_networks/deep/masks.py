"""The questions that train an order-agnostic network: which cells are known, and which to score."""

import numpy as np

from nade._networks.deep.layout import Layout
from nade._utils.arrays import Array, Doubles

# Each row of a batch is asked so many questions.
MASKS = 4
KNOWN = -1.0


def masked(layout: Layout, rows: Array, seed: int, first_row: int) -> tuple[Array, Doubles]:
    """Each row MASKS times, and the weight of each cell's score, or KNOWN.

    With d of the D columns known, d uniform from 0 to D, the others weigh (D + 1) / (D - d). A
    row's weighted scores then sum, on average, to its mean score over all orderings (Uria et al.,
    2014). A column of several cells may be known in part, and only its next cell is scored.
    """
    rng, n = np.random.default_rng([seed, first_row]), len(rows) * MASKS
    _, starts, columns, sizes = np.unique(layout.owners, True, True, True)
    shares = (np.arange(n) % MASKS + rng.random(n)) / MASKS
    known = rng.random((n, len(sizes)), np.float32) < shares[:, None]
    n_unknown = len(sizes) - np.count_nonzero(known, axis=1)
    weights = np.where(known, KNOWN, ((len(sizes) + 1) / MASKS / n_unknown.clip(1))[:, None])
    if len(sizes) < layout.n_cells:
        # Half the time none of it is shown, as other columns see it when they are scored.
        n_shown = np.maximum(rng.integers(2 - sizes, sizes + (sizes == 1), known.shape), 0)
        weights *= np.where(sizes == 1, 1, np.where(n_shown, 2 * sizes - 2, 2))  # 1 / its chance
        n_shown = np.where(known, sizes, n_shown * (sizes > 1))
        ahead = np.arange(layout.n_cells) - starts[columns] - n_shown[:, columns]
        weights = np.where(ahead < 0, KNOWN, (ahead == 0) * weights[:, columns])
    return rows.repeat(MASKS, axis=0), np.ascontiguousarray(weights)
