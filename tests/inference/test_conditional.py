"""Conditional sampling, imputation and column_proba, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import twin

from nade import NADE, NADEEnsemble
from nade._inference import branches

STATES = twin.all_rows(10)


@pytest.fixture(scope="module", params=["one", "ensemble"])
def model(request, teacher, bits):
    if request.param == "one":
        return teacher
    return NADEEnsemble(NADE(8, max_iter=3, early_stopping=False), 3, random_state=0).fit(bits)


@pytest.fixture(params=[1, 4, 1024], ids=["drawn", "partly enumerated", "enumerated"])
def _strategy(request, monkeypatch):
    monkeypatch.setattr(branches, "MOST_COMBINATIONS", request.param)
    monkeypatch.setattr(branches, "MOST_PARTIAL", request.param)


def conditional(model, given):
    agree = (STATES[:, list(given)] == list(given.values())).all(axis=1)
    p = np.exp(model.score_samples(STATES)) * agree
    return p / p.sum()


def known_at(teacher, places, values):
    return dict(zip(teacher.ordering_[places].tolist(), values, strict=True))


@pytest.mark.usefixtures("_strategy")
@pytest.mark.parametrize("places", [[0, 1, 2], [3, 8, 9]], ids=["first", "last"])
def test_samples_and_drawn_imputations_follow_the_conditional(model, teacher, bits, places):
    given = known_at(teacher, places, bits[0, teacher.ordering_[places]])
    expected = conditional(model, given)
    row = [given.get(j, np.nan) for j in range(10)]
    for rows in (model.sample(5000, 0, given), model.impute([row] * 5000, 0, draw=True)):
        counts = twin.count_rows(rows)
        assert counts[expected == 0].sum() == 0
        twin.assert_follows(counts[expected > 0], expected[expected > 0])


def test_the_best_guess_is_each_cells_likeliest_label(model, bits):
    X = np.where(np.random.default_rng(0).random((40, 10)) < 0.4, np.nan, bits[:40])
    expected = [
        conditional(model, {j: v for j, v in enumerate(row) if v == v}) @ STATES > 0.5 for row in X
    ]
    np.testing.assert_array_equal(model.impute(X), expected)
    assert np.isnan(X).any()


def test_column_proba(model):
    p = np.exp(model.score_samples(STATES)).reshape(8, 2, 64)
    expected = np.repeat((p[:, 1] / p.sum(axis=1))[:, None], 2, axis=1).ravel()
    blanked = np.where(np.arange(10) == 3, np.nan, STATES)
    for X in (STATES, blanked):
        np.testing.assert_allclose(
            model.column_proba(X, 3), np.c_[1 - expected, expected], atol=1e-9
        )


@pytest.mark.usefixtures("_strategy")
def test_imputation_conditions_on_the_cell_being_present():
    rng = np.random.default_rng(0)
    X = rng.integers(2, 5, (600, 3)).astype(float)
    X[(X[:, 0] == 2) & (rng.random(600) < 0.9), 1] = np.nan
    model = NADE(8, max_iter=10, early_stopping=False, random_state=0).fit(X)
    states = np.array([[a, b, 3] for a, b in itertools.product([2, 3, 4], repeat=2)])
    p = np.exp(model.score_samples(states))
    filled = model.impute([[np.nan, np.nan, 3]] * 5000, 0, draw=True)
    twin.assert_follows(np.bincount((filled[:, :2] @ [3, 1] - 8).astype(int)), p / p.sum())


def test_a_real_cell_is_inferred_from_a_later_one():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2000)
    model = NADE(16, l1=1, tol=5e-3, random_state=0).fit(X)
    grid = np.linspace(-6, 6, 2001)
    density = np.exp(model.score_samples(np.c_[grid, np.ones(2001)]))
    mean = np.average(grid, weights=density)
    samples = model.sample(4000, 0, given={1: 1.0})
    assert mean == pytest.approx(0.9, abs=0.1)
    assert samples.mean(axis=0) == pytest.approx([mean, 1], abs=0.03)
    assert samples[:, 0].var() == pytest.approx(np.cov(grid, aweights=density), rel=0.1)
    guesses = [model.impute([[np.nan, 1]], seed)[0, 0] for seed in range(30)]
    assert np.mean(guesses) == pytest.approx(mean, abs=0.04)


def test_a_poor_effective_sample_size_warns():
    n = 40  # The last 20 columns copy the first 20, which chance will never guess.
    V, b = 30 * np.eye(n, k=-20), np.repeat([0, -15], 20)
    model = NADE.from_weights(np.zeros((0, n)), np.zeros((n, 0)), b, [], V)
    with pytest.warns(UserWarning, match="effective sample size"):
        model.sample(100, 0, given=dict.fromkeys(range(20, 40), 1))
    with pytest.warns(UserWarning, match="poor for 1 of 2 rows"):
        model.impute([[np.nan] * 20 + [1] * 20, [1] * 20 + [np.nan] * 20], 0)


def test_impute_keeps_all_but_the_gaps(people_model, people):
    X = people[:60].set_axis([f"row {i // 2}" for i in range(60)])
    X.iloc[::3, 0], X.iloc[1::3, 2] = None, np.nan
    before, filled = X.copy(), people_model.impute(X, 0)
    pd.testing.assert_frame_equal(X, before)
    pd.testing.assert_frame_equal(filled.mask(X.isna().to_numpy()), X)
    assert not filled.isna().any(axis=None)
    assert np.corrcoef(filled["income"][1::3], people["income"][1:60:3])[0, 1] > 0.8
    threaded = people_model.with_parameters(people_model.parameters_).set_params(n_jobs=3)
    pd.testing.assert_frame_equal(threaded.impute(X, 0), filled)


def test_impute_fills_a_column_that_is_blank_throughout(people_model, people):
    filled = people_model.impute(people[:3].assign(job=np.nan, age=None), 0)
    assert filled.dtypes.equals(people.dtypes)


def test_given_takes_labels_numbers_and_gaps(people_model):
    rows = people_model.sample(200, 0, given={"job": "教師", "gain": 0, "city": None, "age": 33})
    assert rows[["job", "gain", "age"]].drop_duplicates().values.tolist() == [["教師", 0, 33]]
    assert rows["city"].isna().all()


def test_column_proba_lists_labels_and_then_a_gap(people_model, people):
    assert people_model.column_proba(people[:5], "city").shape == (5, 3)
    best = people_model.column_proba(people, "job").argmax(axis=1)
    assert ((best == 0) == (people["job"] == "médecin")).mean() > 0.95


def test_bad_questions_are_refused(people_model, people):
    for call, message in [
        (lambda: people_model.sample(given={"job": "astronaut"}), "'job' on 'astronaut'"),
        (lambda: people_model.sample(given={"jobs": 1}), "no column 'jobs'"),
        (lambda: people_model.sample(given=[1]), "given must be a dict"),
        (lambda: people_model.sample(0), "n_samples"),
        (lambda: people_model.column_proba(people, "income"), "'income' is real"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
