"""Lazy scores and samples."""

import copy
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from nade._data.tables import Filling, as_table
from nade._utils.options import check_count, draw_seed, generator
from nade._utils.threads import chunk_slices

CELLS_PER_PARTITION = 2**23


def partitions(X: Any, name: str = "X") -> list[Any]:
    """A Delayed table for each partition of the rows"""
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise ValueError(f"{name} must be a 2-D Dask array or a Dask DataFrame.")
    whole_rows = X.rechunk({1: -1}) if isinstance(X, da.Array) else X
    return list(np.ravel(whole_rows.to_delayed()))


def _frozen(model: Any) -> Any:
    """One task that every partition shares, and that a later fit of the model cannot change"""
    check_is_fitted(model)
    return dask.delayed(copy.copy(model), traverse=False)


def _score_block(block: Any, model: Any) -> Any:
    return model.score_samples(block) if block.shape[0] else np.empty(0)


def _score_frame(frame: Any, model: Any) -> Any:
    return frame[[]].assign(score=_score_block(frame, model))["score"]


def score_samples(model: Any, X: Any) -> Any:
    """The log-probability of each row, computed when asked for.

    Parameters
    ----------
    model : a fitted NADE, DeepNADE, NADEEnsemble or BernoulliMixture
    X : Dask array or DataFrame of shape (n_rows, n_columns)

    Returns
    -------
    Dask array or Series of shape (n_rows,)
        With X's partitions and index.
    """
    parts, shared = partitions(X), _frozen(model)
    if not isinstance(X, da.Array):
        return X.map_partitions(_score_frame, shared, meta=("score", "float64"))
    blocks = (dask.delayed(_score_block)(part, shared) for part in parts)
    return da.concatenate(
        [da.from_delayed(block, (n,), float) for block, n in zip(blocks, X.chunks[0], strict=True)]
    )


def _sample_block(model: Any, rows: slice, n_rows: int, seed: int, given: Any) -> Any:
    options = {} if given is None else {"given": given}
    block = model.sample(
        rows.stop - rows.start, np.random.default_rng([seed, rows.start]), **options
    )
    if keys := getattr(getattr(model, "columns_", None), "key_columns", None):
        # Each partition takes its share of one draw, so that no key is in two of them.
        places = sorted([*keys, *model.columns_.modelled])
        own, every = range(rows.start, rows.stop), np.ones(rows.stop - rows.start, bool)
        block = as_table(block).filled(
            {
                places.index(j): Filling(every, key.draw(own, n_rows, seed + j), key.dtype)
                for j, key in keys.items()
            }
        )
    if hasattr(block, "toarray"):
        return block.toarray()
    if isinstance(block, np.ndarray) and not block.dtype.names:
        return block
    pandas, table = import_module("pandas"), as_table(block)
    if hasattr(block, "to_pandas"):
        arrow = table.data.to_arrow() if hasattr(table.data, "to_arrow") else table.data
        block = arrow.to_pandas(types_mapper=pandas.ArrowDtype)
    block = pandas.DataFrame(block).set_axis(range(rows.start, rows.stop))
    # An empty column of objects does not tell Parquet that it is text.
    text = (c for c in model.columns_ if c.labels and all(isinstance(x, str) for x in c.labels))
    texts = [*text, *(key for key in (keys or {}).values() if key.is_text)]
    return block.astype({c.name: "string" for c in texts if block[c.name].dtype == object})


def sample(
    model: Any,
    n_samples: int,
    random_state: Any = None,
    *,
    given: Any = None,
    partition_size: int | None = None,
) -> Any:
    """Independent rows, drawn when asked for. Computing them twice gives the same rows.

    Parameters
    ----------
    model : a fitted NADE, DeepNADE, NADEEnsemble or BernoulliMixture
    n_samples : int
    random_state : int, Generator or RandomState, optional
    given : dict, optional
        As for ``NADE.sample``.
    partition_size : int, optional
        Rows in each partition. Defaults to about eight million cells.

    Returns
    -------
    Dask DataFrame if the model was fitted on a frame, and otherwise a dense Dask array
    """
    check_count("n_samples", n_samples)
    if not (given is None or isinstance(given, Mapping)):
        raise ValueError("given must be a dict of conditions by column.")
    context = getattr(getattr(model, "columns_", None), "context", ())
    if any(np.ndim(v) for k, v in (given or {}).items() if model.columns_.position(k) in context):
        raise ValueError("Here given must have one value for each column of the context.")
    shared, seed = _frozen(model), draw_seed(generator(random_state))
    if partition_size is None:
        partition_size = max(1, CELLS_PER_PARTITION // model.n_features_in_)
    check_count("partition_size", partition_size)
    pieces = chunk_slices(n_samples, partition_size)
    blocks = [dask.delayed(_sample_block)(shared, rows, n_samples, seed, given) for rows in pieces]
    meta = _sample_block(model, slice(0, 1), n_samples, seed, given)[:0]
    if not isinstance(meta, np.ndarray):
        from dask import dataframe

        divisions = [*(rows.start for rows in pieces), n_samples - 1]
        with dask.config.set({"dataframe.convert-string": False}):  # or True would become "True"
            return dataframe.from_delayed(blocks, meta, divisions, verify_meta=False)
    return da.concatenate(
        [
            da.from_delayed(block, (rows.stop - rows.start, meta.shape[1]), meta=meta)
            for block, rows in zip(blocks, pieces, strict=True)
        ]
    )
