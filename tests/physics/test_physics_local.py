"""The windowed network against its formula, and the layouts that large lattices get."""

from dataclasses import replace

import dense
import numpy as np
import pytest
from scipy.special import log_expit, logsumexp

import nade
from nade._solvers.batch import Batch
from nade._solvers.curvatures import Kronecker
from nade._utils.threads import SERIAL
from nade.physics import Heisenberg, Ising, PauliSum, thermal_state
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.local.dissection import dissect
from nade.physics._ansatz.local.network import Local
from nade.physics._ansatz.local.pair import Pair
from nade.physics._ansatz.local.stencil import lay_out_windows
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._models.lattices import lattice_of
from nade.physics._symmetry.sectors import Sector
from nade.physics._symmetry.symmetries import Symmetries
from nade.physics._thermal import defaults as thermal_defaults

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SECTORS = [Sector(9), Sector(9, 4), Sector(9, parity=1)]


def dissected(H, n_hidden=5):
    return dissect(H.J, H.h, lattice_of(H.J, H.shape), n_hidden, 128)[0]


def random_local(sector, shared=True, seed=0):
    H = Ising.lattice(9)
    stencil = dissected(H) if shared else lay_out_windows(H.J, None, 40, 4)[0]
    assert (len(stencil.typical) < 9) == shared
    theta = np.random.default_rng(seed).normal(0, 0.2, stencil.n_parameters)
    return Local(replace(stencil, sector=sector), theta.astype(np.float32))


def twin(stencil, theta, rows):
    """log p of rows in the sector, in float64"""
    parts, bits, sector = stencil.split(theta), rows[:, stencil.order].astype(int), stencil.sector
    total = 0.0
    for i, kind in enumerate(stencil.kinds):
        seen = stencil.sources[i] >= 0
        s = 1 - 2 * bits[:, stencil.sources[i, seen]]
        a = parts.c[kind] + s @ parts.w[stencil.slots[i, seen]]
        z = parts.b[kind] + s @ parts.v[kind, seen] + np.maximum(a, 0) ** 2 @ parts.u[kind]
        free = sector.parity is None or i < sector.n_sites - 1
        if sector.n_down is not None:
            downs, ups = bits[:, i:].sum(axis=1), (1 - bits[:, i:]).sum(axis=1)
            free = downs * ups > 0
            z += parts.gamma[kind] * np.log(np.maximum(downs, 1) / np.maximum(ups, 1))
        if sector.parity is not None:
            z += (parts.gamma[kind] - 1) * (2 * (bits[:, i:].sum(axis=1) % 2) - 1)
        total += free * log_expit(z * (2 * bits[:, i] - 1))
    return total


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("sector", SECTORS, ids=str)
def test_scores_draws_and_derivatives_follow_the_formula(sector, shared, instruction_set):
    network, rows, rng = random_local(sector, shared), sector.rows(), np.random.default_rng(0)
    theta, scores = network.theta.astype(float), network.score(rows)
    np.testing.assert_allclose(scores, twin(network.stencil, theta, rows), atol=1e-4)
    assert logsumexp(scores) == pytest.approx(0, abs=1e-5)
    p = np.exp(network.score(Sector(9).rows()))
    assert dense.chi_square_p(1 - 2 * network.sample(20_000, 0).astype(int), p) > 1e-4

    way, weights = rng.normal(size=len(theta)), rng.normal(size=len(rows))
    ahead, behind = (twin(network.stencil, theta + step * way, rows) for step in (1e-6, -1e-6))
    slopes, gradients = (ahead - behind) / 2e-6, network.row_gradients(rows, SERIAL)
    np.testing.assert_allclose(gradients @ way, slopes, atol=1e-3)
    assert network.gradient(rows, weights, 0, SERIAL) @ way == pytest.approx(weights @ slopes, 1e-3)

    mass = np.exp(scores)
    product = network.fisher_product(way, rows, mass, 0, SERIAL)
    np.testing.assert_allclose(product, gradients.T @ (mass * slopes), atol=1e-3)
    own = np.array([network.stencil.split(gradient).own for gradient in gradients])
    blocks = np.einsum("n,nki,nkj->kij", mass, own, own)
    np.testing.assert_allclose(network.moments(rows, mass, 0, SERIAL).factors[0], blocks, atol=1e-4)


