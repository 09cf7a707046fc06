"""Thermal states against enumeration."""

from functools import partial

import numpy as np
import pytest
from dense import all_spins, assert_covers, boltzmann, random_couplings
from sklearn.exceptions import ConvergenceWarning

import nade
from nade.physics import Ising, thermal_state
from nade.physics._thermal.weighted import Draws, Statistic

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

QUICK = {"n_steps": 140, "batch_size": 128, "n_hidden": 16, "random_state": 0}
COLD = {**QUICK, "n_steps": 250, "batch_size": 256}
GLASS, SPINS = Ising(random_couplings(8, 0), h=np.linspace(-0.3, 0.5, 8)), all_spins(8)


def divergence(state, H, beta):
    log_q = state.score_samples(all_spins(H.n_sites))
    return np.exp(log_q) @ (log_q - np.log(boltzmann(H, beta)[0]))


def plaquettes(spins):
    return -(spins * np.roll(spins, 1, 1) * np.roll(spins, 2, 1)).sum(axis=1)


@pytest.fixture(scope="module")
def rough():
    """Far enough from the target that weighted and plain means differ by many errors"""
    return thermal_state(GLASS, 1.0, n_hidden=0, n_steps=32, batch_size=256, random_state=0)


@pytest.mark.parametrize(
    ("H", "beta"),
    [
        (GLASS, 1.5),
        (Ising.lattice((3, 3)), 0.44),
        (Ising.lattice((3, 3), h=0.05), 1.0),  # two modes of unequal weight
        (Ising.lattice((3, 3), J=-1), 0.8),
        (Ising(1e4 * random_couplings(6, 1)), 1e-4),
        (Ising.lattice(1, h=1), 0.7),
        (GLASS, 0),
    ],
)
def test_state_matches_enumeration(H, beta):
    assert abs(divergence(thermal_state(H, beta, **QUICK), H, beta)) < 0.01


def test_defaults_are_accurate():
    assert divergence(thermal_state(GLASS, 1.0, random_state=0), GLASS, 1.0) < 2e-4


@pytest.mark.parametrize(
    "solver",
    [
        "adam",
        nade.NaturalGradient(curvature="cg", damping=0.01, radius=0.03),
        nade.NaturalGradient(curvature="sample", damping=0.01, radius=0.03),
    ],
)
@pytest.mark.slow
def test_every_solver_learns(solver):
    state = thermal_state(
        GLASS, 1.0, solver=solver, n_hidden=8, n_steps=120, batch_size=64, random_state=0
    )
    assert divergence(state, GLASS, 1.0) < 0.03


def test_very_cold_state_finds_the_ground_states():
    H = Ising(random_couplings(8, 2))
    energy = thermal_state(H, 1000, **QUICK).energy(1000, 0)
    assert energy.value == pytest.approx(H.energy(SPINS).min(), abs=1e-6)


@pytest.mark.parametrize(
    ("function", "symmetric"), [(plaquettes, False), (Ising.lattice(7).energy, True)]
)
def test_energy_function(function, symmetric):
    spins, state = all_spins(7), thermal_state(function, 0.5, n_sites=7, **QUICK)
    estimate = state.log_partition(random_state=0)
    exact = np.log(np.exp(-0.5 * function(spins)).sum())
    assert abs(estimate.value - exact) < 4 * estimate.error < 0.01
    assert np.allclose(state.score_samples(spins), state.score_samples(-spins)) == symmetric


def test_temperature_scan_starts_from_the_last_state():
    cold = thermal_state(GLASS, 1.5, **QUICK)
    brief = {**QUICK, "n_steps": 20}
    warmer = thermal_state(GLASS, 1.4, init=cold, **brief)
    fresh = thermal_state(GLASS, 1.4, callback=lambda state: state.progress > 0.9, **brief)
    assert divergence(warmer, GLASS, 1.4) < divergence(fresh, GLASS, 1.4) / 10
    assert (cold.beta, warmer.beta, len(warmer.losses)) == (1.5, 1.4, 160)


@pytest.mark.slow
def test_adding_a_field_to_an_ordered_state_finds_the_right_phase():
    ordered = thermal_state(Ising.lattice((3, 3)), 1.0, **{**QUICK, "n_steps": 60})
    for h in (0.1, -0.1):
        H = Ising.lattice((3, 3), h=h)
        assert divergence(thermal_state(H, 1.0, init=ordered, **COLD), H, 1.0) < 0.02


