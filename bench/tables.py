"""Real tables: synthetic rows, likelihood and imputation, beside scikit-learn.

    python bench/tables.py --data DIR [--parts taxis diamonds ... wine imputation] [--ensemble]

DIR holds, from the UCI repository, adult-train.csv, mushroom.csv and red_wine.csv. The last has the
11 measurements, and a column "fold" that gives each row's test fold. Only the RNADE authors' own
ten folds compare with their figures. It also holds taxis.csv.gz (New York's Taxi and Limousine
Commission) and diamonds.csv.gz (ggplot2), both from seaborn-data; and shoppers- (Sakar et al. 2019)
and california- (Pace and Barry 1997) train.csv.gz and test.csv.gz, as in fangliancheng/TabGEN-ICL.

NADE runs with its defaults. Peers are tuned on validation rows.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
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
READING: dict[str, dict[str, Any]] = {
    "taxis.csv.gz": {"parse_dates": ["pickup", "dropoff"]},
    "diamonds.csv.gz": {},
    "adult-train.csv": {"header": None, "skipinitialspace": True, "na_values": "?"},
    "mushroom.csv": {"na_values": "?"},
}
TABLES = ("taxis", "diamonds", "california", "shoppers", "adult", "mushroom")


def load(directory: Path, name: str) -> list[pd.DataFrame]:
    """The training rows and the test rows: a random fifth, unless the table comes split"""
    for file, reading in READING.items():
        if file.startswith(name):
            table = pd.read_csv(directory / file, **reading)
            return train_test_split(table, test_size=0.2, random_state=0)
    return [pd.read_csv(directory / f"{name}-{part}.csv.gz") for part in ("train", "test")]


def plain(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """Numbers, and categories that all the frames share. A time becomes its seconds, its hour and
    its distance from the first column of times."""
    whole = pd.concat(frames, keys=range(len(frames))).rename(columns=str)
    times = whole.select_dtypes("datetime")
    for k, name in enumerate(times):
        whole[name] = (times[name] - pd.Timestamp(0)).dt.total_seconds()
        whole[f"{name} hour"] = times[name].dt.hour
        if k:
            whole[f"{name} lag"] = whole[name] - whole[times.columns[0]]
    whole = whole.astype(dict.fromkeys(whole.select_dtypes(exclude="number"), "category"))
    return [whole.loc[k] for k in range(len(frames))]


def tuned(candidates: list[Any], rows: np.ndarray) -> Any:
    train, valid = train_test_split(rows, test_size=1 / 9, random_state=0)
    return max(candidates, key=lambda model: model.fit(train).score(valid))


def wine(directory: Path, ensemble: bool) -> None:
    table = pd.read_csv(directory / "red_wine.csv")
    folds, rows = table.pop("fold").to_numpy(), table.to_numpy()
    losses: dict[str, np.ndarray] = {}
    twinned = np.empty(len(rows), bool)
    for fold in np.unique(folds):
        held = folds == fold
        standard = (rows - rows[~held].mean(axis=0)) / rows[~held].std(axis=0)
        train, test = standard[~held], standard[held]
        twinned[held] = (test[:, None] == train).all(axis=2).any(axis=1)
        models = {
            "GaussianMixture": tuned(MIXTURES, train),
            "KernelDensity": tuned(KERNELS, train),
            "NADE": nade.NADE(random_state=0),
        }
        if ensemble:
            models["NADEEnsemble"] = nade.NADEEnsemble(n_jobs=-1, random_state=0)
        for name, model in models.items():
            scores = model.fit(train).score_samples(test)
            losses.setdefault(name, np.empty(len(rows)))[held] = -scores
        for column in models["NADE"].columns_:
            assert column.kind == "real" and (column.step or not column.scale.atoms), "no density"
    print(
        f"\n| red wine | all {len(rows)} rows | the {sum(~twinned)} with no twin |\n|---|---|---|"
    )
    for name, loss in losses.items():
        cells = (
            f"{x.mean():.2f} ± {x.std() / np.sqrt(len(x)):.2f}" for x in (loss, loss[~twinned])
        )
        print(f"| {name} |", " | ".join(cells), "|")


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


def through_forests(train: pd.DataFrame) -> Any:
    labelled = {name: train[name].cat.categories for name in train.select_dtypes("category")}

    def codes(frame: pd.DataFrame) -> np.ndarray:
        coded = frame.copy()
        for name in labelled:
            coded[name] = frame[name].cat.codes.where(frame[name].notna())
        return np.array(coded, float)

    forest = ExtraTreesRegressor(15, min_samples_leaf=5, max_features=0.5, random_state=0)
    imputer = IterativeImputer(forest, max_iter=3, random_state=0).fit(codes(train))

    def fill(gappy: pd.DataFrame) -> pd.DataFrame:
        filled = pd.DataFrame(imputer.transform(codes(gappy)), gappy.index, gappy.columns)
        for name, labels in labelled.items():
            filled[name] = labels[filled[name].round().astype(int)]
        return embed(filled, train)

    return fill


def imputation(train: pd.DataFrame, test: pd.DataFrame) -> None:
    """A tenth of the cells of 1,000 rows are hidden. KNNImputer is tuned on training rows."""
    model, rng = nade.NADE(random_state=0).fit(train), np.random.default_rng(0)

    def errors(fill: Any, rows: pd.DataFrame, hidden: np.ndarray) -> tuple[float, float]:
        """The share of wrong labels, and the root mean square error of standardised numbers"""
        truth = embed(rows, train)
        guess = pd.DataFrame(np.asarray(fill(rows.mask(hidden))), truth.index, truth.columns)
        wrong, squares = [], []
        for name, asked in zip(rows, (hidden & rows.notna().to_numpy()).T, strict=True):
            right, given = (side[[name]].to_numpy()[asked] for side in (truth, guess))
            if isinstance(rows[name].dtype, pd.CategoricalDtype):
                wrong.extend(right.argmax(axis=1) != given.argmax(axis=1))
            else:
                squares.extend((right - given)[:, 0] ** 2)
        return np.mean(wrong), np.sqrt(np.mean(squares)) if squares else np.nan

    def through(imputer: Any, rows: pd.DataFrame) -> Any:
        imputer.set_params(keep_empty_features=True).fit(np.array(embed(rows, train)))
        return lambda gappy: imputer.transform(np.array(embed(gappy, train)))

    hidden = rng.random((1000, train.shape[1])) < 0.1
    k = min(
        (5, 15, 45),
        key=lambda k: np.nansum(
            errors(through(KNNImputer(n_neighbors=k), train[500:]), train[:500], hidden[:500])
        ),
    )
    fills = {
        "IterativeImputer, linear on one-hot labels": through(IterativeImputer(max_iter=2), train),
        "IterativeImputer, forests on label codes": through_forests(train),
        f"KNNImputer({k})": through(KNNImputer(n_neighbors=k), train),
        "NADE": lambda rows: embed(model.impute(rows, random_state=0), train),
    }
    for name, fill in fills.items():
        wrong, error = errors(fill, test[:1000], hidden)
        print(f"Imputation by {name}: {wrong:.1%} wrong labels, numeric error {error:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    every = [*TABLES, "wine", "imputation"]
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
    if "imputation" in arguments.parts:
        print("\nadult")
        imputation(*plain(*load(arguments.data, "adult")))


if __name__ == "__main__":
    main()
