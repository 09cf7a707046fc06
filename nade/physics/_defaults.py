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
SHRINKAGE = Shrinkage(inputs=0.01, hidden=0.01, direct=0.01, direct_damping=1.0)


class Budget(NamedTuple):
    n_hidden: int
    n_steps: int
    batch_size: int


def thermal_budget(n_sites: int) -> Budget:
    return Budget(32, 1000, 1024)


def ground_budget(n_sites: int) -> Budget:
    return Budget(32, 1000, 512)


def solvers(n_parameters: int, batch_size: int) -> tuple[NaturalGradient, Adam]:
    return NaturalGradient(radius=0.03, learning_rate=0.1, momentum=0.9, damping=1e-3), Adam(0.02)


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
