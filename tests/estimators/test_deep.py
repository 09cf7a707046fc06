"""DeepNADE as a user meets it"""

import pickle

import numpy as np
import pandas as pd
import pytest
import twin
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import estimator_checks

import nade
from nade import DeepNADE

SOLVERS = {"natural": nade.NaturalGradient(learning_rate=0.1), "adam": nade.Adam(0.02)}
SHAPE = (4, 4)


def deep(widths=(8, 8), **options):
    settings = {"solver": SOLVERS["natural"], "l1": 0.1, "batch_size": 64, "random_state": 0}
    if "image_shape" not in options and "ordering" not in options:
        settings["n_orderings"] = 2
    return DeepNADE(widths, **settings | {"max_iter": 1, "early_stopping": False} | options)


def stripes(n_rows, seed=0):
    """Each pixel is the one above it, flipped with probability 0.05. Also the true mean score."""
    rng = np.random.default_rng(seed)
    flips = rng.random((n_rows, *SHAPE)) < np.array([0.5, 0.05, 0.05, 0.05])[:, None]
    score = -4 * np.log(2) + np.log(np.where(flips[:, 1:], 0.05, 0.95)).sum(axis=(1, 2)).mean()
    return (flips.cumsum(axis=1) % 2).reshape(n_rows, -1).astype(np.uint8), score


STRIPES, (TEST, TRUTH) = stripes(600)[0], stripes(500, 1)
GREY = np.random.default_rng(0).integers(256, size=(200, 16), dtype=np.uint8)
FORMS = {"any order": {}, "one order": {"ordering": "auto"}, "image": {"image_shape": SHAPE}}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@pytest.fixture(params=["mixed", "times", "one order", "bits", "8-bit"])
def case(request, people, trips):
    return {
        "mixed": (deep(), people[:300]),
        "times": (deep(), trips[:300]),
        "one order": (deep(ordering="random"), people[:300]),
        "bits": (deep(image_shape=SHAPE), STRIPES[:200]),
        "8-bit": (deep(image_shape=(4, 2, 2)), GREY),
    }[request.param]


@pytest.mark.slow
@estimator_checks.parametrize_with_checks([deep((3, 3), solver="adam")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_name_checks():
    estimator_checks.check_dataframe_column_names_consistency("DeepNADE", deep())


@each_form
@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_both_solvers_learn_the_truth(form, solver):
    model = deep((32, 32) if not form else (8, 8), **form, solver=solver, max_iter=25).fit(STRIPES)
    assert TRUTH - 0.6 < model.score(TEST) < TRUTH + 0.05  # independent pixels are 6 nats short


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_it_learns_a_gaussian_from_rows_with_gaps_and_imputes_either_column(solver):
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([5, -5], [[1, 0.9], [0.9, 1]], 1000)
    gappy = np.where(rng.random(X.shape) < 0.15, np.nan, X)
    model = deep((16, 16), solver=solver, max_iter=12).fit(gappy)
    filled = model.impute([[6, np.nan], [4, np.nan], [np.nan, -4], [np.nan, -6]])
    np.testing.assert_allclose(filled, [[6, -4.1], [4, -5.9], [5.9, -4], [4.1, -6]], atol=0.2)


@each_form
def test_early_stopping_keeps_the_best_epoch(form):
    model = deep((16, 16), **form, early_stopping=True, max_iter=500, l1=0, tol=0.01)
    scores = model.fit(STRIPES[:60], X_val=TEST[:50]).validation_scores_
    assert model.converged_
    assert len(scores) == model.n_iter_ < 500
    assert model.score(TEST[:50]) == pytest.approx(scores.max(), abs=1e-4)
    assert scores.max() > scores[0] + 1


@each_form
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_training_goes_on_where_it_stopped(form, method):
    model = deep(**form, warm_start=True, solver=SOLVERS["adam"])
    first, orderings = getattr(model, method)(STRIPES).score(TEST), model.orderings_
    for _ in range(8):
        getattr(model, method)(STRIPES)
    assert model.score(TEST) > first + 1
    np.testing.assert_array_equal(model.orderings_, orderings)


def test_every_kind_of_column_goes_on_from_a_file(case, tmp_path):
    model, X = case
    model.set_params(warm_start=True).fit(X).save(tmp_path / "model")
    loaded = nade.load(tmp_path / "model")
    assert loaded.fit(X).partial_fit(X).score(X) > model.score(X)


def test_a_stream_that_leaves_its_scale_keeps_what_it_knew_of_the_other_columns():
    rng, model = np.random.default_rng(0), deep((16, 16), batch_size=32)

    def batch(centre):
        bit = rng.integers(2, size=300)
        return np.c_[bit, rng.normal(centre, 1, 300), bit]

    for centre in [0] * 8 + [1000]:
        model.partial_fit(batch(centre))
    assert model.columns_[1].scale.high > 1000
    assert model.score_marginal(batch(1000), 2, 0).mean() > -0.25


@pytest.mark.parametrize(
    "first, change",
    [
        ({}, {"hidden_layer_sizes": (8, 9)}),
        ({}, {"n_orderings": 3}),
        ({}, {"dtype": "float64"}),
        ({"ordering": "auto"}, {"ordering": "any"}),
        ({"ordering": "auto"}, {"ordering": list(range(16))[::-1]}),
        ({"image_shape": SHAPE}, {"image_shape": (2, 8)}),
    ],
)
def test_going_on_with_another_network_is_refused(first, change):
    model = deep(**first).fit(STRIPES[:50]).set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change))} differs"):
        model.partial_fit(STRIPES[:50])


