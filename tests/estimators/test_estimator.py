"""Fitting binary data."""

import pickle
import tracemalloc

import numpy as np
import pytest
import twin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import nade
from nade import NADE
from nade._training.run import Run

QUICK = {"n_hidden": 16, "max_iter": 2, "early_stopping": False, "random_state": 0}


def divergence(teacher, model):
    return nade.symmetric_kl(teacher, model).value


@pytest.fixture(scope="module")
def untrained(bits):
    return NADE(**QUICK | {"solver": nade.Adam(1e-9)}).fit(bits)


@pytest.mark.parametrize(
    "solver, options",
    [
        *(("natural", own) for own in [{}, {"tied": True}, {"direct": False}, {"n_hidden": 0}]),
        ("adam", {}),
        ("adam", {"tied": True}),
        (nade.NaturalGradient(curvature="cg"), {"direct": False}),
    ],
)
def test_learns_a_known_distribution(teacher, bits, untrained, solver, options):
    options = {"n_hidden": 16, "l1": 1, "tol": 3e-3} | options
    model = NADE(solver=solver, random_state=0, **options).fit(bits)
    assert divergence(teacher, model) < 0.07 < divergence(teacher, untrained) / 4


def test_early_stopping_keeps_the_best_weights(bits):
    model = NADE(16, random_state=0).fit(bits[:100], X_val=bits[100:])
    assert model.converged_
    assert len(model.validation_scores_) == model.n_iter_ > model.validation_scores_.argmax() + 1
    assert model.score(bits[100:]) == model.validation_scores_.max()


def test_the_search_for_l1_follows_the_data():
    noise = twin.random_rows(600, 30)
    copies = np.hstack([noise[:, :5]] * 6)
    strengths = [
        NADE(16, tol=0.01, random_state=0).fit(X[:200], X_val=X[200:]).l1_ for X in (noise, copies)
    ]
    assert strengths[0] > 5 * strengths[1]


def test_warns_when_the_epochs_run_out(bits):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = NADE(16, max_iter=2).fit(bits)
    assert (model.n_iter_, model.converged_) == (2, False)


@pytest.mark.parametrize("scale", [1, 1000, 1e-9 / 3])
def test_sample_weights(teacher, bits, scale):
    rows, counts = np.unique(bits, axis=0, return_counts=True)
    options = {"n_hidden": 16, "random_state": 0, "l1": 0.1}
    weighted = NADE(**options).fit(rows, sample_weight=counts * scale)
    assert divergence(teacher, weighted) < divergence(teacher, NADE(**options).fit(rows)) / 2


def test_whole_weights_that_are_no_tally_do_not_leak_into_validation():
    X, weights = twin.random_rows(2500, 20), np.random.default_rng(0).integers(1, 6, 500)
    model = NADE(16, random_state=0).fit(X[:500], sample_weight=weights)
    assert model.score(X[500:]) > 20 * (0.4 * np.log(0.4) + 0.6 * np.log(0.6)) - 0.5


def test_a_row_of_weight_zero_is_as_good_as_absent(bits):
    padded = np.vstack([bits, np.full((500, 10), 7)])
    weights = np.arange(len(padded)) < len(bits)
    np.testing.assert_array_equal(
        NADE(**QUICK).fit(padded, sample_weight=weights).parameters_,
        NADE(**QUICK).fit(bits).parameters_,
    )


@pytest.mark.parametrize("solver", ["natural", "adam"])
def test_partial_fit_learns_and_survives_pickling(teacher, bits, solver):
    model = NADE(16, solver=solver, random_state=0).partial_fit(bits[:200])
    first, twin_model = divergence(teacher, model), pickle.loads(pickle.dumps(model))
    for part in np.split(bits, 10) * 2:
        model.partial_fit(part), twin_model.partial_fit(part)
    assert divergence(teacher, model) < first / 2
    assert model.n_iter_ == 21
    np.testing.assert_array_equal(model.parameters_, twin_model.parameters_)


def test_a_few_more_rows_do_not_undo_a_fit(teacher, bits):
    model = NADE(16, random_state=0).fit(bits)
    before = divergence(teacher, model)
    for row in bits[:5]:
        model.partial_fit(row[None])
    assert divergence(teacher, model) < 1.2 * before


def test_warm_start_goes_on_from_the_current_weights(teacher, bits):
    options = {"solver": nade.Adam(1e-6), "max_iter": 1, "early_stopping": False}
    model = NADE.from_weights(**teacher.to_weights(), warm_start=True, **options).fit(bits)
    assert 0 < divergence(teacher, model) < 1e-5
    with pytest.raises(ValueError, match="n_hidden differs"):
        model.set_params(n_hidden=3).fit(bits)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failed_fit_leaves_the_model_as_it_was(bits, monkeypatch, method, error):
    model, step = NADE(**QUICK).partial_fit(bits), Run.step
    before = pickle.dumps(model)

    def fail_midway(run, *args):
        step(run, *args)
        raise error

    monkeypatch.setattr(Run, "step", fail_midway)
    with pytest.raises(error):
        getattr(model, method)(bits[:, :4] if method == "fit" else bits)
    monkeypatch.undo()
    np.testing.assert_array_equal(
        model.partial_fit(bits).parameters_, pickle.loads(before).partial_fit(bits).parameters_
    )


