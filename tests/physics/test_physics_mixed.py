"""Mixed reconstructions, and what the bases leave open, against dense linear algebra."""

from dataclasses import replace

import dense
import numpy as np
import pytest
from robustness_tomography import ghz, measure, pair_bases, random_state, words
from scipy.linalg import sqrtm
from sklearn.exceptions import ConvergenceWarning

import nade
from nade.physics import Ising, PauliSum, TransverseIsing, ground_state, metropolis, reconstruct
from nade.physics._tomography import bootstrap
from nade.physics._tomography.measurements import Measurements, likelihood
from nade.physics._tomography.shots import Shots

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
]

RHO = 0.8 * random_state(2, 2, np.random.default_rng(0)) + 0.2 * np.eye(4) / 4
QUICK = {"n_steps": 150, "n_hidden": 16, "random_state": 0}


def shots_of(rho, bases, each):
    return measure(rho, bases, each, np.random.default_rng(1))


def mean_of(word, rho):
    return np.trace(dense.operator(word) @ rho).real


@pytest.fixture(autouse=True)
def short_replicas(monkeypatch):
    monkeypatch.setattr(bootstrap, "N_STEPS", 25)
    monkeypatch.setattr(bootstrap, "GROWTH_STEPS", 60)


@pytest.fixture(scope="module")
def mixed():
    return reconstruct(shots_of(RHO, words("XYZ", 2), 3000), **QUICK)


def test_a_mixed_state_is_learnt_and_survives_a_file(mixed, tmp_path):
    mixed.save(tmp_path / "state")
    state = nade.load(tmp_path / "state")
    rho = state.density_matrix()
    np.testing.assert_allclose(rho, RHO, atol=0.025)
    assert np.trace(rho) == pytest.approx(1)
    assert state.purity() == pytest.approx(np.trace(rho @ rho).real)
    root, psi = sqrtm(RHO), dense.random_state(2, 0)
    expected = np.trace(sqrtm(root @ rho @ root)).real ** 2  # a root of a rounded 0 costs digits
    assert state.fidelity(3 * RHO) == pytest.approx(expected, abs=5e-5)
    assert state.fidelity(psi) == pytest.approx(np.vdot(psi, rho @ psi).real)
    with pytest.warns(ConvergenceWarning, match="mixed"):
        assert state.fidelity(state.amplitudes()) == pytest.approx(np.linalg.eigvalsh(rho)[-1])
    for word in words("IXYZ", 2)[1::3]:
        found = state.pauli(word, 20_000, 0)
        assert abs(found.value - mean_of(word, RHO)) < 4 * found.error < 0.15


def test_estimators_of_a_mixed_state_follow_its_density_matrix(mixed):
    state, spins = replace(mixed, _bootstrap=None), dense.all_spins(2)
    rho, model = state.density_matrix(), PauliSum({"XY": 0.7, "ZI": -1.0, "IX": 0.4})
    assert state._rho.n_ancillas and state._rho.noise > 0.005
    H, reduced = dense.hamiltonian(model), np.einsum("ikjk->ij", rho.reshape(2, 2, 2, 2))
    energy = np.trace(H @ rho).real
    for found, exact in [
        (state.energy(10**5, 0, H=model), energy),
        (state.energy_variance(10**5, 0, H=model), np.trace(H @ H @ rho).real - energy**2),
        (state.pauli("YX", 10**5, 0), mean_of("YX", rho)),
        (state.renyi2([0], 10**5, 0), -np.log(np.trace(reduced @ reduced).real)),
        (state.renyi2([0, 1], 10**5, 0), -np.log(state.purity())),
    ]:
        assert abs(found.value - exact) < 4 * found.error < 0.04
    np.testing.assert_allclose(np.exp(state.score_samples(spins)), np.diag(rho).real, 1e-5)
    assert dense.chi_square_p(state.sample(10**5, 0), np.diag(rho).real) > 1e-4


