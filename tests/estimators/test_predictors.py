import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nade
from nade import NADE, DeepNADE, NADEClassifier, NADEEnsemble, NADERegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = NADE(16, l1=0.5, tol=0.01)
X, GRID = np.random.default_rng(9).uniform(-2, 2, (1500, 1)), np.linspace(-1.5, 1.5, 5)[:, None]
LAWS = {
    "flag": lambda x: stats.bernoulli(stats.logistic.cdf(2 * x)),
    "count": lambda x: stats.poisson(np.exp(x - 0.5)),
    "rating": lambda x: stats.binom(4, stats.logistic.cdf(x), loc=1),
}


@pytest.mark.parametrize(
    ("name", "unit"), [("flag", 1), ("count", 1), ("rating", 1), ("rating", 0.5)]
)
def test_a_target_of_few_values_gets_its_mean_and_its_own_values_as_quantiles(name, unit):
    y, truth = unit * LAWS[name](X[:, 0]).rvs(random_state=1), LAWS[name](GRID)
    model = NADERegressor(QUICK, random_state=0).fit(X, y)
    errors = (model.predict(GRID) / unit - truth.mean()[:, 0]) / truth.std()[:, 0]
    assert np.abs(errors).max() < 0.25
    levels = np.array([0.05, 0.5, 0.95])
    found = model.predict_quantiles(GRID, levels) / unit
    assert (found == found.round()).all()
    assert (truth.cdf(found) > levels - 0.08).all() and (truth.cdf(found - 1) < levels + 0.08).all()
    values = unit * np.arange(40)
    masses = unit * np.exp(model.log_density(np.zeros((40, 1)), values))
    assert (masses.sum(), masses @ values) == pytest.approx((1, model.predict([[0]])[0]), abs=0.01)


@pytest.mark.parametrize(
    "law",
    [
        lambda x: stats.poisson(np.exp(x - 3)),
        lambda x: stats.poisson(np.exp(x / 2 + 2.5)),
        lambda x: stats.norm(40 + 9 * x, 0.3),
        lambda x: stats.binom(30, stats.logistic.cdf(x + 2)),
    ],
    ids=["rare", "wide", "sharp", "under a ceiling"],
)
def test_a_counts_mean_is_the_sum_over_its_values(law):
    y = np.rint(law(X[:, 0]).rvs(random_state=1)).astype(int)
    density = NADE(8, max_iter=8, early_stopping=False, bounds={1: (0, y.max())})
    model, values = NADERegressor(density, random_state=0).fit(X, y), np.arange(y.max() + 1)
    for x, mean in zip(GRID, model.predict(GRID), strict=True):
        masses = np.exp(model.log_density(np.tile(x, (len(values), 1)), values))
        assert mean == pytest.approx(np.average(values, weights=masses), abs=0.002, rel=0.002)


def test_quantiles_invert_the_distribution_function():
    y = np.exp(X[:300, 0] + np.random.default_rng(0).normal(size=300))
    model = NADERegressor(NADE(4, max_iter=3), random_state=0).fit(X[:300], y)
    levels = np.array([1e-5, 0.3, 0.99])
    rows = np.c_[GRID.repeat(3), model.predict_quantiles(GRID, levels).ravel()]
    np.testing.assert_allclose(model.estimator_.to_uniform(rows)[:, 1], np.tile(levels, 5), 1e-6)


def test_a_quantile_inside_a_point_mass_is_that_point():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(1500) < 0.4, 0, rng.normal(X[:, 0], 1))
    assert NADERegressor(QUICK, random_state=0).fit(X, y).predict_quantiles([[0]], 0.5) == 0


@pytest.mark.parametrize(
    "density", [QUICK, NADEEnsemble(QUICK, 2), DeepNADE(16, max_iter=20)], ids=lambda d: repr(d)[:8]
)
def test_several_targets_are_drawn_and_scored_jointly(density, tmp_path):
    noise = np.random.default_rng(1).normal(size=(1500, 2)) @ [[1, 0.8], [0, 0.6]]
    y = pd.DataFrame(np.c_[X, -2 * X] + noise, columns=["x", "b"])
    features, rows = pd.DataFrame({"x": X[:, 0]}), pd.DataFrame({"x": [1.0, np.nan, -1.0]})
    NADERegressor(density, random_state=0).fit(features, y).save(tmp_path / "model")
    model = nade.load(tmp_path / "model")
    assert model.estimator_.columns_.names == ("x", "x_", "b")
    assert model.log_density(features, y).mean() == pytest.approx(-2.327, abs=0.15)
    means, ends = model.predict(rows), model.predict_quantiles(rows, [0.16, 0.84])
    np.testing.assert_allclose(means, [[1, -2], [0, 0], [-1, 2]], atol=0.3)
    np.testing.assert_allclose(ends[0], [[0, 2], [-3, -1]], atol=0.35)
    np.testing.assert_array_equal(model.predict(rows[1:]), means[1:])
    drawn = model.sample_y(rows, 2000, 0)
    assert drawn.shape == (3, 2, 2000)
    assert stats.spearmanr(*drawn[0]).statistic == pytest.approx(0.79, abs=0.1)
    assert drawn[1, 1].std() > 1.8 * drawn[0, 1].std()
    with pytest.raises(ValueError, match="y has 1 columns, but fit had 2"):
        model.log_density(features, y["b"])
    swapped = model.log_density(features[:9], y[["b", "x"]][:9])
    np.testing.assert_array_equal(swapped, model.log_density(features[:9], y[:9].to_numpy()))
    with pytest.raises(ValueError, match=r"y has the columns \['b', 'c'\], but fit had"):
        model.log_density(features, y.set_axis(["b", "c"], axis=1))


