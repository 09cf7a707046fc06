import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import nade
from nade import (
    NADE,
    DeepNADE,
    NADEClassifier,
    NADEEnsemble,
    NADEImputer,
    NADEOutlierDetector,
    NADERegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = NADE(16, l1=1.0, tol=0.02)
ONCE = {"max_iter": 1, "early_stopping": False}
BRIEF = NADE(16, l1=1.0, max_iter=8, early_stopping=False)  # blurred rows are learnt quickly
DENSITIES = [
    NADE(8, **ONCE, columns={"id": "ignore"}),
    NADEEnsemble(NADE(8, **ONCE, columns={"id": "ignore"}), n_orderings=2),
    DeepNADE((8,), n_orderings=2, **ONCE, columns={"id": "ignore"}),
]


def shop(n, seed):
    rng = np.random.default_rng(seed)
    kind, net = rng.integers(2, size=n), rng.gamma(6, 5, n).round(2)
    tax, start = rng.uniform(1, 3, n).round(2), rng.integers(0, 86400 * 20, n)
    return pd.DataFrame(
        {
            "kind": np.array(["post", "pickup"], object)[kind],
            "weight": np.where(rng.random(n) < 0.1, np.nan, 10 * kind + rng.normal(size=n)),
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(start, "s"),
            "net": net,
            "tax": tax,
            "total": (net + tax).round(2),
        }
    )


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [
        NADEClassifier(NADE(4, max_iter=3, early_stopping=False)),
        NADERegressor(NADE(0, solver="adam", **ONCE)),
        NADEImputer(NADE(0, solver="adam", **ONCE)),
        NADEOutlierDetector(NADE(0, solver="adam", batch_size=4096, **ONCE)),
    ]
)
def test_estimator_checks(estimator, check):
    if "weight_equivalence" in check.func.__name__ and not isinstance(estimator, NADEImputer):
        pytest.skip("A heavy row is left out whole, and a repeated one a copy at a time.")
    check(estimator)


@pytest.mark.parametrize(
    "density",
    [DENSITIES[0], *(pytest.param(each, marks=pytest.mark.slow) for each in DENSITIES[1:])],
    ids=lambda d: type(d).__name__,
)
@pytest.mark.parametrize(
    ("job", "method"),
    [
        (NADEClassifier, "predict_proba"),
        (NADERegressor, "predict"),
        (NADEImputer, "transform"),
        (NADEOutlierDetector, "decision_function"),
    ],
)
def test_every_job_takes_every_density_and_is_saved_whole(job, method, density, tmp_path):
    X = shop(60, 0).assign(id=[f"order {i}" for i in range(60)])
    y = X.pop("tax") if job is NADERegressor else X.pop("kind")
    model = job(density, random_state=0).fit(X, y)
    model.save(tmp_path / "job")
    expected = pd.DataFrame(getattr(model, method)(X[:9]))
    assert expected.notna().all(axis=None)
    assert list(model.feature_names_in_) == list(X)
    for other in (nade.load(tmp_path / "job"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(pd.DataFrame(getattr(other, method)(X[:9])), expected)


def test_classifier_finds_the_true_odds_and_sums_out_a_new_gap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = np.where(rng.random(len(x)) < stats.logistic.cdf(2 * x - 1), "07", "7")
    model = NADEClassifier(QUICK, random_state=0).fit(x[:, None], y)
    assert model.classes_.tolist() == ["07", "7"]
    grid = np.linspace(-1.5, 1.5, 7)
    odds = model.predict_proba(grid[:, None])[:, 0]
    np.testing.assert_allclose(odds, stats.logistic.cdf(2 * grid - 1), atol=0.06)
    assert model.predict_proba([[np.nan]])[0, 0] == pytest.approx(np.mean(y == "07"), abs=0.04)


@pytest.mark.parametrize("density", [QUICK, DeepNADE((32,), n_orderings=2, max_iter=15)], ids=repr)
def test_regressor_agrees_with_the_draws_of_its_density(density):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=1000)})
    y = 1e6 + 1e3 * np.exp(X["x"] + 0.4 * rng.normal(size=1000))
    model = NADERegressor(density, random_state=0).fit(X, y)
    draws = model.estimator_.sample(40_000, 0, given={"x": 0.7})["target"]
    row, levels = pd.DataFrame({"x": [0.7]}), [0.05, 0.5, 0.95]
    assert model.predict(row)[0] == pytest.approx(draws.mean(), abs=0.03 * draws.std())
    found = model.predict_quantiles(row, levels)[0]
    np.testing.assert_allclose([(draws <= q).mean() for q in found], levels, atol=0.01)


def test_regressor_is_exact_on_a_sum_and_calibrated_on_noise():
    X, new = shop(1500, 0), shop(400, 1)
    model = NADERegressor(QUICK, random_state=0).fit(X[["net", "tax"]], X["total"])
    assert np.median(np.abs(model.predict(new[["net", "tax"]]) - new["total"])) < 0.01
    model.fit(X[["tax"]], X["net"])
    low, high = model.predict_quantiles(new[["tax"]], [0.05, 0.95]).T
    assert new["net"].between(low, high).mean() == pytest.approx(0.9, abs=0.045)
    with pytest.raises(ValueError, match="above 0 and below 1"):
        model.predict_quantiles(new[["tax"]], [5, 95])