@pytest.mark.slow
def test_weighted_errors_cover_the_thermal_values(rough):
    (p, log_z), energies = boltzmann(GLASS, 1.0), GLASS.energy(SPINS)
    q = np.exp(rough.score_samples(SPINS))
    assert abs((p - q) @ energies) > 5 * rough.energy(2000, 0).error
    assert_covers(lambda seed: rough.log_partition(2000, seed), log_z)
    assert_covers(lambda seed: rough.energy(2000, seed), p @ energies)
    assert_covers(lambda seed: rough.entropy(2000, seed), -p @ np.log(p))
    assert_covers(lambda seed: rough.expect(plaquettes, 2000, seed), p @ plaquettes(SPINS))
    assert_covers(lambda seed: rough.effective_sample_size(2000, seed), 1 / (p @ (p / q)))


@pytest.mark.parametrize(("beta", "which"), [(None, slice(4)), (0.85, slice(3, None))])
@pytest.mark.slow
def test_errors_cover_the_responses_here_and_at_a_nearby_temperature(rough, beta, which):
    b, E, M = beta or 1.0, GLASS.energy(SPINS), SPINS.sum(axis=1)
    p, log_z = boltzmann(GLASS, b)
    exact = {
        rough.specific_heat: b**2 * (p @ E**2 - (p @ E) ** 2),
        rough.susceptibility: b * (p @ M**2 - (p @ M) ** 2),
        partial(rough.susceptibility, absolute=True): b * (p @ M**2 - (p @ abs(M)) ** 2),
        rough.binder: 1 - p @ M**4 / (3 * (p @ M**2) ** 2),
        rough.log_partition: log_z,
        rough.entropy: -p @ np.log(p),
        partial(rough.expect, lambda s: s[:, :1] * s[:, 1:3]): p @ (SPINS[:, :1] * SPINS[:, 1:3]),
    }
    for method, value in list(exact.items())[which]:
        assert_covers(partial(method, 1500, beta=beta), value, n_repeats=100)


def test_errors_cover_excitations_that_are_too_rare_to_be_drawn():
    H = Ising.lattice(8, J=-1)
    state, E, M = thermal_state(H, 3, **QUICK), H.energy(SPINS), SPINS.sum(axis=1)
    p = boltzmann(H, 3)[0]
    for found, exact in [
        (state.specific_heat(1000, 0), 9 * p @ (E - p @ E) ** 2),
        (state.susceptibility(1000, 0), 3 * p @ M**2),
        (state.energy(1000, 0), p @ E),
        (state.expect(lambda spins: spins.sum(axis=1) ** 2, 1000, 0), p @ M**2),
    ]:
        assert found.error / 4 < abs(found.value - exact) < 4 * found.error
    with pytest.warns(ConvergenceWarning, match="staggered"):
        assert np.isnan(state.binder(1000, 0).value)


def test_errors_allow_for_a_disordered_phase_that_the_state_neglects():
    """The 2^24 rows of a paramagnet have 0.2% of the weight. The state draws the deep one."""
    n, depth = 24, 24 * np.log(2) + np.log(500)
    frozen = thermal_state(Ising.lattice(n, J=0, h=8), 1, **COLD)
    golf = thermal_state(lambda s: -depth * (s > 0).all(axis=1), 1, init=frozen, n_steps=0)
    found = golf.log_partition(20000, 0)
    assert found.error / 2 < np.logaddexp(depth, n * np.log(2)) - found.value < 2 * found.error


def test_errors_allow_for_a_light_phase_that_no_draw_shows():
    """The paramagnet has a fifth of one draw's weight, and the state gives it as much."""
    n, depth = 10, 10 * np.log(2) + np.log(1000)
    state = thermal_state(lambda s: -depth * (s > 0).all(axis=1), 1, n_sites=n, **COLD)
    for seed in range(5):
        found = state.energy(200, seed)
        assert abs(found.value + depth * 1000 / 1001) < 3 * found.error < 0.5


def test_log_z_allows_for_what_the_state_wastes_on_rows_that_are_not_drawn():
    """The state flips each of four spins once in 4,000 draws, where the model never does."""
    warm = thermal_state(Ising.lattice(4, J=0, h=np.log(4000) / 2), 1, **COLD)
    state = thermal_state(Ising.lattice(4, J=0, h=30), 1, init=warm, n_steps=0)
    misses = [(found := state.log_partition(500, seed)).value - 120 for seed in range(5)]
    assert 1e-4 < max(misses) < 3 * found.error < 0.01


