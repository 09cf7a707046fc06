"""What a distribution, a mean, an explanation or a job's answer costs, in plain scores."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from frames import load
from speed_tables import REPEATS, real_rows, repeated
from threadpoolctl import threadpool_limits
from timing import Calls, best_times

import nade

N_LABELS, N_COLUMNS = 300, 1000


def short_fit(n_epochs: int) -> Any:
    return nade.NADE(max_iter=n_epochs, early_stopping=False, random_state=0)


def cpu_times(calls: Calls, rounds: int) -> dict[Any, float]:
    with threadpool_limits(1):
        return best_times(calls, rounds, time.process_time)


def last_column() -> None:
    """After ten real columns. A job's score is that of its target, given those."""
    rng, X = np.random.default_rng(0), real_rows("float64")[1][:6000]
    signal = X[:, 0] + X[:, 1] * X[:, 2] / 2
    labels = (20 * signal + rng.integers(N_LABELS // 2, size=len(X))).astype(int) % N_LABELS
    table = pd.DataFrame(X).add_prefix("x").assign(y=[f"k{label}" for label in labels])
    model = short_fit(2).fit(table)
    pairs = {
        f"column_proba of {N_LABELS} labels": (
            partial(model.column_proba, table, "y"),
            partial(model.score_samples, table),
        )
    }
    targets = {
        f"the classifier, {N_LABELS} classes": labels,
        "the classifier, two classes": (signal > rng.logistic(size=len(X))).astype(int),
        "the regressor's mean of a real": signal + rng.normal(size=len(X)),
        "the regressor's mean of a count": rng.poisson(np.exp(2 + signal / 2)),
    }
    for name, y in targets.items():
        is_label = "classifier" in name
        job = (nade.NADEClassifier if is_label else nade.NADERegressor)(short_fit(4)).fit(X, y)
        pairs[name] = (
            partial(job.predict_proba if is_label else job.predict, X),
            partial(job.estimator_.score_samples, np.column_stack([X, y])),
        )
    print("\n| a last column | time over that of a score |\n|---|---|")
    for name, pair in pairs.items():
        asked, scored = cpu_times(dict(enumerate(pair)), 7).values()
        print(f"| {name} | {asked / scored:.1f} |")


def wide_row() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 8)) @ rng.normal(size=(8, N_COLUMNS))
    X += rng.normal(size=X.shape)
    model = short_fit(1).fit(X)
    (scored,) = cpu_times({"score": partial(model.score_samples, X)}, 3).values()
    (explained,) = cpu_times({"explain": partial(model.explain, X[:1])}, 1).values()
    print(
        f"\nexplain, of one row of {N_COLUMNS:,} real columns: {explained:.0f} s, which is "
        f"{explained / (scored / len(X)) / N_COLUMNS:.0f} scores for each column"
    )


def one_record(directory: Path) -> None:
    train, test = load(directory, "shoppers")
    *features, target = train.columns
    record, given = test[:1].to_dict("records"), test[features][:1].to_dict("records")
    detector = nade.NADEOutlierDetector(random_state=0).fit(train[:1000])
    classifier = nade.NADEClassifier(short_fit(1)).fit(train[features], train[target])
    calls = {
        "NADE.score_samples": repeated(short_fit(1).fit(train).score_samples, record),
        "NADEClassifier.predict_proba": repeated(classifier.predict_proba, given),
        "NADEOutlierDetector.predict": repeated(detector.predict, record),
    }
    times = cpu_times(calls, 9)
    print("\n| one record of shoppers | microseconds | over a score |\n|---|---|---|")
    for name, seconds in times.items():
        ratio = seconds / times["NADE.score_samples"]
        print(f"| {name} | {seconds / REPEATS * 1e6:.0f} | {ratio:.1f} |")
