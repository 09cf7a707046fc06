"""Which densities judge which rows, in a detector from a file of format 2."""

import hashlib
from dataclasses import dataclass

import numpy as np

from nade._columns.schema import Encoded
from nade._inference.folds import N_FOLDS
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.registry import stored


@stored("Roster")
@dataclass(frozen=True)
class Roster:
    """A training row has the density that left it out, and any other row the mean of all."""

    digests: Array  # of the training rows, ascending
    folds: Indices  # of each digest

    def shares(self, encoded: Encoded) -> Doubles:
        rows, unseen = encoded
        rows = np.where(np.isnan(rows), np.inf, rows + 0.0)
        if unseen is not None:
            rows[unseen] = -np.inf
        found = b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows)
        digests = np.frombuffer(found, "<u8")
        at = np.searchsorted(self.digests, digests).clip(max=len(self.digests) - 1)
        own = np.eye(N_FOLDS)[:, self.folds[at]]
        return np.where(self.digests[at] == digests, own, 1 / N_FOLDS)
