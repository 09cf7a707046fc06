"""Ground states of general Hamiltonians against dense diagonalisation."""

import pickle

import dense
import numpy as np
import pytest
from dense import ring_terms
from sklearn.exceptions import ConvergenceWarning

import nade
from nade.physics import Heisenberg, Ising, PauliSum, TransverseIsing, ground_state, metropolis
from nade.physics._models.operators import as_operator
from nade.physics._symmetry.sectors import Sector

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

QUICK = {"n_steps": 60, "batch_size": 64, "n_hidden": 32, "random_state": 0}
TWISTED = PauliSum(ring_terms(6, XX=1, YY=1, ZZ=1, XY=0.5, YX=-0.5))
MODELS = {
    "Marshall's signs": Heisenberg.lattice(8),
    "a ladder": Heisenberg.lattice((3, 2), False, J=50, delta=0.5),
    "a ferromagnet, whose sector must be found": Heisenberg.lattice(6, delta=-1.5),
    "frustration": Heisenberg(dense.j1_j2_ring(8, 0.4)),
    "a momentum": Heisenberg.lattice(5),
    "random signs": Heisenberg(dense.random_couplings(6, 0)),
    "complex elements": TWISTED,
    "a parity": PauliSum(ring_terms(6, XX=1, YY=0.6, ZZ=0.3, Z=0.4)),
    "three sites and a constant": PauliSum({**ring_terms(5, ZXZ=-1, X=-0.5), "IIIII": 3}),
    "one qubit": PauliSum({"X": 0.3, "Y": -1, "Z": 0.5}),
}


def energy_of(state, matrix):
    psi = state.amplitudes()
    return np.vdot(psi, matrix @ psi).real


@pytest.fixture(scope="module")
def twisted():
    """Stopped early, so that its local energies differ from row to row"""
    return ground_state(TWISTED, 0, n_steps=2, callback=lambda state: True, random_state=0)


@pytest.mark.parametrize("name", MODELS)
def test_elements_are_those_of_the_dense_matrix(name):
    model, matrix = MODELS[name], dense.hamiltonian(MODELS[name])
    for H in (model, dense.Foreign(matrix), dense.Foreign(matrix, (0, 1)))[
        : 1 + 2 * (len(matrix) < 99)
    ]:
        found = as_operator(H)._connections(rows := Sector(model.n_sites).rows())
        found = found.matrix(found.target_indices(rows))
        np.testing.assert_allclose(found.toarray(), matrix, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_ground_state_matches_diagonalisation(name):
    matrix, state = dense.hamiltonian(MODELS[name]), ground_state(MODELS[name], **QUICK)
    least = np.linalg.eigvalsh(matrix)[0]
    assert energy_of(state, matrix) == pytest.approx(least, rel=1e-3)
    assert state.energy(1000, 0).value == pytest.approx(least, rel=2e-3)


@pytest.mark.parametrize("magnetization", [-4, 2, 6])
def test_every_draw_has_the_magnetization_asked_for(magnetization):
    H = Heisenberg.lattice(6, False)
    state, matrix = ground_state(H, magnetization, **QUICK), dense.hamiltonian(H)
    spins = dense.all_spins(6)
    inside = spins.sum(axis=1) == magnetization
    least = np.linalg.eigvalsh(matrix[inside][:, inside])[0]
    assert energy_of(state, matrix) == pytest.approx(least, rel=1e-4)
    assert (state.sample(2000, 0).sum(axis=1) == magnetization).all()
    assert (state.score_samples(spins[~inside]) == -np.inf).all()
    assert state.pauli({0: "X"}, 100, 0).value == 0


def test_a_complex_state_draws_and_scores_its_amplitudes(twisted):
    probabilities = np.abs(twisted.amplitudes()) ** 2
    scores = twisted.score_samples(dense.all_spins(6))
    np.testing.assert_allclose(np.exp(scores), probabilities, atol=1e-7)
    assert dense.chi_square_p(twisted.sample(20_000, 0), probabilities) > 1e-4


def test_estimates_of_a_complex_state_in_a_sector(twisted):
    psi, other = twisted.amplitudes(), PauliSum(ring_terms(6, XIY=1, X=0.7, ZZ=0.2))
    xy = np.vdot(psi, dense.operator("XYIIII") @ psi).real
    for estimate, exact in [
        (twisted.energy(20_000, 0), energy_of(twisted, dense.hamiltonian(TWISTED))),
        (twisted.energy(20_000, 0, H=other), energy_of(twisted, dense.hamiltonian(other))),
        (twisted.pauli("XYIIII", 20_000, 0), xy),
        (twisted.renyi2([0, 1], 20_000, 0), dense.renyi2(psi, [0, 1])),
    ]:
        assert abs(estimate.value - exact) < 4 * estimate.error < 0.2


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (Heisenberg.lattice(4), PauliSum(ring_terms(4, XX=1, YY=1, ZZ=1, X=0.5, YZ=0.3))),
        (Heisenberg(dense.j1_j2_ring(4, 0.8)), Heisenberg(dense.random_couplings(4, 0))),
        (TransverseIsing(Ising.lattice(4), 0.002), TransverseIsing(Ising.lattice(4), 1)),
    ],
    ids=["a sector", "nodes", "a quench"],
)
def test_variance_counts_the_rows_that_the_state_never_draws(own, other):
    state, matrix = ground_state(own, **{**QUICK, "n_steps": 40}), dense.hamiltonian(other)
    exact = energy_of(state, matrix @ matrix) - energy_of(state, matrix) ** 2
    found = state.energy_variance(4000, 0, H=other)
    assert found.value == pytest.approx(exact, rel=2e-3, abs=4 * found.error)
    assert found.error < 0.05 * exact