def test_a_mixed_state_is_a_start_and_a_proposal(mixed):
    again = reconstruct(
        shots_of(RHO, words("XYZ", 2), 3000), init=mixed, n_steps=30, random_state=0
    )
    assert again.fidelity(RHO) > 0.99
    ring = Ising.lattice(2)
    assert metropolis(mixed, ring, 0.1, n_steps=200, random_state=0).samples.shape[2] == 2
    ground = ground_state(TransverseIsing(ring, 1.0), init=mixed, n_steps=60, random_state=0)
    assert ground.purity() == 1 and ground.density_matrix().shape == (4, 4)


@pytest.mark.parametrize(
    ("rho", "bases", "open_word", "fixed_word"),
    [
        (ghz(3, 1j), pair_bases(3), "XXX", "ZZI"),  # the phase between the branches
        (np.array([[1, -0.8j], [0.8j, 0.64]]) / 1.64, ["X", "Z"], "Y", "Z"),  # the sign of Y
    ],
)
def test_errors_cover_what_the_bases_leave_open(rho, bases, open_word, fixed_word):
    state = reconstruct(shots_of(rho, bases, 1000), **QUICK)
    assert state.pauli(open_word, 2000, 0).error > 0.25
    found = state.pauli(fixed_word, 20_000, 0)
    assert abs(found.value - mean_of(fixed_word, rho)) < 4 * found.error < 0.25


def test_shots_that_no_state_gives_warn():
    shots = {basis: {"0": 950, "1": 50} for basis in "XYZ"}
    with pytest.warns(ConvergenceWarning, match="contradicts its shots"):
        reconstruct(shots, n_steps=60, random_state=0)


def test_a_pauli_string_that_its_shots_contradict_warns_and_covers_them(mixed):
    other = Shots.of({"XX": {"00": 500, "11": 500}}, None)
    state = replace(mixed, _bootstrap=replace(mixed._bootstrap, shots=other))
    vars(state)["_replicas"] = []
    with pytest.warns(ConvergenceWarning, match="1000 that measured this operator give 1"):
        found = state.pauli("XX", 2000, 0)
    assert found.error > 1 - found.value > 0.3


@pytest.mark.parametrize(("rank", "noise"), [(1, 0.0), (2, 0.3)])
def test_likelihood_and_its_derivatives(rank, noise):
    components = np.stack([dense.random_state(3, k) / rank**0.5 for k in range(rank)], axis=1)
    shots, bases = dense.measure(components[:, 0] * rank**0.5, words("XYZ", 3), 3, 0)
    terms = Measurements(Shots.of(shots, bases)).all
    psi = components[dense.index_of(1 - 2 * terms.rows.astype(int))]
    point = np.array([2 * np.log(np.abs(psi)), np.angle(psi)])

    def at(point, dephasing):
        return likelihood(terms, point[0], np.exp(1j * point[1]), dephasing, noise)

    outcomes = zip(bases, dense.index_of(shots), strict=True)
    p = np.array([dense.outcome_probabilities(components, b)[i].sum() for b, i in outcomes])
    p = (1 - noise) * p + noise / 8
    assert at(point, 0).value == pytest.approx(np.log(p).mean())
    assert at(point, 0).noisy == pytest.approx(np.mean(noise / 8 / p), abs=1e-12)
    found, step = at(point, 0.2), 1e-6 * np.random.default_rng(0).normal(size=point.shape)
    change = (at(point + step, 0.2).value - at(point - step, 0.2).value) / 2
    assert change == pytest.approx(np.sum([found.by_log_p, found.by_phase] * step), rel=1e-6)
    assert found.mass.sum() == pytest.approx(1)


def test_bad_density_matrices_are_refused(mixed):
    for matrix in (np.diag([1, 1, 1, -0.1]), np.triu(np.ones((4, 4)))):
        with pytest.raises(ValueError, match="Hermitian"):
            mixed.fidelity(matrix)
    with pytest.raises(ValueError, match="13 sites are too many"):
        reconstruct(np.zeros((3, 13)), n_steps=0).density_matrix()
