"""Real tables: synthetic rows, and red wine as a density beside scikit-learn's.

    python bench/tables.py --data DIR [--parts taxis diamonds ... wine] [--ensemble]

DIR holds the files that frames.py names. NADE runs with its defaults. Peers are tuned on
validation rows.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import summary
from frames import load, plain, wine_folds
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KernelDensity, NearestNeighbors

import nade

MIXTURES = [
    GaussianMixture(k, reg_covar=floor, random_state=0)
    for k in (3, 5, 8, 12, 20)
    for floor in (0.003, 0.02, 0.06)
]
KERNELS = [KernelDensity(bandwidth=width) for width in np.geomspace(0.15, 1, 12)]
TABLES = ("taxis", "diamonds", "california", "shoppers", "adult", "mushroom")


def tuned(candidates: list[Any], rows: np.ndarray) -> Any:
    train, valid = train_test_split(rows, test_size=1 / 9, random_state=0)
    return max(candidates, key=lambda model: model.fit(train).score(valid))


def wine(directory: Path, ensemble: bool) -> None:
    losses: dict[str, list[float]] = {}
    alone = []
    for train, test in wine_folds(directory):
        alone.extend(~(test[:, None] == train).all(axis=2).any(axis=1))
        models = {
            "GaussianMixture": tuned(MIXTURES, train),
            "KernelDensity": tuned(KERNELS, train),
            "NADE": nade.NADE(random_state=0),
        }
        if ensemble:
            models["NADEEnsemble"] = nade.NADEEnsemble(n_jobs=-1, random_state=0)
        for name, model in models.items():
            losses.setdefault(name, []).extend(-model.fit(train).score_samples(test))
        for column in models["NADE"].columns_:
            assert column.kind == "real" and (column.step or not column.scale.atoms), "no density"
    print(f"\n| red wine | all {len(alone)} rows | the {sum(alone)} with no twin |\n|---|---|---|")
    for name, loss in losses.items():
        print(f"| {name} | {summary(np.array(loss))} | {summary(np.array(loss)[alone])} |")


def embed(frame: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Standardised numbers and one-hot labels, with NaN throughout a missing cell"""
    parts = {}
    for name in like:
        if isinstance(like[name].dtype, pd.CategoricalDtype):
            for label in like[name].cat.categories:
                parts[name, label] = (frame[name] == label).astype(float).mask(frame[name].isna())
        else:
            parts[name, ""] = (frame[name].astype(float) - like[name].mean()) / like[name].std()
    return pd.DataFrame(parts)


def synthesis(directory: Path, name: str) -> None:
    train, test = load(directory, name)
    start = time.process_time()
    model = nade.NADE(random_state=0).fit(train)
    seconds = time.process_time() - start
    aucs = []
    for seed in range(3):
        known, held, samples = plain(train, test, model.sample(len(test), random_state=seed))
        aucs.append(detection(held, samples))
    cells = [f"{len(train):,} x {train.shape[1]}", f"{seconds:.0f}", f"{np.mean(aucs):.3f}"]
    search = NearestNeighbors(n_neighbors=1).fit(embed(known, known).fillna(0).to_numpy())
    distances = [
        search.kneighbors(embed(x, known).fillna(0).to_numpy())[0] for x in (samples, held)
    ]
    cells.append("; ".join(f"{np.median(d):.3f}" for d in distances))
    cells.append("; ".join(f"{np.mean(d):.3f}" for d in distances))
    cells.append("; ".join(f"{np.mean(d < 1e-4):.1%}" for d in distances))
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


def detection(real: pd.DataFrame, samples: pd.DataFrame) -> float:
    """The AUC with which gradient boosting tells them apart"""
    aucs = cross_val_score(
        HistGradientBoostingClassifier(random_state=0),
        pd.concat([real, samples]),
        np.repeat([0, 1], len(real)),
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
        scoring="roc_auc",
    )
    return float(aucs.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    every = [*TABLES, "wine"]
    parser.add_argument("--parts", nargs="+", default=every, choices=every)
    parser.add_argument("--ensemble", action="store_true", help="on red wine too: 80 more fits")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*(Early stopping|effective sample size)")
    if tables := [name for name in TABLES if name in arguments.parts]:
        print("Distances to the nearest training row are from samples; and from held-out rows.\n")
        print("| | training rows | CPU seconds | AUC | median distance | mean | copies |")
        print("|---" * 7 + "|")
    for name in tables:
        synthesis(arguments.data, name)
    if "wine" in arguments.parts:
        wine(arguments.data, arguments.ensemble)


if __name__ == "__main__":
    main()
