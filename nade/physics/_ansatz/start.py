"""The networks that training starts from."""

import math

import numpy as np

from nade._networks.heads import Variables
from nade._networks.shallow.network import Shallow
from nade._networks.shallow.start import lay_out, random_network
from nade._utils.arrays import Doubles, Indices
from nade.physics._ansatz.distribution import SpinNetwork
from nade.physics._ansatz.local.network import Local
from nade.physics._ansatz.local.stencil import Stencil
from nade.physics._models.classical import Energy, Ising
from nade.physics._models.lattices import hops_from, site_order

# A Local network's width
LOCAL_HIDDEN = 32
# The norms of its first weights, the distance over which they fall by e, and its biases' spread
LOCAL_INPUT_NORM, LOCAL_OUTPUT_NORM, LOCAL_REACH, LOCAL_BIAS = 1.0, 0.1, 2.0, 0.3

HIDDEN_BIAS = -1.5
# The norm of a hidden unit's input weights, and the bonds over which they fall by a factor of e
INPUT_NORM, REACH = 2.5, 4.0
ANCILLA_BIAS = -1.5  # a new ancilla's logit


def initial_network(
    n_sites: int, n_hidden: int, rng: np.random.Generator, energy: Energy | None = None
) -> Shallow:
    """Close to the uniform distribution. An Ising model's graph guides the order and the inputs."""
    order = site_order(energy.J) if isinstance(energy, Ising) else np.arange(n_sites)
    cells = Variables({}, np.zeros(n_sites), order, np.arange(n_sites))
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


def with_ancillas(
    modulus: SpinNetwork, phase: SpinNetwork, n_more: int, rng: np.random.Generator
) -> tuple[Shallow, Shallow]:
    """Both networks with more sites in front. Where those are all 0, which is likeliest, the state
    is as it was. Each 1 perturbs it at random. A Local network has no room, and starts anew."""
    n_sites, n_hidden = len(modulus.order) + n_more, modulus.n_hidden
    grown = []
    for old, start in ((modulus, initial_network), (phase, initial_phase)):
        fresh = start(n_sites, n_hidden, rng)
        layout, theta = fresh.layout, fresh.theta.copy()
        w, u, b, v = layout.split(theta)
        u[:n_more], b[:n_more] = 0, ANCILLA_BIAS
        if isinstance(old, Shallow):
            own = old.layout.split(old.theta)
            w[0], w[1 + n_more :], u[n_more:], b[n_more:] = own.w[0], own.w[1:], own.u, own.b
            if layout.direct:  # V lists the new inputs first
                v[len(v) - len(own.v) :] = own.v
        grown.append(fresh.with_parameters(theta))
    return grown[0], grown[1]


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
