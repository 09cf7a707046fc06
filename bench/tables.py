"""Real tables: likelihood, synthetic rows, imputation and scoring speed, beside scikit-learn.

    python bench/tables.py --data DIR [--parts wine adult mushroom speed]

DIR holds three tables from the UCI repository: adult-train.csv, mushroom.csv and red_wine.csv. The
last has the 11 measurements, and a column "fold" that gives each row's test fold. Only the RNADE
authors' own ten folds compare with their figures.

NADE runs with its defaults. Peers are tuned on validation rows.
"""

import argparse
import time
import warnings
from functools import partial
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
from threadpoolctl import threadpool_limits
from timing import best_times

import nade

MIXTURES = [
    GaussianMixture(k, reg_covar=floor, random_state=0)
    for k in (3, 5, 8, 12, 20)
    for floor in (0.003, 0.02, 0.06)
]
KERNELS = [KernelDensity(bandwidth=width) for width in np.geomspace(0.15, 1, 12)]


def tuned(candidates: list[Any], rows: np.ndarray) -> Any:
    train, valid = train_test_split(rows, test_size=1 / 9, random_state=0)
    return max(candidates, key=lambda model: model.fit(train).score(valid))


def wine(directory: Path, n_jobs: int) -> None:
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
            "NADEEnsemble": nade.NADEEnsemble(n_jobs=n_jobs, random_state=0),
        }
        for name, model in models.items():
            scores = model.fit(train).score_samples(test)
            losses.setdefault(name, np.empty(len(rows)))[held] = -scores
        for column in models["NADE"].columns_:
            assert column.kind == "real" and not column.scale.atoms, "not a pure density"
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


def synthesis(model: nade.NADE, train: pd.DataFrame, test: pd.DataFrame) -> None:
    samples = model.sample(len(test), random_state=0)
    auc = cross_val_score(
        HistGradientBoostingClassifier(random_state=0),
        pd.concat([test, samples]).rename(columns=str),
        np.repeat([0, 1], len(test)),
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
        scoring="roc_auc",
    )
    print(f"AUC, samples against held-out rows: {auc.mean():.3f}")
    # The last two compare like with like where a table lists nearly every row that can occur, so
    # that any realistic row is a copy of a training row or of a held-out one.
    pairs = {
        "samples to training rows": (samples, train),
        "held-out rows to training rows": (test, train),
        "samples to as many training rows as are held out": (samples, train[: len(test)]),
        "samples to held-out rows": (samples, test),
    }
    for name, pair in pairs.items():
        queries, targets = (embed(frame, train).fillna(0).to_numpy() for frame in pair)
        distance = NearestNeighbors(n_neighbors=1).fit(targets).kneighbors(queries)[0]
        print(f"Nearest, {name}: mean {distance.mean():.3f}, copies {np.mean(distance < 1e-4):.1%}")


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


def imputation(model: nade.NADE, train: pd.DataFrame, test: pd.DataFrame) -> None:
    """A tenth of the cells of 1,000 rows are hidden. KNNImputer is tuned on training rows."""
    rng = np.random.default_rng(0)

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


def mixed(path: Path, **reading: Any) -> None:
    table = pd.read_csv(path, na_values="?", **reading)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    train, test = train_test_split(table, test_size=0.2, random_state=0)
    start = time.process_time()
    model = nade.NADE(random_state=0).fit(train)
    print(f"\n{path.name}: fitted in {time.process_time() - start:.0f} s")
    synthesis(model, train, test)
    imputation(model, train, test)


def speed() -> None:
    rng = np.random.default_rng(0)
    rows = np.tanh(rng.normal(size=(40_000, 10)) @ rng.normal(size=(10, 10)) / 3)
    train, test = np.split(rows / rows.std(axis=0), [30_000])
    models = {
        "NADE": nade.NADE(random_state=0).fit(train),
        "KernelDensity": tuned(KERNELS[::3], train[:5000]).fit(train),
        "GaussianMixture": tuned(MIXTURES[::3], train[:5000]).fit(train),
    }
    print("\nScoring, after fitting 30,000 rows of 10 real columns:")
    some = {name: test[: 500 if name == "KernelDensity" else None] for name in models}
    with threadpool_limits(1):
        times = best_times({k: partial(m.score_samples, some[k]) for k, m in models.items()}, 5)
    for name, seconds in times.items():
        print(f"{name}: {len(some[name]) / seconds:,.0f} rows/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", default=["wine", "adult", "mushroom", "speed"])
    parser.add_argument("--n-jobs", type=int, default=2, help="for the ensemble")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*(Early stopping|effective sample size)")
    parts = {
        "wine": lambda: wine(arguments.data, arguments.n_jobs),
        "adult": lambda: mixed(
            arguments.data / "adult-train.csv", header=None, skipinitialspace=True
        ),
        "mushroom": lambda: mixed(arguments.data / "mushroom.csv"),
        "speed": speed,
    }
    for part in arguments.parts:
        parts[part]()


if __name__ == "__main__":
    main()
