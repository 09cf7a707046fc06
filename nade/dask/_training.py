"""Fitting a model to a table that is spread over a cluster."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import dask
import numpy as np

from nade._columns.base import unseen_score
from nade._columns.schema import Columns, EncodedRows
from nade._estimators.trained import Trained
from nade._inference.model import Model
from nade._networks.protocol import Network
from nade._training.data import Validation
from nade._training.trainer import UNSEEN_IN_TRAINING, Trainer, Validator, validator
from nade._utils.arrays import Array
from nade._utils.options import draw_seed, generator, is_auto
from nade._utils.threads import SERIAL, Workers
from nade.dask._lazy import partitions
from nade.dask._remote import RemoteData, pooled, shared
from nade.dask._survey import survey

# A round costs far more than a local step, so batches are this many times as large.
BATCH_FACTOR = 8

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
    with estimator._training_lock():
        return _fit(estimator, X, X_val)


def _fit(estimator: AnyTrained, X: Any, X_val: Any) -> AnyTrained:
    trainer, tables = estimator._trainer(), partitions(X)
    seed = draw_seed(generator(estimator.random_state))
    previous, wanted = estimator._warm(), estimator.columns
    inferred = previous is None and not isinstance(wanted, Columns)
    sample, n_rows = survey(tables, X.shape[1], wanted if inferred else "auto", seed)
    columns, _, _ = estimator._training_table(sample, None, trainer, previous)
    if inferred:
        # An unseen value's score depends on how many rows there were to see it in.
        shift = unseen_score(n_rows, 1) - unseen_score(sample.n_rows, 1)
        items = (replace(c, unseen_score=c.unseen_score + shift) for c in columns)
        columns = replace(columns, items=tuple(items))
    remote, by_name = shared(columns), estimator._by_name()
    data = RemoteData.persisted(
        [dask.delayed(_encode)(table, remote, by_name, [seed, i]) for i, table in enumerate(tables)]
    )
    held_out = None
    if dask.is_dask_collection(X_val):
        held_out = _remote_validator(columns, X_val, by_name, estimator._on_unknown())
    elif X_val is not None:
        held_out = validator(columns, columns.check(X_val, by_name), estimator._on_unknown())
    return estimator._train(_for_few_rounds(trainer, data.epoch_length), columns, data, held_out)


def _for_few_rounds(trainer: Trainer, n_rows: int) -> Trainer:
    if not is_auto(trainer.batch_size):
        return trainer
    solver: Any = trainer.settings
    if is_auto(getattr(trainer.solver, "learning_rate", "auto")):
        solver = replace(solver, learning_rate=solver.learning_rate * math.sqrt(BATCH_FACTOR))
    return replace(trainer, batch_size=BATCH_FACTOR * trainer.batch_size_for(n_rows), solver=solver)


def _encode(part: Any, columns: Columns, by_name: bool, seed: list[int]) -> Array:
    if not part.shape[0]:
        return np.empty(0)
    rows = EncodedRows(columns, columns.check(part, by_name), UNSEEN_IN_TRAINING).checked()
    return rows[np.random.default_rng(seed).permutation(part.shape[0])]


def _validate_table(
    part: Any, model: Model, by_name: bool, on_unknown: str | None
) -> tuple[int, Validation]:
    if not part.shape[0]:
        return 0, Validation(0, 0, 0)
    scores = model.score(model.columns.check(part, by_name), SERIAL, on_unknown)
    return part.shape[0], Validation.of(model.network, scores)


def _remote_validator(
    columns: Columns, X_val: Any, by_name: bool, on_unknown: str | None
) -> Validator:
    tables = dask.persist(*partitions(X_val, "X_val"))
    if not any(dask.compute(*(table.shape[0] for table in tables))):
        raise ValueError("X_val has no rows.")

    def validate(network: Network, workers: Workers) -> Validation:
        model = shared(Model(columns, network))
        return pooled(
            dask.compute(
                *(dask.delayed(_validate_table)(t, model, by_name, on_unknown) for t in tables)
            )
        )

    return validate
