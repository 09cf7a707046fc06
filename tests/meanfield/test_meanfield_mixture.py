import itertools
import pickle

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import betaln, digamma, gammaln, logsumexp, polygamma, softmax
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import nade
from nade._training.data import Data
from nade._utils.threads import SERIAL
from nade.meanfield import BernoulliMixture, _posterior
from nade.meanfield._posterior import Concentrations, Prior

STATES = np.array(list(itertools.product((0, 1), repeat=6)))
WEIGHTS = np.array([0.5, 0.3, 0.2])
MEANS = 0.1 + 0.8 * np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1]])
PRIOR = Prior(0.7, 0.4)


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((n_rows, 6)) < MEANS[rng.choice(3, n_rows, p=WEIGHTS)]).astype(np.uint8)


def log_joint(weights, means, rows):
    return np.log(weights) + stats.bernoulli.logpmf(rows[:, None], means).sum(axis=2)


def expected_logs(q):
    return digamma(q.weights) - digamma(q.weights.sum()), digamma(q.means) - digamma(sum(q.means))


def expected_log_joint(q, rows):
    log_weights, (log_zeros, log_ones) = expected_logs(q)
    return log_weights + rows @ log_ones.T + (1 - rows) @ log_zeros.T


def elbo(q, rows):
    """E_q[log p(rows, z, pi, theta)] + H(q), with each q(z) at its best"""
    log_weights, log_outcomes = expected_logs(q)
    n = len(q.weights)
    log_prior = gammaln(n * PRIOR.weights) - n * gammaln(PRIOR.weights)
    log_prior += (PRIOR.weights - 1) * log_weights.sum()
    log_prior += np.sum((PRIOR.means - 1) * sum(log_outcomes) - betaln(PRIOR.means, PRIOR.means))
    entropy = stats.dirichlet.entropy(q.weights) + stats.beta.entropy(*q.means).sum()
    return logsumexp(expected_log_joint(q, rows), axis=1).sum() + log_prior + entropy


def fisher_product(concentrations, vector):
    """A Dirichlet's Fisher matrix is diag(trigamma(a)) - trigamma(sum a)."""
    total = polygamma(1, concentrations.sum(axis=0)) * vector.sum(axis=0)
    return polygamma(1, concentrations) * vector - total


def posterior_of(model):
    return model._fitted.progress.posterior


def with_prior(n_components=3, **options):
    return BernoulliMixture(
        n_components, weight_prior=PRIOR.weights, mean_prior=PRIOR.means, random_state=0, **options
    )


@pytest.fixture(scope="module")
def fitted():
    return BernoulliMixture(3, tol=1e-5, random_state=0).fit(draw(5000))


def test_the_elbo_gradient_is_fisher_times_the_natural_gradient():
    rng, rows = np.random.default_rng(0), draw(40)[:, :3].copy()
    q = Concentrations(rng.uniform(1, 5, 2), rng.uniform(1, 5, (2, 2, 3)))
    optimum, fit = q.optimum(Data.weighted(rows, None), PRIOR, SERIAL)
    assert fit - q.divergence(PRIOR) == pytest.approx(elbo(q, rows), rel=1e-12)
    for name in "weights", "means":
        point = getattr(q, name)
        gradient = fisher_product(point, getattr(optimum, name) - point)
        for index in np.ndindex(point.shape):
            nudge = np.zeros_like(point)
            nudge[index] = 1e-5
            up, down = (Concentrations(**vars(q) | {name: point + s * nudge}) for s in (1, -1))
            slope = (elbo(up, rows) - elbo(down, rows)) / 2e-5
            assert gradient[index] == pytest.approx(slope, abs=1e-7)