def test_far_quantiles_of_several_targets_leave_their_share_beyond():
    y = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 0.8], [0, 0.6]]
    model = NADERegressor(NADE(2, max_iter=1), random_state=0).fit(X[:200], y)
    drawn, ends = model.sample_y([[0]], 60_000, 0)[0], model.predict_quantiles([[0]], [1e-3, 0.99])
    np.testing.assert_allclose((drawn < ends[0, :, :1]).mean(axis=1), 1e-3, rtol=0.55)
    np.testing.assert_allclose((drawn > ends[0, :, 1:]).mean(axis=1), 1e-2, rtol=0.2)
    with pytest.raises(ValueError, match="several targets, quantiles come from draws"):
        model.predict_quantiles([[0]], 1e-6)
    with pytest.raises(ValueError, match="y must be real numbers"):
        model.fit(X[:9], pd.DataFrame({"a": y[:9, 0], "b": "text"}))


def test_declared_bounds_hold_for_a_target():
    y = np.random.default_rng(0).uniform(size=(60, 2))
    density = NADE(2, max_iter=1, bounds={1: (0, 1), 2: (0, 1)})
    drawn = NADERegressor(density, random_state=0).fit(X[:60], y).sample_y(X[:9], 999, 0)
    assert 0 <= drawn.min() < 0.01 and 0.99 < drawn.max() <= 1


def test_an_ensembles_answers_ignore_the_batch_and_follow_its_density():
    rng = np.random.default_rng(0)
    y = np.exp(X[:300, 0] + 0.5 * rng.normal(size=300))
    model = NADERegressor(NADEEnsemble(NADE(8, max_iter=10), 2), random_state=0).fit(X[:300], y)
    rows = np.r_[X[:40], [[np.nan]]]
    for ask in (model.predict, lambda rows: model.predict_quantiles(rows, 0.9)):
        np.testing.assert_allclose(ask(rows)[[7, -1]], ask(rows[[7, -1]]), 1e-12)
    values = np.linspace(0, 40, 8001)
    masses = np.exp(model.log_density(np.ones((8001, 1)), values)) / 200
    assert masses @ values == pytest.approx(model.predict([[1]])[0], rel=0.01)
    found = model.predict_quantiles([[1]], [0.01, 0.5, 0.9])[0]
    np.testing.assert_allclose(np.interp(found, values, masses.cumsum()), [0.01, 0.5, 0.9], 0, 5e-3)
    assert model.sample_y(rows, 3, 0).shape == (41, 3)


@pytest.mark.parametrize("density", [NADE(8), DeepNADE(8, ordering="auto")], ids=repr)
@pytest.mark.parametrize("n_labels", [2, 7])
def test_one_pass_gives_a_last_labels_scores(density, n_labels):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"c": rng.choice(list("pq"), 200), "x": X[:200, 0]})
    table["label"] = rng.choice(list("abcdefg"[:n_labels]), 200)
    model = density.set_params(context="c", max_iter=2, random_state=0).fit(table)
    rows = table[:20].assign(c=["p", "new"] * 10)
    each = np.exp([model.score_samples(rows.assign(label=x)) for x in "abcdefg"[:n_labels]])
    np.testing.assert_allclose(model.column_proba(rows, "label"), (each / each.sum(0)).T, 1e-4)


def test_a_classifier_takes_weights_keeps_rare_classes_and_gives_logarithms():
    rng = np.random.default_rng(0)
    y = np.r_[["rare", "absent"], np.where(rng.random(1498) < 0.5, "yes", "no")]
    weights = np.select([y == "yes", y == "absent"], [4.0, 0], 1)
    model = NADEClassifier(QUICK, random_state=0).fit(X, y, sample_weight=weights)
    assert model.classes_.tolist() == ["no", "rare", "yes"]
    assert model.predict_proba(X)[:, 2].mean() == pytest.approx(0.8, abs=0.04)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(GRID)).sum(axis=1), 1)


def test_a_predictor_keeps_the_labels_of_fitted_columns():
    table = pd.DataFrame({"shop": np.resize(list("abc"), 90), "x": X[:90, 0]})
    columns = NADE(0, max_iter=1).fit(table).columns_
    part = table[table["shop"] != "b"]
    model = NADERegressor(NADE(0, max_iter=1, columns=columns)).fit(part, X[:60, 0])
    assert model.columns_["shop"].labels == ("a", "b", "c")
    assert model.columns_["x"].bounds == columns["x"].bounds
