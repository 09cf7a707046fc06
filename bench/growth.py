"""How time and memory grow with ten times the rows, columns, hidden units or labels."""

import resource
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from timing import best_times, problem

import nade

BITS = {"rows": 1024, "columns": 200, "hidden units": 128}
TABLE = {"rows": 2000, "columns": 8, "labels": 20}


def on_bits(n_rows: int, D: int, H: int) -> dict[str, Callable[[], object]]:
    weights, X = problem(D, H, 0.15, n_rows)
    model = nade.NADE.from_weights(*weights)
    return {
        "score": partial(model.score_samples, X),
        "sample": partial(model.sample, n_rows),
        "gradient": partial(model.gradient, X),
    }


def on_a_table(n_rows: int, n_columns: int, n_labels: int) -> dict[str, Callable[[], object]]:
    """Half of its columns are real and half labels, and all depend on three hidden factors."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, n_columns))
    table = pd.DataFrame(numbers + 2 * rng.normal(size=numbers.shape))
    for j in range(1, n_columns, 2):
        table[j] = pd.Categorical(pd.qcut(table[j], n_labels, labels=False))
    epoch = partial(nade.NADE, max_iter=1, early_stopping=False, random_state=0)
    return {
        "an epoch": partial(epoch().fit, table),
        "an epoch with n_hidden=128, direct=False": partial(epoch(128, direct=False).fit, table),
    }


def peak_memory(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(calls: Callable[..., dict[str, Any]], base: dict[str, int], rounds: int) -> None:
    small = calls(*base.values())
    print("\n| ten times the |", " | ".join(small), "|\n" + "|---" * (len(small) + 1) + "|")
    for size in base:
        large, cells = calls(*(base | {size: 10 * base[size]}).values()), []
        for task in small:
            times = best_times({1: small[task], 10: large[task]}, rounds, time.process_time)
            memory = peak_memory(large[task]) / peak_memory(small[task])
            cells.append(f"{times[10] / times[1]:.1f}x time, {memory:.1f}x memory")
        print(f"| {size} |", " | ".join(cells), "|")


def growth() -> None:
    warnings.filterwarnings("ignore", "The fit is worse")  # after one epoch it may be
    tenfold(on_bits, BITS, 5)
    tenfold(on_a_table, TABLE, 2)

    X = np.random.default_rng(0).integers(20, size=(600, 10_000), dtype=np.uint8) == 0
    nade.NADE(max_iter=1, early_stopping=False).fit(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # in KiB on Linux
    print(f"\nPeak memory of this process, after a fit of 10,000 columns: {peak:.2f} GiB")
