"""What the timing benchmarks share."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

Calls = dict[Any, Callable[[], object]]
_calls: Calls = {}  # of the candidate that this process serves


def best_times(
    calls: Calls, rounds: int, clock: Callable[[], float] = time.perf_counter
) -> dict[Any, float]:
    """They take turns, so that a noisy moment favours none."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = clock()
            call()
            best[name] = min(best[name], clock() - start)
    return best


def race(builders: dict[str, Callable[[], Calls]], rounds: int) -> tuple[dict[Any, Any], ...]:
    """The least CPU time of each (candidate, call), and its result if that is a number.

    Each candidate builds its calls in a process of its own, so that no library's threads or
    allocator slow another. They take turns on one core.
    """
    times, results, pools = {}, {}, {}
    with ExitStack() as stack:
        for name, build in builders.items():
            pools[name] = stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            pools[name].submit(_build, build).result()
        for name in [*builders] * rounds:
            for call, (seconds, result) in pools[name].submit(_take_turn).result().items():
                times[name, call] = min(seconds, times.get((name, call), np.inf))
                results[name, call] = result
    return times, results


def _build(build: Callable[[], Calls]) -> None:
    if hasattr(os, "sched_setaffinity"):  # before JAX sizes its thread pool
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with threadpool_limits(1):
        _calls.update(build())
    threadpool_limits(1)  # for the libraries that it has loaded too


def _take_turn() -> dict[Any, tuple[float, Any]]:
    turn = {}
    for name, call in _calls.items():
        start = time.process_time()
        result = call()
        turn[name] = time.process_time() - start, result if np.isscalar(result) else None
    return turn


def problem(D: int, H: int, share: float, n_rows: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Weights whose samples have about this share of ones too, and rows"""
    rng = np.random.default_rng(0)
    W, U, c = rng.normal(0, 0.1, (H, D)), rng.normal(0, 0.2 / H**0.5, (D, H)), rng.normal(size=H)
    weights = [a.astype(np.float32) for a in (W, U, np.full(D, np.log(share / (1 - share))), c)]
    return weights, (rng.random((n_rows, D)) < share).astype(np.uint8)
