"""Fitting a NADE to a table that is spread over a cluster."""

import math
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from nade import _defaults
from nade._arrays import Array
from nade._columns.column import unseen_score
from nade._columns.schema import Columns, EncodedRows
from nade._estimator import NADE
from nade._fitting import UNSEEN_IN_TRAINING, Trainer, Validator, validator
from nade._model import Model
from nade._network import Network
from nade._options import draw_seed, generator, is_auto
from nade._solvers.data import Validation
from nade._threads import SERIAL, Workers
from nade.dask._lazy import partitions
from nade.dask._remote import RemoteData, pooled, shared
from nade.dask._survey import survey

# A round costs far more than a local step, so batches are this many times as large.
BATCH_FACTOR = 8


def fit(estimator: NADE, X: Any, X_val: Any = None) -> NADE:
    """Fit a NADE on partitions that stay on their workers.

    Parameters
    ----------
    estimator : NADE
        With an automatic ``batch_size``, batches are larger than on one machine, and so is the
        learning rate of a solver that is given by name.
    X : Dask array or DataFrame of shape (n_rows, n_columns)
        Encoded, it must fit in the cluster's memory, or in what that spills to disk.
    X_val : like X, or a table in memory, optional

    Returns
    -------
    NADE
        The estimator, fitted.
    """
    if not isinstance(estimator, NADE):
        raise ValueError(
            "nade.dask.fit takes a NADE. To spread an ensemble's members over a cluster, call its "
            "fit on a table in memory under joblib.parallel_config(backend='dask')."
        )
    trainer, tables = estimator._trainer(), partitions(X)
    seed = draw_seed(generator(estimator.random_state))
    previous, wanted = estimator._warm(), estimator.columns
    inferred = previous is None and not isinstance(wanted, Columns)
    sample, n_rows = survey(tables, X.shape[1], wanted if inferred else "auto", seed)
    columns = estimator._columns_for(sample, trainer, previous)
    if inferred:
        # An unseen value's score depends on how many rows there were to see it in.
        shift = unseen_score(n_rows, 1) - unseen_score(sample.n_rows, 1)
        items = (replace(c, unseen_score=c.unseen_score + shift) for c in columns)
        columns = replace(columns, items=tuple(items))
    remote = shared(columns)
    data = RemoteData.persisted(
        [dask.delayed(_encode)(table, remote, [seed, i]) for i, table in enumerate(tables)]
    )
    held_out = None
    if X_val is not None:
        make = _remote_validator if dask.is_dask_collection(X_val) else validator
        held_out = make(columns, X_val, estimator._refusal())
    return estimator._train(_for_few_rounds(trainer, data.epoch_length), columns, data, held_out)


def _for_few_rounds(trainer: Trainer, n_rows: int) -> Trainer:
    if not is_auto(trainer.batch_size):
        return trainer
    solver: Any = trainer.settings
    if isinstance(trainer.solver, str):
        solver = replace(solver, learning_rate=solver.learning_rate * math.sqrt(BATCH_FACTOR))
    return replace(trainer, batch_size=BATCH_FACTOR * _defaults.batch_size(n_rows), solver=solver)


def _encode(part: Any, columns: Columns, seed: list[int]) -> Array:
    if not part.shape[0]:
        return np.empty(0)
    rows = EncodedRows(columns, columns.check(part), UNSEEN_IN_TRAINING).checked()
    return rows[np.random.default_rng(seed).permutation(part.shape[0])]


def _validate_table(part: Any, model: Model, refusal: str | None) -> tuple[int, Validation]:
    if not part.shape[0]:
        return 0, Validation(0, 0, 0)
    scores = model.score(model.columns.check(part), SERIAL, refusal)
    return part.shape[0], Validation.of(model.networks[0], scores)


def _remote_validator(columns: Columns, X_val: Any, refusal: str | None) -> Validator:
    tables = dask.persist(*partitions(X_val, "X_val"))
    if not any(dask.compute(*(table.shape[0] for table in tables))):
        raise ValueError("X_val has no rows.")

    def validate(network: Network, workers: Workers) -> Validation:
        model = shared(Model(columns, (network,)))
        return pooled(
            dask.compute(*(dask.delayed(_validate_table)(t, model, refusal) for t in tables))
        )

    return validate