@pytest.mark.parametrize("paired", [False, True])
def test_the_running_curvature_is_the_mean_of_its_measurements(paired):
    """A site's block has signed entries, which must not be taken for a curvature that fell."""
    network = modulus = random_local(Sector(9))
    if paired:
        network = Pair(modulus, random_local(Sector(9), seed=1), 2.0)
    kronecker, mass, measured = Kronecker(0.0, np.random.default_rng(0)), np.full(64, 1 / 64), []
    for seed in range(2):
        batch = Batch(modulus.sample(64, seed), mass, mass, 64)
        measured.append(batch.moments(network, 0).arrays)
        kronecker.next_measurement = 0
        kronecker.update(network, batch, 1e-4)
    for running, first, second in zip(kronecker.moments.arrays, *measured, strict=True):
        assert np.abs(first - second).max() > 1e-3
        np.testing.assert_allclose(running, (first + second) / 2, atol=1e-5)


@pytest.mark.parametrize("projected", [True, False])
@pytest.mark.parametrize("sector", SECTORS, ids=str)
def test_move_kernel_matches_whole_rows(sector, projected, instruction_set):
    shifts = Symmetries(False, np.array([np.roll(np.arange(9), k) for k in (0, 3, 6)]))
    q = Distribution(random_local(sector, shared=projected), shifts)
    if projected:
        characters = np.exp(2j * np.pi * np.arange(3) / 3)
        q = ProjectedState(q.network, shifts, random_local(Sector(9), seed=1), characters)
    H = Heisenberg(dense.random_couplings(9, 0))
    if sector.n_down is None:
        H = PauliSum(
            dense.ring_terms(9, XIX=1, XXIYX=1, **{"X": 1} if sector.parity is None else {})
        )
    rows = sector.rows()[5:90:3]
    found = H._connections(rows)
    after, before = (q.log_amplitudes(bits, SERIAL) for bits in (found.targets(rows), rows))
    expected = np.exp(after - before[found.owners])
    np.testing.assert_allclose(q.move_ratios(rows, found), expected, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    "H",
    [
        Ising.lattice((4, 4), h=0.1),
        Ising.lattice((5, 3), False, h=np.arange(15) == 3),
        Ising.lattice((2, 2, 3), (False, False, True)),
        Ising(dense.j1_j2_ring(14, -0.7)),
    ],
)
def test_windows_hold_the_exact_conditionals_and_a_kind_has_only_one(H):
    stencil, spins = dissected(H), dense.all_spins(H.n_sites)
    p = dense.boltzmann(H, 0.4)[0].reshape((2,) * H.n_sites).transpose(stencil.order)
    tables = {}
    for i, kind in enumerate(stencil.kinds):
        joint = p.reshape(2**i, 2, -1).sum(axis=2)
        earlier, sources = spins[: 2**i, H.n_sites - i :], stencil.sources[i]
        windows = dense.index_of(earlier[:, sources[sources >= 0]])
        for window, chance in zip(windows, joint[:, 0] / joint.sum(axis=1), strict=True):
            assert abs(tables.setdefault((kind, window), chance) - chance) < 1e-9


def test_cost_grows_about_as_the_number_of_sites():
    small, large = (dissected(Ising.lattice((side, side))) for side in (16, 32))
    assert large.row_cost < 5.5 * small.row_cost
    assert len(large.typical) < 2.5 * len(small.typical) < 256


def test_a_dissected_ring_reaches_its_exact_free_energy(tmp_path, monkeypatch):
    monkeypatch.setattr(thermal_defaults, "MOST_DENSE_SITES", 32)
    H, n, beta = Ising.lattice(33), 33, 0.5
    state = thermal_state(H, beta, n_steps=150, batch_size=128, symmetries=None, random_state=0)
    assert isinstance(state._distribution.network, Local)
    exact = -n * np.log(2 * np.cosh(beta)) / beta
    assert state.free_energy(500, 0).value == pytest.approx(exact, rel=3e-4)
    state.save(tmp_path / "state")
    assert nade.load(tmp_path / "state").energy(50, 0) == state.energy(50, 0)
    # Its shared weights suit another temperature, but not other fields.
    assert len(thermal_state(H, 0.6, init=state, n_steps=0).losses) == 150
    uneven = Ising.lattice(n, h=np.arange(n) == 9)
    assert len(thermal_state(uneven, 0.5, init=state, n_steps=0).losses) == 0
