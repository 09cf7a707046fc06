"""Pictures of a fitted model. Needs matplotlib, the ``plot`` extra."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nade._arrays import Array
from nade._base import Autoregressive
from nade._columns.column import Column
from nade._options import generator
from nade._threads import SERIAL

__all__ = ["compare", "learning_curve"]

MOST_COLUMNS, MOST_LABELS, PANELS_ACROSS = 36, 20, 4


def learning_curve(model: Any, *, ax: Any = None) -> Any:
    """Plot the validation score after each epoch, and mark the best.

    Parameters
    ----------
    model : NADE or NADEEnsemble
        An ensemble gets a line for each member.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes
    """
    curves = [member.validation_scores_ for member in getattr(model, "estimators_", [model])]
    if not len(curves[0]):
        raise ValueError("The model has no validation scores. Fit with early stopping or X_val.")
    ax = ax or _pyplot().subplots()[1]
    for scores in curves:
        ax.plot(np.arange(1, len(scores) + 1), scores, marker="o", markevery=[scores.argmax()])
    ax.set(xlabel="epoch", ylabel="validation log-probability (nats per row)")
    return ax


def compare(
    model: Autoregressive, X: Any, *, columns: Sequence[Any] | None = None, random_state: Any = None
) -> Any:
    """Plot the distribution of each column of X beside that of the model's samples.

    Parameters
    ----------
    model : NADE or NADEEnsemble
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        At most 20,000 of its rows are used.
    columns : list of names or positions, optional
        Defaults to the first 36.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    matplotlib Figure
    """
    fitted, rng = model._model(), generator(random_state)
    schema = fitted.columns
    table = schema.check(X)
    shown = (
        range(len(schema))[:MOST_COLUMNS]
        if columns is None
        else list(map(schema.position, columns))
    )
    rows, unseen = schema.encode(table.take(rng.permutation(table.n_rows)[:20_000]))
    samples = fitted.sample(max(len(rows), 5_000), rng, SERIAL)

    across = min(PANELS_ACROSS, len(shown))
    down = math.ceil(len(shown) / across)
    figure = _pyplot().figure(figsize=(3.2 * across, 2.6 * down), layout="constrained")
    for place, j in enumerate(shown, start=1):
        column, ax = schema.items[j], figure.add_subplot(down, across, place)
        cells = {"data": rows[slice(None) if unseen is None else ~unseen[:, j], j]}
        (_histograms if column.scale else _bars)(ax, column, {**cells, "samples": samples[:, j]})
        ax.set_title(str(column.name), parse_math=False)
    figure.axes[0].legend()
    return figure


def _histograms(ax: Any, column: Column, cells: dict[str, Array]) -> None:
    low, high = np.nanquantile(np.concatenate(list(cells.values())), [0.002, 0.998])
    edges = np.histogram_bin_edges([], 40, (low, high))
    if column.kind == "integer":  # the same number of integers in every bin
        step = math.ceil((high - low + 1) / 40)
        edges = np.arange(math.floor(low) - 0.5, high + step, step)
    for label, values in cells.items():
        ax.stairs(np.histogram(values, edges)[0] / max(len(values), 1), edges, label=label)


def _bars(ax: Any, column: Column, cells: dict[str, Array]) -> None:
    shares = {
        label: np.bincount(codes.astype(np.intp), minlength=column.n_outcomes) / max(len(codes), 1)
        for label, codes in cells.items()
    }
    commonest = np.sort(np.argsort(-shares["data"])[:MOST_LABELS])
    for shift, (label, share) in zip((-0.2, 0.2), shares.items(), strict=True):
        ax.bar(np.arange(len(commonest)) + shift, share[commonest], 0.4, label=label)
    names = [str((*column.labels, "missing")[k])[:14] for k in commonest]
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=7, parse_math=False)


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("nade.plot needs matplotlib: pip install matplotlib") from error
    return pyplot
