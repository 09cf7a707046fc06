"""The chains are exact whatever proposes, and their errors allow for autocorrelation."""

import numpy as np
import pytest
from dense import all_spins, assert_covers, boltzmann, chi_square_p, random_couplings
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning

import nade
from nade.physics import Ising, metropolis, thermal_state
from nade.physics._states.statistics import autocorrelation_time

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
]

H, BETA = Ising(random_couplings(5, 0), h=np.linspace(0.1, 0.7, 5)), 1.0
P, SPINS = boltzmann(H, BETA)[0], all_spins(5)
QUICK = {"n_steps": 100, "batch_size": 128, "n_hidden": 8, "random_state": 0}


@pytest.fixture(scope="module")
def good():
    return thermal_state(H, BETA, **QUICK)


@pytest.fixture(scope="module")
def poor():
    return thermal_state(Ising.lattice(5, h=-0.3), 0.25, **QUICK)


@pytest.mark.parametrize(("energy", "n_sweeps"), [(H, 0), (H, 1), (H.energy, 1)])
def test_exact_with_a_poor_proposal(poor, energy, n_sweeps):
    options = {"n_steps": 1, "n_chains": 2000, "n_warmup": 200 if n_sweeps == 0 else 40}
    chains = metropolis(poor, energy, BETA, n_sweeps=n_sweeps, random_state=0, **options)
    assert chains.acceptance.value < 0.4
    assert chi_square_p(poor.sample(4000, 0), P) < 1e-50
    assert chi_square_p(chains.samples[0], P) > 1e-4


def test_good_proposal_is_accepted_and_decorrelates(good):
    chains = metropolis(good, H, BETA, n_steps=200, n_chains=30, random_state=0)
    assert chains.samples.shape == (200, 30, 5)
    assert chains.acceptance.value > 0.95
    assert chains.autocorrelation_time().value < 1.3
    np.testing.assert_allclose(chains.energies.ravel(), H.energy(chains.samples.reshape(-1, 5)))


@pytest.mark.parametrize("as_bits", [False, True])
def test_fitted_nade_proposes_in_either_coding(as_bits):
    spins = np.random.default_rng(0).choice(SPINS, 2000, p=P)
    model = nade.NADE(n_hidden=8, random_state=0).fit((1 - spins) // 2 if as_bits else spins)
    chains = metropolis(model, H, BETA, n_steps=1, n_chains=4000, n_warmup=20, random_state=0)
    assert chains.acceptance.value > 0.85
    assert chi_square_p(chains.samples[0], P) > 1e-4


def test_errors_cover_on_correlated_chains(poor):
    # 150 groups of chains from one run are as independent as 150 runs.
    chains = metropolis(poor, H, BETA, n_steps=400, n_chains=600, n_sweeps=0, random_state=0)
    assert chains.autocorrelation_time().value > 4
    groups = [
        type(chains)(chains.samples[:, k::150], chains.energies[:, k::150], None)
        for k in range(150)
    ]
    assert_covers(lambda k: groups[k].energy(), P @ H.energy(SPINS))
    assert_covers(lambda k: groups[k].expect(lambda s: s[:, :2]), P @ SPINS[:, :2])


def test_acceptance_error_covers(poor):
    q = np.exp(poor.score_samples(SPINS))
    options = {"n_steps": 5, "n_chains": 80, "n_warmup": 2, "n_sweeps": 12}
    assert_covers(
        lambda seed: metropolis(poor, H, BETA, random_state=seed, **options).acceptance,
        np.minimum(np.outer(P, q), np.outer(q, P)).sum(),
    )


def test_autocorrelation_time_of_an_autoregression():
    def estimate(seed):
        noise = np.random.default_rng(seed).normal(size=(4100, 4))
        return autocorrelation_time(lfilter([1], [1, -0.8], noise, axis=0)[100:])

    assert_covers(estimate, (1 + 0.8) / (1 - 0.8))


def test_stuck_chains_warn_and_widen_the_error():
    magnet = Ising.lattice((4, 4), h=0.05)
    with pytest.warns(ConvergenceWarning, match="autocorrelation"):
        chains = metropolis(None, magnet, 2.0, n_steps=200, n_chains=50, random_state=0)
    assert chains.acceptance is None
    assert chains.expect(lambda s: s.mean(axis=1)).error > 0.1


def test_interrupt_keeps_the_steps_so_far(good):
    calls = iter(range(40))

    def energy(spins):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return H.energy(spins)

    with pytest.warns(ConvergenceWarning, match="Interrupted"):
        chains = metropolis(good, energy, BETA, n_warmup=0, random_state=0)
    assert 2 <= len(chains.samples) < 40
    np.testing.assert_allclose(chains.energies[-1], H.energy(chains.samples[-1]))


def test_chains_save_and_load(good, tmp_path):
    chains = metropolis(good, H, BETA, n_steps=50, n_chains=4, random_state=0)
    chains.save(tmp_path / "chains")
    loaded = nade.load(tmp_path / "chains")
    np.testing.assert_array_equal(loaded.samples, chains.samples)
    assert (loaded.acceptance, loaded.energy()) == (chains.acceptance, chains.energy())


def test_threads_do_not_change_the_chains():
    options = {"n_steps": 2, "n_chains": 40, "n_sweeps": 1000, "n_warmup": 0, "random_state": 0}
    one, two = (metropolis(None, Ising.lattice(64), 0.5, n_jobs=n, **options) for n in (1, 2))
    np.testing.assert_array_equal(one.samples, two.samples)


def test_bad_input_is_refused(good):
    with pytest.raises(ValueError, match="beta"):
        metropolis(good, H, -1)
    with pytest.raises(ValueError, match="sites"):
        metropolis(good, Ising.lattice(4), 1)
    with pytest.raises(ValueError, match="n_sweeps"):
        metropolis(None, H, 1, n_sweeps=0)
    with pytest.raises(TypeError, match="state must be"):
        metropolis(H, H, 1)
    table = np.random.default_rng(0).normal(size=(40, 5))
    with pytest.raises(ValueError, match="spins or 0/1 bits"):
        metropolis(nade.NADE(max_iter=1, early_stopping=False).fit(table), H, 1)


def test_ties_are_fair_when_the_couplings_are_not_exact_in_binary():
    lattice = Ising.lattice((3, 3), J=0.1)
    options = {"n_steps": 1, "n_chains": 50_000, "n_warmup": 25, "random_state": 0}
    samples = metropolis(None, lattice, 2.0, **options).samples[0]
    assert chi_square_p(samples, boltzmann(lattice, 2.0)[0]) > 1e-4


def test_chains_that_never_move_or_never_accept_say_so():
    J = 1 - np.eye(12)
    frozen = thermal_state(Ising(J, -2.0), 2.0, n_steps=200, batch_size=256, random_state=0)
    with pytest.warns(ConvergenceWarning, match="never left their start"):
        metropolis(frozen, Ising(J, 0.5), 2.0, n_steps=50, random_state=0)
    with pytest.warns(ConvergenceWarning, match="never accepted"):
        metropolis(frozen, Ising(0 * J, 1.0), 1.0, n_steps=50, random_state=0)