def test_imputer_keeps_what_is_present_and_fills_from_the_row():
    X, new = shop(1000, 0)[["kind", "weight"]], shop(300, 1)[["kind", "weight"]]
    gaps, truth = new["weight"].isna(), 10.0 * (new["kind"] == "pickup")
    imputer = NADEImputer(random_state=0).fit(X)
    filled = imputer.transform(new)
    pd.testing.assert_frame_equal(filled[~gaps], new[~gaps])
    assert (filled["weight"] - truth)[gaps].abs().max() < 0.5
    drawn = imputer.set_params(sample_posterior=True).transform(new)
    assert 0.6 < (drawn["weight"] - truth)[gaps].std() < 1.5
    pd.testing.assert_frame_equal(imputer.transform(new), drawn)


def test_imputer_in_a_column_transformer_and_a_search():
    X = shop(200, 0)
    fill = ColumnTransformer([("fill", NADEImputer(NADE(4, max_iter=3)), ["weight", "net"])])
    pipeline = make_pipeline(fill.set_output(transform="pandas"), LinearRegression())
    grid = {"columntransformer__fill__estimator__n_hidden": [0, 4]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, X["total"])
    assert search.best_score_ > 0.99
    assert list(search.best_estimator_[0].transform(X)) == ["fill__weight", "fill__net"]


def test_imputer_output_has_each_column_under_its_own_name(tmp_path):
    polars = pytest.importorskip("polars")
    X = shop(60, 0)
    X["at"] = X["at"].dt.tz_localize("Europe/Paris")
    imputer = NADEImputer(NADE(0, max_iter=1, match_columns="name")).set_output(transform="pandas")
    imputer.fit(X[["at", "net", "tax"]]).save(tmp_path / "imputer")
    imputer, mixed = nade.load(tmp_path / "imputer"), X[["tax", "total", "net", "at"]]
    for given in (mixed, mixed.to_dict("records"), polars.from_pandas(mixed)):
        pd.testing.assert_frame_equal(imputer.transform(given), X[["at", "net", "tax"]])


def test_the_density_of_one_feature_draws_its_target_too():
    X = shop(60, 0)
    model = NADERegressor(NADE(0, max_iter=1)).fit(X["net"], X["tax"])
    assert list(model.estimator_.sample(given=X["net"])) == ["net", "target"]


@pytest.fixture(scope="module")
def detector():
    return NADEOutlierDetector(BRIEF, contamination=0.05, random_state=0).fit(shop(1500, 0))


def test_detector_flags_its_share_of_new_ordinary_rows(detector):
    assert np.mean(detector.predict(shop(3000, 1)) == -1) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("kind", lambda c: c.map({"post": "pickup", "pickup": "post"})),
        ("kind", lambda c: "drone"),
        ("total", lambda c: c + 0.5),
        ("at", lambda c: c - pd.Timedelta(days=54 * 365)),
        ("net", lambda c: np.nan),
    ],
)
def test_detector_flags_a_changed_cell(detector, column, change):
    rows = shop(100, 2).dropna()
    assert np.mean(detector.predict(rows.assign(**{column: change(rows[column])})) == -1) > 0.95
    assert detector.explain(rows[:2]).shape == (2, 6)


@pytest.mark.slow
def test_detector_ranks_by_distance_and_not_by_point_masses():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 4)) * (rng.random((1400, 4)) < 0.3)
    odd = np.zeros((100, 4))
    odd[:, 0] = 4
    rows, truth = np.vstack([X[1000:], odd]), np.arange(500) >= 400
    for units in (1, [1e-6, 1, 1e6, 1]):
        model = NADEOutlierDetector(BRIEF, random_state=0).fit(X[:1000] * units)
        assert roc_auc_score(truth, -model.score_samples(rows * units)) > 0.97


def test_detector_does_not_flag_the_commonest_row_of_a_table_of_labels():
    X = (np.random.default_rng(0).random((600, 6)) < 0.05).astype(int)
    model = NADEOutlierDetector(QUICK, random_state=0).fit(X)
    assert model.predict([[0] * 6, [1] * 6]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (NADEClassifier(LinearRegression()), [0, 1] * 5, "estimator must be"),
        (NADEClassifier(NADE(binarize=0.5)), [0, 1] * 5, "binarize"),
        (NADEClassifier(), ["a", None] * 5, "missing value"),
        (NADERegressor(), [1.0] * 9, "y has 9"),
        (NADEOutlierDetector(contamination=0.6), None, "contamination"),
        (NADEOutlierDetector(contamination="auto"), None, "contamination"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(20.0).reshape(10, 2), y)
    assert not model.__sklearn_is_fitted__()
