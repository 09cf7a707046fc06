"""Can an attacker tell who was in the training table?

    python bench/membership.py --data DIR [--tables taxis ...] [--rows N | --whole] [--seeds N]

DIR holds the files that frames.py names. A table's rows are dealt at random into members, on which
a default NADE is fitted, as many outsiders, and a reference set that the attacker owns. Each attack
ranks members and outsiders. Its AUC is 0.5 if it learns nothing.

- distance: a member should lie near a sample. The attacker has four samples for each member.
- calibrated: the same, against the distance to the reference set, since a row in a sparse region
  is far from everything.
- score: the attacker has the model, and a member should score highly.
- score ratio: the same, less the score of a model of the reference set.

The last column is the calibrated attack on a generator that leaks: a tenth of its rows are members.

With --whole, the members are all of a table's usual training rows and the outsiders its test rows.
That leaves no reference set, and so only the first and the third attack.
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


def attack(table: pd.DataFrame, n: int, seed: int) -> list[float]:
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


def attack_whole(members: pd.DataFrame, outsiders: pd.DataFrame, seed: int) -> list[float]:
    n = min(MOST_TARGETS, len(outsiders))
    targets = pd.concat([rows.sample(n, random_state=seed) for rows in (members, outsiders)])
    model = nade.NADE(random_state=seed).fit(members)
    samples = model.sample(SAMPLES_PER_MEMBER * len(members), random_state=seed)
    guesses = -distances(targets, samples, samples), model.score_samples(targets)
    return [roc_auc_score(np.arange(2 * n) < n, guess) for guess in guesses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--rows", type=int, default=2000, help="the most members")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "(?s).*Early stopping")
    print("The median AUC over the seeds, and the highest.\n")
    attacks = ["distance", "calibrated", "score", "score ratio", "leaky generator"]
    attacks = attacks[0:3:2] if arguments.whole else attacks
    print("| | members |", " | ".join(attacks), "|\n" + "|---" * (len(attacks) + 2) + "|")
    for name in arguments.tables:
        train, test = load(arguments.data, name)
        table, seeds = pd.concat([train, test], ignore_index=True), range(arguments.seeds)
        if arguments.whole:
            n_members, found = len(train), [attack_whole(train, test, seed) for seed in seeds]
        else:
            n_members = min(arguments.rows, len(table) // 3)
            found = [attack(table, n_members, seed) for seed in seeds]
        aucs = np.array(found)
        cells = (f"{np.median(column):.3f}, {column.max():.3f}" for column in aucs.T)
        print(f"| {name} | {n_members:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
