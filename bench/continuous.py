"""Real numbers: BSDS300, two simulators' posteriors and four regression sets, beside peers.

    python bench/continuous.py --data DIR [--parts bsds300 slcp concrete ...] [--models nade]

DIR holds bsds300/ (see patches.py); posteriors/NAME.npz, with the ``observations`` and
``references`` of sbibm (Lueckmann et al. 2021); and regression/NAME.npz, with X, y and the ``test``
rows of Gal and Ghahramani's splits (2016).

nade has its defaults, but for ``max_time`` on BSDS300. Each peer of densities.py then gets the CPU
time that nade took, or --seconds if nade is not among the models.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import patches
from densities import PEERS
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import nade
from nade._training import budget

N_PAIRS = N_DRAWS = 10_000
REGRESSIONS = ("concrete", "energy", "kin8nm", "power")


def two_moons(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    theta = rng.uniform(-1, 1, (n, 2))
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, n), rng.normal(0.1, 0.01, n)
    across, along = np.abs(theta.sum(axis=1)) / 2**0.5, np.diff(theta)[:, 0] / 2**0.5
    x = radius * np.cos(angle) + 0.25 - across, radius * np.sin(angle) + along
    return np.column_stack(x), theta


def slcp(n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    theta = rng.uniform(-3, 3, (n, 5))
    deviations = theta[:, 2:4] ** 2
    correlations = np.where(np.eye(2), 1, np.tanh(theta[:, 4, None, None]))
    covariances = deviations[:, :, None] * correlations * deviations[:, None] + 1e-6 * np.eye(2)
    noise = np.einsum("nij,npj->npi", np.linalg.cholesky(covariances), rng.normal(size=(n, 4, 2)))
    return (theta[:, None, :2] + noise).reshape(n, 8), theta


def c2st(reference: np.ndarray, draws: np.ndarray, n_folds: int) -> float:
    """sbibm's: a classifier's held-out accuracy at telling them apart, on some of five folds"""
    X = (np.vstack([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0)
    y, width = np.repeat([0, 1], [len(reference), len(draws)]), 10 * X.shape[1]
    classifier = MLPClassifier((width, width), max_iter=10_000, random_state=1)
    folds = [*KFold(5, shuffle=True, random_state=1).split(X)][:n_folds]
    return float(cross_val_score(classifier, X.astype(np.float32), y, cv=folds).mean())


def contenders(
    options: argparse.Namespace,
    fit_nade: Callable[[], Any],
    train: np.ndarray,
    n_context: int,
    valid: np.ndarray | None = None,
) -> Iterator[tuple[str, Any, float]]:
    """Each model's name, the model, and its CPU seconds. Peers hold out a tenth, as nade does."""
    if valid is None:
        valid, train = np.split(np.random.default_rng(0).permutation(train), [len(train) // 10])
    allowed = options.seconds
    for name in sorted(options.models, key=lambda name: name != "nade"):
        start = time.process_time()
        if name == "nade":
            model, allowed = fit_nade(), time.process_time() - start
        else:
            model = PEERS[name](n_context, options.seed).fit(train, valid, allowed)
        yield name, model, time.process_time() - start


def report(title: str, results: dict[str, list[list[float]]]) -> None:
    """Each run has its seconds and then its figures."""
    for name, runs in results.items():
        seconds, *figures = np.transpose(runs)
        cells = f"{np.mean(figures):.3f}", f"{np.min(figures):.3f} to {np.max(figures):.3f}"
        print(f"| {title} | {name} | {seconds.mean():.0f} |", " | ".join(cells), "|", flush=True)


def density(options: argparse.Namespace) -> nade.NADE:
    return nade.NADE(max_time=options.seconds, n_jobs=options.n_jobs, random_state=options.seed)


def bsds300(options: argparse.Namespace) -> None:
    sizes = options.patches, options.patches // 20, options.patches // 4
    train, valid, test = patches.load(options.data / "bsds300", *sizes)

    def fit() -> nade.NADE:
        return density(options).fit(train, X_val=valid)

    for name, model, seconds in contenders(options, fit, train, 0, valid):
        report("BSDS300, log-density", {name: [[seconds, model.score_samples(test).mean()]]})


def posterior(options: argparse.Namespace, simulate: Any) -> None:
    given = np.load(options.data / "posteriors" / f"{simulate.__name__}.npz")
    x, theta = simulate(N_PAIRS, np.random.default_rng(options.seed))

    def fit() -> nade.NADERegressor:
        return regressor(options).fit(x, theta)

    for name, model, seconds in contenders(options, fit, np.hstack([x, theta]), x.shape[1]):
        scores = []
        for k in range(options.repeats):
            observed = given["observations"][k].astype(np.float64)
            if name == "nade":
                draws = model.sample_y(observed[None], N_DRAWS, k)[0].T
            else:
                draws = model.sample(observed, N_DRAWS)
            scores.append(c2st(given["references"][k], draws, options.folds))
        report(f"{simulate.__name__}, C2ST", {name: [[seconds, *scores]]})


def regressor(options: argparse.Namespace) -> nade.NADERegressor:
    return nade.NADERegressor(nade.NADE(n_jobs=options.n_jobs), random_state=options.seed)


def regression(options: argparse.Namespace, table: str) -> None:
    given, results = np.load(options.data / "regression" / f"{table}.npz"), {}
    rows = np.column_stack([given["X"], given["y"]])
    for held in given["test"][: options.repeats]:
        train, test = np.delete(rows, held, axis=0), rows[held]

        def fit(train: np.ndarray = train) -> nade.NADERegressor:
            return regressor(options).fit(train[:, :-1], train[:, -1])

        for name, model, seconds in contenders(options, fit, train, rows.shape[1] - 1):
            if name == "nade":
                scores = model.log_density(test[:, :-1], test[:, -1])
            else:
                scores = model.score_samples(test)
            results.setdefault(name, []).append([seconds, -scores.mean()])
    report(f"{table}, negative log-density", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parts, models = ["bsds300", "two_moons", "slcp", *REGRESSIONS], ["nade", *PEERS]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--models", nargs="+", default=models, choices=models)
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time, over all cores")
    parser.add_argument("--patches", type=int, default=200_000, help="the whole set has 1,000,000")
    parser.add_argument("--repeats", type=int, default=5, help="observations, and splits")
    parser.add_argument("--folds", type=int, default=5, help="of the classifier behind C2ST")
    parser.add_argument("--n-jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    budget.monotonic = time.process_time  # so that a busy machine takes no time from nade alone
    if {"MADE", "NSF"} & set(options.models):
        import torch

        torch.set_num_threads(options.n_jobs)
    print("| benchmark | model | CPU seconds | mean | range |\n" + "|---" * 5 + "|")
    with threadpool_limits(options.n_jobs):
        for part in options.parts:
            if part == "bsds300":
                bsds300(options)
            elif part in REGRESSIONS:
                regression(options, part)
            else:
                posterior(options, {"two_moons": two_moons, "slcp": slcp}[part])


if __name__ == "__main__":
    main()
