import multiprocessing
import os
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import twin
from threadpoolctl import threadpool_limits

import nade
from nade import NADE
from nade._utils.cached import cached_property
from nade._utils.threads import Workers

X = twin.random_rows(3000, 150)
WEIGHTS = twin.random_weights(150, 300)


def answers(model):
    return model.score_samples(X), model.sample(len(X), 0), model.gradient(X)


def assert_identical(left, right):
    for one, other in zip(left, right, strict=True):
        np.testing.assert_array_equal(one, other)


def python(code, **environment):
    return [sys.executable, "-c", code], os.environ | environment


def test_answers_do_not_depend_on_n_jobs_or_the_calling_thread():
    expected = answers(NADE.from_weights(**WEIGHTS))
    assert len(NADE.from_weights(**WEIGHTS)._fitted.network.chunks(len(X))) > 1
    shared = NADE.from_weights(**WEIGHTS, n_jobs=3)
    with threadpool_limits(4), ThreadPoolExecutor(4) as pool:
        for result in pool.map(answers, [shared] * 4):
            assert_identical(result, expected)


@pytest.mark.parametrize("solver", ["natural", "adam"])
def test_a_fit_does_not_depend_on_any_number_of_threads(solver):
    def fit(n_jobs):
        options = {"max_iter": 1, "early_stopping": False, "batch_size": 1000, "random_state": 0}
        return NADE(600, solver=solver, n_jobs=n_jobs, **options).fit(X).parameters_

    with threadpool_limits(1):
        expected = fit(1)
    with threadpool_limits(4), ThreadPoolExecutor(3) as pool:
        assert_identical(pool.map(fit, [1, 2, 5]), [expected] * 3)


def test_a_score_does_not_depend_on_the_batch(people_model, people):
    order = np.random.default_rng(0).permutation(1000)[:333]
    for model, rows, some in [
        (NADE.from_weights(**WEIGHTS), X, X[order]),
        (people_model, people, people.iloc[order]),
    ]:
        scores = model.score_samples(rows)[order]
        assert_identical([model.score_samples(some), model.score(some[:1])], [scores, scores[0]])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    command, environment = python("import nade, sys; sys.exit(sys._is_gil_enabled())")
    assert subprocess.run(command, env=environment).returncode == 0


def test_readers_see_one_whole_set_of_weights_during_partial_fit(bits):
    model = NADE(16, random_state=0).partial_fit(bits)
    versions = {model.score_samples(bits).tobytes()}
    with ThreadPoolExecutor(4) as pool:
        reads = []
        for _ in range(10):
            reads += [pool.submit(model.score_samples, bits) for _ in range(40)]
            versions.add(model.partial_fit(bits[:100]).score_samples(bits).tobytes())
    assert len(versions) == 11
    assert {read.result().tobytes() for read in reads} <= versions


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_after_fork():
    model = NADE.from_weights(**WEIGHTS, n_jobs=2)
    expected = answers(model)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_identical(pool.apply_async(answers, [model]).get(60), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.slow
def test_ctrl_c_ends_a_call_that_would_take_many_minutes():
    command, environment = python("""
import numpy as np, nade, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
W = np.zeros((20_000, 100))
model = nade.NADE.from_weights(W, W.T, W[0], W[:, 0], n_jobs=2)
X = np.broadcast_to(np.ones(100, bool), (10**7, 100))
gaps = np.where(np.eye(100), 1, np.nan)
for name, argument in [("score", X), ("sample", 10**7), ("fit", X[: 10**5]), ("impute", gaps)]:
    try:
        threading.Timer(0.3, print, [name], {"flush": True}).start()
        getattr(model, name)(argument)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
""")
    with subprocess.Popen(command, env=environment, stdout=-1, text=True) as process:
        try:
            for name in ("score", "sample", "fit", "impute"):
                assert process.stdout.readline() == name + "\n"
                process.send_signal(signal.SIGINT)
                (deadline := threading.Timer(20, process.kill)).start()
                answer = process.stdout.readline()
                deadline.cancel()
                assert answer == "interrupted\n", name
        finally:
            process.kill()


def test_the_environment_forces_an_instruction_set():
    code = """
import os
try:
    import nade
except Exception as error:
    print(error)
os.environ["NADE_SIMD"] = "portable"
import nade
nade.show_config()
"""
    command, environment = python(code, NADE_SIMD="mmx")
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert "NADE_SIMD='mmx'" in said and "set: portable" in said


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_was_forked_during_training_can_train():
    X = np.random.default_rng(0).integers(2, size=(40, 3))
    model = nade.NADE(2, max_iter=1, early_stopping=False).fit(X)
    with model._training_lock():
        child = multiprocessing.get_context("fork").Process(target=model.partial_fit, args=(X,))
        child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_one_objects_cached_property_does_not_wait_for_anothers():
    both_inside = threading.Barrier(2, timeout=30)

    class Slow:
        @cached_property
        def place(self):
            return both_inside.wait()

    with Workers(2) as workers:
        assert sorted(workers.map(lambda slow: slow.place, [Slow(), Slow()])) == [0, 1]
