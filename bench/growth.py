"""How time and memory grow: ten times the rows, columns or hidden units, and a very wide fit.

python bench/growth.py
"""

import resource
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import best_times, problem

import nade

BASE = {"rows": 1024, "columns": 200, "hidden units": 128}


def calls(n_rows: int, D: int, H: int) -> dict[str, Callable[[], object]]:
    weights, X = problem(D, H, 0.15, n_rows)
    model = nade.NADE.from_weights(*weights)
    return {
        "score": partial(model.score_samples, X),
        "sample": partial(model.sample, n_rows),
        "gradient": partial(model.gradient, X),
    }


def peak_memory(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    print("| ten times the | score | sample | gradient |\n|---|---|---|---|")
    small = calls(*BASE.values())
    for size in BASE:
        large, cells = calls(*(BASE | {size: 10 * BASE[size]}).values()), []
        for task in small:
            times = best_times({1: small[task], 10: large[task]}, 9)
            memory = peak_memory(large[task]) / peak_memory(small[task])
            cells.append(f"{times[10] / times[1]:.1f}x time, {memory:.1f}x memory")
        print(f"| {size} |", " | ".join(cells), "|")

    X = np.random.default_rng(0).integers(20, size=(600, 10_000), dtype=np.uint8) == 0
    nade.NADE(max_iter=1, early_stopping=False).fit(X)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # in KiB on Linux
    print(f"\nPeak memory of this process, after a fit of 10,000 columns: {peak:.2f} GiB")


if __name__ == "__main__":
    main()
