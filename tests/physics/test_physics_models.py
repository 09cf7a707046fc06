"""Ising models, their symmetries, and the compiled kernels under them."""

import numpy as np
import pytest
from dense import all_spins, boltzmann, chi_square_p, random_couplings
from scipy import sparse

import nade
from nade._core import sweeps
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.network import Shallow
from nade._utils.threads import SERIAL
from nade.physics import Heisenberg, Ising, TransverseIsing
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.classical import EnergyFunction
from nade.physics._symmetry.symmetries import invariances


def symmetries_of(H, given="auto"):
    known = invariances(lambda bits, _: H._energies(bits), H.n_sites, H._terms, given)
    return known.subgroup(4096)


def random_network(n_sites, n_hidden, direct=True, dtype=np.float64, scale=0.5):
    rng = np.random.default_rng(0)
    offsets = rng.integers(2, size=n_sites).astype(float)
    layout = Layout(rng.permutation(n_sites), offsets, n_hidden, tied=False, direct=direct)
    theta = rng.normal(0, 0.5, layout.n_parameters).astype(dtype)
    layout.split(theta).w[:] *= 2 * scale
    return Shallow(layout, theta)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, sparse.coo_matrix, sparse.csc_array]
)
def test_energy_is_the_sum_over_pairs(form):
    J, h, spins = random_couplings(5, 0) + np.eye(5), np.arange(5.0), all_spins(5)
    pairs = sum(J[i, j] * spins[:, i] * spins[:, j] for j in range(5) for i in range(j))
    np.testing.assert_allclose(Ising(form(J), h).energy(spins), -pairs - spins @ h, atol=1e-12)


def test_model_keeps_its_own_copy():
    J = sparse.csr_array(random_couplings(3, 0))
    H = Ising(J)
    J.data[:] = 0
    assert H.J.nnz == 6 and H.J.data.all()


@pytest.mark.parametrize(
    ("shape", "periodic", "n_bonds"),
    [
        (5, True, 5),
        ((5,), False, 4),
        ((3, 4), True, 24),
        ((3, 4), False, 17),
        ((3, 3, 3), True, 81),
        ((3, 4), (True, False), 21),
        ((3, 4), (False, True), 20),
        ((2, 2), True, 8),
        ((1, 4), True, 4),
        (1, False, 0),
    ],
)
def test_lattice_has_its_bonds(shape, periodic, n_bonds):
    H = Ising.lattice(shape, periodic, J=0.5, h=2)
    assert H.energy(np.ones((1, H.n_sites))) == [-0.5 * n_bonds - 2 * H.n_sites]


def test_lattice_is_row_major():
    assert np.flatnonzero(Ising.lattice((3, 4)).J.toarray()[0]).tolist() == [1, 3, 4, 8]


def test_lattice_keeps_its_shape(tmp_path):
    ising = Ising.lattice((3, 4), (True, False))
    for model in (ising, TransverseIsing(ising, 1), Heisenberg.lattice((3, 4))):
        model.save(tmp_path / "model")
        assert model.shape == nade.load(tmp_path / "model").shape == (3, 4)


