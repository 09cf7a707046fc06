import dataclasses
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import entr, expit, log_expit, logsumexp
from sklearn.exceptions import NotFittedError
from sklearn.neural_network import BernoulliRBM

import nade
from nade.meanfield import AutoregressiveRBM, _rbm

STATES = np.array(list(itertools.product((0, 1), repeat=6)))
SCHEDULES = [
    {"n_rounds": 1, "step_size": 0.3},
    {"n_rounds": 2},
    {"n_rounds": 10},
    {"n_rounds": 7, "step_size": 0.4},
    {"n_rounds": 50, "tol": 0.05},
    {"n_rounds": 12, "tol": 0.2, "step_size": 0.6},
]


def weights(n_hidden=4, n_columns=6, scale=1.5):
    rng = np.random.default_rng(0)
    W = scale * rng.normal(size=(n_hidden, n_columns))
    return W, rng.normal(size=n_columns), rng.normal(size=n_hidden)


def conditional(W, b, a, n_rounds, step_size=1.0, tol=0.0):
    """The logit of the first visible unit, and the ELBO after each round"""
    hidden, visible = a, b + expit(a) @ W
    elbos = [elbo(W, b, a, hidden, visible)]
    for _ in range(n_rounds - 1):
        hidden_gradient = a + W @ expit(visible) - hidden
        hidden = hidden + step_size * hidden_gradient
        visible_gradient = b + expit(hidden) @ W - visible
        visible = visible + step_size * visible_gradient
        elbos.append(elbo(W, b, a, hidden, visible))
        if max(abs(hidden_gradient).max(), abs(visible_gradient).max()) <= tol:
            break
    return visible[0], elbos


def elbo(W, b, a, hidden, visible):
    tau, mu = expit(hidden), expit(visible)
    means = np.concatenate([tau, mu])
    return b @ mu + a @ tau + tau @ W @ mu + np.sum(entr(means) + entr(1 - means))


def twin(W, b, c, rows, **schedule):
    """Each row's score, and every conditional's ELBOs"""
    scores, elbos = np.zeros(len(rows)), []
    for (r, v), i in itertools.product(enumerate(rows), range(len(b))):
        logit, path = conditional(W[:, i:], b[i:], c + W[:, :i] @ v[:i], **schedule)
        scores[r] += log_expit(logit if v[i] else -logit)
        elbos.append(path)
    return scores, elbos


def enumerated(W, b, c):
    log_weights = STATES @ b + np.logaddexp(0, c + STATES @ W.T).sum(axis=1)
    return log_weights - logsumexp(log_weights)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_scores_follow_the_equations_and_sum_to_one(schedule):
    scores = AutoregressiveRBM(*weights(), **schedule).score_samples(STATES)
    np.testing.assert_allclose(scores, twin(*weights(), STATES, **schedule)[0], rtol=1e-11)
    assert logsumexp(scores) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("shape", [(70, 131), (1, 65), (129, 1)])
def test_layers_of_any_width(shape):
    rbm = weights(*shape, scale=0.3)
    rows = np.random.default_rng(1).integers(2, size=(3, shape[1]))
    scores = AutoregressiveRBM(*rbm, n_rounds=3, step_size=0.8).score_samples(rows)
    np.testing.assert_allclose(scores, twin(*rbm, rows, n_rounds=3, step_size=0.8)[0], rtol=1e-11)


def test_one_round_is_the_tied_nade():
    W, b, c = weights()
    tied = AutoregressiveRBM(W, b, c).to_nade()
    assert tied.tied
    np.testing.assert_array_equal(tied.to_weights()["U"], W.T)
    scores = AutoregressiveRBM(W, b, c, n_rounds=1).score_samples(STATES)
    np.testing.assert_allclose(scores, tied.score_samples(STATES), rtol=1e-11)


@pytest.mark.parametrize("step_size", [1.0, 0.5, 0.1])
def test_no_round_lowers_the_elbo(step_size):
    """The twin shows the ELBO, and the model must agree with it after every round."""
    rbm, rows = weights(scale=3), STATES[::7]
    for n_rounds in range(1, 9):
        scores, elbos = twin(*rbm, rows, n_rounds=n_rounds, step_size=step_size)
        net = AutoregressiveRBM(*rbm, n_rounds=n_rounds, step_size=step_size)
        np.testing.assert_allclose(net.score_samples(rows), scores, rtol=1e-11)
    gains = np.concatenate([np.diff(path) for path in elbos])
    assert gains.min() > -1e-12
    assert gains.max() > 0.1


@pytest.mark.parametrize("schedule", SCHEDULES[2::2])
def test_samples_match_scores(schedule):
    net = AutoregressiveRBM(*weights(scale=0.8), **schedule)
    n_rows = 100_000  # more than one chunk
    counts = np.bincount(net.sample(n_rows, 0) @ 2 ** np.arange(5, -1, -1), minlength=64)

    def p_value(model):
        return stats.chisquare(counts, n_rows * np.exp(model.score_samples(STATES))).pvalue

    assert p_value(net) > 1e-3
    assert p_value(net.to_nade()) < 1e-9


