"""Ground states of Hamiltonians with several energy scales, close levels or awkward signs."""

import warnings

import dense
import numpy as np
import physics_families as families
import pytest
from dense import ring_terms
from sklearn.exceptions import ConvergenceWarning

import nade
from nade._utils.threads import SERIAL
from nade.physics import Heisenberg, Ising, PauliSum, TransverseIsing, ground_state, reconstruct
from nade.physics._ground import exact, schedule
from nade.physics._ground.checks import assess
from nade.physics._ground.problem import Problem
from nade.physics._ground.search import Rival, Trial
from nade.physics._models.frames import conjugated
from nade.physics._symmetry.sectors import Sector

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
]

QUICK = {"n_steps": 80, "batch_size": 64, "random_state": 0}
ORDERED = {"n_steps": 120, "batch_size": 256, "n_hidden": 32, "random_state": 0}


@pytest.fixture
def as_large(monkeypatch):
    """Without Lanczos iteration, a small system takes the path of a large one."""
    monkeypatch.setattr(exact, "MOST_SITES", 0)


def lowest(H):
    levels, vectors = np.linalg.eigh(H.to_sparse().toarray())
    return levels[0], vectors[:, 0]


def test_a_blockade_does_not_stall_the_steps(as_large):
    H = families.rydberg(7, 100, 1.2)
    assert ground_state(H, **QUICK).fidelity(lowest(H)[1]) > 0.999


def test_a_constant_and_the_size_of_a_decoupled_term_change_nothing():
    ring = {word + "I": c for word, c in ring_terms(4, ZZ=-1, X=-0.7).items()}
    plain, shifted = (
        ground_state(PauliSum(ring | more), **{**QUICK, "n_steps": 40})
        for more in ({"IIIIX": -1}, {"IIIIX": -1e4, "IIIII": 1e7})
    )
    np.testing.assert_array_equal(plain.amplitudes(), shifted.amplitudes())
    assert shifted.losses[-1] == pytest.approx(plain.losses[-1] + 1e7 - 9999, abs=10)


@pytest.mark.parametrize(
    "H",
    [
        TransverseIsing(Ising.lattice(7, h=[1e-3, 0, 0, 0, 0, 0, 0]), 0.25),
        families.random_strings(np.random.default_rng(11)),
    ],
    ids=["close levels", "random signs"],
)
def test_a_small_system_is_led_out_of_a_local_minimum(H):
    assert ground_state(H, **QUICK).fidelity(lowest(H)[1]) > 0.998


def pinned(pin, field):
    return TransverseIsing(Ising.lattice(10, h=pin * (np.arange(10) == 0)), field)


def test_a_pin_under_the_noise_chooses_the_valley_and_the_other_one_warns(as_large):
    up, down = (ground_state(pinned(pin, 0.2), random_state=0) for pin in (1e-4, -1e-4))
    assert up.pauli({5: "Z"}, 2000, 0).value > 0.98 > -0.98 > down.pauli({5: "Z"}, 2000, 0).value
    with pytest.warns(ConvergenceWarning, match="wrong valley"):
        ground_state(pinned(1e-4, 0.2), init=down, n_steps=0, random_state=0)


def test_a_state_that_lacks_what_tunnels_to_the_other_valley_warns_and_allows_for_it(as_large):
    one_sided, H = ground_state(pinned(0.05, 0.5), **ORDERED), pinned(1e-4, 0.5)
    with pytest.warns(ConvergenceWarning, match="tunnelling"):
        found = ground_state(H, init=one_sided, n_steps=0, random_state=0).pauli({5: "Z"}, 2000, 0)
    assert found.value - 3 * found.error < families.mean_of({5: "Z"}, lowest(H)[1]) < 0.6