def test_a_networkx_graph_serves_as_couplings():
    networkx = pytest.importorskip("networkx")
    grid = networkx.grid_2d_graph(3, 4, periodic=True)
    np.testing.assert_array_equal(Ising(grid).J.toarray(), Ising.lattice((3, 4)).J.toarray())
    numbered = networkx.Graph([(2, 0, {"weight": -0.5}), (1, 2)])
    assert Heisenberg(numbered).J.toarray().tolist() == [[0, 0, -0.5], [0, 0, 1], [-0.5, 1, 0]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Ising(np.zeros((2, 3))), "square"),
        (lambda: Ising(np.zeros(4)), "square"),
        (lambda: Ising([[0, 1], [0, 0]]), "symmetric"),
        (lambda: Ising(sparse.csr_array(np.triu(np.ones((3, 3))))), "symmetric"),
        (lambda: Ising([[0, np.nan], [np.nan, 0]]), "finite"),
        (lambda: Ising(sparse.csr_array([[0, np.inf], [np.inf, 0]])), "finite"),
        (lambda: Ising(np.zeros((2, 2), complex)), "real"),
        (lambda: Ising(np.zeros((2, 2)), [1, 2, 3]), "h must"),
        (lambda: Ising.lattice((4, 0)), "shape"),
        (lambda: Ising.lattice(()), "shape"),
        (lambda: Ising.lattice((3, 3), (True,)), "each of 2 axes"),
        (lambda: Ising.lattice(3).energy([[0, 1, 1]]), r"-1 or \+1"),
        (lambda: Ising.lattice(3).energy([[1, 1]]), "shape"),
        (lambda: TransverseIsing(Ising.lattice(3), np.nan), "field must be finite"),
    ],
)
def test_bad_models_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("H", "flip", "n_permutations"),
    [
        (Ising.lattice((5, 5)), True, 200),
        (Ising.lattice((4, 4)), True, 384),  # it is a hypercube
        (Ising.lattice((5, 3), (True, False)), True, 20),
        (Ising.lattice((3, 3), periodic=False), True, 8),
        (Ising.lattice(7, h=0.3), False, 14),
        (Ising.lattice(6, h=[1, 0, 0, 1, 0, 0]), False, 4),
        (Ising(random_couplings(9, 0)), True, 1),
    ],
)
def test_symmetries_leave_the_energy_alone(H, flip, n_permutations):
    found, spins = symmetries_of(H), np.random.default_rng(0).choice((-1, 1), (50, H.n_sites))
    assert (found.flip, len(found.permutations)) == (flip, n_permutations)
    for order in found.permutations:
        np.testing.assert_allclose(H.energy(spins[:, order]), H.energy(spins), atol=1e-12)


def test_given_symmetries_generate_their_group_and_are_checked():
    H, shift = Ising.lattice(6), np.roll(np.arange(6), 1)
    assert len(symmetries_of(H, [shift]).permutations) == 6
    assert len(symmetries_of(H, None).permutations) == 1
    with pytest.raises(ValueError, match=r"symmetries\[1\] is not a symmetry"):
        symmetries_of(H, [shift, [1, 0, 2, 3, 4, 5]])
    for bad in ("all", [[0, 0, 1, 2, 3, 4]], [[1, 0]], shift):
        with pytest.raises(ValueError, match="list of permutations"):
            symmetries_of(H, bad)


@pytest.mark.parametrize("H", [Ising.lattice(7), Ising.lattice((2, 3), h=1), Ising.lattice(1)])
def test_symmetrised_distribution_draws_what_it_scores(H):
    q = Distribution(random_network(H.n_sites, 8), symmetries_of(H))
    bits = (all_spins(H.n_sites) < 0).astype(np.uint8)
    probabilities = np.exp(q.score(bits, SERIAL))
    assert probabilities.sum() == pytest.approx(1, abs=1e-12)
    draws = 1 - 2 * q.sample(50_000, np.random.default_rng(0), SERIAL).astype(int)
    assert chi_square_p(draws, probabilities) > 1e-4


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("H", "beta"),
    # The ring and infinite temperature have ties, on which a fixed order of sites can cycle.
    [(Ising(random_couplings(5, 1), h=0.3), 1.0), (Ising.lattice(5), 0.5), (Ising.lattice(4), 0)],
)
def test_sweeps_reach_the_boltzmann_distribution(H, beta, compiled):
    energy = H if compiled else EnergyFunction(H.n_sites, H.energy)
    bits = np.zeros((8000, H.n_sites), np.uint8)
    energy._sweep(bits, beta, 60, np.random.default_rng(0), SERIAL)
    assert chi_square_p(1 - 2 * bits.astype(int), boltzmann(H, beta)[0]) > 1e-4


def test_sweep_kernel_refuses_a_broken_graph():
    starts, neighbours, bits = np.array([0, 1, 2]), np.array([1, 7]), np.zeros((1, 2), np.uint8)
    with pytest.raises(ValueError, match="CSR"):
        sweeps.sweep(starts, neighbours, np.ones(2), np.zeros(2), bits, 1.0, 1, 0, 0)
