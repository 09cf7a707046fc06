"""Ground states, reconstruction and quantum observables against dense linear algebra."""

import itertools
from dataclasses import astuple, replace

import dense
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import nade
from nade import NaturalGradient
from nade.physics import Heisenberg, Ising, TransverseIsing, ground_state, reconstruct
from nade.physics._ground import exact as lanczos
from nade.physics._tomography.measurements import Measurements
from nade.physics._tomography.shots import Shots

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
]

QUICK = {"n_steps": 90, "batch_size": 64, "n_hidden": 16, "random_state": 0}
GLASS = Ising(dense.random_couplings(5, 0), h=np.linspace(-0.2, 0.6, 5))
PSI = dense.random_state(3, 0)
BASES = ["".join(letters) for letters in itertools.product("XYZ", repeat=3)]


@pytest.fixture(scope="module")
def reconstructed():
    return reconstruct(*dense.measure(PSI, BASES, 300, 0), n_steps=200, n_hidden=16, random_state=0)


@pytest.fixture(scope="module")
def complex_state(reconstructed):
    """Its errors are those of its own draws alone."""
    return replace(reconstructed, _bootstrap=None)


@pytest.mark.parametrize(
    "model",
    [
        TransverseIsing(Ising.lattice(6), 1.0),
        TransverseIsing(Ising.lattice((2, 3), periodic=False, J=-100), 300.0),
        TransverseIsing(GLASS, 0.7),
        TransverseIsing(Ising.lattice(5), -1.0),
        TransverseIsing(GLASS, [1, -0.5, 0.8, -1, 0.3]),
        TransverseIsing(GLASS, 0),
    ],
)
def test_ground_state_matches_diagonalisation(model):
    matrix, state = dense.hamiltonian(model), ground_state(model, **QUICK)
    (energy, *_), vectors = np.linalg.eigh(matrix)
    psi = state.amplitudes()
    assert psi @ matrix @ psi == pytest.approx(energy, rel=1e-3)
    assert state.fidelity(vectors[:, 0]) > 0.995
    assert state.energy(2000, 0).value == pytest.approx(energy, rel=3e-3)


def test_field_scan_starts_from_the_last_state():
    last = ground_state(TransverseIsing(GLASS, 0.7), **QUICK)
    model = TransverseIsing(GLASS, 0.75)
    state = ground_state(model, init=last, n_steps=20, random_state=0)
    assert state.fidelity(np.linalg.eigh(dense.hamiltonian(model))[1][:, 0]) > 0.999


@pytest.mark.parametrize("most_sites", [0, 20], ids=["as if large", "small"])
def test_unconverged_and_collapsed_ground_states_warn(most_sites, monkeypatch):
    monkeypatch.setattr(lanczos, "MOST_SITES", most_sites)
    with pytest.warns(ConvergenceWarning, match="not converged"):
        ground_state(TransverseIsing(Ising.lattice(8), 1.0), n_steps=2, random_state=0)
    classical = ground_state(TransverseIsing(Ising.lattice(6, h=1), 0), **{**QUICK, "n_steps": 40})
    with pytest.warns(ConvergenceWarning, match="excited" if most_sites else "collapsed"):
        ground_state(TransverseIsing(Ising.lattice(6, h=1), 2.0), init=classical, n_steps=0)


def test_errors_cover_the_values_of_a_complex_state(complex_state):
    state, psi = complex_state, complex_state.amplitudes()
    model = TransverseIsing(Ising(dense.random_couplings(3, 0), h=0.4), [1, -0.6, 0.3])
    copy = dense.hamiltonian(model) @ psi
    energy = np.vdot(psi, copy).real
    variance = np.vdot(copy, copy).real - energy**2
    dense.assert_covers(lambda seed: state.energy(400, seed, H=model), energy)
    dense.assert_covers(lambda seed: state.energy_variance(400, seed, H=model), variance)
    dense.assert_covers(lambda seed: state.renyi2([2, 0], 400, seed), dense.renyi2(psi, [2, 0]))
    xzy, ziz = (np.vdot(psi, dense.operator(word) @ psi).real for word in ("XZY", "ZIZ"))
    dense.assert_covers(lambda seed: state.pauli("XZY", 400, seed), xzy)
    izz = np.vdot(psi, dense.operator("IZZ") @ psi).real
    dense.assert_covers(lambda k: state.expect(lambda s: s[:, :2] * s[:, 2:], 400, k), [ziz, izz])


