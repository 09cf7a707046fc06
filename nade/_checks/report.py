"""``check_samples`` and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nade._checks.closeness import copied, nearest_distances
from nade._checks.fidelity import Difference, column_differences, detection_auc, pair_differences
from nade._checks.fields import printable, read
from nade._checks.rules import BrokenRule, broken_rules
from nade._utils.arrays import Doubles
from nade._utils.options import generator

MOST_ROWS, MOST_SEARCHED, MOST_RELATED = 20_000, 5_000, 100
MOST_SHOWN, MOST_RULES_SHOWN = 5, 12


@dataclass(frozen=True, repr=False, eq=False)
class SampleReport:
    """What :func:`check_samples` found. Print it for a table.

    Each figure of the samples has the held-out rows' figure beside it, which is what a perfect
    generator would score.

    Attributes
    ----------
    detection_auc : float
        How well gradient boosting tells samples from held-out rows. It is 0.5 if it cannot.
    detection_error : float
        The standard error of an AUC of 0.5 on so many rows.
    copies, held_out_copies : float
        The share of rows that equal a training row in every compared column.
    rare_labels, held_out_rare_labels : float
        The share of rows that hold one of the training rows' rare labels.
    distances, held_out_distances : ndarray
        From each of up to 5,000 rows to its nearest training row.
    columns, pairs : list of (columns, samples, held_out)
        Total variation distances from the training rows, with the largest excess first. A pair's
        is that of its dependence alone.
    broken_rules : list of (rule, samples, held_out)
        Each rule in words, with the shares of rows that break it.
    n_rules : int
        How many rules the training rows keep.
    left_out : list
        The columns that were not compared: keys, and those that the samples lack.
    """

    detection_auc: float
    detection_error: float
    copies: float
    held_out_copies: float
    rare_labels: float
    held_out_rare_labels: float
    distances: Doubles
    held_out_distances: Doubles
    columns: list[Difference]
    pairs: list[Difference]
    broken_rules: list[BrokenRule]
    n_rules: int
    left_out: list[Any]

    def __repr__(self) -> str:
        """Names come last in each line, so that none is cut or padded."""
        both = self.distances, self.held_out_distances
        closeness = [
            ("exact copies", self.copies, self.held_out_copies, ".1%"),
            ("rows with a rare label", self.rare_labels, self.held_out_rare_labels, ".1%"),
            ("distance to the nearest, median", *map(np.median, both), ".3f"),
            (
                "distance to the nearest, 5th percentile",
                *(np.quantile(d, 0.05) for d in both),
                ".3f",
            ),
        ]
        rules = [(*rule, ".1%") for rule in self.broken_rules[:MOST_RULES_SHOWN]]
        lines = [
            f"Detection AUC {self.detection_auc:.3f} +- {self.detection_error:.3f} "
            "(0.5 if samples cannot be told from held-out rows)",
            *_section("Closeness to the training rows", closeness),
            *_section("Columns that differ most (total variation)", _shown(self.columns)),
            *_section("Pairs whose dependence differs most", _shown(self.pairs)),
            *_section("Rules that samples break, by share of rows", rules),
            "",
            f"Samples break {len(self.broken_rules)} of the training rows' {self.n_rules} rules.",
        ]
        if self.left_out:
            lines.append(f"Not compared: {', '.join(map(printable, self.left_out))}")
        return "\n".join(lines)


def _shown(differences: list[Difference]) -> list[tuple[Any, ...]]:
    return [
        (" and ".join(map(printable, names)), *figures, ".3f")
        for names, *figures in differences[:MOST_SHOWN]
    ]


def _section(title: str, rows: Sequence[tuple[Any, ...]]) -> list[str]:
    lines = [f"{drawn:8{form}}  {held:8{form}}  {text}" for text, drawn, held, form in rows]
    return ["", f" samples  held out  {title}", *lines] if rows else []


def check_samples(
    samples: Any, X_train: Any, X_test: Any, *, random_state: Any = 0
) -> SampleReport:
    """Judge any generator's synthetic rows, for their realism and for what they give away.

    Parameters
    ----------
    samples : array, sparse matrix, data frame or records
        The synthetic rows. Columns are matched by name if both tables have names, and otherwise by
        position. Columns that the samples lack are left out, and so are keys: text or counters
        that differ in every one of over 100 training rows.
    X_train : array, sparse matrix, data frame or records
        The real rows that the generator learnt from.
    X_test : array, sparse matrix, data frame or records
        Real rows that it never saw. Each table needs ten rows.
    random_state : int, Generator or RandomState, default=0
        Chooses the classifier's folds, and the rows that are used of a large table.

    Returns
    -------
    SampleReport
        It prints as a table.

    Notes
    -----
    Samples and held-out rows are compared in equal numbers, up to 20,000 of each. Labels that are
    new, or that under five training rows and under a hundredth of them hold, count as one label
    there and in the distances. Copies and rules use every row, as it is. Pairs, and rules between
    columns, are sought among the first 100 columns.

    References
    ----------
    Lopez-Paz and Oquab, "Revisiting classifier two-sample tests", ICLR 2017.

    Examples
    --------
    Shuffling each column keeps its values and destroys their dependence:

    >>> import numpy as np, nade
    >>> rng = np.random.default_rng(0)
    >>> train, test = np.sort(rng.normal(size=(2, 100, 2)))
    >>> report = nade.check_samples(rng.permuted(train, axis=0), train, test)
    >>> report.broken_rules[0].rule
    'column 0 <= column 1'
    """
    rng = generator(random_state)
    every, absent = read(samples, X_train, X_test)
    fields = [f for f in every if not f.is_key] or every
    related, parts = fields[:MOST_RELATED], every[0].parts
    drawn, known, held = (rng.permutation(np.arange(part.start, part.stop)) for part in parts)
    n = min(len(drawn), len(held), MOST_ROWS)
    searched = np.concatenate([drawn[:MOST_SEARCHED], held[:MOST_SEARCHED]])
    distances = np.split(nearest_distances(fields, searched, known), [len(drawn[:MOST_SEARCHED])])
    copies, rare = copied(fields), np.any([f.rare for f in every], axis=0)
    n_rules, broken = broken_rules(fields, related)
    return SampleReport(
        detection_auc=detection_auc(fields, drawn[:n], held[:n], int(rng.integers(2**31))),
        detection_error=math.sqrt((2 * n + 1) / 12) / n,
        copies=float(copies[parts.samples].mean()),
        held_out_copies=float(copies[parts.test].mean()),
        rare_labels=float(rare[parts.samples].mean()),
        held_out_rare_labels=float(rare[parts.test].mean()),
        distances=distances[0],
        held_out_distances=distances[1],
        columns=column_differences(fields, drawn[:n], held[:n]),
        pairs=pair_differences(related, known[: 2 * MOST_ROWS], drawn[:n], held[:n]),
        broken_rules=broken,
        n_rules=n_rules,
        left_out=[*absent, *(f.name for f in every if f.is_key and fields is not every)],
    )