def test_nothing_depends_on_the_batch_or_the_threads(case, monkeypatch):
    monkeypatch.setattr("nade._networks.chunks.MOST_CHUNK_ROWS", 32)
    model, X = case
    scores, threaded = model.fit(X).score_samples(X), clone(model).set_params(n_jobs=3).fit(X)
    np.testing.assert_array_equal(threaded.parameters_, model.parameters_)
    np.testing.assert_array_equal(threaded.score_samples(X), scores)
    assert pd.DataFrame(threaded.sample(100, 0)).equals(pd.DataFrame(model.sample(100, 0)))
    for rows in (slice(5, 6), slice(3, 40), slice(None, None, -1)):
        np.testing.assert_array_equal(model.score_samples(X[rows]), scores[rows])


def test_pickles_and_files_hold_the_whole_model(case, tmp_path):
    model, X = case
    model.fit(X).save(tmp_path / "model")
    for copy in (nade.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (type(copy), copy.get_params()) == (DeepNADE, model.get_params())
        np.testing.assert_array_equal(copy.orderings_, model.orderings_)
        np.testing.assert_array_equal(copy.score_samples(X), model.score_samples(X))
        assert pd.DataFrame(copy.sample(30, 0)).equals(pd.DataFrame(model.sample(30, 0)))


def test_weights_count_as_repetitions():
    weights = np.where(STRIPES[:, 0], 9, 1)
    model = deep(max_iter=3).fit(STRIPES, sample_weight=weights)
    assert model.sample(2000, 0)[:, 0].mean() == pytest.approx(0.9, abs=0.05)


def test_orderings_name_the_columns_and_come_in_reversed_pairs(people):
    X = people[["job", "owner", "city", "visits"]][:100]
    orderings = deep(n_orderings=4).fit(X).orderings_
    assert orderings[0].tolist() == list(X)
    np.testing.assert_array_equal(orderings[1::2], orderings[::2, ::-1])


@pytest.mark.parametrize("X", [STRIPES[:200], GREY], ids=["bits", "8-bit"])
def test_images_in_a_frame_or_a_sparse_matrix_are_those_in_an_array(X):
    expected = deep(image_shape=SHAPE).fit(X).score_samples(X)
    frame = pd.DataFrame(X).add_prefix("pixel")
    for table in (sparse.csr_array(X), frame):
        model = deep(image_shape=SHAPE).fit(table)
        np.testing.assert_array_equal(model.score_samples(table), expected)
    assert model.sample(3, 0).dtypes.equals(frame.dtypes)


def test_pixels_share_one_range_even_where_one_never_changes():
    X = np.where(np.arange(16) == 0, 0, GREY // 16).astype(np.uint8)
    model = deep(image_shape=SHAPE).fit(X)
    assert {(c.kind, c.scale.low, c.scale.high) for c in model.columns_} == {("integer", 0, 15)}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"hidden_layer_sizes": ()}, "hidden_layer_sizes must be a tuple"),
        ({"hidden_layer_sizes": (4, 0)}, "entry of hidden_layer_sizes"),
        ({"hidden_layer_sizes": np.array(2.5)}, "entry of hidden_layer_sizes"),
        ({"hidden_layer_sizes": (10**7, 10**7)}, "GiB of memory.*Lower hidden_layer_sizes"),
        ({"hidden_layer_sizes": (4, 10**13)}, "GiB of memory.*Lower hidden_layer_sizes"),
        ({"n_orderings": 0}, "n_orderings must be"),
        ({"n_orderings": 10**13}, "GiB of memory.*Lower n_orderings"),
        ({"n_orderings": 2, "ordering": "auto"}, "needs ordering='any'"),
        ({"ordering": "best"}, "ordering"),
        ({"ordering": [0, 1]}, "each of the 16 columns"),
        ({"image_shape": 16}, "image_shape must be a tuple"),
        ({"image_shape": (4, 5)}, "has 20 values, but X has 16"),
        ({"image_shape": SHAPE, "ordering": "random"}, "With image_shape, ordering"),
        ({"image_shape": SHAPE, "columns": {0: "ignore"}}, "all pixels alike"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"solver": nade.NaturalGradient(curvature="cg")}, "kronecker"),
    ],
)
def test_bad_options_are_refused_and_leave_the_model_as_it_was(options, message):
    model = DeepNADE((2,), max_iter=1, early_stopping=False, random_state=0).fit(STRIPES[:9])
    before = model.parameters_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(STRIPES[:9])
    np.testing.assert_array_equal(model.parameters_, before)


