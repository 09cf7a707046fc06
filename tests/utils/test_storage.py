import errno
import hashlib
import os
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import twin

import nade
from nade import NADE
from nade._io import file as storage


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model"
    NADE.from_weights(**twin.random_weights(3, 2)).save(path)
    return path


def test_a_model_comes_back_whole(people_model, people, tmp_path):
    people_model.save(tmp_path / "model")
    loaded = nade.load(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]
    assert loaded.get_params() == people_model.get_params()
    assert loaded.columns_ == people_model.columns_
    assert loaded.columns_["job"].labels == ("médecin", "smith", "教師")
    for name in ("validation_scores_", "n_iter_", "converged_", "l1_", "feature_names_in_"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(people_model, name))
    np.testing.assert_array_equal(loaded.score_samples(people), people_model.score_samples(people))
    pd.testing.assert_frame_equal(loaded.sample(50, 0), people_model.sample(50, 0))
    assert loaded.partial_fit(people).n_iter_ == people_model.n_iter_ + 1


@pytest.mark.parametrize(
    "options",
    [
        {"solver": nade.NaturalGradient(radius=0.5), "ordering": np.arange(10)[::-1]},
        {"solver": nade.Adam(0.1), "dtype": np.float64, "ordering": range(10)},
        {"random_state": np.random.default_rng(0), "columns": {3: "categorical"}},
        {"random_state": np.random.RandomState(0), "l1": np.float32(2)},
    ],
)
def test_every_kind_of_option_is_kept(bits, tmp_path, options):
    model = NADE(4, max_iter=1, early_stopping=False).set_params(**{"random_state": 0} | options)
    model.fit(bits).save(tmp_path / "model")
    refitted = nade.load(tmp_path / "model").fit(bits)
    np.testing.assert_array_equal(refitted.parameters_, model.fit(bits).parameters_)


@pytest.mark.slow
def test_every_truncation_and_bit_flip_is_refused(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    for position in range(len(whole)):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << int(rng.integers(8))
        for damaged in (whole[:position], flipped):
            saved.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                nade.load(saved)


def rewrite(path, version=storage.VERSION, old=b"", new=b""):
    """An edited file with a checksum that matches"""
    whole, start = path.read_bytes()[: -storage.DIGEST_SIZE], storage.PREAMBLE.size
    end = start + storage.PREAMBLE.unpack(whole[:start])[2]
    assert old in whole[start:end]
    header = whole[start:end].replace(old, new, 1)
    body = storage.PREAMBLE.pack(storage.MAGIC, version, len(header)) + header + whole[end:]
    path.write_bytes(body + hashlib.sha256(body).digest())


def test_a_newer_file_says_so(saved):
    rewrite(saved, version=storage.VERSION + 1)
    with pytest.raises(ValueError, match="newer than this release"):
        nade.load(saved)


@pytest.mark.parametrize(
    "old, new",
    [
        (b'"<f8", [3]', b'"<f8", [1000000000]'),
        (b'"<f8", [3]', b'"|O", [3]'),
        (b'"<f8", [3]', b'"<f8", [2]'),
        (b'"Network"', b'"os.system"'),
    ],
)
def test_false_contents_are_refused_before_anything_is_allocated(saved, old, new):
    rewrite(saved, old=old, new=new)
    tracemalloc.start()
    with pytest.raises(ValueError, match="damaged"):
        nade.load(saved)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize("claimed", [False, True])
def test_a_padded_file_is_refused_unread(saved, claimed):
    """``claimed``: the preamble says that the padding is part of the JSON."""
    size = 2 * storage.LONGEST_HEADER
    with saved.open("r+b") as file:
        if claimed:
            file.write(storage.PREAMBLE.pack(storage.MAGIC, storage.VERSION, size - 100))
        file.truncate(size)
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"damaged.*bytes"):
        nade.load(saved)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    saved.unlink()
    assert peak < 2**20


@pytest.mark.parametrize("depth", [700, 10**6])  # too deep to decode, and too deep to parse
def test_a_deeply_nested_file_is_refused(saved, depth):
    rewrite(saved, old=b'"Network"', new=b"[" * depth + b"]" * depth)
    with pytest.raises(ValueError, match="damaged"):
        nade.load(saved)


def test_a_full_disk_leaves_the_old_file_whole(saved, teacher, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=r"No space.*model"):
        teacher.save(saved)
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == ["model"]


@pytest.mark.slow
def test_a_kill_during_save_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    code = (
        "import os, sys, nade\n"
        "os.fsync = lambda descriptor: os._exit(9)\n"
        "nade.NADE().fit([[0, 1]]).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, saved]).returncode == 9
    assert saved.read_bytes() == before


def reloaded(model, folder):
    model.save(folder / "model")
    return nade.load(folder / "model")


QUICK = {"n_hidden": 2, "max_iter": 1, "early_stopping": False}


@pytest.mark.parametrize(
    "seed",
    [np.random.RandomState(np.random.PCG64(0)), np.random.SeedSequence(0), np.random.SFC64(0)],
)
def test_any_kind_of_seed_is_kept(seed, bits, tmp_path):
    model = NADE(**QUICK, random_state=seed).fit(bits)
    assert reloaded(model, tmp_path).fit(bits).score(bits) == model.fit(bits).score(bits)


@pytest.mark.parametrize(
    "names",
    [
        pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
        pd.date_range("2024-01-01", periods=2).date,
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.interval_range(0, 2),
        pd.to_timedelta([1, 2], "h"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
        [b"a", Decimal("1.5")],
    ],
)
def test_any_kind_of_column_name_is_kept(names, bits, tmp_path):
    table = pd.DataFrame(bits[:, :2], columns=names)
    loaded = reloaded(NADE(**QUICK).fit(table), tmp_path)
    assert loaded.sample().columns.tolist() == table.columns.tolist()
    assert np.isfinite(loaded.score(table))


def test_a_subclass_is_saved_as_its_base(bits, tmp_path):
    class Narrow(NADE):
        def __init__(self, note="mine"):
            super().__init__(**QUICK)
            self.note = note

    model = Narrow().fit(bits)
    loaded = reloaded(model, tmp_path)
    assert (type(loaded), loaded.n_hidden, loaded.score(bits)) == (NADE, 2, model.score(bits))


def test_what_could_not_be_loaded_is_not_saved(saved, teacher):
    before, model = saved.read_bytes(), teacher.with_parameters(teacher.parameters_)
    model.solver = nade.Adam()
    object.__setattr__(model.solver, "learning_rate", -1)
    with pytest.raises(ValueError, match=r"could not be loaded.*learning_rate"):
        model.save(saved)
    assert saved.read_bytes() == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX")
def test_a_read_only_file_or_a_pipe_is_left_alone(saved, teacher):
    before, pipe = saved.read_bytes(), saved.with_name("pipe")
    saved.chmod(0o444)
    os.mkfifo(pipe)
    for path, message in [(saved, "read-only"), (pipe, "Not a regular file")]:
        with pytest.raises(OSError, match=message):
            teacher.save(path)
    assert saved.read_bytes() == before and pipe.is_fifo()
