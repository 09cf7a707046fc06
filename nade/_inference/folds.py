"""Folds that come from a hash of each row's own values, so that none has to be stored."""

from functools import lru_cache

import numpy as np

from nade._utils.arrays import Array, Indices
from nade._utils.options import draw_seed

N_FOLDS = 3
# Values are hashed to this share of a deviation, so units and rounding seldom move a row's fold.
GRAIN = 2.0**-10


def keys_of(values: Array) -> Array:
    """64 bits for each row, alike for equal rows whatever their zeros' signs and NaNs' bits"""
    grains = np.where(np.isnan(values), np.inf, np.round(values.astype(np.float64) / GRAIN) + 0.0)
    keys: Array = _mixed(grains.view(np.uint64) ^ _offsets(values.shape[1])).sum(axis=1)
    return keys


def own_folds(keys: Array, salt: int) -> Indices:
    return (_mixed(keys ^ np.uint64(salt)) % np.uint64(N_FOLDS)).astype(np.intp)


def deal(keys: Array, rng: np.random.Generator) -> tuple[Indices, int]:
    """Each row's fold, and a salt with which no fold is nearly empty.

    The first of equal rows goes to their own fold, and the others to each fold in turn. So the
    density that scores a row has met it if it is common, and never if it occurred once.
    """
    order = np.argsort(keys, kind="stable")
    turns = np.empty(len(keys), np.intp)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    while True:
        folds = (own_folds(keys, salt := draw_seed(rng)) + turns) % N_FOLDS
        if np.bincount(folds, minlength=N_FOLDS).min() >= len(keys) / (3 * N_FOLDS):
            return folds, salt


@lru_cache(16)
def _offsets(n_features: int) -> Array:
    return _mixed(np.arange(1, n_features + 1, dtype=np.uint64))


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser"""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = bits ^ (bits >> np.uint64(31))
    return mixed