@pytest.mark.parametrize("n_rows", [1, 2, 200])
def test_constant_columns_never_score_infinity(n_rows):
    model = NADE(random_state=0).fit(np.tile([0, 1, 0], (n_rows, 1)))
    scores = model.score_samples(twin.all_rows(3))
    assert np.isfinite(scores).all()
    assert scores.argmax() == 0b010


def test_one_column():
    model = NADE(random_state=0).fit(twin.random_rows(3000, 1, share=0.8))
    assert np.exp(model.score([[1]])) == pytest.approx(0.8, abs=0.04)


def test_orderings(bits):
    given = [3, 1, 4, 0, 5, 9, 2, 6, 8, 7]
    model = NADE(**QUICK, ordering=given).fit(bits)
    assert model.ordering_.tolist() == given
    assert len(np.unique(model.score_columns(bits)[:, 3])) == 2  # it depends on nothing else
    random = NADE(**QUICK, ordering="random").fit(bits).ordering_.tolist()
    assert sorted(random) == list(range(10)) != random


def test_direct_connections_are_automatic_only_while_they_are_few():
    for n_columns, expected in [(20, True), (2100, False)]:
        model = NADE(**QUICK).fit(twin.random_rows(8, n_columns))
        assert (model.to_weights()["V"] is not None) == expected


@pytest.mark.parametrize("tied", [False, True])
def test_weights_round_trip_through_the_equations(bits, tied):
    model = NADE(**QUICK, tied=tied, ordering="random").fit(bits)
    weights = model.to_weights()
    np.testing.assert_allclose(model.score_samples(bits), twin.score(bits, **weights), rtol=1e-5)
    again = NADE.from_weights(**weights, tied=tied)
    np.testing.assert_array_equal(again.parameters_, model.parameters_)


def test_no_array_is_shared_with_the_user(teacher, bits):
    theta = teacher.parameters_
    other = teacher.with_parameters(theta)
    before = other.score_samples(bits)
    theta[:] = 0
    for array in (*other.to_weights().values(), other.parameters_, other.ordering_):
        array[...] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(other)).score_samples(bits), before)
    np.testing.assert_array_equal(teacher.score_samples(bits), before)


def test_seeds(bits):
    model = NADE(**QUICK).fit(bits)
    assert not np.array_equal(model.sample(50), model.sample(50))
    for make in (int, np.random.default_rng, np.random.RandomState):
        np.testing.assert_array_equal(model.sample(50, make(1)), model.sample(50, make(1)))
        fits = [NADE(**QUICK | {"random_state": make(s)}).fit(bits).score(bits) for s in (1, 1, 2)]
        assert fits[0] == fits[1] != fits[2]


def test_scoring_memory_does_not_grow_with_the_rows():
    model = NADE.from_weights(**twin.random_weights(100, 8))
    X = np.broadcast_to(np.ones(100), (400_000, 100))  # 320 MB if it were ever copied
    tracemalloc.start()
    scores = model.score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - scores.nbytes < 16 * 2**20


def test_progress_bar(bits, capsys):
    NADE(**QUICK).fit(bits)
    assert capsys.readouterr().err == ""
    NADE(**QUICK, verbose=1).fit(bits, X_val=bits)
    assert "validation score" in capsys.readouterr().err


def test_show_config(capsys):
    nade.show_config()
    assert f"instruction set: {nade._core.dispatch.IN_USE}" in capsys.readouterr().out


def test_an_unfitted_model_says_so(tmp_path):
    for call in (NADE().sample, NADE().to_weights, lambda: NADE().save(tmp_path / "model")):
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize(
    "name, value",
    [
        ("n_hidden", -1),
        ("n_hidden", 2.5),
        ("n_hidden", 10**12),
        ("solver", "sgd"),
        ("solver", nade.NaturalGradient(curvature="sample")),
        ("ordering", "best"),
        ("ordering", [0] * 10),
        ("ordering", 3),
        ("direct", "yes"),
        ("tied", None),
        ("columns", "text"),
        ("columns", ["binary"]),
        ("binarize", np.nan),
        ("handle_unknown", "ignore"),
        ("dtype", "float16"),
        ("l1", -1),
        ("batch_size", 0),
        ("max_iter", 0),
        ("validation_fraction", 1),
        ("n_jobs", 0),
        ("random_state", "seed"),
    ],
)
def test_a_bad_option_is_named(bits, name, value):
    with pytest.raises(ValueError, match=name):
        NADE(**{name: value}).fit(bits)


@pytest.mark.parametrize(
    "name, value",
    [("W", np.ones(3)), ("U", np.ones((2, 3))), ("b", [0, np.nan, 0]), ("c", [1e40, 0])],
)
def test_bad_weights_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        NADE.from_weights(**twin.random_weights(3, 2) | {name: value})
