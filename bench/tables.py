"""Real tables: synthetic rows, and red wine as a density beside scikit-learn's.

    python bench/tables.py --data DIR [--parts taxis diamonds ... wine] [--ensemble] [--verbose]

DIR holds the files that frames.py names. NADE runs with its defaults. Peers are tuned on
validation rows.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from datasets import summary
from frames import TABLES, load, wine_folds
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KernelDensity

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


def synthesis(directory: Path, name: str, seed: int, verbose: bool) -> None:
    """The figures are means over three sets of samples."""
    train, test = load(directory, name)
    start = time.process_time()
    model = nade.NADE(random_state=seed).fit(train)
    seconds = time.process_time() - start
    reports = [nade.check_samples(model.sample(len(test), k), train, test) for k in range(3)]
    figures = [
        (r.detection_auc, *map(np.median, (r.distances, r.held_out_distances)), r.copies)
        for r in reports
    ]
    auc, near, held_near, copies = np.mean(figures, axis=0)
    print(
        f"| {name} | {len(train):,} x {train.shape[1]} | {seconds:.0f} | {auc:.3f} | {near:.3f} "
        f"| {held_near:.3f} | {copies:.1%} | {reports[0].held_out_copies:.1%} |",
        flush=True,
    )
    if verbose:
        print(f"\n{reports[0]}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    every = [*TABLES, "wine"]
    parser.add_argument("--parts", nargs="+", default=every, choices=every)
    parser.add_argument("--ensemble", action="store_true", help="on red wine too: 80 more fits")
    parser.add_argument("--seed", type=int, default=0, help="of each table's fit")
    parser.add_argument("--verbose", action="store_true", help="print each table's whole report")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*(Early stopping|effective sample size)")
    if tables := [name for name in TABLES if name in arguments.parts]:
        print("| | training rows x columns | CPU seconds | AUC | median distance: samples ", end="")
        print("| held-out rows | copies: samples | held-out rows |\n" + "|---" * 8 + "|")
    for name in tables:
        synthesis(arguments.data, name, arguments.seed, arguments.verbose)
    if "wine" in arguments.parts:
        wine(arguments.data, arguments.ensemble)


if __name__ == "__main__":
    main()
