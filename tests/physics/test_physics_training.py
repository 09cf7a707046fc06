"""What the three training functions share: seeds, callbacks, interruption and files."""

import pickle
import time
from functools import partial

import dense
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import nade
from nade import physics
from nade.physics._training import loop

H, SPINS = physics.Ising.lattice(4, h=0.2), dense.all_spins(4)
SHOTS = dense.measure(dense.random_state(4, 0), ["ZZZZ", "XZZZ", "ZYZZ"], 100, 0)
JOBS = {
    "thermal": partial(physics.thermal_state, H, 0.5),
    "ground": partial(physics.ground_state, physics.TransverseIsing(H, -2)),
    "reconstruct": partial(physics.reconstruct, *SHOTS),
}


@pytest.fixture(scope="module", params=JOBS)
def job(request):
    return partial(JOBS[request.param], n_steps=60, n_hidden=8, random_state=0)


@pytest.fixture(scope="module")
def whole(job):
    return job()


def test_result_depends_on_the_seed_and_not_on_threads(job):
    # A batch this large is cut into several tasks.
    job = partial(job, n_steps=10, batch_size=3000, callback=lambda state: state.progress > 0.8)
    one, two, other = (
        job(n_jobs=n_jobs, random_state=seed).score_samples(SPINS)
        for n_jobs, seed in ((1, 0), (2, 0), (1, 1))
    )
    np.testing.assert_array_equal(one, two)
    assert not np.array_equal(one, other)


def test_callback_sees_every_step_and_changes_nothing(job, whole):
    seen = []
    state = job(callback=seen.append)
    assert [len(earlier.losses) for earlier in seen] == list(range(1, 61))
    assert (seen[29].progress, state.progress) == (0.5, 1)
    np.testing.assert_array_equal(state.score_samples(SPINS), whole.score_samples(SPINS))
    assert not np.array_equal(seen[0].score_samples(SPINS), state.score_samples(SPINS))


def test_interrupt_save_and_continue(job, whole, tmp_path):
    def interrupt(state):
        if len(state.losses) == 25:
            raise KeyboardInterrupt

    with pytest.warns(ConvergenceWarning, match="Interrupted at step 25 of 60"):
        stopped = job(callback=interrupt)
    stopped.save(tmp_path / "state.nade")
    resumed = job(init=nade.load(tmp_path / "state.nade"), n_steps="auto")
    assert (len(resumed.losses), resumed.progress) == (60, 1)
    np.testing.assert_array_equal(resumed.losses[:25], whole.losses[:25])
    assert resumed.losses[-10:].mean() == pytest.approx(whole.losses[-10:].mean(), rel=0.02)


def test_failure_carries_the_state_so_far(job):
    with pytest.raises(ZeroDivisionError) as failure:
        job(callback=lambda state: 1 / (len(state.losses) - 7))
    assert len(failure.value.state.losses) == 7


def test_interrupt_during_the_final_check_keeps_the_state():
    seen = []

    def energy(spins):
        if len(seen) == 20:
            raise KeyboardInterrupt
        return H.energy(spins)

    with pytest.warns(ConvergenceWarning, match="after training"):
        state = physics.thermal_state(energy, 0.5, n_sites=4, n_steps=20, callback=seen.append)
    assert state.progress == 1


def test_files_and_pickles_keep_the_state(whole, tmp_path):
    state = whole
    state.save(tmp_path / "state.nade")
    for copy in (nade.load(tmp_path / "state.nade"), pickle.loads(pickle.dumps(state))):
        np.testing.assert_array_equal(copy.sample(50, 0), state.sample(50, 0))
        if isinstance(state, physics.ThermalState):
            assert copy.free_energy(100, 0) == state.free_energy(100, 0)
        else:
            np.testing.assert_array_equal(copy.density_matrix(), state.density_matrix())


def test_energy_function_is_given_back_after_loading(tmp_path):
    state = physics.thermal_state(H.energy, 0.5, n_sites=4, n_steps=50, random_state=0)
    state.save(tmp_path / "state.nade")
    loaded = nade.load(tmp_path / "state.nade")
    with pytest.raises(ValueError, match="without its energy function"):
        loaded.energy()
    whole = physics.thermal_state(H.energy, loaded.beta, init=loaded, n_steps=0)
    assert whole.energy(100, 0) == state.energy(100, 0)
    assert whole.progress == 1


def test_only_long_runs_show_progress(capsys, monkeypatch):
    run = partial(JOBS["thermal"], n_steps=30, random_state=0)
    monkeypatch.setattr(loop, "QUIET_SECONDS", 1e6)
    run()
    monkeypatch.setattr(loop, "QUIET_SECONDS", 0)
    run(verbose=False)
    assert capsys.readouterr().err == ""
    run()
    assert "30/30" in capsys.readouterr().err


def test_a_log_gets_no_line_for_each_step(capsys, monkeypatch):
    monkeypatch.setattr(loop, "QUIET_SECONDS", 0)
    JOBS["thermal"](n_steps=30, random_state=0, callback=lambda state: time.sleep(0.03))
    assert capsys.readouterr().err.count("thermal_state") <= 2


def test_init_of_another_kind_is_refused():
    with pytest.raises(TypeError, match="init must be a QuantumState"):
        JOBS["ground"](init=JOBS["thermal"](n_steps=0))