@pytest.mark.parametrize(("step_size", "total"), [(1, 200), (0.25, 200), (0.5, 1000)])
def test_a_step_moves_towards_the_coordinate_update(step_size, total):
    """A full-batch step of 1 lands on it."""
    rows = draw(200)
    model = with_prior(step_size=step_size, total_samples=total).partial_fit(rows)
    before, after = posterior_of(model), posterior_of(model.partial_fit(rows))
    shares = softmax(expected_log_joint(before, rows), axis=1) * total / 200
    weights = PRIOR.weights + shares.sum(axis=0)
    means = PRIOR.means + np.stack([shares.T @ (1 - rows), shares.T @ rows])
    np.testing.assert_allclose(
        after.weights - before.weights, step_size * (weights - before.weights)
    )
    np.testing.assert_allclose(after.means - before.means, step_size * (means - before.means))


def test_small_data_is_fitted_by_coordinate_ascent():
    rows = draw(300)
    model = with_prior(tol=1e-9).fit(rows)
    assert model.converged_
    assert len(model.lower_bounds_) == model.n_iter_ > 5
    assert np.diff(model.lower_bounds_).min() > 0
    assert model.lower_bounds_[-1] == pytest.approx(elbo(posterior_of(model), rows) / 300)
    np.testing.assert_array_equal(model.means_, with_prior(tol=1e-9, step_size=1).fit(rows).means_)


def test_one_component_is_exact_bayes():
    rows = draw(50)
    model, ones = with_prior(1).fit(rows), rows.sum(axis=0)
    np.testing.assert_allclose(model.means_[0], (ones + 0.4) / 50.8)
    evidence = np.sum(betaln(ones + 0.4, 50.4 - ones) - betaln(0.4, 0.4))
    assert 50 * model.lower_bounds_[-1] == pytest.approx(evidence)


def test_scores_are_those_of_the_mean_mixture(fitted):
    joint, scores = log_joint(fitted.weights_, fitted.means_, STATES), fitted.score_samples(STATES)
    np.testing.assert_allclose(scores, logsumexp(joint, axis=1), rtol=1e-12)
    np.testing.assert_allclose(fitted.predict_proba(STATES), softmax(joint, axis=1), atol=1e-14)
    assert logsumexp(scores) == pytest.approx(0, abs=1e-12)
    assert [fitted.score_samples(row[None])[0] for row in STATES] == scores.tolist()


def test_samples_match_scores(fitted):
    counts = np.bincount(fitted.sample(100_000, 0) @ 2 ** np.arange(5, -1, -1), minlength=64)
    assert stats.chisquare(counts, 100_000 * np.exp(fitted.score_samples(STATES))).pvalue > 1e-3
    assert not np.array_equal(fitted.sample(50), fitted.sample(50))


@pytest.mark.parametrize("way", ["full batch", "minibatches", "stream", "fit, then a few rows"])
def test_the_true_mixture_is_found(way):
    rows = draw(10_000)
    model = BernoulliMixture(3, batch_size=250 if way == "minibatches" else 10_000, random_state=0)
    if way == "stream":
        for piece in np.split(rows, 200):
            model.partial_fit(piece)
    else:
        model.fit(rows)
    if way == "fit, then a few rows":
        model.partial_fit(np.zeros((3, 6)))
    order = np.argsort(-model.weights_)
    np.testing.assert_allclose(model.weights_[order], WEIGHTS, atol=0.03)
    np.testing.assert_allclose(model.means_[order], MEANS, atol=0.04)


def test_weighted_minibatches_agree_with_the_full_batch():
    rows = draw(4000)
    weights = np.where(rows[:, 0], 1, 5)
    whole, batched = (
        BernoulliMixture(3, batch_size=size, tol=1e-4, random_state=0).fit(rows, None, weights)
        for size in (4000, 500)
    )
    assert batched.lower_bounds_[-1] == pytest.approx(whole.lower_bounds_[-1], abs=0.01)
    assert posterior_of(batched).weights.sum() == pytest.approx(weights.sum(), rel=0.01)


@pytest.mark.parametrize("factor", [1, 4])
def test_weights_equal_repeated_rows_in_any_order(factor):
    rng, rows = np.random.default_rng(0), draw(60)
    counts = factor * rng.integers(4, size=60)
    weighted = with_prior().fit(rows, sample_weight=counts)
    repeated = with_prior().fit(rng.permutation(np.repeat(rows, counts, axis=0)))
    np.testing.assert_allclose(weighted.means_, repeated.means_, rtol=1e-9)


