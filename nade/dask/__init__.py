"""Scoring, sampling and training over Dask arrays and frames. Needs the ``dask`` extra."""

from nade.dask._lazy import sample, score_samples
from nade.dask._training import fit

__all__ = ["fit", "sample", "score_samples"]
