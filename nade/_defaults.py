"""The one rule, for all data, behind each "auto" option, and the weights that a fit starts from."""

import math
import os

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit, logit

from nade._arrays import Array
from nade._layout import Layout
from nade._network import Network

MOST_DIRECT_WEIGHTS = 2**21
# Hidden units start mostly off. In the sigmoid's lower tail they act as sparse feature
# detectors, which learn faster and generalise better than units around 1/2.
HIDDEN_BIAS = -2.5
# Vectors the size of the parameters that training holds at once
TRAINING_COPIES = 24


def active_inputs(rows: Array, is_binary: list[bool]) -> float:
    """The mean number of cells in a row that move the hidden state: how much a row has to say"""
    share = rows.mean(axis=0)
    return max(float(np.where(is_binary, np.minimum(share, 1 - share), 1).sum()), 4)


def n_hidden(n_rows: float, n_columns: int, n_active: float) -> int:
    width = max(192, math.sqrt(n_rows * n_active) / 3)
    return 32 * max(2, round(min(width, 8 * n_columns + 32, 2**21 / n_columns, 768) / 32))


def l1(n_rows: float) -> float:
    """Where the search starts. On few rows a weak penalty is cheap to leave, as it overfits
    within a few epochs where a strong one crawls."""
    return min(max(math.sqrt(n_rows) / 140, 0.4), 1.5)


def batch_size(n_rows: float) -> int:
    return int(np.clip(2 ** round(math.log2(2.5 * math.sqrt(n_rows))), 16, 1024))


def patience(steps_per_epoch: int) -> int:
    return int(np.clip(math.ceil(100 / steps_per_epoch), 2, 15))


def check_memory(layout: Layout, dtype: DTypeLike) -> None:
    needed = TRAINING_COPIES * layout.n_parameters * np.dtype(dtype).itemsize
    present = 2**40
    if hasattr(os, "sysconf"):
        present = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise ValueError(
            f"Training {layout.n_parameters:,} parameters takes about {needed / 2**30:,.0f} GiB of "
            f"memory, and there are {present / 2**30:,.0f}. Lower n_hidden={layout.n_hidden}"
            + (", or pass direct=False." if layout.direct else ".")
        )


def initial_network(
    layout: Layout, rows: Array, n_active: float, dtype: DTypeLike, rng: np.random.Generator
) -> Network:
    """Small random weights around the independent model of these rows"""
    theta = np.zeros(layout.n_parameters, dtype)
    w, u, b, _ = layout.split(theta)
    share = (rows.sum(axis=0, dtype=np.float64) + 0.5) / (len(rows) + 1)
    marginals = [
        head.marginal_outputs(rows[:, j]) if (head := layout.heads.get(j)) else logit(share[[j]])
        for j in layout.order.tolist()
    ]
    # The inputs' part of a has a variance of about 1.5 at the end of a row.
    u[:] = rng.normal(0, 0.3 / math.sqrt(max(layout.n_hidden, 1)), u.shape)
    w[1:] = rng.normal(0, 1.2 / math.sqrt(n_active) / (4 if layout.tied else 1), w[1:].shape)
    w[0] = HIDDEN_BIAS
    # With these signs, swapping a column's 0s and 1s mirrors the whole fit.
    binary = np.array([j not in layout.heads for j in range(rows.shape[1])])
    signs = np.where(binary & (layout.offsets == 1), -1, 1)[layout.order]
    w[1:] *= signs[layout.input_sites[1:], None]
    if not layout.tied:
        u *= signs[layout.output_sites, None]
    b[:] = np.concatenate(marginals) - expit(HIDDEN_BIAS) * u.sum(axis=1)
    return Network(layout, theta)