def test_fractional_weights_are_relative():
    rows = draw(60)
    weighted = with_prior().fit(rows, sample_weight=np.full(60, 1 / 60))
    np.testing.assert_allclose(weighted.means_, with_prior().fit(rows).means_, rtol=1e-9)


def test_chunks_and_threads_change_nothing(monkeypatch):
    rows = draw(500)
    whole = with_prior().fit(rows)
    monkeypatch.setattr(_posterior, "CHUNK_CELLS", 1)
    serial, threaded = (with_prior(n_jobs=n_jobs).fit(rows) for n_jobs in (1, 3))
    np.testing.assert_array_equal(threaded.predict_proba(rows), serial.predict_proba(rows))
    np.testing.assert_allclose(serial.predict_proba(rows), whole.predict_proba(rows), atol=1e-10)


def test_tables_come_back_in_their_form():
    pandas = pytest.importorskip("pandas")
    rows = draw(200)
    scores = with_prior().fit(rows).score_samples(rows)
    frame = pandas.DataFrame(np.where(rows, "yes", "no"), columns=list("abcdef"))
    for X in 2.0 * rows - 1, sparse.csr_array(rows), np.asfortranarray(rows), frame:
        model = with_prior().fit(X)
        np.testing.assert_array_equal(model.score_samples(X), scores)
        assert type(model.sample(5)) is type(X)
        assert np.isfinite(model.score(model.sample(5)))
    with pytest.raises(ValueError, match="same order"):
        model.score(frame[list("bacdef")])
    with pytest.raises(ValueError, match="'maybe'"):
        model.score(frame.replace("yes", "maybe"))


@pytest.mark.parametrize("rows", [np.ones((1, 1)), np.zeros((5, 3)), np.eye(2, 3000)])
def test_degenerate_tables(rows):
    model = BernoulliMixture(8, random_state=0).fit(rows)
    assert 0 > model.score(rows) > model.score(1 - rows) > -np.inf


def test_a_saved_model_scores_and_trains_alike(tmp_path):
    rows = draw(100)
    model = with_prior(batch_size=30).partial_fit(rows)
    model.save(tmp_path / "mixture")
    copies = nade.load(tmp_path / "mixture"), pickle.loads(pickle.dumps(model))
    scores = model.partial_fit(rows).score_samples(STATES)
    for copy in copies:
        np.testing.assert_array_equal(copy.partial_fit(rows).score_samples(STATES), scores)


@pytest.mark.parametrize(
    "option",
    [
        {"n_components": 0},
        {"weight_prior": 0},
        {"mean_prior": np.inf},
        {"step_size": 2},
        {"step_size": "fast"},
        {"batch_size": 0.5},
        {"total_samples": 0},
        {"max_iter": 0},
        {"tol": -1},
        {"binarize": "half"},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
)
def test_bad_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        BernoulliMixture(**option).fit(STATES)


def test_a_failed_call_leaves_the_model_as_it_was():
    model = with_prior().fit(STATES)
    means = model.means_
    for train in model.fit, model.partial_fit:
        for X, message in (
            (STATES + STATES[::-1, ::-1], "binar"),
            (np.where(STATES, 1, np.nan), "NaN"),
        ):
            with pytest.raises(ValueError, match=message):
                train(X)
        with pytest.raises(ValueError, match="negative"):
            train(STATES, sample_weight=-1)
    with pytest.raises(ValueError, match="5 features"):
        model.partial_fit(STATES[:, 1:])
    with pytest.raises(ValueError, match="n_components"):
        model.set_params(n_components=5).partial_fit(STATES)
    np.testing.assert_array_equal(model.means_, means)
    with pytest.raises(NotFittedError):
        BernoulliMixture().sample()


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not with_prior(max_iter=2).fit(draw(100)).converged_


# The sparse checks take predict_proba for a classifier's, and want 2 or 4 columns from it.
@parametrize_with_checks([BernoulliMixture(k, binarize=0.5) for k in (2, 4)])
def test_estimator_checks(estimator, check):
    check(estimator)
