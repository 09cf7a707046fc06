"""The shallow network for numbers, against NumPy, and the Gaussian that it starts from"""

from dataclasses import replace

import numpy as np
import pytest
import twin
from scipy.special import expit, log_softmax, logsumexp
from scipy.stats import logistic, multivariate_normal

from nade import NADE
from nade._networks.shallow.ridge import ridge
from nade._utils.threads import SERIAL

ONE_EPOCH = {"max_iter": 1, "early_stopping": False, "random_state": 0}


def table(n, seed=0):
    """Column 2 is linear in column 0, column 3 is so in logs, and column 4 keeps to two islands."""
    rng = np.random.default_rng(seed)
    z, heavy = rng.normal(size=(5, n)), rng.standard_t(2, n)
    islands = np.sign(z[0] + z[3]) + 0.01 * z[4]
    logs = z[0], 0.5 * z[0] + 0.3 * z[2]
    return np.column_stack([heavy, np.exp(logs[0]), heavy + z[1], np.exp(2 * logs[1]), islands])


def twin_score(network, X):
    """docs/model.md, for real columns of one part with no grid, atom or missing value"""
    layout, fit = network.layout, network.layout.regression
    w, u, b, v = layout.split(network.theta.astype(float))
    direct = np.zeros((len(w), len(b)))
    linked = np.zeros(layout.direct_mask().shape)
    linked[layout.direct_mask()] = v
    direct[layout.linked[1:]] = linked
    X = X[:, layout.order]
    warped = np.column_stack([warp(x) for warp, x in zip(fit.warps, X.T, strict=True)]).clip(-8, 8)
    inputs, total = [np.ones(len(X))], 0
    for k, j in enumerate(layout.order):
        (part,), outputs, y = layout.heads[j].parts, layout.output_sites == k, X[:, k]
        scale = (X - fit.centres) / fit.spreads if fit.plain[k] else warped
        prediction = fit.intercepts[k] + scale[:, :k] @ fit.slopes[k, :k]
        shift = part.warp(fit.centres[k] + fit.spreads[k] * prediction)
        shift = (shift if fit.plain[k] else prediction)[:, None] * fit.follows[k]

        x = np.column_stack(inputs)
        a = x @ w[: len(inputs)]
        z = b[outputs] + (a * expit(a)) @ u[outputs].T + x @ direct[: len(inputs), outputs]
        logits, means, log_scales = np.split(z, 3, axis=1)
        means = part.centres + part.units * means + shift * (np.arange(len(part.units)) > 0)
        scales = np.clip(part.scales * np.exp(log_scales), part.finest, part.widest)
        components = logistic(means.clip(*part.reach), scales)
        low, high = part.warp(np.array(part.bounds))
        terms = components.logpdf(part.warp(y)[:, None]) + log_softmax(logits, axis=1)
        total += logsumexp(terms - np.log(components.cdf(high) - components.cdf(low)), axis=1)
        total += np.log(part.warp.slope(y))

        e, hats = scale[:, k] - prediction, np.eye(len(part.knots))
        inputs += [warped[:, k], *(np.interp(part.warp(y), part.knots, hat) for hat in hats)]
        ratio = e / fit.knees[k]
        inputs += [np.clip(e / fit.deviations[k], -8, 8), np.arcsinh(ratio), np.log1p(ratio**2) - 1]
    return total


@pytest.fixture(scope="module")
def network():
    fitted = NADE(70, dtype="float64", **ONE_EPOCH).fit(table(1600))._fitted.network
    noise = np.random.default_rng(0).normal(0, 0.02, len(fitted.theta))
    return fitted.with_parameters(fitted.theta + noise)


def test_each_number_follows_the_regression_that_suits_it(network):
    kinds = network.layout.regression.kinds
    assert [kinds[j] for j in (2, 3, 4)] == ["plain", "warped", "marginal"]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_scores_match_the_twin(network, dtype, tolerance):
    own, X = network.with_parameters(network.theta.astype(dtype)), table(1600)[:37]
    twin.assert_close(own.score(X), twin_score(own, X), tolerance)
    assert np.array_equal(own.score(X)[5:6], own.score(X[5:6]))


@pytest.mark.usefixtures("instruction_set")
def test_the_gradient_matches_differences_of_the_twin(network):
    own, X, rng = network.with_parameters(network.theta), table(1600)[:21], np.random.default_rng(1)
    directions = rng.normal(size=(3, len(own.theta)))
    expected = twin.finite_differences(
        lambda theta: twin_score(own.with_parameters(theta), X).sum(), own.theta, directions, 1e-6
    )
    twin.assert_close(directions @ own.gradient(X, np.ones(21), None, SERIAL), expected, 1e-6)


def test_direct_connections_do_not_grow_with_the_knots(network):
    layout = network.layout
    assert min(len(head.parts[0].knots) for head in layout.heads.values()) > 2
    bare = {
        j: replace(head, parts=(replace(head.parts[0], knots=()),))
        for j, head in layout.heads.items()
    }
    assert replace(layout, heads=bare).n_direct == layout.n_direct > 0


def test_ridge_gives_each_column_its_own_shrunk_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 12))
    x[:, 3] = 1 + 2 * x[:, 0] - x[:, 2] + 1e-3 * x[:, 3]
    fit = ridge(x, np.ones(40))
    np.testing.assert_allclose([fit.intercepts[3], *fit.slopes[3, :3]], [1, 2, 0, -1], atol=1e-3)
    plain = np.linalg.lstsq(x[:, :11] - x[:, :11].mean(axis=0), x[:, 11])[0]
    assert np.linalg.norm(fit.slopes[11]) < np.linalg.norm(plain) / 3
    assert not np.triu(fit.slopes).any()


@pytest.mark.slow
def test_a_small_gaussian_table_is_fitted_nearly_as_well_as_by_a_gaussian():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(3080, 6)) @ rng.normal(size=(6, 6)) * 10.0 ** np.arange(6)
    train, test = X[:80], X[80:]
    scale = train.std(axis=0)
    peer = multivariate_normal((train / scale).mean(axis=0), np.cov((train / scale).T))
    expected = peer.logpdf(test / scale).mean() - np.log(scale).sum()
    # Eight rows decide when each fit stops, so single seeds range from 0.05 to 0.4 nats short.
    scores = [NADE(random_state=seed).fit(train).score(test) for seed in range(5)]
    assert np.median(scores) > expected - 0.2 and min(scores) > expected - 0.6


def test_more_columns_than_rows_beat_independence():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(330, 2)) @ rng.normal(size=(2, 40)) + 0.5 * rng.normal(size=(330, 40))
    train, test = X[:30], X[30:]
    alone = multivariate_normal(train.mean(axis=0), train.var(axis=0)).logpdf(test).mean()
    assert NADE(16, l1=2, random_state=0).fit(train).score(test) > alone + 15
