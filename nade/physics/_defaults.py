"""The one rule, for every model, behind each "auto" option, and the weights to start from."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nade._networks.heads import Cells
from nade._networks.protocol import Shrinkage
from nade._networks.shallow.network import Shallow
from nade._networks.shallow.start import lay_out, random_network
from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._utils.arrays import Doubles, Indices
from nade.physics._distribution import SpinNetwork
from nade.physics._hamiltonians import Energy, Ising
from nade.physics._lattices import hops_from, lattice_of, site_order
from nade.physics._local.dissection import dissect
from nade.physics._local.network import Local
from nade.physics._local.stencil import Stencil
from nade.physics._sectors import Sector

GROUND_ADAM, MOST_SAMPLE_SPACE_SITES = Adam(0.01), 48
THERMAL_IMAGES = 16
# Up to so many sites, a thermal state's network sees every earlier spin. See `dissected`.
MOST_DENSE_SITES, MOST_DENSE_DISORDERED = 256, 1024

# A Local network's width, and the most spins in its windows
LOCAL_HIDDEN, GROUND_REACH, THERMAL_REACH = 32, 64, 128
# The norms of its first weights, the distance over which they fall by e, and its biases' spread
LOCAL_INPUT_NORM, LOCAL_OUTPUT_NORM, LOCAL_REACH, LOCAL_BIAS = 1.0, 0.1, 2.0, 0.3

HIDDEN_BIAS = -1.5
# The norm of a hidden unit's input weights, and the bonds over which they fall by a factor of e
INPUT_NORM, REACH = 2.5, 4.0
# Fresh rows cannot be overfitted. But with much less shrinkage, a feature that varies only in a
# rare mode takes such large steps that the mode is lost.
SHRINKAGE = Shrinkage(
    inputs=0.1, hidden=0.1, direct=0.1, direct_damping=1.0, longest=0.15, standardised=False
)


class Budget(NamedTuple):
    n_hidden: int
    n_steps: int
    batch_size: int
    annealing: float = 0.0  # its share of the steps
    damping: float = 0.0  # over the number of parameters for each row of a batch
    least_damping: float = 0.0
    learning_rate: float = 0.15
    radius: float = 0.03
    shrinkage: Shrinkage = SHRINKAGE

    def annealed(self, progress: float) -> float:
        """How far the problem has moved, from 0 to 1, from its easy start to the one asked for"""
        return min(1.0, progress / self.annealing)


def thermal_budget(n_sites: int, dissected: bool) -> Budget:
    """Small models get more steps, which are cheap, and less damping, since their loss is quiet."""
    if dissected:
        # Its steps are short, and a weight that stands for many sites is no rare mode's alone.
        shrinkage = SHRINKAGE._replace(longest=2.0)
        base = Budget(LOCAL_HIDDEN, 1800, 256, annealing=0.2, damping=1e-4, least_damping=0.03)
        return base._replace(learning_rate=0.04, radius=0.1, shrinkage=shrinkage)
    n_steps = int(np.clip(n_sites**3, 600, np.clip(2**18 // n_sites, 4000, 8000)))
    damping = 1e-3 * min(max(n_sites, 20), 100) / 100
    return Budget(32 if n_sites <= 12 else 64, n_steps, 1024, annealing=0.4, damping=damping)


class GroundBudget(NamedTuple):
    n_hidden: int
    n_steps: int
    batch_size: int
    solver: NaturalGradient
    # The most symmetries: in a race of characters, in training, and in the trained state
    race_images: int
    images: int
    final_images: int


def ground_budget(
    sector: Sector, n_symmetries: int, signs_known: bool, n_neighbours: int
) -> GroundBudget:
    """A batch that holds most of the orbits has little noise, so a few long steps will do, and
    every symmetry is worth its cost. A large system needs many short steps instead."""
    n_sites = sector.n_sites
    images = (256 if signs_known else 128) if n_sites <= 20 else 8 if n_sites <= 48 else 2
    log_orbits = math.log2(sector.size) - math.log2(min(images, n_symmetries))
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
    final_images = max(images, 64 if n_sites <= 48 else 16)
    return GroundBudget(n_hidden, n_steps, 256, solver, min(images, 32), images, final_images)


def reconstruction_budget(n_shots: int, terms_per_shot: float) -> Budget:
    """About ten passes over the shots or more, in batches of at most about 2^15 amplitudes"""
    batch_size = int(np.clip(2**15 / terms_per_shot, 16, 512))
    return Budget(64, int(np.clip(10 * n_shots / batch_size, 1200, 10_000)), batch_size)


def solvers(network: SpinNetwork, batch_size: int, budget: Budget) -> tuple[NaturalGradient, Adam]:
    """A step's noise is in proportion to the variance of the loss, and adds to it a share of about
    rate * parameters / rows. Damping keeps that below 1, past which the state collapses."""
    damping = max(budget.least_damping, budget.damping * len(network.theta) / batch_size)
    rate, radius = budget.learning_rate, budget.radius
    natural = NaturalGradient(radius=radius, learning_rate=rate, momentum=0.9, damping=damping)
    return natural, Adam(min(0.05, 1 / len(network.order)))


def initial_network(
    n_sites: int, n_hidden: int, rng: np.random.Generator, energy: Energy | None = None
) -> Shallow:
    """Close to the uniform distribution. An Ising model's graph guides the order and the inputs."""
    order = site_order(energy.J) if isinstance(energy, Ising) else np.arange(n_sites)
    cells = Cells({}, np.zeros(n_sites), order, np.arange(n_sites))
    layout = lay_out(cells, n_hidden, False, "auto", np.float32)
    fields = np.ones((n_sites, n_hidden))
    if isinstance(energy, Ising) and n_hidden:
        fields = _receptive_fields(energy, order, n_hidden)
    deviations = INPUT_NORM * fields / np.sqrt(np.maximum(np.square(fields).sum(axis=0), 1))
    return random_network(layout, 0.0, HIDDEN_BIAS, deviations, 0.1, np.float32, rng)


