"""Mixed tables: what goes in, what is inferred, and what comes back."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import nade
from nade import NADE

QUICK = {"n_hidden": 8, "max_iter": 1, "early_stopping": False, "random_state": 0}


def rng():
    return np.random.default_rng(0)


def to_polars(frame):
    return pl.DataFrame(
        {name: [None if pd.isna(v) else v for v in frame[name].tolist()] for name in frame}
    )


def test_kinds_are_inferred_and_shown(people_model):
    columns = people_model.columns_
    assert [(column.kind, column.missing) for column in columns] == [
        ("categorical", False),
        ("integer", False),
        ("real", False),
        ("real", False),
        ("binary", False),
        ("categorical", True),
        ("integer", True),
        ("categorical", False),
    ]
    assert (columns["gain"].scale.atoms, columns["income"].scale.atoms) == ((0,), ())
    assert "point masses at 0" in repr(columns).splitlines()[3]


@pytest.mark.parametrize(
    "values, kind",
    [
        (rng().integers(5, size=300), "integer"),
        (rng().integers(5, size=300) * 1.0, "real"),
        (rng().integers(5, size=300) / 2, "real"),
        (rng().integers(100, size=300) * 1.0, "real"),
        (rng().integers(10**12, size=300), "integer"),
        (np.arange(10), "integer"),
        (np.full(300, 2.5), "categorical"),
        (np.full(300, np.nan), "categorical"),
        (np.resize([0, 1, np.nan], 300), "categorical"),
        (np.resize([1.5, 2.5], 300), "real"),
        (rng().normal(size=300) * 1e30, "real"),
        (np.resize(np.array(["a", 1, 2.5, None], object), 300), "categorical"),
        (np.array([Decimal(i) / 8 for i in range(300)]), "real"),
    ],
)
def test_the_rule_for_one_column(values, kind):
    model = NADE(**QUICK).fit(values[:, None])
    assert model.columns_[0].kind == kind
    assert np.isfinite(model.score_samples(values[:, None])).all()
    assert np.isfinite(model.score_samples(model.sample(100, 0))).all()


def test_kinds_can_be_overridden(people):
    model = NADE(**QUICK, columns={"age": "real", 6: "categorical"}).fit(people)
    assert (model.columns_["age"].kind, model.columns_["visits"].kind) == ("real", "categorical")
    assert (model.sample(20, 0)["age"] % 1 != 0).all()


def test_pandas_comes_back_as_it_went_in(people_model, people):
    samples = people_model.sample(3000, 0)
    pd.testing.assert_series_equal(samples.dtypes, people.dtypes)
    assert samples["city"].cat.categories.tolist() == ["b", "a", "z"]
    assert set(samples["job"]) == set(people["job"])
    assert (samples[["age", "income", "gain"]] >= 0).all(axis=None)
    assert (samples["gain"] == 0).mean() == pytest.approx(0.8, abs=0.05)
    np.testing.assert_allclose(samples.isna().mean(), people.isna().mean(), atol=0.05)
    assert samples["age"].corr(np.log(samples["income"])) > 0.9


@pytest.mark.parametrize("dtype", ["object", "string", "category"])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_any_text_dtype_and_any_gap_give_the_same_model(dtype, gap):
    def frame(gap, dtype):
        return pd.DataFrame({"text": pd.Series(["01", "1", "nan", "1.0", gap] * 20, dtype=dtype)})

    X, plain = frame(gap, dtype), frame(None, "object")
    model = NADE(**QUICK).fit(X)
    assert model.columns_["text"].labels == ("01", "1", "1.0", "nan")
    assert model.score(X) == NADE(**QUICK).fit(plain).score(plain)
    assert model.sample(50, 0).dtypes.equals(X.dtypes)


def test_nullable_dtypes():
    X = pd.DataFrame(
        {
            "flag": pd.array([True, False, None] * 40, "boolean"),
            "small": pd.array([1, 7, None] * 40, "UInt8"),
            "real": pd.array([None, *rng().normal(size=119)], "Float32"),
            "code": pd.Categorical([10, 20, None] * 40),
            "answer": pd.Series([True, False, None] * 40, dtype=object),
        }
    )
    model = NADE(**QUICK).fit(X)
    samples, filled = model.sample(500, 0), model.impute(X, 0)
    assert samples.dtypes.equals(X.dtypes)
    assert filled.dtypes.equals(X.dtypes)
    assert samples.isna().any().all()
    assert not filled.isna().any(axis=None)
    for frame in (samples, filled):
        assert {repr(value) for value in frame["answer"].dropna()} <= {"True", "False"}


def test_polars_gives_the_same_model_and_comes_back_as_it_went_in(people, tmp_path):
    X = to_polars(people).cast(
        {
            "age": pl.Int16,
            "visits": pl.Int32,
            "job": pl.Categorical,
            "city": pl.Enum(["b", "a", "z"]),
        }
    )
    NADE(**QUICK).fit(X).save(tmp_path / "model")
    model = nade.load(tmp_path / "model")
    expected = NADE(**QUICK).fit(people).score_samples(people)
    np.testing.assert_array_equal(model.score_samples(X), expected)
    np.testing.assert_array_equal(model.score_samples(people), expected)
    samples, filled = model.sample(500, 0), model.impute(X[:30], 0)
    assert samples.schema == filled.schema == X.schema
    assert samples["visits"].null_count() > 0 == filled["visits"].null_count()


def test_a_list_keeps_its_numbers_and_a_sparse_matrix_its_form():
    rows = [["a", 0.5], ["b", 1.25], ["c", 3.0]] * 10
    assert [column.kind for column in NADE(**QUICK).fit(rows).columns_] == ["categorical", "real"]
    X = sparse.csr_array(
        rng().exponential(size=(300, 3)) * (rng().permutation(rng().random((300, 3))) < 0.2)
    )
    assert NADE(**QUICK).fit(X).score(X) == NADE(**QUICK).fit(X.toarray()).score(X.toarray())


@pytest.mark.parametrize(
    "column, value, shown",
    [
        ("job", "astronaut", "'astronaut'"),
        ("job", None, "a missing value"),
        ("income", np.nan, "a missing value"),
        ("planet", "mars", "'mars'"),
    ],
)
def test_an_unseen_value_scores_low_or_is_refused(people_model, people, column, value, shown):
    X = people[:1].astype({column: object})
    X.loc[0, column] = value
    terms, j = people_model.score_columns(X), people.columns.get_loc(column)
    assert terms[0, j] == people_model.columns_[column].unseen_score
    assert terms[0, j] < np.quantile(people_model.score_columns(people)[:, j], 0.001)
    assert terms.sum() == pytest.approx(people_model.score(X))
    strict = people_model.with_parameters(people_model.parameters_)
    for call in (strict.set_params(handle_unknown="error").score, strict.partial_fit):
        with pytest.raises(ValueError, match=f"Column '{column}' holds {shown}"):
            call(X)


@pytest.mark.parametrize(
    "X",
    [rng().normal(size=(300, 3)) * unit for unit in (1e-9, 1, 1e12)]
    + [rng().integers(2, size=(300, 3))],
)
def test_a_blank_row_never_looks_normal(X):
    model = NADE(**QUICK).fit(X)
    assert -np.inf < model.score([[np.nan] * 3]) < model.score_samples(X).min() - 10


def test_fitted_columns_let_partial_fit_start_from_few_rows(people_model, people):
    model = NADE(**QUICK, columns=people_model.columns_).partial_fit(people[:2])
    assert model.partial_fit(people).columns_ == people_model.columns_


@pytest.mark.parametrize(
    "values, advice",
    [
        ([f"user-{i}" for i in range(100)], "identifier"),
        ([datetime.date(2020, 1, 1)] * 99 + ["n/a"], "'n/a'"),
        ([pd.Timestamp(0), pd.Timestamp(0, tz="UTC")] * 50, "time zone"),
        (pd.period_range("2020", periods=100), "a string or a number"),
        ([np.inf, *range(99)], "infinity"),
        (2**60 + np.arange(100), r"2\*\*53"),
        ([[1]] * 100, "a string or a number"),
    ],
)
def test_a_column_that_cannot_be_modelled_is_named(values, advice):
    with pytest.raises((ValueError, TypeError), match=f"Column 'odd' .*{advice}"):
        NADE().fit(pd.DataFrame({"fine": np.arange(100) / 3, "odd": values}))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda X: X.rename(columns={"age": "job"}), "named 'job'"),
        (lambda X: X.rename(columns={"age": "years"}), "unseen at fit time:\n- years"),
        (lambda X: X.drop(columns="age"), "now missing:\n- age"),
        (lambda X: X[X.columns[::-1]], "'planet' is out of place"),
        (lambda X: X.assign(income=np.inf), "'income' holds infinity"),
        (lambda X: X.assign(age="old"), "'age' is integer, but holds the text 'old'"),
    ],
)
def test_a_table_that_differs_from_the_fitted_one_is_refused(people_model, people, change, message):
    with pytest.raises(ValueError, match=message):
        people_model.score(change(people))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"columns": {"jobs": "real"}}, "no column 'jobs'"),
        ({"columns": {"job": "real"}}, "'job' is real, but holds the text"),
        ({"columns": {"job": "binary"}}, "'job' is not binary"),
        ({"columns": {"income": "integer"}}, "'income' cannot be integer"),
        ({"tied": True}, "'job' is categorical"),
        ({"binarize": 0.5}, "'job' holds text"),
    ],
)
def test_an_impossible_request_names_its_column(people, options, message):
    with pytest.raises(ValueError, match=message):
        NADE(**options).fit(people)


@pytest.mark.parametrize("share", [0.005, 0.08])
def test_a_sentinel_value_does_not_make_samples_explode(share):
    X = np.random.default_rng(4).normal(size=(2000, 1))
    X[: int(2000 * share)] = 999.5
    samples = NADE(16, random_state=0).fit(X).sample(5000, 0)
    assert np.abs(samples).max() < 1e5
    assert (samples == 999.5).mean() == pytest.approx(share, abs=0.02)


def test_one_outlier_among_the_validation_rows_does_not_end_training():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.995], [0.995, 1]], 3000)
    spoilt = np.vstack([X[1000:1200], [0, 100]])
    fits = [NADE(16, l1=1, random_state=0).fit(X[:1000], X_val=V) for V in (spoilt[:-1], spoilt)]
    assert fits[1].score(X[1200:]) == pytest.approx(fits[0].score(X[1200:]), abs=0.1)


def test_a_handful_of_real_rows_is_not_memorised():
    X = np.random.default_rng(0).normal(size=(1012, 5))
    assert np.median(NADE(random_state=0).fit(X[:12]).score_samples(X[12:])) > -13


def test_structure_counts_rows_and_never_their_weights():
    X, weights = rng().normal(9, 2, (300, 1)).round(2), np.resize([50, 1, 1, 1], 300)
    assert NADE(**QUICK).fit(X, sample_weight=weights).columns_ == NADE(**QUICK).fit(X).columns_


def test_values_are_never_forced_into_a_dtype_that_cannot_hold_them(people_model, people):
    assert (
        NADE(**QUICK, columns="real").fit(rng().poisson(3, (99, 1))).sample(9, 0) % 1 != 0
    ).all()
    whole = people[:2].assign(income=pd.array([20, None], "Int64"))
    for X in (whole, to_polars(whole)):
        assert people_model.impute(X, 0)["income"][1] % 1 != 0
    blank = to_polars(people[:2]).with_columns(job=None)
    assert set(people_model.impute(blank, 0)["job"]) <= set(people["job"])


def test_labels_and_point_masses_survive_float32():
    X = np.c_[np.full(300, 0.1), np.where(np.arange(300) % 2, 0.1, rng().normal(size=300))]
    for fitted, scored in [(X, X.astype("f")), (X.astype("f"), X)]:
        model = NADE(**QUICK).fit(fitted)
        assert model.score(scored) == pytest.approx(model.score(fitted), abs=1e-4)


def test_categorical_booleans_and_a_name_that_is_nan(tmp_path):
    X = pd.DataFrame({"flag": pd.Categorical([True, False] * 20), np.nan: np.arange(40) / 3})
    NADE(**QUICK).fit(X).save(tmp_path / "model")
    model = nade.load(tmp_path / "model")
    assert model.sample(30, 0)["flag"].dtype == X["flag"].dtype
    assert np.isfinite(model.score(X))


def test_a_label_is_found_whether_it_was_read_as_text_or_not():
    numbers = pd.DataFrame({"flag": [True, False, True] * 10, "size": [7, 8, 8] * 10})
    for fitted in (numbers, numbers.astype(str)):
        model = NADE(4, max_iter=1, early_stopping=False, handle_unknown="error").fit(fitted)
        assert model.score(numbers) == model.score(numbers.astype(str))
        with pytest.raises(ValueError, match="'007'"):
            model.score(numbers.assign(size="007"))


def test_an_unseen_label_changes_no_other_score(people_model, people):
    odd = people.copy()
    odd.loc[5, "job"] = "new"
    changed = people_model.score_samples(odd) != people_model.score_samples(people)
    assert np.flatnonzero(changed).tolist() == [5]
