"""Scoring, gradients and sampling through the public API, against peers in the same run.

    python bench/speed.py [--parts peers scaling]

"peers" pins itself to one core (on Linux). Set NADE_SIMD to time another instruction set.
Candidates take turns, and each keeps its best time, so that a noisy moment favours none.
"""

import argparse
import os
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from joblib import cpu_count
from peers import PEERS, made
from threadpoolctl import threadpool_limits
from timing import best_times, problem

import nade

SHAPES = [(784, 500, 0.13), (256, 128, 0.5), (128, 500, 0.12)]


def against_peers(D: int, H: int, share: float) -> None:
    weights, X = problem(D, H, share, 4096)
    model, floats = nade.NADE.from_weights(*weights), X.astype(np.float32)
    few, product = floats[:256], np.empty((len(X), H), np.float32)
    ours = {"score": model.score_samples, "gradient": model.gradient}
    calls, sizes = {}, {}
    for peer, build in PEERS.items():
        for task, variants in build(*weights).items():
            expected = ours[task](few)
            for variant in variants.values():  # also compiles it
                assert np.abs(variant(few) - expected).max() < 1e-3 * np.abs(expected).max()
            times = best_times({key: partial(f, few) for key, f in variants.items()}, 2)
            calls[task, peer] = partial(variants[min(times, key=times.get)], few)
            sizes[task, peer] = len(few)
    fitted = nade.NADE(H, max_iter=1, early_stopping=False, random_state=0).fit(X)
    calls |= {
        "score": partial(model.score_samples, X),
        "gradient": partial(model.gradient, X),
        "sample": partial(model.sample, len(X)),
        "default score": partial(fitted.score_samples, X),
        "default gradient": partial(fitted.gradient, X),
        "MADE": partial(made(D, H), floats),
        "sgemm": partial(np.matmul, floats, weights[0].T, out=product),
    }
    rate = {name: sizes.get(name, len(X)) / t for name, t in best_times(calls, 12).items()}
    print(f"\n| {D} x {H}, {share} ones | nade | with defaults |", " | ".join(PEERS), "| gain |")
    print("|---" * 7 + "|")
    for task in ours:
        peers = [rate[task, peer] for peer in PEERS]
        cells = [f"{r:,.0f}" for r in (rate[task], rate[f"default {task}"], *peers)]
        print(f"| {task}, rows/s |", " | ".join(cells), f"| {rate[task] / max(peers):.1f}x |")
    print(
        f"score / sgemm: {rate['score'] / rate['sgemm']:.2f} "
        f"({rate['default score'] / rate['sgemm']:.2f} with defaults); "
        f"score / a one-layer MADE's: {rate['score'] / rate['MADE']:.2f}; "
        f"time to sample / time to score: {rate['score'] / rate['sample']:.2f}"
    )


def on_threads(n_threads: int) -> None:
    """Beside an sgemm in as many threads, which shows what these cores have to give"""
    weights, X = problem(*SHAPES[0], 4096 * n_threads)
    floats = X.astype(np.float32)
    serial, parallel = (nade.NADE.from_weights(*weights, n_jobs=n) for n in (1, n_threads))
    one_epoch = {"max_iter": 1, "early_stopping": False, "batch_size": 512 * n_threads}
    fits = [partial(nade.NADE(256, n_jobs=n, **one_epoch).fit, X) for n in (1, n_threads)]
    with threadpool_limits(1), ThreadPoolExecutor(n_threads) as pool:

        def whole_and_split(work: Callable[[np.ndarray], object], rows: np.ndarray) -> list[Any]:
            return [partial(work, rows), lambda: list(pool.map(work, np.split(rows, n_threads)))]

        pairs = {
            "sgemm": whole_and_split(lambda rows: rows @ weights[0].T, floats),
            "scoring from Python threads": whole_and_split(serial.score_samples, X),
            "scoring by n_jobs": [partial(m.score_samples, X) for m in (serial, parallel)],
            "sampling by n_jobs": [partial(m.sample, len(X)) for m in (serial, parallel)],
            "fitting by n_jobs": fits,
        }
        times = best_times({(k, i): f for k in pairs for i, f in enumerate(pairs[k])}, 12)
    print(
        f"{n_threads} threads:", ", ".join(f"{k} {times[k, 0] / times[k, 1]:.2f}x" for k in pairs)
    )


def scaling() -> None:
    print()
    for power in range(1, cpu_count().bit_length()):
        on_threads(2**power)

    weights, row = problem(256, 256, 0.5, 1)
    score = nade.NADE.from_weights(*weights).score_samples
    seconds = best_times({0: lambda: [score(row) for _ in range(100)]}, 50)[0] / 100
    print(f"one row at 256 x 256: {seconds * 1e6:.0f} microseconds")

    many = np.broadcast_to(row.astype(np.float64), (10**6, 256))
    tracemalloc.start()
    output = score(many).nbytes
    extra = tracemalloc.get_traced_memory()[1] - output
    tracemalloc.stop()
    print(f"memory to score a million rows, beyond input and output: {extra / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["peers", "scaling"])
    parts = parser.parse_args().parts
    nade.show_config()
    if "scaling" in parts:
        scaling()
    if "peers" in parts:
        if hasattr(os, "sched_setaffinity"):  # before JAX sizes its thread pool
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        with threadpool_limits(1):
            for shape in SHAPES:
                against_peers(*shape)


if __name__ == "__main__":
    main()
