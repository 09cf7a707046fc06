"""The gain from threads, beside an sgemm's, which shows what the cores have to give."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from frames import load
from joblib import cpu_count
from speed_tables import real_rows
from threadpoolctl import threadpool_limits
from timing import best_times, problem

import nade

EPOCH = {"max_iter": 1, "early_stopping": False, "random_state": 0}


def gains(n_threads: int, directory: Path) -> dict[str, float]:
    weights, X = problem(784, 500, 0.13, 4096 * n_threads)
    bits, floats = nade.NADE.from_weights(*weights), X.astype(np.float32)
    shoppers, diamonds = (load(directory, name)[0] for name in ("shoppers", "diamonds"))
    table = nade.NADE(**EPOCH).fit(shoppers)
    columns = nade.NADE(1, **EPOCH).fit(diamonds).columns_

    def by_n_jobs(model: Any, method: str, argument: Any) -> list[Callable[[], object]]:
        models = (copy(model).set_params(n_jobs=n) for n in (1, n_threads))
        return [partial(getattr(each, method), argument) for each in models]

    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:

        def by_hand(work: Callable[[Any], object], rows: np.ndarray) -> list[Callable[[], object]]:
            return [partial(work, rows), lambda: list(pool.map(work, np.split(rows, n_threads)))]

        quick = {
            "sgemm": by_hand(lambda rows: rows @ weights[0].T, floats),
            "scoring bits, from Python threads": by_hand(bits.score_samples, X),
            "scoring bits": by_n_jobs(bits, "score_samples", X),
            "sampling bits": by_n_jobs(bits, "sample", len(X)),
            "scoring shoppers, pandas": by_n_jobs(table, "score_samples", shoppers),
            "scoring shoppers, Polars": by_n_jobs(table, "score_samples", pl.from_pandas(shoppers)),
        }
        slow = {
            "fitting bits": by_n_jobs(
                nade.NADE(256, batch_size=512 * n_threads, **EPOCH), "fit", X
            ),
            "fitting diamonds": by_n_jobs(nade.NADE(columns=columns, **EPOCH), "fit", diamonds),
        }
        times = {}
        for pairs, rounds in ((quick, 7), (slow, 4)):
            calls = {(name, k): call for name in pairs for k, call in enumerate(pairs[name])}
            times |= best_times(calls, rounds)
    return {name: times[name, 0] / times[name, 1] for name in quick | slow}


def small_calls(n_threads: int, directory: Path) -> None:
    """As a service makes them: each thread scores its own few rows, again and again."""
    weights, bits = problem(256, 256, 0.5, 256)
    shoppers, reals = load(directory, "shoppers")[0], real_rows("float64")[0]
    cases = {
        "records": (nade.NADE(**EPOCH).fit(shoppers), shoppers[:256].to_dict("records")),
        "reals": (nade.NADE(**EPOCH).fit(reals), reals),
        "bits": (nade.NADE.from_weights(*weights), bits),
    }

    def serve(model: Any, rows: Any, n_callers: int) -> None:
        def call(_: int) -> None:
            for _ in range(4096 * n_threads // (len(rows) + 3) // n_callers):
                model.score_samples(rows)

        list(pool.map(call, range(n_callers)))

    print(f"\n| gain from {n_threads} callers | 1 row | 16 | 256 |\n|---|---|---|---|")
    with ThreadPoolExecutor(n_threads) as pool:
        for name, (model, X) in cases.items():
            sizes = product((1, 16, 256), (1, n_threads))
            times = best_times({(n, k): partial(serve, model, X[:n], k) for n, k in sizes}, 5)
            each = (f"{times[n, 1] / times[n, n_threads]:.2f}x" for n in (1, 16, 256))
            print(f"| {name} |", " | ".join(each), "|")


def callers(directory: Path) -> None:
    for power in range(1, cpu_count().bit_length()):
        small_calls(2**power, directory)


def threads(directory: Path) -> None:
    for power in range(1, cpu_count().bit_length()):
        print(f"\n| gain from {2**power} threads | |\n|---|---|")
        for name, gain in gains(2**power, directory).items():
            print(f"| {name} | {gain:.2f}x |")