def test_errors_cover_the_noise_of_the_shots(reconstructed, complex_state):
    words = ["".join(letters) for letters in itertools.product("IXYZ", repeat=3)][1::3]
    truths = np.array([np.vdot(PSI, dense.operator(word) @ PSI).real for word in words])

    def spread(state):
        values, errors = np.transpose([astuple(state.pauli(word, 10_000, 0)) for word in words])
        return np.sqrt(np.mean(((values - truths) / errors) ** 2))

    # One experiment has only 14 degrees of freedom, so this is 1 give or take 0.25.
    assert 0.5 < spread(reconstructed) < 1.75 < spread(complex_state)


def test_error_of_one_qubit_is_binomial_and_survives_a_file(tmp_path):
    reconstruct({"0": 300, "1": 100}, n_steps=120, n_hidden=4, random_state=0).save(
        tmp_path / "state"
    )
    estimate = nade.load(tmp_path / "state").pauli("Z", 10**5, 0)
    assert estimate.value == pytest.approx(0.5, abs=0.02)
    assert estimate.error == pytest.approx(np.sqrt(0.75 / 400), rel=0.4)


def test_every_pauli_string(complex_state):
    psi = complex_state.amplitudes()
    for letters in itertools.product("IXYZ", repeat=3):
        estimate = complex_state.pauli("".join(letters), 3000, 0)
        exact = np.vdot(psi, dense.operator(letters) @ psi).real
        assert abs(estimate.value - exact) <= 4.5 * estimate.error + 1e-6
    assert complex_state.pauli({2: "Y", 0: "X"}, 100, 0) == complex_state.pauli("XIY", 100, 0)


def test_whole_or_empty_region_has_no_entropy(complex_state):
    for sites in ([], range(3)):
        assert complex_state.renyi2(sites, 100, 0).value == pytest.approx(0, abs=1e-12)


def test_entropy_warns_when_the_purity_is_lost_in_noise(complex_state):
    with pytest.warns(ConvergenceWarning, match="purity"):
        for seed in range(20):
            complex_state.renyi2([0], 3, seed)


def test_complex_reconstruction(complex_state):
    assert complex_state.fidelity(PSI) > 0.995
    assert complex_state.fidelity(5j * PSI) == pytest.approx(complex_state.fidelity(PSI))
    assert complex_state.fidelity(PSI.conj()) < 0.9


def test_positive_reconstruction_from_bits_and_from_spins():
    psi = np.abs(dense.random_state(4, 1)) * np.linspace(2, 0.2, 16)
    psi /= np.linalg.norm(psi)
    spins, _ = dense.measure(psi, ["ZZZZ"], 5000, 0)
    states = [reconstruct(shots, **QUICK) for shots in (spins, (1 - spins) / 2, spins < 0)]
    assert states[0].fidelity(psi) > 0.997
    assert states[0].fidelity(psi[::-1]) < 0.8
    for state in states[1:]:
        np.testing.assert_array_equal(state.amplitudes(), states[0].amplitudes())
    assert dense.chi_square_p(states[0].sample(20_000, 0), states[0].amplitudes() ** 2) > 1e-4


def test_reconstruction_from_batches_of_shots():
    shots = dense.measure(PSI, BASES, 300, 0)
    state = reconstruct(*shots, n_steps=250, batch_size=100, n_hidden=16, random_state=0)
    assert state.fidelity(PSI) > 0.99


@pytest.mark.parametrize(
    ("shots", "bases"),
    [
        (["011", "100", "011", "011"], ["ZZZ", "ZZZ", "ZZZ", "XZY"]),
        ([{"011": 2, "1 00": 1, "111": 0}, {"011": 1}], ["ZZZ", "XZY"]),
        ({"XZY": {(0, 1, 1): 1}, "ZZZ": {(1, 0, 0): 1, (0, 1, 1): 2.0}}, None),
    ],
)
def test_counts_and_strings_are_shots(shots, bases):
    found = Shots.of(shots, bases)
    assert found.codes.tolist() == [[0, 1, 1], [1, 0, 0], [2, 1, 5]]
    assert found.counts.tolist() == [2, 1, 1]


def test_counts_start_at_site_0_and_are_never_expanded():
    state = reconstruct({"100": 3 * 10**11, "110": 10**11}, n_steps=150, random_state=0)
    np.testing.assert_allclose(state.amplitudes()[[4, 6]] ** 2, [0.75, 0.25], atol=0.005)


def test_shots_go_on_from_a_ground_state_unless_it_is_confined():
    free = ground_state(TransverseIsing(Ising.lattice(3), 1), n_steps=60, random_state=0)
    state = reconstruct({"100": 300, "110": 100}, init=free, n_steps=200, random_state=0)
    np.testing.assert_allclose(state.amplitudes()[[4, 6]] ** 2, [0.75, 0.25], atol=0.03)
    with pytest.raises(ValueError, match="confined to a sector"):
        reconstruct({"11": 5}, init=ground_state(Heisenberg.lattice(2), n_steps=0))


