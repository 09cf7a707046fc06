"""The one rule, for every model, behind each "auto" option, and the weights to start from."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nade._defaults import MOST_DIRECT_WEIGHTS, check_memory
from nade._layout import Layout
from nade._network import Network
from nade._solvers.adam import Adam
from nade._solvers.kronecker import Shrinkage
from nade._solvers.natural import NaturalGradient

HIDDEN_BIAS = -1.0
# Fresh rows at every step cannot be overfitted, so the Kronecker factors are taken almost whole.
SHRINKAGE = Shrinkage(inputs=0.003, hidden=0.003, direct=0.003, direct_damping=1.0)


class Budget(NamedTuple):
    n_hidden: int
    n_steps: int
    batch_size: int
    damping: float = 0.0  # for each parameter that a row of the batch must account for


def thermal_budget(n_sites: int) -> Budget:
    return Budget(_n_hidden(n_sites), min(max(200 * n_sites, 500), 4000), 1024, 1e-3)


def ground_budget(n_sites: int) -> Budget:
    return Budget(_n_hidden(n_sites), min(max(150 * n_sites, 500), 4000), 512, 1e-4)


def reconstruction_budget(n_shots: int, terms_per_shot: float) -> Budget:
    """Ten passes over the shots at least, in batches of at most about 2^15 amplitudes"""
    batch_size = int(np.clip(2**15 / terms_per_shot, 16, 512))
    return Budget(64, int(np.clip(10 * n_shots / batch_size, 1200, 10_000)), batch_size)


def _n_hidden(n_sites: int) -> int:
    return 32 if n_sites <= 12 else 64


def solvers(n_parameters: int, batch_size: int, damping: float) -> tuple[NaturalGradient, Adam]:
    """A step's noise is in proportion to the variance of the loss, and adds to it a share of about
    rate * parameters / rows. Damping keeps that below 1, past which the state collapses."""
    load = n_parameters / batch_size
    natural = NaturalGradient(radius=0.03, learning_rate=0.15, momentum=0.9, damping=damping * load)
    return natural, Adam(0.02)


def initial_network(n_sites: int, n_hidden: int, rng: np.random.Generator) -> Network:
    """Small random weights around the uniform distribution"""
    direct = n_sites * (n_sites - 1) // 2 <= MOST_DIRECT_WEIGHTS
    layout = Layout(np.arange(n_sites), np.zeros(n_sites), n_hidden, tied=False, direct=direct)
    check_memory(layout, np.float32)
    theta = np.zeros(layout.n_parameters, np.float32)
    w, u, b, _ = layout.split(theta)
    u[:] = rng.normal(0, 0.3 / math.sqrt(max(n_hidden, 1)), u.shape)
    w[1:] = rng.normal(0, 1.7 / math.sqrt(max(n_sites, 4)), w[1:].shape)
    w[0] = HIDDEN_BIAS
    b[:] = -expit(HIDDEN_BIAS) * u.sum(axis=1)
    return Network(layout, theta)


def initial_phase(n_sites: int, n_hidden: int, rng: np.random.Generator) -> Network:
    """Phases have no simple start that is near the answer. Random pair terms set the starts apart,
    and hidden units that are already far from linear supply the many-body terms."""
    plain = initial_network(n_sites, n_hidden, rng)
    theta = plain.theta.copy()
    w, _, _, v = plain.layout.split(theta)
    w[1:] *= 3
    w[0] = rng.normal(size=n_hidden) - rng.random(n_hidden) * w[1:].sum(axis=0) / 2
    v[:] = rng.normal(0, min(0.3, 2 / n_sites), len(v))
    return Network(plain.layout, theta)
