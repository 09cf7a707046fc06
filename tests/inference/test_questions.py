"""Marginals, ranges, sets, frames as conditions and ``explain``, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import twin

from nade import NADE, Between, DeepNADE, NADEEnsemble
from nade._inference import branches

SHORT = {"max_iter": 8, "early_stopping": False, "random_state": 0}
OPTIONS = {"columns": {"n": "integer"}, "bounds": {"n": (0, 11)}, **SHORT}
NAMES = ["colour", "n", "size", "sold"]
STATES = pd.DataFrame(
    itertools.product(["blue", "green", "red"], range(12), [1, 2, 3], [False, True]), columns=NAMES
)
MODELS = {
    "one": NADE(8, **OPTIONS),
    "ensemble": NADEEnsemble(NADE(8, **OPTIONS), 2),
    "deep": DeepNADE((8, 8), ordering="auto", **OPTIONS),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    colour = rng.integers(3, size=1000)
    n = rng.binomial(11, 0.25 + 0.25 * colour)
    size = 1 + rng.binomial(2, (n + 1) / 13)
    labels = np.array(["blue", "green", "red"])[colour]
    return pd.DataFrame(
        dict(zip(NAMES, [labels, n, size, rng.random(1000) < size / 4], strict=True))
    )


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, table):
    model = MODELS[request.param].fit(table)
    p = np.exp(model.score_samples(STATES))
    assert p.sum() == pytest.approx(1, abs=1e-4)
    return model, pd.Series(p)


def marginal(p, names):
    return p.groupby([STATES[name] for name in names]).transform("sum") if names else 1


def counts_of(rows):
    places = rows.merge(STATES.reset_index(), on=NAMES)["index"]
    assert len(places) == len(rows)
    return np.bincount(places, minlength=len(STATES))


@pytest.mark.parametrize(
    ("columns", "given", "error"),
    [
        (["colour", "n"], [], 1e-4),
        (["n"], ["colour", "size", "sold"], 0.2),
        (["sold"], ["colour", "n"], 1e-4),
        (["n", "sold"], [], 1e-4),
        (["colour"], ["size"], 0.2),
    ],
)
def test_marginals(fitted, columns, given, error):
    """They are estimates only where the number has to be summed out."""
    model, p = fitted
    expected = np.log(marginal(p, columns + given) / marginal(p, given))[::7]
    found = model.score_marginal(STATES[columns + given][::7], columns, given)
    np.testing.assert_allclose(found, expected, atol=error)
    assert abs(np.mean(found - expected)) < error / 5


def test_a_marginal_that_is_too_big_to_enumerate_is_estimated(fitted, monkeypatch):
    monkeypatch.setattr(branches, "MOST_COMBINATIONS", 1)
    monkeypatch.setattr(branches, "MOST_PARTIAL", 1)
    model, p = fitted
    found = model.score_marginal(STATES[:6], ["size", "sold"])
    np.testing.assert_allclose(found, np.log(marginal(p, ["size", "sold"]))[:6], atol=0.15)


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ({"n": Between(3, 6)}, "3 <= n <= 6"),
        ({"n": Between(7.5, None), "colour": {"blue", "red"}}, "n > 7 and colour != 'green'"),
        ({"size": Between(2, 9), "n": pd.Series([1, 10])}, "size > 1 and n in (1, 10)"),
    ],
)
def test_draws_within_ranges_and_sets(fitted, given, query):
    model, p = fitted
    allowed, counts = STATES.eval(query).to_numpy(), counts_of(model.sample(3000, 0, given))
    assert counts[~allowed].sum() == 0
    twin.assert_follows(counts[allowed], (p[allowed] / p[allowed].sum()).to_numpy())


def test_a_frame_gets_one_draw_for_each_row(fitted):
    model, p = fitted
    given = pd.DataFrame({"sold": [True, False] * 2000, "n": [9, 2] * 2000})
    rows = model.sample(given=given, random_state=0)
    pd.testing.assert_frame_equal(rows[["sold", "n"]], given)
    allowed = STATES.eval("sold and n == 9").to_numpy()
    twin.assert_follows(counts_of(rows[::2])[allowed], (p[allowed] / p[allowed].sum()).to_numpy())


def test_explain_compares_each_conditional_with_a_uniform_guess(fitted, table):
    model, p = fitted
    found = model.explain(STATES)
    for j, (name, n_values) in enumerate(
        zip(NAMES, [3, np.ptp(table["n"]) + 1, 3, 2], strict=True)
    ):
        given_the_rest = p / marginal(p, [other for other in NAMES if other != name])
        expected = np.log1p(1 / n_values / given_the_rest)
        np.testing.assert_allclose(found[:, j], expected, atol=0.15 if name == "n" else 1e-4)


def test_explain_blames_an_early_cell_whatever_the_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 1)) + 0.2 * rng.normal(size=(1200, 4))
    odd = X[1000:][np.abs(X[1000:, 0]) > 0.6] * [-1, 1, 1, 1]
    for units in (1, [1e5, 1, 1e-5, 1]):
        model = NADE(8, **SHORT).fit(X[:1000] * units)
        assert np.mean(model.explain(odd * units).argmax(axis=1) == 0) > 0.9
        assert np.mean(model.explain(X[1000:] * units) > np.log(100)) < 0.01


def test_an_order_agnostic_model_answers_nearly_as_its_joint_does(table):
    model = DeepNADE((32,), **{**OPTIONS, "max_iter": 40}).fit(table)
    p = pd.Series(np.exp(model.score_samples(STATES)))
    found = np.exp(model.score_marginal(STATES, "colour", "size"))
    np.testing.assert_allclose(
        found, marginal(p, ["colour", "size"]) / marginal(p, ["size"]), atol=0.06
    )
    assert found.sum() == pytest.approx(len(STATES) / 3, rel=1e-4)
    assert model.sample(300, 0, {"n": Between(8, 10)})["n"].between(8, 10).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n": Between(20, 30)}, "'n'"),
        ({"n": Between(3.2, 3.8)}, "'n'"),
        ({"n": Between(6, 3)}, "'n'"),
        ({"colour": set()}, "'colour'"),
        ({"colour": {"red", "mauve"}}, "'mauve'"),
        ({"colour": Between("a", "z")}, "'colour'"),
        ({"size": Between("a", "b")}, "'size'"),
        ({"n": (3, 6)}, "'n'.*Between"),
        ({"n": 3, 1: 4}, "two conditions for column 'n'"),
    ],
)
def test_a_condition_that_cannot_be_met_is_named(fitted, given, message):
    with pytest.raises(ValueError, match=message):
        fitted[0].sample(given=given)


def test_a_time_may_be_given_out_of_order_but_is_not_drawn_so(trips, trips_model):
    early, late = trips["start"].quantile([0.2, 0.8])
    assert len(trips_model.sample(given={"start": late, "end": early})) == 1
    for start in (late, Between(late), {late}):
        with pytest.raises(ValueError, match="'end' always followed 'start'"):
            trips_model.sample(given={"start": start, "end": Between(None, early)})


def test_a_range_may_hold_a_point_mass_alone(people_model):
    assert not people_model.sample(5, 0, {"gain": Between(None, 0)})["gain"].any()


def test_a_marginal_is_never_read_from_the_wrong_columns(table):
    X = table.to_numpy()[:200]
    model = NADE(0, columns={0: "ignore"}, **SHORT).fit(X)
    expected = model.score_marginal(X[:3], [2, 1])
    for held in ([1, 2], [1, 2, 3]):
        np.testing.assert_array_equal(model.score_marginal(X[:3, held], [1, 2]), expected)
    with pytest.raises(ValueError, match="model's order"):
        model.score_marginal(X[:3, [2, 1]], [2, 1])
    with pytest.raises(ValueError, match="values are read from X"):
        model.score_marginal(X[:3], 1, given={2: 3})
    with pytest.raises(ValueError, match="mask"):
        model.score_marginal(X[:3], [False, True, True, False])


def test_a_given_frame_may_have_other_columns_if_they_are_matched_by_name(table):
    model = NADE(0, match_columns="name", **SHORT).fit(table[["colour", "n"]])
    assert model.sample(given=table[["sold", "n"]][:5])["n"].equals(table["n"][:5])


def test_a_pandas_row_is_not_taken_for_the_column_of_the_same_number(table):
    X = table.set_axis(range(4), axis=1)
    row = X.iloc[1][[0, 1]]
    assert (NADE(0, **SHORT).fit(X).sample(5, 0, row)[[0, 1]] == row).all(axis=None)


def summed(error, decimals=None):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 600))
    X = np.column_stack([a, b, error * noise])
    X = X if decimals is None else X.round(decimals)
    X[:, 2] += X[:, 0] + X[:, 1]
    return NADE(0, **SHORT).fit(X), X[:12]


@pytest.mark.parametrize("error", [0, 1e-6])
def test_a_sum_that_is_finer_than_its_terms_gives_the_one_that_is_unknown(error):
    model, X = summed(error)
    np.testing.assert_allclose(model.impute(X * [np.nan, 1, 1], 0), X, atol=0.02)
    np.testing.assert_allclose(model.score_marginal(X, 2, 1), model.score_marginal(X, 0), atol=0.5)


def test_candidates_that_all_miss_a_sum_do_not_pass_for_a_good_sample():
    model, X = summed(0)
    with pytest.warns(UserWarning, match="poor for 2 of 2 rows"):
        model.score_marginal(X[:2], 2)
    model, X = summed(0, decimals=2)
    with pytest.warns(UserWarning, match="poor"):
        filled = model.impute(X * [np.nan, np.nan, 1], 0)
    assert np.median(np.abs(filled[:, :2].sum(axis=1) - X[:, 2])) < 0.1
