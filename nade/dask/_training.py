"""Fitting a model to a table that is spread over a cluster."""

from dataclasses import replace
from typing import Any, TypeVar

import dask
import numpy as np

from nade._columns.base import unseen_score
from nade._columns.schema import Columns, EncodedRows
from nade._estimators.autoregressive import reader_of
from nade._estimators.trained import Trained, columns_for, train
from nade._inference.model import Model
from nade._training.data import Validation
from nade._training.dataset import UNSEEN_IN_TRAINING, Dataset, Validator, validator
from nade._utils.arrays import Array
from nade._utils.options import draw_seed, generator
from nade._utils.threads import SERIAL, Workers
from nade.dask._lazy import partitions
from nade.dask._remote import RemoteData, pooled, shared
from nade.dask._survey import survey

AnyTrained = TypeVar("AnyTrained", bound=Trained)


def fit(estimator: AnyTrained, X: Any, X_val: Any = None) -> AnyTrained:
    """Fit a NADE or a DeepNADE on partitions that stay on their workers.

    Parameters
    ----------
    estimator : NADE or DeepNADE
        With an automatic ``batch_size``, batches are larger than on one machine, and so is the
        learning rate unless you set it.
    X : Dask array or DataFrame of shape (n_rows, n_columns)
        Encoded, it must fit in the cluster's memory, or in what that spills to disk.
    X_val : like X, or a table in memory, optional

    Returns
    -------
    NADE or DeepNADE
        The estimator, fitted.
    """
    if not isinstance(estimator, Trained):
        raise ValueError(
            "nade.dask.fit takes a NADE or a DeepNADE. To spread an ensemble's members over a "
            "cluster, call its fit on a table in memory under "
            "joblib.parallel_config(backend='dask')."
        )
    train(estimator, lambda: _dataset(estimator, X, X_val))
    return estimator


def _dataset(estimator: Trained, X: Any, X_val: Any) -> Dataset:
    reader, tables = reader_of(estimator), partitions(X)
    seed = draw_seed(generator(estimator.random_state))
    is_warm = estimator.warm_start and estimator.__sklearn_is_fitted__()
    inferred = not (is_warm or isinstance(estimator.columns, Columns))
    sample, n_rows = survey(tables, X.shape[1], estimator.columns if inferred else "auto", seed)
    columns = columns_for(estimator, sample)
    if inferred:
        # An unseen value's score depends on how many rows there were to see it in.
        shift = unseen_score(n_rows, 1) - unseen_score(sample.n_rows, 1)
        items = (replace(c, unseen_score=c.unseen_score + shift) for c in columns)
        columns = replace(columns, items=tuple(items))
    remote, by_name = shared(columns), reader.by_name
    data = RemoteData.persisted(
        [dask.delayed(_encode)(table, remote, by_name, [seed, i]) for i, table in enumerate(tables)]
    )
    held_out = None
    if dask.is_dask_collection(X_val):
        held_out = _remote_validator(remote, X_val, by_name, reader.on_unknown)
    elif X_val is not None:
        held_out = validator(columns, reader.read(columns, X_val), reader.on_unknown)
    return Dataset(columns, data, held_out)


def _encode(part: Any, columns: Columns, by_name: bool, seed: list[int]) -> Array:
    if not part.shape[0]:
        return np.empty(0)
    rows = EncodedRows(columns, columns.check(part, by_name), UNSEEN_IN_TRAINING).checked()
    return rows[np.random.default_rng(seed).permutation(part.shape[0])]


def _part_validator(
    part: Any, columns: Columns, by_name: bool, on_unknown: str | None
) -> tuple[int, Validator | None]:
    n_rows = part.shape[0]
    return n_rows, validator(columns, columns.check(part, by_name), on_unknown) if n_rows else None


def _validate_part(encoded: tuple[int, Validator | None], model: Model) -> tuple[int, Validation]:
    n_rows, validate = encoded
    return n_rows, validate(model, SERIAL) if validate else Validation(0, 0, 0)


def _remote_validator(columns: Any, X_val: Any, by_name: bool, on_unknown: str | None) -> Validator:
    encode = dask.delayed(_part_validator)
    tables = partitions(X_val, "X_val")
    parts = dask.persist(*(encode(table, columns, by_name, on_unknown) for table in tables))
    if not any(dask.compute(*(part[0] for part in parts))):
        raise ValueError("X_val has no rows.")

    def validate(model: Model, workers: Workers) -> Validation:
        remote = shared(model)
        return pooled(dask.compute(*(dask.delayed(_validate_part)(p, remote) for p in parts)))

    return validate