@pytest.mark.parametrize("h", [1e-3 * (np.arange(9) == 2), -2e-4], ids=["pin", "weak field"])
def test_tunnelling_that_rivals_a_field_gives_the_reversal_its_weight(h, as_large, tmp_path):
    H, spins = TransverseIsing(Ising.lattice(9, h=h), 0.6), dense.all_spins(9)
    ground_state(H, random_state=0).save(tmp_path / "state")
    state, psi = nade.load(tmp_path / "state"), lowest(H)[1]
    truth, p = psi**2 @ spins.mean(axis=1), np.exp(state.score_samples(spins))
    assert 0.3 < abs(truth) < 0.8 and state.fidelity(psi) > 0.995
    assert p.sum() == pytest.approx(1, abs=1e-5)
    assert state.sample(20000, 0).mean() == pytest.approx(p @ spins.mean(axis=1), abs=0.03)
    found = state.expect(lambda s: s.mean(axis=1), 20000, 0)
    assert abs(found.value - truth) < 3 * found.error < 0.3
    kept = ground_state(H, init=state, n_steps=0, random_state=0)
    np.testing.assert_allclose(kept.amplitudes(), state.amplitudes(), atol=1e-6)


def test_a_scan_follows_a_field_through_zero_and_out_of_the_ordered_phase(as_large):
    state = None
    for h, field in (0.02, 0.5), (-0.02, 0.5), (-0.02, 1.24):
        H = TransverseIsing(Ising.lattice(8, h=h), field)
        state = ground_state(H, init=state, **{**QUICK, "n_steps": 100})
        assert state.fidelity(lowest(H)[1]) > 0.995
        with warnings.catch_warnings(action="ignore"):
            start = reconstruct(state.sample(200, 0), init=state, n_steps=0, random_state=0)
        assert start.sample(2000, 0).mean() * np.sign(h) > -0.2


def test_a_string_whose_local_values_all_vanish_still_has_the_error_of_training(as_large):
    """Between two singlets, XX leads only to rows that the state does not hold."""
    J = np.kron(np.eye(3), [[0, 1], [1, 0]]).astype(float)
    singlets = ground_state(Heisenberg(J), symmetries=None, **QUICK)
    J[1, 2] = J[2, 1] = 0.04
    H = Heisenberg(J)
    state = ground_state(H, symmetries=None, init=singlets, n_steps=0, random_state=0)
    found = state.pauli({1: "X", 2: "X"}, 20000, 0)
    truth = families.mean_of({1: "X", 2: "X"}, lowest(H)[1])
    assert 0.004 < abs(found.value - truth) < 3 * found.error


def test_rows_that_a_learnt_phase_has_given_up_are_won_back(as_large):
    """In this ring a light orbit starts with the wrong sign, and shrinks until it is not drawn."""
    H = families.j1_j2_ring(np.random.default_rng(1))
    assert ground_state(H, random_state=1).fidelity(lowest(H)[1]) > 0.99995


def test_the_slowest_mode_of_a_conserved_density_is_its_longest_wave(as_large):
    """Its structure factor is the smallest of all, and the staggered one's the largest."""
    H = Heisenberg.lattice(10, periodic=False, delta=0)
    modes = ground_state(H, 0, **QUICK)._accuracy.reference.modes.weights
    wave = np.cos(np.pi * (np.arange(10) + 0.5) / 10)
    assert max(abs(np.corrcoef(wave, mode)[0, 1]) for mode in modes.T) > 0.95


def test_a_magnetisation_that_could_have_caught_up_warns(as_large):
    """The winner gained 0.02 after the race, so a loser that was 0.005 behind may lie lower."""
    hops = [(1.0, {i: P, i + 1: P}) for i in range(4) for P in "XY"]
    H = families.strings(5, [*hops, (0.3, {0: "Z"})])
    state, least = ground_state(H, **QUICK), lowest(H)[0]
    assert state.sector == {"magnetization": -1}

    def warning(behind):
        rival = Rival("there", Sector(5, 2), Trial(least + 0.02 + behind, least - 1), least + 0.02)
        problem, rng = Problem(H, None, "auto"), np.random.default_rng(0)
        return assess(state._psi, problem, [rival], 0.0, rng, SERIAL).warning

    assert "wrong sector" in warning(0.005) and warning(0.02) is None


def test_no_character_is_dropped_before_it_has_had_its_chance(as_large):
    """Near J2 = 1/2 the momenta 0 and pi are close, and the first steps favour either."""
    H, shift = families.j1_j2(8, 0.42), (*range(1, 8), 0)
    state = ground_state(H, callback=lambda state: True, **QUICK)
    assert state.sector["permutations"][shift] == 1 and state.fidelity(lowest(H)[1]) > 0.9