def test_a_complex_state_saves_and_goes_on(twisted, tmp_path):
    twisted.save(tmp_path / "state")
    for copy in (nade.load(tmp_path / "state"), pickle.loads(pickle.dumps(twisted))):
        assert copy.energy(100, 0) == twisted.energy(100, 0)
    matrix, state = dense.hamiltonian(TWISTED), ground_state(TWISTED, 0, init=copy, **QUICK)
    assert energy_of(state, matrix) < energy_of(twisted, matrix) - 0.01


def test_chains_need_sweeps_to_leave_the_sector_of_their_proposals():
    state, H = ground_state(Heisenberg.lattice(4), n_steps=0, random_state=0), Ising.lattice(4)
    with pytest.raises(ValueError, match="confined"):
        metropolis(state, H, 0.3, n_sweeps=0)
    found = metropolis(state, H, 0.3, n_steps=100, n_warmup=20, random_state=0).energy()
    exact = dense.boltzmann(H, 0.3)[0] @ H.energy(dense.all_spins(4))
    assert abs(found.value - exact) < 4 * found.error


def test_an_excited_share_warns_even_if_it_costs_little_energy():
    H = TransverseIsing(Ising.lattice(6, h=4e-4), 0.2)
    opposite = ground_state(TransverseIsing(Ising.lattice(6, h=-1e-5), 0.2), **QUICK)
    with pytest.warns(ConvergenceWarning, match="excited states") as caught:
        state = ground_state(H, init=opposite, n_steps=0)
    excited = 1 - state.fidelity(np.linalg.eigh(dense.hamiltonian(H))[1][:, 0])
    assert f"{excited:.0%} of its weight" in str(caught[0].message)


def test_a_foreign_operator_is_solved_and_must_be_given_back(tmp_path):
    matrix = dense.hamiltonian(Heisenberg.lattice(6))
    state = ground_state(dense.Foreign(matrix), 0, **QUICK)
    assert energy_of(state, matrix) == pytest.approx(np.linalg.eigvalsh(matrix)[0], rel=1e-5)
    assert len(state._distribution.symmetries) == 24
    state.save(tmp_path / "state")
    loaded = nade.load(tmp_path / "state")
    with pytest.raises(ValueError, match="H="):
        loaded.energy()
    again = loaded.energy(100, 0, H=dense.Foreign(matrix))
    assert again == state.energy(100, 0, H=dense.Foreign(matrix))
    assert again.value == state.energy(100, 0).value


def test_a_frustrated_magnet_keeps_its_rotations():
    sites, J = np.arange(9).reshape(3, 3), np.zeros((9, 9))
    for step in ((0, 1), (1, 0), (1, 1)):
        J[sites, np.roll(sites, step, (0, 1))] = -1
    H = TransverseIsing(Ising(J + J.T), 0.5)
    assert ground_state(H, **QUICK).fidelity(np.linalg.eigh(dense.hamiltonian(H))[1][:, 0]) > 0.99


def test_a_field_that_differs_by_site_breaks_the_symmetries():
    H = TransverseIsing(Ising.lattice(5), np.arange(1.0, 6))
    assert len(ground_state(H, n_steps=0)._distribution.symmetries.permutations) == 1


@pytest.mark.parametrize("H", [Heisenberg.lattice(6), TWISTED])
@pytest.mark.parametrize("curvature", [None, "kronecker", "cg"])
@pytest.mark.slow
def test_every_solver_learns(H, curvature):
    natural = {"radius": 0.03, "damping": 0.01, "curvature": curvature}
    solver = nade.NaturalGradient(**natural) if curvature else "adam"
    state, matrix = ground_state(H, 0, solver=solver, **QUICK), dense.hamiltonian(H)
    assert energy_of(state, matrix) == pytest.approx(np.linalg.eigvalsh(matrix)[0], rel=1e-3)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: PauliSum({"XY": 1j}), "not Hermitian.*'XY'"),
        (lambda: PauliSum({"XY": 1, "X": 1}), "one letter for each site"),
        (lambda: PauliSum({"XQZ": 1}), "letter 'Q'"),
        (lambda: PauliSum({"XY": np.nan}), "finite"),
        (lambda: Heisenberg([[0, 1], [0, 0]]), "symmetric"),
        (lambda: ground_state(dense.Foreign(np.triu(np.ones((4, 4))))), "not Hermitian"),
        (lambda: ground_state(dense.Foreign(np.eye(4), (-2, 0, 2))), "spins 1/2"),
        (lambda: ground_state(TransverseIsing(Ising.lattice(4), 1), 0), "does not conserve"),
        (lambda: ground_state(PauliSum({"XX": 1, "YY": 0.9}), 0), "does not conserve"),
        (lambda: ground_state(Heisenberg.lattice(4), 1), "even integer from -4 to 4"),
        (lambda: ground_state(TWISTED, 0, [range(5, -1, -1)]), "not a symmetry"),
    ],
)
def test_bad_problems_are_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()
