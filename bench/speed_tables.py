"""Tables: the time for one row, and scoring and fitting against scikit-learn."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from frames import load, plain
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.mixture import GaussianMixture
from timing import Calls, problem, race

import nade

REPEATS = 100


def repeated(call: Callable[[Any], object], X: Any) -> Callable[[], object]:
    return lambda: [call(X) for _ in range(REPEATS)]


def row_of_bits() -> Calls:
    weights, row = problem(256, 256, 0.5, 1)
    return {"array": repeated(nade.NADE.from_weights(*weights).score_samples, row)}


def row_of_shoppers(directory: Path) -> Calls:
    train, test = load(directory, "shoppers")
    model, row = nade.NADE(max_iter=1, early_stopping=False, random_state=0).fit(train), test[:1]
    forms = {"record": row.to_dict("records"), "pandas": row, "Polars": pl.from_pandas(row)}
    return {name: repeated(model.score_samples, X) for name, X in forms.items()}


def real_rows(dtype: str) -> list[np.ndarray]:
    """30,000 to train on, and 10,000 to score"""
    rng = np.random.default_rng(0)
    rows = np.tanh(rng.normal(size=(40_000, 10)) @ rng.normal(size=(10, 10)) / 3)
    return np.split((rows / rows.std(axis=0)).astype(dtype), [30_000])


def row_of_reals(model: Any) -> Calls:
    train, test = real_rows("float64")
    with warnings.catch_warnings(action="ignore"):  # a short fit scores as quickly as a long one
        return {"array": repeated(model.fit(train).score_samples, test[:1])}


def one_row(directory: Path) -> None:
    builders = {
        "bits": row_of_bits,
        "reals": partial(row_of_reals, nade.NADE(max_iter=1, random_state=0)),
        "shoppers": partial(row_of_shoppers, directory),
        "GaussianMixture(32)": partial(row_of_reals, GaussianMixture(32, max_iter=1)),
    }
    times, _ = race(builders, 15)
    print("\n| one row | microseconds | times as fast as the mixture |\n|---|---|---|")
    for (table, form), seconds in times.items():
        ratio = times["GaussianMixture(32)", "array"] / seconds
        print(f"| {table}, {form} | {seconds / REPEATS * 1e6:.0f} | {ratio:.1f} |")

    weights, row = problem(256, 256, 0.5, 1)
    many = np.broadcast_to(row.astype(np.float64), (10**5, 256))
    model = nade.NADE.from_weights(*weights)
    model.score_samples(row)
    tracemalloc.start()
    output = model.score_samples(many).nbytes
    extra = tracemalloc.get_traced_memory()[1] - output
    tracemalloc.stop()
    print(f"Memory to score 100,000 rows of bits, beyond input and output: {extra / 1e6:.1f} MB")


def on_reals(model: Any, dtype: str) -> Calls:
    """The fit is timed once. Scoring is timed whole, and in batches that stay in cache."""
    train, test = real_rows(dtype)

    def score(n_batches: int) -> float:
        return float(np.mean([model.score(batch) for batch in np.split(test, n_batches)]))

    start = time.process_time()
    model.fit(train)
    seconds = time.process_time() - start
    return {"fit": lambda: seconds, 1: partial(score, 1), 5: partial(score, 5)}


def ten_reals() -> None:
    mixture = GaussianMixture(32, random_state=0)
    builders = {
        "NADE()": partial(on_reals, nade.NADE(random_state=0), "float64"),
        "GaussianMixture(32)": partial(on_reals, mixture, "float64"),
        "GaussianMixture(32), float32": partial(on_reals, mixture, "float32"),
    }
    times, results = race(builders, 9)
    fits = {name: results[name, "fit"] for name in builders}
    rates = {name: 10_000 / min(times[name, 1], times[name, 5]) for name in builders}
    print("\n| ten real columns | seconds to fit | rows/s | test score |\n|---|---|---|---|")
    for name in builders:
        print(f"| {name} | {fits[name]:.1f} | {rates[name]:,.0f} | {results[name, 1]:.2f} |")
    fit, rate = fits.pop("NADE()"), rates.pop("NADE()")
    print(
        f"Over the faster mixture's: scoring rate {rate / max(rates.values()):.2f}, "
        f"time to fit {fit / min(fits.values()):.2f}"
    )


def our_fit(directory: Path) -> Calls:
    return {"fit": partial(nade.NADE(random_state=0).fit, load(directory, "diamonds")[0])}


def boosting_by_column(directory: Path) -> Calls:
    """Each column from all the others"""
    (train,) = plain(load(directory, "diamonds")[0])

    def fit() -> None:
        for name, column in train.items():
            labels = column.dtype == "category"
            kind = HistGradientBoostingClassifier if labels else HistGradientBoostingRegressor
            kind(random_state=0).fit(train.drop(columns=name), column)

    return {"fit": fit}


def diamonds(directory: Path) -> None:
    builders = {"nade": our_fit, "boosting": boosting_by_column}
    times, _ = race({name: partial(build, directory) for name, build in builders.items()}, 1)
    own, peer = times.values()
    print(f"\nFitting diamonds: {own:.1f} s; boosting each column {peer:.1f} s; {own / peer:.2f}x")