def test_weak_coupling_approaches_the_rbm():
    """Mean field errs at second order in W, and a single round does too, by more."""

    def error(scale, n_rounds):
        rbm = weights(scale=scale)
        scores = AutoregressiveRBM(*rbm, n_rounds=n_rounds).score_samples(STATES)
        return abs(scores - enumerated(*rbm)).max()

    assert error(0, 10) < 1e-14
    assert error(0.01, 10) < error(0.1, 10) / 80 < 1e-3
    assert error(0.1, 10) < error(0.1, 1)


def test_a_score_depends_on_neither_batch_nor_threads(monkeypatch):
    net = AutoregressiveRBM(*weights(9, 20, 0.7), n_rounds=30, tol=0.01)
    rows = net.sample(1100, 0)
    scores = net.score_samples(rows)
    alone = [net.score_samples(row[None])[0] for row in rows[::50]]
    np.testing.assert_allclose(alone, scores[::50], rtol=1e-13)
    threaded = dataclasses.replace(net, n_jobs=3)
    np.testing.assert_array_equal(threaded.score_samples(rows), scores)
    np.testing.assert_array_equal(threaded.sample(1100, 0), rows)
    monkeypatch.setattr(_rbm, "CHUNK_CELLS", 1)
    np.testing.assert_allclose(net.score_samples(rows), scores, rtol=1e-13)


def test_memory_does_not_grow_with_rows_times_hidden_units():
    net, rows = AutoregressiveRBM(*weights(500, 2), n_rounds=2), np.ones((20_000, 2), np.uint8)
    tracemalloc.start()
    net.score_samples(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500 * 8 / 5


def test_huge_weights_stay_normalised():
    scores = AutoregressiveRBM(*weights(scale=1e4)).score_samples(STATES)
    assert np.isfinite(scores).all()
    assert logsumexp(scores) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("tied", [True, False])
def test_from_scikit_learn_to_a_trained_nade(tied):
    rows = AutoregressiveRBM(*weights()).sample(600, 0)
    rbm = BernoulliRBM(3, n_iter=1, learning_rate=0.01, random_state=0).fit(rows)
    net = AutoregressiveRBM.from_rbm(rbm, n_rounds=1)
    expected = twin(
        rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_, STATES, n_rounds=1
    )[0]
    rbm.partial_fit(rows)  # changes its weights in place
    model = net.to_nade(tied=tied, early_stopping=False, max_iter=10, random_state=0)
    np.testing.assert_allclose(net.score_samples(STATES), expected, rtol=1e-11)
    np.testing.assert_allclose(model.score_samples(STATES), expected, rtol=1e-11)
    assert model.warm_start
    assert model.fit(rows).score(rows) > net.score(rows) + 0.1


def test_forms_of_input():
    net = AutoregressiveRBM(*weights())
    scores = net.score_samples(STATES)
    for X in STATES.astype(bool), STATES.tolist(), sparse.csr_array(STATES):
        np.testing.assert_array_equal(net.score_samples(X), scores)
    grey = dataclasses.replace(net, binarize=0.5)
    np.testing.assert_array_equal(grey.score_samples(0.2 + 0.6 * STATES), scores)
    assert net.score(STATES[:2], sample_weight=[1, 3]) == pytest.approx(scores[:2] @ [0.25, 0.75])
    assert not np.array_equal(net.sample(50), net.sample(50))


def test_save_and_pickle(tmp_path):
    net = AutoregressiveRBM(*weights(), n_rounds=4, tol=0.1, step_size=0.5)
    net.save(tmp_path / "net")
    for copy in nade.load(tmp_path / "net"), pickle.loads(pickle.dumps(net)):
        np.testing.assert_array_equal(copy.score_samples(STATES), net.score_samples(STATES))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"W": np.ones(6)}, "W must have shape"),
        ({"W": np.full((4, 6), np.nan)}, "W must be finite"),
        ({"W": np.full((4, 6), 1e308)}, "W holds"),
        ({"W": np.ones((0, 6)), "c": []}, "hidden unit"),
        ({"b": np.ones(4)}, "b must have shape"),
        ({"c": np.ones(6)}, "c must have shape"),
        ({"n_rounds": 0}, "n_rounds"),
        ({"tol": -1}, "tol"),
        ({"step_size": 0}, "step_size"),
        ({"step_size": 1.5}, "step_size"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"binarize": "half"}, "binarize"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        AutoregressiveRBM(**dict(zip("Wbc", weights(), strict=True)) | change)


def test_bad_calls():
    net = AutoregressiveRBM(*weights())
    for X, message in (
        (STATES[:, 1:], "5 features"),
        (2 * STATES, "holds 2"),
        ([[np.nan] * 6], "NaN"),
    ):
        with pytest.raises(ValueError, match=message):
            net.score_samples(X)
    with pytest.raises(ValueError, match="n_samples"):
        net.sample(0)
    with pytest.raises(NotFittedError):
        AutoregressiveRBM.from_rbm(BernoulliRBM())
    with pytest.raises(TypeError, match="BernoulliRBM"):
        AutoregressiveRBM.from_rbm(net)
