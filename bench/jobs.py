"""The four jobs and ``explain``, with their defaults, against scikit-learn's best for each.

    python bench/jobs.py --data DIR [--parts detect explain classify regress impute] [--seeds N]

DIR has the folders tables (see frames.py) and anomalies: sets of ADBench (Han et al. 2022), as .npz
files of X and y. Times are CPU seconds.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from frames import load, plain
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import nade


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return call(*arguments), time.process_time() - start


def detect(directory: Path, seed: int) -> None:
    """Trains on a random half of the ordinary rows, and tests on the rest and all the anomalies."""
    print("| AUC | detector | five nearest | IsolationForest | ordinary rows flagged |")
    figures = []
    for path in sorted(directory.glob("anomalies/*.npz")):
        X, y = (np.load(path)[key] for key in "Xy")
        ordinary = np.random.default_rng(seed).permutation(np.flatnonzero(y == 0))
        held = ~np.isin(np.arange(len(y)), ordinary[: len(ordinary) // 2])
        train, test, truth = X[~held], X[held], y[held]
        scale = StandardScaler().fit(train).transform
        margins = nade.NADEOutlierDetector(random_state=seed).fit(train).decision_function(test)
        oddness = (
            -margins,
            NearestNeighbors().fit(scale(train)).kneighbors(scale(test))[0].mean(axis=1),
            -IsolationForest(random_state=seed).fit(train).score_samples(test),
        )
        aucs = [roc_auc_score(truth, each) for each in oddness]
        figures.append([*aucs, np.mean(margins[truth == 0] < 0)])
        print("|", path.stem, *(f"| {x:.3f}" for x in figures[-1]), "|", flush=True)
    print("| mean", *(f"| {x:.3f}" for x in np.mean(figures, axis=0)), "|")


def swapped(train: pd.DataFrame, rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """One cell of each row becomes its column's 10th or 90th percentile, whichever lies across the
    median, or else the commonest other label. Returns the rows that changed, and where."""
    rows, where = rows.copy(), np.random.default_rng(seed).integers(rows.shape[1], size=len(rows))
    for j, name in enumerate(train):
        known, own = train[name].dropna(), rows[name]
        if known.dtype.kind in "iufM":
            low, middle, high = known.quantile([0.1, 0.5, 0.9], interpolation="nearest")
            new = np.where(own > middle, low, high)
        else:
            first, second = known.value_counts().index[:2]
            new = np.where(own == first, second, first)
        rows[name] = own.mask(where == j, pd.Series(new, own.index, own.dtype))
        where[(where == j) & (rows[name] == own)] = -1
    return rows[where >= 0], where[where >= 0]


def explain(directory: Path, seed: int) -> None:
    for name in ("california", "diamonds", "taxis"):
        train, test = load(directory / "tables", name)
        model = nade.NADE(random_state=seed).fit(train)
        rows, where = swapped(train, test[:500], seed)
        blamed = np.mean(model.explain(rows).argmax(axis=1) == where)
        print(f"{name}: explain blames the swapped cell in {blamed:.0%} of rows", flush=True)


def split(directory: Path, name: str, target: str) -> tuple[Any, ...]:
    train, test = plain(*load(directory / "tables", name))
    y, truth = np.asarray(train.pop(target)), np.asarray(test.pop(target))
    return train, y, test, truth


def classify(directory: Path, seed: int) -> None:
    for name, target in (("adult", "14"), ("shoppers", "Revenue")):
        train, y, test, truth = split(directory, name, target)
        for kind in (nade.NADEClassifier, HistGradientBoostingClassifier):
            model, seconds = timed(kind(random_state=seed).fit, train, y)
            loss = log_loss(truth, model.predict_proba(test))
            print(f"{name}, {kind.__name__}: log loss {loss:.4f}, {seconds:.0f} s", flush=True)


def regress(directory: Path, seed: int) -> None:
    boosting = partial(HistGradientBoostingRegressor, random_state=seed)
    for name, target in (("california", "median_house_value"), ("diamonds", "price")):
        train, y, test, truth = split(directory, name, target)
        model = nade.NADERegressor(random_state=seed).fit(train, y)
        ends = [boosting(loss="quantile", quantile=q).fit(train, y) for q in (0.05, 0.95)]
        answers = {
            "NADERegressor": (model.predict(test), *model.predict_quantiles(test, [0.05, 0.95]).T),
            "boosting": [each.predict(test) for each in (boosting().fit(train, y), *ends)],
        }
        for peer, (mean, low, high) in answers.items():
            print(
                f"{name}, {peer}: R2 {r2_score(truth, mean):.3f}, 90% intervals cover "
                f"{np.mean((low <= truth) & (truth <= high)):.1%}, width {np.mean(high - low):.0f}",
                flush=True,
            )


def impute(directory: Path, seed: int) -> None:
    """Both learn from the whole rows of a table's numeric columns, and fill a fifth of the test
    cells. The error is the root mean square, in standard deviations of each column."""
    for name in ("california", "diamonds"):
        train, test = (f.select_dtypes("number") for f in load(directory / "tables", name))
        train, test = train.astype(float), test.astype(float)
        hidden = np.random.default_rng(seed).random(test.shape) < 0.2
        chained = partial(IterativeImputer, HistGradientBoostingRegressor(random_state=seed))
        # Chained models must meet gaps in training, or they take their own guesses for facts.
        gappy = train.mask(np.random.default_rng(seed + 1).random(train.shape) < 0.2)
        fits = {
            "NADEImputer": (nade.NADEImputer(random_state=seed), train),
            "chained boosting": (chained(), train),
            "chained boosting, trained with gaps": (chained(max_iter=5), gappy),
        }
        for peer, (imputer, rows) in fits.items():
            filled, seconds = timed(imputer.fit(rows).transform, test.mask(hidden))
            errors = ((np.asarray(filled) - test) / train.std()).to_numpy()[hidden]
            rms = np.sqrt(np.mean(errors**2))
            print(f"{name}, {peer}: error {rms:.3f}, {len(test) / seconds:,.0f} rows/s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (detect, explain, classify, regress, impute)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in arguments.parts:
        for seed in range(arguments.seeds):
            parts[part](arguments.data, seed)


if __name__ == "__main__":
    main()