def _cliques():
    """Three rigid blocks of three spins, weakly tied: no single flip is the cheapest excitation."""
    J = np.kron(np.eye(3), 8 * np.ones((3, 3)))
    J[[0, 4], [3, 6]] = J[[3, 6], [0, 4]] = 1.0
    return Ising(J)


@pytest.mark.parametrize("as_function", [False, True])
def test_errors_of_a_frozen_state_allow_for_whole_domains(as_function):
    H, spins, beta = _cliques(), all_spins(9), 5.0
    state = thermal_state(H.energy if as_function else H, beta, n_sites=9, **COLD)
    p, E = boltzmann(H, beta)[0], H.energy(spins)
    for seed in range(3):
        heat, far = (
            state.specific_heat(2000, seed),
            state.expect(lambda s: s * s[:, :1], 2000, seed),
        )
        assert abs(heat.value - beta**2 * p @ (E - p @ E) ** 2) < 3 * heat.error < 0.5
        assert (abs(far.value - p @ (spins * spins[:, :1])) < 3 * far.error + 1e-9).all()


PATTERN = np.random.default_rng(0).choice([-1, 1], 26)
HIDDEN_ORDERS = {
    "a slope that only a quench follows": lambda s: -26 * (s @ PATTERN / 26) ** 19,
    "a periodic hole in a flat landscape": lambda s: -26.0 * (s == np.resize([1, -1], 26)).all(1),
}


@pytest.mark.parametrize("name", HIDDEN_ORDERS)
def test_an_ordered_phase_behind_a_first_order_transition_is_found(name):
    found = thermal_state(HIDDEN_ORDERS[name], 1.2, n_sites=26, **QUICK).log_partition(2000, 0)
    assert found.value == pytest.approx(1.2 * 26, abs=0.02)  # the disordered phase gives 18


def test_a_state_that_lacks_the_ordered_phase_warns():
    energy = HIDDEN_ORDERS["a slope that only a quench follows"]
    hot = thermal_state(energy, 0.0, n_sites=26, n_steps=30, random_state=0)
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        thermal_state(energy, 1.2, init=hot, n_steps=1, random_state=0)


def test_jackknife_leaves_out_each_draw():
    weights, x = np.random.default_rng(0).random((2, 9))
    others = [np.average(np.delete(x, k), weights=np.delete(weights, k)) ** 3 for k in range(9)]
    draws, cube = (
        Draws(-np.log(weights), x, x, 0.0),
        Statistic(lambda e, x: (x,), lambda _, m: m**3),
    )
    found = cube.estimate(draws, draws, lambda log_z: np.zeros(9))
    assert found.error == pytest.approx(np.sqrt(8 * np.var(others)))


def test_an_array_of_estimates_keeps_its_shape_and_prints(rough):
    found = rough.expect(lambda s: s[:, :2, None] * s[:, None, :3], 1000, 0)
    assert isinstance(found, nade.Estimate) and found.value.shape == found.error.shape == (2, 3)
    assert f"{found:.1f}".startswith("[[1.0 +- 0.0, ")


def test_reweighting_too_far_warns(up):
    with pytest.warns(ConvergenceWarning, match="lies where this state hardly draws"):
        up.energy(2000, 0, beta=0.3)


def test_a_state_is_even_under_the_symmetries_that_it_is_given():
    H, shift, spins = Ising.lattice(6, h=0.2), np.roll(np.arange(6), 2), all_spins(6)
    score = thermal_state(H, 0.5, symmetries=[shift], **QUICK).score_samples
    np.testing.assert_allclose(score(spins[:, shift]), score(spins), atol=1e-9)
    assert np.abs(score(spins[:, ::-1]) - score(spins)).max() > 1e-5


def test_plain_errors_cover_the_variational_values():
    state = thermal_state(GLASS, 0.5, n_steps=20, batch_size=64, random_state=0)
    log_q, energies = state.score_samples(SPINS), GLASS.energy(SPINS)
    q, plain = np.exp(log_q), {"reweight": False}
    assert_covers(lambda seed: state.free_energy(500, seed), q @ (energies + log_q / 0.5))
    assert_covers(lambda seed: state.energy(500, seed, **plain), q @ energies)
    assert_covers(lambda seed: state.entropy(500, seed, **plain), -q @ log_q)
    assert_covers(lambda seed: state.expect(plaquettes, 500, seed, **plain), q @ plaquettes(SPINS))


