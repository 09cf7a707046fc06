"""Rows of bits: scoring, gradients and sampling, against an sgemm and the same model elsewhere."""

import time
from functools import partial

import numpy as np
from peers import PEERS, made
from threadpoolctl import threadpool_limits
from timing import Calls, best_times, problem, race

import nade

SHAPES = [(784, 500, 0.13), (256, 128, 0.5), (128, 500, 0.12)]
ROWS, PEER_ROWS = 4096, 256


def ours(D: int, H: int, share: float) -> Calls:
    weights, X = problem(D, H, share, ROWS)
    V = np.tril(np.random.default_rng(0).normal(0, 0.01, (D, D)), -1)
    model, direct = nade.NADE.from_weights(*weights), nade.NADE.from_weights(*weights, V=V)
    return {
        "score": partial(model.score_samples, X),
        "gradient": partial(model.gradient, X),
        "sample": partial(model.sample, ROWS),
        "direct score": partial(direct.score_samples, X),
        "direct gradient": partial(direct.gradient, X),
    }


def peer(name: str, D: int, H: int, share: float) -> Calls:
    """Its fastest variant of each task, once all are seen to give our answer"""
    weights, X = problem(D, H, share, PEER_ROWS)
    model, floats, calls = nade.NADE.from_weights(*weights), X.astype(np.float32), {}
    for task, variants in PEERS[name](*weights).items():
        expected = model.score_samples(X) if task == "score" else model.gradient(X)
        for variant in variants.values():  # also compiles it
            assert np.abs(variant(floats) - expected).max() < 1e-3 * np.abs(expected).max()
        ready = {key: partial(variant, floats) for key, variant in variants.items()}
        times = best_times(ready, 2, time.process_time)
        calls[task] = ready[min(times, key=times.get)]
    return calls


def sgemm(D: int, H: int, share: float) -> Calls:
    weights, X = problem(D, H, share, ROWS)
    out = np.empty((ROWS, H), np.float32)
    return {"score": partial(np.matmul, X.astype(np.float32), weights[0].T, out=out)}


def masked_autoencoder(D: int, H: int, share: float) -> Calls:
    return {"score": partial(made(D, H), problem(D, H, share, ROWS)[1].astype(np.float32))}


def against_sgemm() -> None:
    print("\n| D x H, share of ones | scoring rate over sgemm's | with direct connections |")
    print("|---|---|---|")
    for shape in SHAPES:
        own = ours(*shape)
        calls = {"sgemm": sgemm(*shape)["score"], 0: own["score"], 1: own["direct score"]}
        with threadpool_limits(1):
            product, *times = best_times(calls, 7, time.process_time).values()
        ratios = " | ".join(f"{product / seconds:.2f}" for seconds in times)
        print("| {} x {}, {} |".format(*shape), ratios, "|")


def against_peers() -> None:
    for shape in SHAPES:
        builders = {"nade": ours, "MADE": masked_autoencoder}
        builders |= {name: partial(peer, name) for name in PEERS}
        times, _ = race({name: partial(build, *shape) for name, build in builders.items()}, 5)
        rate = {key: (PEER_ROWS if key[0] in PEERS else ROWS) / t for key, t in times.items()}
        print(
            "\n| {} x {}, {} ones | nade | direct |".format(*shape), " | ".join(PEERS), "| gain |"
        )
        print("|---" * 7 + "|")
        for task in ("score", "gradient"):
            own, peers = rate["nade", task], [rate[name, task] for name in PEERS]
            cells = [f"{r:,.0f}" for r in (own, rate["nade", f"direct {task}"], *peers)]
            print(f"| {task}, rows/s |", " | ".join(cells), f"| {own / max(peers):.1f}x |")
        score = rate["nade", "score"]
        print(
            f"Scoring rate over MADE's: {score / rate['MADE', 'score']:.2f}. "
            "Time over that of scoring: "
            f"sampling {score / rate['nade', 'sample']:.2f}, "
            f"the gradient {score / rate['nade', 'gradient']:.2f}",
            flush=True,
        )
