"""Natural gradient with its defaults, against Adam with its learning rate tuned for each set.

    python bench/solvers.py --data DIR [--sets NAME ...] [--picture FILE]

Both train the same network through the same loop, and see the validation rows alone. The goal is
to come within 0.2% of Adam's best validation score. Times are CPU seconds of a fit that ends
there.
"""

import argparse
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from datasets import load
from sklearn.exceptions import ConvergenceWarning

import nade

SETS = "nltcs msnbc plants baudio accidents tretail msweb connect4 web ocr_letters".split()  # noqa: SIM905
RATES = (0.003, 0.01, 0.03, 0.1, 0.3)


class Result(NamedTuple):
    curve: np.ndarray
    epochs: float
    seconds: float
    test: float


def fit(solver: Any, train: np.ndarray, valid: np.ndarray, **options: Any) -> nade.NADE:
    return nade.NADE(solver=solver, random_state=0, **options).fit(train, X_val=valid)


def tuned_adam(train: np.ndarray, valid: np.ndarray) -> nade.NADE:
    """Climbs the grid of rates from its middle, until the best has a worse one on either side."""
    models: dict[int, nade.NADE] = {}
    best = len(RATES) // 2
    while untried := {best - 1, best, best + 1} & set(range(len(RATES))) - set(models):
        models |= {i: fit(nade.Adam(RATES[i]), train, valid) for i in untried}
        best = max(models, key=lambda i: models[i].validation_scores_.max())
    return models[best]


def measure(model: nade.NADE, goal: float, splits: tuple[np.ndarray, ...]) -> Result:
    curve, test = -model.validation_scores_, -model.score(splits[2])
    if curve.min() > goal:
        return Result(curve, np.inf, np.inf, test)
    epochs, start = int(np.argmax(curve <= goal)) + 1, time.process_time()
    fit(model.solver, *splits[:2], max_iter=epochs)
    return Result(curve, epochs, time.process_time() - start, test)


def draw(results: dict[str, tuple[Result, Result]], path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, -(-len(results) // 2), figsize=(13, 5), layout="constrained")
    for ax, (name, pair) in zip(axes.flat, results.items(), strict=False):
        for label, result in zip(("tuned Adam", "natural gradient"), pair, strict=True):
            best = np.minimum.accumulate(result.curve)
            ax.semilogx(np.arange(1, len(best) + 1), best, label=label)
        ax.axhline(1.002 * pair[0].curve.min(), color="grey", linestyle=":", label="goal")
        ax.set_title(name)
    axes.flat[0].legend()
    figure.supxlabel("epoch")
    figure.supylabel("best validation loss so far (nats)")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--picture")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print(
        "| set | Adam's rate | epochs, Adam | natural | seconds, Adam | natural "
        "| test, Adam | natural |"
    )
    print("|---" * 8 + "|")
    results = {}
    for name in arguments.sets:
        splits = load(arguments.data, name)
        models = tuned_adam(*splits[:2]), fit("natural", *splits[:2])
        goal = -1.002 * models[0].validation_scores_.max()
        adam, natural = results[name] = tuple(measure(model, goal, splits) for model in models)
        print(
            f"| {name} | {models[0].solver.learning_rate} | {adam.epochs} | {natural.epochs} "
            f"| {adam.seconds:.1f} | {natural.seconds:.1f} "
            f"| {adam.test:.2f} | {natural.test:.2f} |",
            flush=True,
        )
    gains = np.median(
        [(a.epochs / n.epochs, a.seconds / n.seconds) for a, n in results.values()], 0
    )
    print(f"\nMedian gain: {gains[0]:.1f}x in epochs and {gains[1]:.1f}x in time.")
    if arguments.picture:
        draw(results, arguments.picture)


if __name__ == "__main__":
    main()