def test_infinite_temperature():
    state = thermal_state(GLASS, 0, **QUICK)
    assert state.free_energy(100).value == -np.inf
    assert state.entropy(1000, 0).value == pytest.approx(8 * np.log(2), abs=1e-3)


def test_unconverged_state_and_its_estimates_warn():
    with pytest.warns(ConvergenceWarning, match="not converged"):
        state = thermal_state(Ising.lattice((6, 6)), 1.0, n_steps=2, random_state=0)
    with pytest.warns(ConvergenceWarning, match="effective sample size"):
        state.log_partition(1000, 0)


@pytest.fixture(scope="module")
def up():
    return thermal_state(Ising.lattice((3, 3), h=1), 2.0, **COLD)


def test_scouts_bring_back_a_mode_that_the_state_never_draws(up):
    H = Ising.lattice((3, 3), h=-0.05)
    p, q = boltzmann(H, 2.0)[0], thermal_state(H, 2.0, init=up, **COLD).score_samples(all_spins(9))
    assert up.score_samples(all_spins(9))[-1] < -12
    np.testing.assert_allclose(np.exp(q[[0, -1]]), p[[0, -1]], atol=0.02)


@pytest.mark.parametrize("h", [-0.05, 0.12])  # the missing mode has 86% or 1.3% of the weight
def test_a_missing_mode_warns_though_the_weights_are_even_and_is_remembered(up, h, tmp_path):
    with pytest.warns(ConvergenceWarning, match="collapsed.*Raise n_steps"):
        stuck = thermal_state(Ising.lattice((3, 3), h=h), 2.0, init=up, n_steps=1, random_state=0)
    stuck.save(tmp_path / "state")
    loaded = nade.load(tmp_path / "state")
    assert "not converged" in repr(loaded)
    with pytest.warns(ConvergenceWarning, match="cannot be trusted.*collapsed"):
        assert loaded.effective_sample_size(1000, 0).value > 0.9


@pytest.mark.parametrize(
    ("H", "options", "message"),
    [
        (GLASS, {"beta": -1}, "beta"),
        (GLASS, {"beta": np.inf}, "beta"),
        (GLASS, {"n_sites": 3}, "8 sites"),
        (GLASS, {"solver": "sgd"}, "solver"),
        (GLASS, {"batch_size": 1}, "batch_size"),
        (GLASS, {"n_jobs": 0}, "n_jobs"),
        (plaquettes, {}, "n_sites"),
        (lambda s: np.full(len(s), np.nan), {"n_sites": 4}, "NaN"),
        (lambda s: s, {"n_sites": 4}, "shape"),
        (lambda s: 1.0, {"n_sites": 4}, "shape"),
    ],
)
def test_bad_input_is_refused(H, options, message):
    with pytest.raises(ValueError, match=message):
        thermal_state(H, **{"beta": 1.0, **options})


def test_bad_questions_are_refused(rough):
    with pytest.raises(ValueError, match="n_samples"):
        rough.energy(1)
    with pytest.raises(ValueError, match="f must return one number"):
        rough.expect(lambda spins: spins.mean(axis=0))
    with pytest.raises(ValueError, match="reweight=True"):
        rough.energy(beta=0.9, reweight=False)
    with pytest.raises(ValueError, match="init has 8 sites"):
        thermal_state(Ising.lattice(3), 1.0, init=rough)
    with pytest.raises(ValueError, match="n_hidden=0"):
        thermal_state(GLASS, 1.0, init=rough, n_hidden=4)
    with pytest.raises(TypeError, match="Ising model or a function"):
        thermal_state(np.eye(3), 1.0)


def test_the_error_allows_for_a_deep_row_that_no_draw_comes_near():
    """The state is untrained and nearly uniform, and 20 draws do not meet the row."""
    hole = np.array([1, -1, -1, 1, 1, 1, -1, 1, -1, -1, 1, -1, 1, 1])

    def energy(spins):
        return -9.0 * (spins == hole).all(axis=1)

    state = thermal_state(energy, 1.0, n_sites=14, n_steps=0, n_hidden=0, random_state=0)
    found, truth = state.log_partition(20, 0), np.log(2**14 - 1 + np.exp(9))
    assert truth - found.value > 0.3
    assert truth - found.value < 3 * found.error
