"""Binary data in all the forms that users hold it in."""

import mmap
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from nade import NADE
from nade._data.tables import as_table

QUICK = {"n_hidden": 8, "max_iter": 1, "early_stopping": False, "random_state": 0}
FORMS = {
    "bool": lambda X: X.astype(bool),
    "uint64": lambda X: X.astype(np.uint64),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "spins": lambda X: 2 * X - 1,
    "float spins": lambda X: 2.0 * X - 1,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "masked": np.ma.array,
    "list": np.ndarray.tolist,
    "csr": sparse.csr_array,
    "csc matrix": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda X: pd.DataFrame(X).astype({0: bool, 1: float, 2: "Int8", 3: "boolean"}),
    "pandas, sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype("int8", 0)),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "text": lambda X: np.where(X, "yes", "no"),
}


@pytest.fixture(scope="module")
def clean(bits):
    return NADE(**QUICK).fit(bits)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_gives_the_same_model_and_samples_in_the_same_form(bits, clean, form):
    X = form(bits)
    model = NADE(**QUICK).fit(X)
    np.testing.assert_array_equal(model.score_samples(X), clean.score_samples(bits))
    samples, expected = model.sample(300, 0), form(clean.sample(300, 0))
    if sparse.issparse(X):
        assert sparse.isspmatrix(samples) == sparse.isspmatrix(X)
        samples, expected = samples.toarray(), expected.toarray()
    np.testing.assert_array_equal(np.asarray(samples), np.asarray(expected))
    if isinstance(X, np.ndarray) and X.dtype.kind != "U":
        assert samples.dtype.name == X.dtype.name


def test_swapping_zeros_and_ones_changes_no_score(bits, clean):
    swapped = NADE(**QUICK).fit(1 - bits)
    np.testing.assert_allclose(
        swapped.score_samples(1 - bits), clean.score_samples(bits), rtol=1e-3
    )


def test_a_constant_spin_stays_a_spin():
    model = NADE(**QUICK).fit([[1, -1], [1, 1]])
    assert set(model.sample(2000, 0)[:, 0]) == {-1, 1}


def test_binarize(bits, clean):
    grey = bits * 200.0 + np.random.default_rng(0).integers(50, size=bits.shape)
    model = NADE(**QUICK, binarize=100).fit(grey)
    np.testing.assert_array_equal(model.score_samples(grey), clean.score_samples(bits))


def test_a_memory_mapped_file(bits, clean, tmp_path):
    np.save(tmp_path / "rows.npy", bits)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    np.testing.assert_array_equal(NADE(**QUICK).fit(mapped).score(mapped), clean.score(bits))


@pytest.mark.parametrize("view", [lambda X: X, np.asarray, lambda X: np.asarray(X)[1:, ::-1]])
@pytest.mark.slow
def test_a_narrow_mapped_file_trains_in_less_memory_than_it_fills(view, tmp_path, monkeypatch):
    monkeypatch.setattr("nade._training.data.PREVIEW_CELLS", 2**16)
    monkeypatch.setattr("nade._data.tables.CHUNK_CELLS", 2**16)
    X = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(300_000, 40))
    X[::3] = 1
    tracemalloc.start()
    with pytest.warns(ConvergenceWarning):
        model = NADE(2, max_iter=1, solver="adam", random_state=0).fit(view(X))
    score, peak = model.score(view(X)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert score > -3


@pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="the system takes no advice")
@pytest.mark.parametrize(("step", "starts"), [(1, [0, 5]), (-1, [8, 3])])
def test_only_the_pages_of_a_batch_are_asked_for(step, starts, monkeypatch):
    class Spy(mmap.mmap):
        def madvise(self, option, start, length):
            asked.append((start, length))
            super().madvise(option, start, length)

    monkeypatch.setattr("nade._data.tables.LARGE_FILE", 0)
    asked, page = [], mmap.PAGESIZE
    X = np.ndarray((9, page), np.uint8, Spy(-1, 9 * page))
    as_table(X[::step, 10:30][:, ::step]).take(np.array([0, 5], np.int32))
    as_table(X.T).take(np.array([0, 5]))
    assert asked == [(start * page, 30) for start in starts]


@pytest.mark.slow
def test_sparse_input_is_never_made_dense():
    n_rows, n_columns = 100_000, 1000
    rows = np.arange(n_rows)
    X = sparse.csr_array((np.ones(n_rows, bool), (rows, rows % n_columns)))
    tracemalloc.start()
    NADE(**QUICK, direct=False, solver="adam").fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * n_columns / 2


@pytest.mark.parametrize("value", [2, -1, 0.5, 257, np.inf, np.nan])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_value_that_is_not_binary_names_its_column(teacher, bits, form, value):
    X = bits.astype(float)
    X[-1, 7] = value
    for call in (teacher.score_samples, teacher.gradient, NADE(columns="binary").fit):
        with pytest.raises(ValueError, match="Column 7 "):
            call(form(X))


def test_spins_are_not_mistaken_for_rare_bits(bits, clean):
    with pytest.raises(ValueError, match="values 0 and 1, but holds -1"):
        clean.score(2 * bits - 1)


@pytest.mark.parametrize(
    "X, message",
    [
        (np.zeros((3, 9)), "9 features"),
        (np.zeros((0, 10)), "0 sample"),
        (np.zeros(10), "2D array"),
        (np.zeros((2, 10, 1)), "dim 3"),
        (pd.DataFrame(np.zeros((0, 10))), "0 rows"),
    ],
)
def test_a_wrong_shape_is_refused(teacher, X, message):
    with pytest.raises(ValueError, match=message):
        teacher.score_samples(X)


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_bad_sample_weights_are_refused(bits, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        NADE().fit(bits[:3], sample_weight=weights)
