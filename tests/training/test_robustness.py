"""A slice of bench/robustness.py, and what a fit or a stream says when it cannot be right."""

import numpy as np
import pytest
import robustness
import twin
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import nade
from nade import NADE

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
LONGER = ["near copies", "extreme weights", "stream: drifting labels"]
SLICE = ["towns", "heavy tails", *(pytest.param(name, marks=pytest.mark.slow) for name in LONGER)]


@pytest.mark.parametrize("name", SLICE)
@pytest.mark.slow
def test_a_problem_with_a_known_answer(name):
    outcome = robustness.run(name, "natural", seed=100)
    assert not outcome.wrong and outcome.silent


def test_adam_too_finds_far_clusters():
    assert not robustness.run("far clusters", "adam", seed=100).wrong


def streamed(batches, **options):
    model = NADE(16, random_state=0, **options)
    for batch in batches:
        model.partial_fit(batch)
    return model


def related(n_batches, seed=0):
    """With the best mean score BEST"""
    return np.random.default_rng(seed).normal(size=(n_batches, 200, 2)) @ [[1, 0.8], [0, 0.6]]


BEST = -np.log(2 * np.pi * np.e * 0.6)


@pytest.mark.parametrize(
    "before",
    [
        pytest.param(lambda X: X + 500, id="shift"),
        pytest.param(lambda X: X * 1e4, id="narrowing"),
        pytest.param(lambda X: X / 1e4, id="widening", marks=pytest.mark.slow),
        pytest.param(np.abs, id="a new sign", marks=pytest.mark.slow),
        pytest.param(lambda X: (40 * X).round(), id="fractions", marks=pytest.mark.slow),
    ],
)
def test_a_stream_follows_a_change(before):
    model = streamed([*before(related(8)), *related(70, 1)])
    assert model.score(related(20, 2).reshape(-1, 2)) > BEST - 0.2


def test_a_stream_forgets_an_outlier():
    batches = related(60)
    batches[20, 0, 0] = 1e9
    model = streamed(batches)
    assert model.score(related(20, 2).reshape(-1, 2)) > BEST - 0.1
    assert np.abs(model.sample(5000, 0)).max() < 20


def test_sorted_input_is_learnt_whole():
    X = related(8).reshape(-1, 2)
    model = streamed(np.split(X[np.argsort(-X[:, 0])], 8))
    assert model.score(related(20, 2).reshape(-1, 2)) > BEST - 0.2


def test_new_scales_for_one_column_leave_the_others_as_they_were(teacher, bits):
    rng = np.random.default_rng(0)
    model = NADE(16, random_state=0).fit(np.c_[bits, rng.normal(size=len(bits))])
    before, old = model._fitted.network, model.columns_
    model.partial_fit(np.c_[bits[:1500], rng.normal(1000, size=1500)])
    assert model.columns_[10].bounds[1] > 1000 > old[10].bounds[1]
    cells, rows = model.columns_.variables(np.arange(11)), before.sample(50, 0)
    same = {j: j for j in range(10)}
    regrown = model._architecture().regrow(before, cells, same, rows, rng)
    np.testing.assert_allclose(
        regrown.score_variables(rows)[:, :10], before.score_variables(rows)[:, :10], 1e-5
    )


def test_scales_that_the_user_fixed_stay_and_say_when_they_no_longer_suit():
    columns = NADE(4, random_state=0).fit(related(2)[0]).columns_
    with pytest.warns(ConvergenceWarning, match="left the range.*column 0"):
        assert streamed([*related(2), *related(2) + 50], columns=columns).columns_ == columns


def test_one_very_heavy_row_gets_a_higher_density_and_no_point_mass():
    X = np.random.default_rng(0).normal(size=(500, 3))
    model = NADE(8, random_state=0).fit(X, sample_weight=np.r_[1e9, np.ones(499)])
    assert stats.norm.logpdf(X[0]).sum() < model.score(X[:1]) < 10


@pytest.mark.parametrize("early_stopping", [True, False])
def test_a_fit_that_is_worse_than_independent_columns_says_so(early_stopping):
    options = {"solver": nade.Adam(30.0), "max_iter": 3, "early_stopping": early_stopping}
    with pytest.warns(ConvergenceWarning, match="worse than independent.*learning_rate"):
        assert not NADE(16, random_state=0, **options).fit(twin.random_rows(500, 10)).converged_