def test_gates_change_an_operator_by_their_signs():
    H, gates = families.random_strings(np.random.default_rng(1)), np.array([[0, 1], [1, 3], [0, 2]])
    down = dense.all_spins(H.n_sites) < 0
    signs = (-1.0) ** (down[:, gates[:, 0]] & down[:, gates[:, 1]]).sum(axis=1)
    expected = signs[:, None] * dense.hamiltonian(H) * signs
    np.testing.assert_allclose(conjugated(H._terms, gates).to_sparse().toarray(), expected)


def test_cluster_states_have_known_signs(as_large, tmp_path):
    rotated = families.strings(30, [(-1.0, {i: "X", i + 1: "Z", i + 2: "X"}) for i in range(28)])
    assert Problem(rotated, None, "auto").rule.exact
    H = families.cluster(7)
    ground_state(H, **QUICK).save(tmp_path / "state")
    state = nade.load(tmp_path / "state")
    assert state.fidelity(lowest(H)[1]) > 0.9999
    assert state.energy(500, 0).value == pytest.approx(-7, abs=1e-3)


def test_the_search_finds_the_sector_and_the_state_names_it(as_large):
    H = families.j1_j2(6, 0.8)
    state, psi = ground_state(H, **QUICK), lowest(H)[1]
    assert state.fidelity(psi) > 0.99 and "magnetization=0" in repr(state)
    numbers, spins = state.sector, dense.all_spins(6)
    assert numbers["magnetization"] == 0 and numbers["reversal"] == round(psi @ psi[::-1])
    assert (1, 2, 3, 4, 5, 0) in numbers["permutations"]
    for order, value in numbers["permutations"].items():
        assert value == pytest.approx(psi @ psi[dense.index_of(spins[:, order])], abs=1e-6)


@pytest.mark.parametrize("most_sites", [0, 20], ids=["as if large", "small"])
def test_errors_cover_what_training_left(most_sites, monkeypatch, tmp_path):
    """A state of another field stands for one that is badly trained."""
    other = ground_state(TransverseIsing(Ising.lattice(8), 1.04), **{**QUICK, "n_steps": 50})
    monkeypatch.setattr(exact, "MOST_SITES", most_sites)
    H, spins = TransverseIsing(Ising.lattice(8), 1), dense.all_spins(8)
    ground_state(H, init=other, n_steps=0, random_state=0).save(tmp_path / "state")
    state, (least, psi) = nade.load(tmp_path / "state"), lowest(H)
    for found, truth in [
        (state.energy(10**5, 0), least),
        (state.pauli({0: "Z", 4: "Z"}, 10**5, 0), psi**2 @ (spins[:, 0] * spins[:, 4])),
        (state.pauli({0: "X"}, 10**5, 0), psi @ psi[np.arange(256) ^ 128]),
        (state.renyi2(range(4), 10**5, 0), dense.renyi2(psi, range(4))),
    ]:
        assert 0.3 < abs(found.value - truth) / found.error < 3


def test_a_rough_state_is_widened_without_a_jump_unless_its_width_is_given(monkeypatch):
    monkeypatch.setattr(schedule, "ROUGH", 0)
    H, options = Heisenberg.lattice(8), {**QUICK, "n_steps": 60}
    wide, narrow = ground_state(H, **options), ground_state(H, n_hidden=32, **options)
    assert [state._distribution.network.n_hidden for state in (wide, narrow)] == [96, 32]
    psi = Problem(H, None, "auto").widened(narrow._psi, 96, np.random.default_rng(0))
    bits = psi.q.sector.rows()
    np.testing.assert_allclose(psi.q.network.score(bits), narrow._psi.q.network.score(bits), 1e-5)


def test_a_run_of_open_length_ends_once_its_local_energy_is_constant():
    state = ground_state(Heisenberg.lattice(4), random_state=0)
    assert state.progress == 1 and len(state.losses) < 250
    assert state.energy(100, 0).value == pytest.approx(-8, abs=1e-4)
