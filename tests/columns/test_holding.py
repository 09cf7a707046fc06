"""Tables as people hold them: records, other orders, identifiers, and what a dirty file leaves."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import nade
from nade import NADE

QUICK = {"n_hidden": 4, "max_iter": 1, "early_stopping": False, "random_state": 0}


def test_records_and_rows_score_as_the_frame_does(people_model, people):
    expected, records = people_model.score_samples(people[:9]), people[:9].to_dict("records")
    sparse = [{k: v for k, v in reversed(r.items()) if not pd.isna(v)} for r in records]
    for X in (records, sparse):
        np.testing.assert_array_equal(people_model.score_samples(X), expected)
    assert people_model.score(people.iloc[3]) == people_model.score(records[3:4]) == expected[3]
    with pytest.raises(ValueError, match="unseen at fit time:\n- Age"):
        people_model.score([{"Age": 3}])
    with pytest.raises(TypeError, match=r"\[X\]"):
        people_model.score(records[0])


def test_columns_are_picked_by_name_only_when_asked(people_model, people):
    X = people[people.columns[::-1]].assign(note=[[1]] * len(people))[:20]
    with pytest.raises(ValueError, match="match_columns='name'"):
        people_model.score(X)
    model = people_model.with_parameters(people_model.parameters_).set_params(match_columns="name")
    np.testing.assert_array_equal(model.score_columns(X), model.score_columns(people[:20]))
    filled = model.impute(X, 0)
    assert filled.columns.equals(X.columns) and not filled.isna().any(axis=None)
    assert model.partial_fit(X).sample().columns.equals(people.columns)
    with pytest.raises(ValueError, match="now missing:\n- age"):
        model.score(X.drop(columns="age"))


@pytest.mark.parametrize("form", [lambda X: X, lambda X: X.to_numpy()])
def test_an_ignored_column_changes_nothing(people, form):
    plain = people[["job", "age", "visits"]][:200]
    X = plain.copy()
    X.insert(1, "id", [None, *([i] for i in range(199))])
    model, other = NADE(**QUICK, columns={1: "ignore"}).fit(form(X)), NADE(**QUICK).fit(form(plain))
    assert model.score(form(X)) == model.score(form(plain)) == other.score(form(plain))
    assert (model.score_columns(form(X))[:, 1] == 0).all() and model.sample(3).shape == (3, 3)
    assert np.asarray(model.impute(form(X), 0))[:, 1].tolist() == X.id.tolist()
    assert nade.NADEEnsemble(model, 3).fit(form(X)).sample(3).shape == (3, 3)


def test_impute_adds_a_label_that_the_categories_lack_and_keeps_large_ones():
    X = pd.DataFrame({"c": pd.Categorical(list("abccc") * 20), "n": [2**60 + 1, 2**60 + 2] * 50})
    asked = pd.DataFrame(
        {"c": pd.Categorical(["a", None]), "n": pd.array([2**60 + 1, None], "Int64")}
    )
    filled = NADE(**QUICK).fit(X).impute(asked, 0)
    assert filled.c.dtype == "category" and filled.c.tolist() == ["a", "c"]
    assert filled.n[0] == 2**60 + 1 and filled.n[1] - 2**60 in (1, 2)


@pytest.mark.parametrize("threshold", [127, 0.5, -3.5])
def test_an_imputed_cell_reads_as_the_bit_that_was_imputed(threshold):
    X = np.repeat(np.resize([-255.0, 255.0], (400, 1)), 3, axis=1)
    model = NADE(**QUICK | {"max_iter": 9}, binarize=threshold).fit(X)
    filled = model.impute([[255, 255, np.nan], [-255, np.nan, -255]], 0)
    assert (filled > threshold).tolist() == [[True] * 3, [False] * 3]


def test_impute_finds_the_likeliest_of_very_many_labels():
    shop = np.random.default_rng(0).integers(1500, size=4000)
    X = pd.DataFrame({"shop": shop, "area": shop // 50})
    model = NADE(**QUICK, columns="categorical", direct=False).fit(X)
    best = np.array(model.columns_["shop"].labels)[model.column_proba(X[:3], "shop").argmax(axis=1)]
    assert model.impute(X[:3].assign(shop=None), 0).shop.tolist() == best.tolist()


PRICES = [f"{x / 4:.2f}" for x in range(40)] * 5


@pytest.mark.parametrize(
    "cells, message",
    [
        ([*PRICES, "#DIV/0!"], r"'c' holds numbers, but is text because of '#DIV/0!' \(row 200\)"),
        ([*PRICES, "?", "-"], "and 1 other"),
        (
            [f'"{p.replace(".", ",")}"' for p in PRICES],
            r"numbers as text, such as '0,00' \(row 0\)",
        ),
        ([f"${p}" for p in PRICES], "numbers as text"),
        ([f"2020-01-{d:02}" for d in range(1, 30)] * 5, "dates or times as text.*to_datetime"),
        ([f"{d}/3/2020 7:05 PM" for d in range(1, 30)] * 5, "dates or times as text"),
        (["Lunch", "Dinner"] * 9 + ["lunch "], r"'lunch ' \(row 18\) and also 'Lunch'"),
    ],
)
def test_what_a_dirty_file_leaves_is_pointed_out_and_still_fits(cells, message):
    X = pd.read_csv(io.StringIO("\n".join(["c", *cells])))
    with pytest.warns(UserWarning, match=message):
        assert NADE(**QUICK).fit(X).columns_["c"].kind == "categorical"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        NADE(**QUICK, columns={"c": "categorical"}).fit(X)


def test_a_bad_cell_among_numbers_that_never_repeat_is_named_in_the_refusal():
    X = pd.DataFrame({"c": [*map(str, np.arange(99) / 7), "n.a."]})
    with pytest.raises(ValueError, match=r"because of 'n\.a\.' \(row 99\).*'categorical'"):
        NADE().fit(X)


def test_clean_labels_get_no_warning(people):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        NADE(**QUICK).fit(people.assign(size=np.resize(["1", "2", "3+", "a", "b"], len(people))))


def test_names_are_not_lost_on_the_way_in():
    X = pd.DataFrame(np.random.default_rng(0).normal([0, 9], 1, (50, 2)), columns=["low", "high"])
    model = NADE(4, match_columns="name", max_iter=1, early_stopping=False, random_state=0).fit(X)
    assert model.score(list(X[["high", "low"]].itertuples(index=False))) == model.score(X)
    assert model.score([{"low": 0.0, "note": 1}]) == model.score([{"low": 0.0}])
    for record in ({"low": 0.0, "High": 9.0}, {"other": 1.0}):
        with pytest.raises(ValueError, match="now missing:\n- high"):
            model.score([record])