def initial_phase(n_sites: int, n_hidden: int, rng: np.random.Generator) -> Shallow:
    """Phases have no simple start that is near the answer. Random pair terms set the starts apart,
    and hidden units that are already far from linear supply the many-body terms."""
    plain = initial_network(n_sites, n_hidden, rng)
    theta = plain.theta.copy()
    w, _, _, v = plain.layout.split(theta)
    w[1:] *= 2
    w[0] = rng.normal(size=n_hidden) - rng.random(n_hidden) * w[1:].sum(axis=0) / 2
    v[:] = rng.normal(0, min(0.3, 2 / n_sites), len(v))
    return plain.with_parameters(theta)


def dissected(energy: Energy, n_hidden: int) -> tuple[Stencil, Doubles] | None:
    """For a lattice on which a network that sees every earlier spin would be too slow. That comes
    later if its couplings differ from place to place, so that few sites can share weights."""
    if not isinstance(energy, Ising) or energy.n_sites <= MOST_DENSE_SITES:
        return None
    if (lattice := lattice_of(energy.J, energy.shape)) is None:
        return None
    stencil, distances = dissect(energy.J, energy.h, lattice, n_hidden, THERMAL_REACH)
    shares = len(stencil.typical) < 0.75 * energy.n_sites
    return (stencil, distances) if shares or energy.n_sites > MOST_DENSE_DISORDERED else None


def _receptive_fields(H: Ising, order: Indices, n_hidden: int) -> Doubles:
    """(inputs, hidden). Each unit has a home site, and sees the earlier spins near it."""
    homes = np.linspace(min(1, H.n_sites - 1), H.n_sites - 1, n_hidden).round().astype(np.intp)
    hops = hops_from(H.J, order[homes])[:, order].T
    fields: Doubles = np.exp(-hops / REACH) * (np.arange(H.n_sites)[:, None] < homes)
    return fields


def initial_local(
    stencil: Stencil,
    hops: Doubles,
    rng: np.random.Generator,
    biases: Doubles | float = 0.0,
    output_norm: float = 1.0,
) -> Local:
    """Close to uniform in its sector, with every site alike. Units weigh near spins most."""
    theta, width = np.zeros(stencil.n_parameters, np.float32), stencil.n_hidden
    parts, seen = stencil.split(theta), stencil.sources >= 0
    nearest = np.full(len(parts.w), np.inf)
    np.minimum.at(nearest, stencil.slots[seen], hops[seen])
    fields = np.exp(-nearest / LOCAL_REACH)
    typical = np.sqrt(np.sum(fields[stencil.slots[seen]] ** 2) / len(seen)) or 1.0
    fields *= LOCAL_INPUT_NORM / typical
    parts.w[:, :width] = rng.normal(size=(len(fields), width)) * fields[:, None]
    parts.c[:, :width] = rng.normal(0, LOCAL_BIAS, width)
    u = rng.normal(size=width)
    scale = output_norm * LOCAL_OUTPUT_NORM / math.sqrt(max(width, 1))
    parts.u[:, :width] = scale * (u - u.mean() if width else u)
    parts.b[:] = np.broadcast_to(biases, len(seen))[stencil.order[stencil.typical]]
    parts.gamma[:] = 1
    return Local(stencil, theta)
