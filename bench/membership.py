"""Can an attacker tell who was in the training table?

    python bench/membership.py --data DIR [--tables taxis ...] [--rows N] [--seeds N]

DIR holds the files that frames.py names. A table's rows are dealt at random into members, on which
a default NADE is fitted, as many outsiders, and a reference set that the attacker owns. Each attack
ranks members and outsiders. Its AUC is 0.5 if it learns nothing.

- distance: a member should lie near a sample. The attacker has four samples for each member.
- calibrated: the same, against the distance to the reference set, since a row in a sparse region
  is far from everything.
- score: the attacker has the model, and a member should score highly.
- score ratio: the same, less the score of a model of the reference set.

The last column is the calibrated attack on a generator that leaks: a tenth of its rows are members.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from frames import TABLES, load
from sklearn.metrics import roc_auc_score

import nade
from nade._checks.closeness import nearest_distances
from nade._checks.fields import read

SAMPLES_PER_MEMBER, MOST_TARGETS = 4, 5000


def distances(targets: pd.DataFrame, rows: pd.DataFrame, scale: pd.DataFrame) -> np.ndarray:
    """From each target to the nearest of the rows, in the units of a third table"""
    fields, _ = read(rows, scale, targets)
    among, _, own = (np.arange(part.start, part.stop) for part in fields[0].parts)
    return nearest_distances(fields, own, among)


def attack(table: pd.DataFrame, most_rows: int, seed: int) -> list[float]:
    n = min(most_rows, len(table) // 3)
    dealt = table.sample(3 * n, random_state=seed)
    members, outsiders, reference = (dealt.iloc[k * n : (k + 1) * n] for k in range(3))
    targets = pd.concat([members[:MOST_TARGETS], outsiders[:MOST_TARGETS]])
    model, shadow = (nade.NADE(random_state=seed).fit(rows) for rows in (members, reference))
    samples = model.sample(SAMPLES_PER_MEMBER * n, random_state=seed)
    leaky = pd.concat([samples[len(samples) // 10 :], members[: len(samples) // 10]])
    near, usual, leaked = (distances(targets, x, reference) for x in (samples, reference, leaky))
    scores = model.score_samples(targets)
    guesses = -near, usual - near, scores, scores - shadow.score_samples(targets), usual - leaked
    is_member = np.arange(len(targets)) < len(targets) // 2
    return [roc_auc_score(is_member, guess) for guess in guesses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--rows", type=int, default=5000, help="the most members")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*Early stopping")
    print("The median AUC over the seeds, and the highest.\n")
    print("| | members | distance | calibrated | score | score ratio | leaky generator |")
    print("|---" * 7 + "|")
    for name in arguments.tables:
        table = pd.concat(load(arguments.data, name), ignore_index=True)
        aucs = np.array([attack(table, arguments.rows, seed) for seed in range(arguments.seeds)])
        cells = (f"{np.median(column):.3f}, {column.max():.3f}" for column in aucs.T)
        n_members = min(arguments.rows, len(table) // 3)
        print(f"| {name} | {n_members:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
