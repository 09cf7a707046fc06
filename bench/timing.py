"""What the timing benchmarks share."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

rng = np.random.default_rng(0)


def best_times(calls: dict[Any, Callable[[], object]], rounds: int) -> dict[Any, float]:
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def problem(D: int, H: int, share: float, n_rows: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Weights whose samples have about this share of ones too, and rows"""
    W, U, c = rng.normal(0, 0.1, (H, D)), rng.normal(0, 0.2 / H**0.5, (D, H)), rng.normal(size=H)
    weights = [a.astype(np.float32) for a in (W, U, np.full(D, np.log(share / (1 - share))), c)]
    return weights, (rng.random((n_rows, D)) < share).astype(np.uint8)
