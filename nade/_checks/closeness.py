"""How close rows lie to other rows: exact copies, and distances to the nearest."""

from collections.abc import Sequence

import numpy as np

from nade._checks.fields import Field
from nade._utils.arrays import Doubles, Indices, Mask

MOST_DIMENSIONS = 32  # for one column's labels


def copied(fields: Sequence[Field]) -> Mask:
    """Which rows equal a training row in every cell"""
    rows = np.zeros(len(fields[0].values), np.intp)
    for f in fields:
        rows = np.unique(rows * (f.codes.max() + 1) + f.codes, return_inverse=True)[1]
    return np.isin(rows, rows[fields[0].parts.train])


def nearest_distances(fields: Sequence[Field], rows: Indices, among: Indices) -> Doubles:
    """Euclidean, over standardised numbers and one-hot labels"""
    from sklearn.neighbors import NearestNeighbors  # not at every `import nade`

    points, others = (np.hstack([_embedded(f, at) for f in fields]) for at in (rows, among))
    nearest = NearestNeighbors(n_neighbors=1).fit(others).kneighbors(points)[1][:, 0]
    # Again by subtraction, since the search's products leave a copy at about 1e-7
    return np.asarray(np.linalg.norm(points - others[nearest], axis=1))


def _embedded(f: Field, rows: Indices) -> Doubles:
    missing = np.isnan(f.values)
    if f.kind == "label":
        n_outcomes = f.n_common + 2
        if n_outcomes <= MOST_DIMENSIONS:
            corners = np.eye(n_outcomes)
        else:  # random directions are nearly as far apart as corners are
            corners = np.random.default_rng(0).normal(size=(n_outcomes, MOST_DIMENSIONS))
            corners /= np.linalg.norm(corners, axis=1, keepdims=True)
        return corners[np.nan_to_num(f.pooled[rows], nan=-1).astype(np.intp)]
    present = f.train[~missing[f.parts.train]]
    centre, spread = (present.mean(), present.std()) if len(present) else (0, 1)
    is_constant = spread <= 1e-12 * abs(centre)
    standard = np.nan_to_num((f.values[rows] - centre) / (1 if is_constant else spread))
    return np.column_stack([standard, missing[rows]]) if missing.any() else standard[:, None]
