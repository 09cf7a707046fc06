"""Fitting a NADE to a table that is spread over a cluster."""

import math
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from nade import _defaults
from nade._arrays import Array
from nade._columns.column import gaps_in
from nade._columns.inference import MOST_INTEGER_LABELS
from nade._columns.schema import Columns, EncodedRows
from nade._columns.tables import as_table
from nade._estimator import NADE
from nade._fitting import UNSEEN_IN_TRAINING, Trainer, Validator, validator
from nade._model import Model
from nade._network import Network
from nade._options import draw_seed, generator, is_auto
from nade._solvers.data import Validation
from nade._threads import SERIAL, Workers
from nade.dask._lazy import partitions
from nade.dask._remote import RemoteData, pooled, shared

# The columns are inferred from about this many cells, gathered from all partitions.
SURVEY_CELLS = 2**21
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
            "fit under joblib.parallel_config(backend='dask')."
        )
    trainer, tables = estimator._trainer(), partitions(X)
    seed = draw_seed(generator(estimator.random_state))
    n_each = max(16, SURVEY_CELLS // (X.shape[1] * len(tables)))
    surveys = dask.compute(
        *(
            dask.delayed(_survey)(table, n_each, is_auto(estimator.columns), [seed, i])
            for i, table in enumerate(tables)
        )
    )
    columns = estimator._columns_for(as_table(_stack(surveys)), trainer, estimator._warm())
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


def _survey(part: Any, n_rows: int, automatic: bool, seed: list[int]) -> Any:
    """Random rows, and a witness to each label, gap, extreme and fraction that the part holds"""
    if not len(part):
        return part
    table = as_table(part)
    chosen = [np.random.default_rng(seed).permutation(table.n_rows)[:n_rows]]
    for j in range(table.n_columns):
        values = table.column(j)
        gaps = gaps_in(values)
        present = np.flatnonzero(~gaps)
        if values.dtype == object:
            witnesses = np.array(list({v: i for i, v in enumerate(values[present])}.values()), int)
        else:
            distinct, witnesses = np.unique(values[present], return_index=True)
            labelled = isinstance(table.dtype(j), tuple) or not automatic
            if len(distinct) > (10_000 if labelled else MOST_INTEGER_LABELS):
                spread = np.linspace(0, len(distinct) - 1, MOST_INTEGER_LABELS + 1).astype(int)
                witnesses = witnesses[[*spread, np.argmax(distinct != np.round(distinct))]]
        chosen += [present[witnesses], np.flatnonzero(gaps)[:1]]
    return getattr(part, "iloc", part)[np.unique(np.concatenate(chosen))]


def _stack(parts: tuple[Any, ...]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat  # it joins categories that differ between parts

    return concat(list(parts))


def _encode(part: Any, columns: Columns, seed: list[int]) -> Array:
    if not len(part):
        return np.empty(0)
    rows = EncodedRows(columns, columns.check(part), UNSEEN_IN_TRAINING).checked()
    return rows[np.random.default_rng(seed).permutation(len(part))]


def _validate_table(part: Any, model: Model, refusal: str | None) -> tuple[int, Validation]:
    if not len(part):
        return 0, Validation(0, 0)
    return len(part), Validation.of(model.score(model.columns.check(part), SERIAL, refusal))


def _remote_validator(columns: Columns, X_val: Any, refusal: str | None) -> Validator:
    tables = dask.persist(*partitions(X_val, "X_val"))

    def validate(network: Network, workers: Workers) -> Validation:
        model = shared(Model(columns, (network,)))
        return pooled(
            dask.compute(*(dask.delayed(_validate_table)(t, model, refusal) for t in tables))
        )

    return validate