def test_bad_tables_are_refused():
    with pytest.raises(ValueError, match="GiB of memory"):
        deep((1000,)).fit(sparse.csr_array((2, 2**27)))
    with pytest.raises(ValueError, match="Flatten images"):
        deep(image_shape=SHAPE).fit(GREY.reshape(-1, *SHAPE))
    with pytest.raises(ValueError, match="infinity"):
        deep().fit([[0.5, np.inf], [1, 2]])
    with pytest.raises(ValueError, match="must hold numbers"):
        deep(image_shape=(1, 2)).fit(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}))
    with pytest.raises(ValueError, match="Column 3"):
        deep(handle_unknown="error").fit(STRIPES[:50]).score([[0, 0, 0, 7] + [0] * 12])


@pytest.mark.parametrize("ignored", [False, True])
def test_the_columns_of_a_table_are_refused_as_pixels(ignored):
    X = twin.random_rows(200, 4) * (1 if ignored else GREY[:, :4] % np.array([5, 2, 2, 2]))
    columns = deep(columns={1: "ignore"} if ignored else "auto").fit(X).columns_
    with pytest.raises(ValueError, match="all pixels must be alike"):
        deep(image_shape=(2, 2), columns=columns).fit(X)


def test_a_stream_of_images_may_grow_brighter_and_says_what_it_loses():
    images = np.random.default_rng(0).integers(256, size=(100, 16), dtype=np.uint8)
    model = deep(image_shape=SHAPE).partial_fit(images // 2)
    with pytest.warns(UserWarning, match="whole range in bounds="):
        assert model.partial_fit(images).sample(20, 0).max() < 128
