"""The detector on rows as they come after training: later, incomplete, weighted or out of bounds"""

import numpy as np
import pandas as pd
import pytest

import nade
from nade import NADE, NADEOutlierDetector
from nade._inference.folds import deal, keys_of, own_folds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def calls(n, seed, first_day=0):
    """Four weeks of an office's calls. Its queue is long around noon."""
    rng = np.random.default_rng(seed)
    days = first_day + 7 * rng.integers(4, size=n) + rng.integers(5, size=n)
    hours, minutes = rng.uniform(7, 19, n), rng.gamma(4, 2, n)
    seconds = np.round(86400 * days + 3600 * hours)
    start = pd.Timestamp("2025-01-06") + pd.to_timedelta(seconds, "s")
    start = start.tz_localize("Europe/Oslo")
    return pd.DataFrame(
        {
            "start": start,
            "end": start + pd.to_timedelta(np.round(60 * minutes), "s"),
            "queue": 40 - 5 * np.abs(hours - 13) + rng.normal(0, 1.5, n),
            "cost": minutes * rng.lognormal(0, 0.1, n),
        }
    )


@pytest.fixture(scope="module")
def detector():
    return NADEOutlierDetector(contamination=0.02, random_state=0).fit(calls(1200, 0))


def flagged(detector, X):
    return np.mean(detector.predict(X) == -1)


@pytest.mark.parametrize("weeks", [0, 4, 26, 300, -30])
@pytest.mark.slow
def test_other_weeks_pass_and_are_not_blamed(detector, weeks):
    X = calls(1500, 1, 7 * weeks)
    assert 0.005 < flagged(detector, X) < 0.045
    assert np.median(detector.explain(X[:30])[:, 0]) < 1.5


def moved(X, **by):
    return X.assign(start=X["start"] + pd.Timedelta(**by), end=X["end"] + pd.Timedelta(**by))


@pytest.mark.parametrize(
    ("change", "culprits"),
    [
        (lambda X: X.assign(queue=12.0), {"queue", "start"}),
        (lambda X: moved(X, hours=13), {"start"}),
        (lambda X: moved(X[X["start"].dt.day_of_week == 4], days=1), {"start"}),
        (lambda X: moved(X, weeks=-52 * 55), {"start"}),
        (lambda X: X.assign(end=X["end"] + pd.Timedelta(hours=2)), {"end"}),
        (lambda X: X.assign(cost=500.0), {"cost"}),
    ],
    ids=["morning's queue", "night", "Saturday", "1970", "long", "dear"],
)
def test_a_later_row_is_flagged_and_blamed_for_what_is_odd_in_it(detector, change, culprits):
    X = calls(200, 2, 70)
    X = change(X[X["start"].dt.hour.between(12, 13)])
    assert flagged(detector, X) > 0.9
    assert np.isin(X.columns[detector.explain(X).argmax(axis=1)], list(culprits)).mean() > 0.85


@pytest.mark.parametrize("key", ["start", "end", "queue", "cost"])
def test_an_absent_key_is_summed_out_and_the_rest_is_judged(detector, key):
    X = calls(200, 3)
    records = X.drop(columns=key).to_dict("records")
    assert flagged(detector, records) < 0.07
    assert not detector.explain(records[:2])[:, X.columns.get_loc(key)].any()
    alone = detector.score_samples(records[5:6])
    assert alone == pytest.approx(detector.score_samples(records[:9])[5], abs=1e-9)
    other = "cost" if key == "queue" else "queue"
    assert flagged(detector, [record | {other: 900.0} for record in records[:9]]) == 1


def test_a_wild_term_is_blamed_and_not_its_total():
    X = np.random.default_rng(0).gamma(5, 4, (400, 2)).round(2)
    X = np.c_[X, X.sum(axis=1).round(2)]
    model = NADEOutlierDetector(random_state=0).fit(X)
    assert model.explain(X[:3] + 300 * np.eye(3)).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("value", [0.0, 1.0, 7.5])
def test_any_change_in_constant_rows_is_flagged(value):
    model = NADEOutlierDetector(random_state=0).fit(np.full((30, 3), value))
    assert model.predict(value + np.array([[0, 0, 0], [0, 1, 0], [0, 0, -2]])).tolist() == [
        1,
        -1,
        -1,
    ]


def test_a_value_just_beyond_declared_bounds_is_flagged():
    X = np.random.default_rng(0).uniform(size=(300, 1))
    density = NADE(4, max_iter=2, bounds={0: (0, 1)})
    model = NADEOutlierDetector(density, random_state=0).fit(X)
    assert model.predict([[0.5], [1.001]]).tolist() == [1, -1]


def test_context_is_read_and_not_judged():
    rng = np.random.default_rng(0)
    shift = rng.random(1000) < 0.05
    X = np.c_[8 * shift + rng.normal(size=1000), shift]
    model = NADEOutlierDetector(NADE(8, l1=1.0, tol=0.05, context=[1]), random_state=0).fit(X)
    assert model.predict([[8, 1], [0, 0], [0, 1]]).tolist() == [1, 1, -1]


def test_weights_decide_what_is_ordinary():
    rng = np.random.default_rng(0)
    far = np.arange(900) % 3 == 0
    X = rng.normal(size=(900, 1)) + 12 * far[:, None]
    model = NADEOutlierDetector(contamination=0.05, random_state=0)
    model.fit(X, sample_weight=np.where(far, 1e-3, 1))
    assert flagged(model, rng.normal(12, 1, (100, 1))) == 1
    assert flagged(model, rng.normal(0, 1, (2000, 1))) == pytest.approx(0.05, abs=0.03)


def test_the_commonest_row_of_a_tally_is_ordinary():
    rows = np.random.default_rng(0).random((5000, 5)) < 0.1
    rows, counts = np.unique(rows, axis=0, return_counts=True)
    model = NADEOutlierDetector(NADE(4, tol=0.05), random_state=0).fit(rows, sample_weight=counts)
    assert model.predict([[0] * 5, [1] * 5]).tolist() == [1, -1]


def test_a_row_that_came_once_is_left_out_by_its_judge_and_a_common_one_is_not():
    values = np.r_[np.zeros((30, 2)), np.random.default_rng(0).normal(size=(60, 2))]
    folds, salt = deal(keys_of(values), np.random.default_rng(0))
    np.testing.assert_array_equal(own_folds(keys_of(values[30:] + 1e-12), salt), folds[30:])
    assert np.bincount(folds[:30]).tolist() == [10, 10, 10]


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n in (12_000, 24_000):
        X = np.random.default_rng(0).normal(size=(n, 1))
        model = NADEOutlierDetector(NADE(2, max_iter=1), random_state=0).fit(X)
        model.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] - sizes[0] < 3000
    np.testing.assert_array_equal(nade.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_unit_in_the_wrong_firm_is_flagged_beside_a_number():
    rng = np.random.default_rng(0)
    unit = rng.integers(40, size=1200)
    X = pd.DataFrame({"firm": unit // 4, "unit": unit}).astype(str).radd("n")
    X["x"] = rng.normal(size=1200)
    model = NADEOutlierDetector(random_state=0).fit(X[:1000])
    assert (
        flagged(model, X[1000:].assign(firm=[f"n{(k // 4 + 1) % 10}" for k in unit[1000:]])) > 0.9
    )
