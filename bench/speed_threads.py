"""The gain from threads, beside an sgemm's, which shows what the cores have to give."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from frames import load
from joblib import cpu_count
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


def threads(directory: Path) -> None:
    for power in range(1, cpu_count().bit_length()):
        print(f"\n| gain from {2**power} threads | |\n|---|---|")
        for name, gain in gains(2**power, directory).items():
            print(f"| {name} | {gain:.2f}x |")
