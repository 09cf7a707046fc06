"""How far samples are from real rows: as a whole, by column, and by pair of columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nade._checks.fields import Field
from nade._utils.arrays import Array, Doubles, Indices

N_FOLDS, MOST_CATEGORIES = 5, 250
N_BINS, MOST_LABEL_BINS = 10, 20
HOUR = 3600


class Difference(NamedTuple):
    """A total variation distance from the training rows: 0 if alike, and 1 if disjoint"""

    columns: tuple[Any, ...]
    samples: float
    held_out: float


def detection_auc(fields: Sequence[Field], drawn: Indices, held: Indices, seed: int) -> float:
    """The classifier two-sample test: how well gradient boosting tells these rows from those"""
    # Imported here, because it would add a tenth of a second to every `import nade`
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    rows = np.concatenate([held, drawn])
    features = [(values[rows], is_label) for values, is_label in _features(fields)]
    # The trees cannot bin a feature that has no value in some fold.
    features = [
        (values if np.isnan(values).mean() < 0.5 else _filled(values, is_label), is_label)
        for values, is_label in features
    ]
    trees = HistGradientBoostingClassifier(
        # With its usual 20, a small table could not be split, and would look perfect.
        min_samples_leaf=min(20, len(held) // 5),
        categorical_features=[is_label for _, is_label in features],
        random_state=seed,
    )
    aucs = cross_val_score(
        trees,
        np.column_stack([values for values, _ in features]),
        np.repeat([0, 1], [len(held), len(drawn)]),
        cv=StratifiedKFold(N_FOLDS, shuffle=True, random_state=seed),
        scoring="roc_auc",
        error_score="raise",
    )
    return float(aucs.mean())


def _features(fields: Sequence[Field]) -> list[tuple[Doubles, bool]]:
    """A date also enters as its hour, and as its distance from the first column of dates."""
    features = []
    first = next((f for f in fields if f.kind == "datetime"), None)
    for f in fields:
        is_label = f.kind == "label"
        features.append((np.minimum(f.pooled, MOST_CATEGORIES) if is_label else f.values, is_label))
        if is_label and f.n_common > MOST_CATEGORIES:  # the rest, by their rank
            features.append((f.pooled, False))
        if first is not None and f.kind == "datetime":
            features.append((f.values // HOUR % 24, False))
            if f is not first:
                features.append((f.values - first.values, False))
    return features


def _filled(values: Doubles, is_label: bool) -> Doubles:
    below = -1 - 2 * np.abs(np.nan_to_num(values)).max()
    return np.nan_to_num(values, nan=MOST_CATEGORIES + 1 if is_label else below)


def column_differences(fields: Sequence[Field], drawn: Indices, held: Indices) -> list[Difference]:
    found = []
    for f in fields:
        bins = _bins(f)
        train, *others = (
            np.bincount(bins[rows], minlength=bins.max() + 1) / len(bins[rows])
            for rows in (f.parts.train, drawn, held)
        )
        found.append(Difference((f.name,), *(float(abs(p - train).sum() / 2) for p in others)))
    return _worst_first(found)


def pair_differences(
    fields: Sequence[Field], known: Indices, drawn: Indices, held: Indices
) -> list[Difference]:
    """Of p(a, b) - p(a) p(b), so that one wrong column does not spoil all of its pairs. That is
    the covariance of the bins' indicators, which one product gives for every pair."""
    bins = np.column_stack([_bins(f) for f in fields])
    ends = np.cumsum(bins.max(axis=0) + 1)
    starts = np.append(0, ends[:-1])

    def covariance(rows: Indices) -> Array:
        indicators = np.zeros((len(rows), ends[-1]), np.float32)
        np.put_along_axis(indicators, bins[rows] + starts, 1, axis=1)
        indicators -= indicators.mean(axis=0)
        return np.asarray(indicators.T @ indicators / len(rows))

    train = covariance(known)
    samples, held_out = (
        np.add.reduceat(np.add.reduceat(abs(covariance(rows) - train), starts), starts, axis=1) / 2
        for rows in (drawn, held)
    )
    return _worst_first(
        [
            Difference((a.name, b.name), float(samples[j, k]), float(held_out[j, k]))
            for k, b in enumerate(fields)
            for j, a in enumerate(fields[:k])
        ]
    )


def _bins(f: Field) -> Indices:
    """A label each, or the training rows' tenths, with a bin for missing values. A value that
    fills a tenth has a bin to itself, so that a point mass that was smeared shows."""
    present = f.train[~np.isnan(f.train)]
    if f.kind == "label":
        bins = np.minimum(f.pooled, np.where(f.pooled < f.n_common, 0, 1) + MOST_LABEL_BINS)
    elif len(present):
        cuts = np.quantile(present, np.arange(1, N_BINS) / N_BINS, method="lower")
        atoms = [cut for cut in cuts if np.mean(present == cut) >= 1 / N_BINS]
        bins = np.searchsorted(np.unique([*cuts, *np.nextafter(atoms, -np.inf)]), f.values)
    else:
        bins = np.zeros(len(f.values))
    return np.unique(np.where(np.isnan(f.values), -1, bins), return_inverse=True)[1]


def _worst_first(found: list[Difference]) -> list[Difference]:
    return sorted(found, key=lambda difference: difference.held_out - difference.samples)