def test_forms_of_bases_agree():
    shots = [[0, 1], [1, 1], [0, 0]]
    forms = ("XY", ["X", "Y"], ["XY"] * 3, [["X", "Y"]] * 3, np.array([b"XY"] * 3))
    first, *others = (
        Measurements(Shots.of(shots, bases)).all.rotation.toarray() for bases in forms
    )
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_reconstruction_that_explains_nothing_warns(complex_state):
    shots, bases = dense.measure(PSI.conj(), BASES, 50, 0)
    with pytest.warns(ConvergenceWarning, match="coin tosses"):
        reconstruct(shots, bases, init=complex_state, n_steps=0)


@pytest.mark.parametrize(
    ("shots", "bases", "message"),
    [
        ([[0, 1]], ["XQ"], "Unknown basis letter 'Q'"),
        ([[0, 1]], ["XYZ"], "2 letters"),
        ([[0, 1]] * 3, ["XY", "ZZ"], "3 shots"),
        ([[0, 1]] * 2, ["XY", "Z"], "2 letters"),
        ([[0, 1], [-1, 1]], None, "all 0/1 or all"),
        ([[0, np.nan]], None, "all 0/1 or all"),
        ([[1, 1]], None, "all 1s"),
        ([0, 1], None, "shape"),
        ({"01": 0.4, "10": 0.6}, None, "whole numbers"),
        ({"01": -1, "10": 6}, None, "whole numbers"),
        ({}, None, "whole numbers"),
        ({0: 5, 3: 5}, None, "must be bit strings"),
        ({"01": 1, "100": 6}, None, "one length; got '100'"),
        (["0x3"], None, "of 0 and 1"),
        ([{"01": 1}], ["XX", "ZZ"], "each of 1 dicts"),
        (np.zeros((5, 70)), "X" * 70, "too many sites"),
    ],
)
def test_bad_shots_are_refused(shots, bases, message):
    with pytest.raises(ValueError, match=message):
        reconstruct(shots, bases)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda state: state.energy(), "H="),
        (lambda state: state.energy(H=TransverseIsing(GLASS, 1)), "3 sites"),
        (lambda state: state.pauli("XQZ"), "letter 'Q'"),
        (lambda state: state.pauli("XX"), "3 letters"),
        (lambda state: state.renyi2([0, 0]), "distinct"),
        (lambda state: state.renyi2([3]), "from 0 to 2"),
        (lambda state: state.fidelity(np.ones(4)), "shape"),
        (lambda state: state.fidelity(np.zeros(8)), "zero"),
    ],
)
def test_bad_questions_are_refused(complex_state, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(complex_state)


def test_too_many_sites_to_enumerate():
    with pytest.raises(ValueError, match="40 sites are too many"):
        reconstruct(np.zeros((3, 40)), n_steps=0).amplitudes()


def test_a_flip_correlation_is_covered_where_rare_rows_carry_it():
    state = ground_state(TransverseIsing(Ising.lattice(8), 0.3), **QUICK)
    psi = state.amplitudes()
    exact = np.vdot(psi, psi[np.arange(256) ^ 0b10010000]).real
    for seed in range(6):
        estimate = state.pauli({0: "X", 3: "X"}, 10_000, seed)
        assert abs(estimate.value - exact) < 3.5 * estimate.error


@pytest.mark.parametrize(("field", "h"), [(0.2, 0), (0.4, 0), (0.2, 1)])
def test_an_ordered_ring_keeps_its_rare_flips(field, h):
    model = TransverseIsing(Ising.lattice(6, h=h), field)
    matrix, psi = dense.hamiltonian(model), ground_state(model, random_state=0).amplitudes()
    assert psi @ matrix @ psi == pytest.approx(np.linalg.eigvalsh(matrix)[0], rel=1e-4)


def test_a_large_ground_state_in_the_wrong_valley_warns(monkeypatch):
    down = ground_state(
        TransverseIsing(Ising.lattice((3, 3), h=-0.3), 0.3), **{**QUICK, "n_steps": 40}
    )
    monkeypatch.setattr(lanczos, "MOST_SITES", 0)
    H = TransverseIsing(Ising.lattice((3, 3), h=0.05), 0.3)
    with pytest.warns(ConvergenceWarning, match="wrong valley"):
        ground_state(H, init=down, n_steps=0, random_state=0)


def test_reconstruction_refuses_the_curvature_for_drawn_rows():
    with pytest.raises(ValueError, match="curvature='sample'"):
        reconstruct([[0, 1]], solver=NaturalGradient(curvature="sample"))
