"""Pictures of a fitted model. Needs matplotlib, the ``plot`` extra."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
from scipy.stats import rankdata

from nade._columns.base import Column
from nade._columns.kinds.numbers import Number
from nade._columns.kinds.times import DAY, FIRST_MONDAY, HOUR, MINUTE, Datetime, Duration, Time
from nade._columns.schema import Columns
from nade._data.tables import as_table
from nade._estimators.autoregressive import Autoregressive, model_of, reader_of
from nade._inference.conditional import sample_for_rows
from nade._utils.arrays import Array, Doubles
from nade._utils.options import check_count, draw_seed, generator
from nade._utils.threads import Workers

__all__ = ["compare", "completions", "learning_curve", "samples"]

MOST_COLUMNS, MOST_LABELS, PANELS_ACROSS = 36, 20, 4
MOST_ROWS, N_PAIRS, POINTS_IN_PAIR, N_BINS = 20_000, 4, 1500, 40
IMAGES_ACROSS, MOST_COMPLETED = 8, 12
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

# One column's numbers, or a row of each column's, for the data and for the samples
Sides: TypeAlias = dict[str, Doubles]
Panel: TypeAlias = tuple[str, Callable[[Any], None]]


def learning_curve(model: Any, *, ax: Any = None) -> Any:
    """Plot the validation score after each epoch, and mark the best.

    Parameters
    ----------
    model : NADE, DeepNADE or NADEEnsemble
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
    """Plot the columns of X, and pairs of them, beside those of the model's samples.

    A time gets panels for its hour and its weekday too. A pair of times shows their difference.

    Parameters
    ----------
    model : NADE, DeepNADE or NADEEnsemble
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        At most 20,000 of its rows are used.
    columns : list of names or positions, and of pairs of them, optional
        Defaults to the first 36. Without a pair in the list, the four pairs of its numeric columns
        that depend most on each other are added.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    matplotlib Figure
    """
    fitted, rng = model_of(model), generator(random_state)
    schema = fitted.columns
    table = reader_of(model).read(schema, X)
    rows, unseen = schema.encode(table.take(rng.permutation(table.n_rows)[:MOST_ROWS]))
    drawn = fitted.sample_like(rows, max(len(rows), 5_000), draw_seed(rng))
    data = rows if unseen is None else np.where(unseen, np.nan, rows)
    sides = {"data": schema.last_variables(data), "samples": schema.last_variables(drawn)}

    singles, pairs = _chosen(schema, columns)
    panels = [panel for j in singles for panel in _column_panels(schema.items[j], _of(sides, j))]
    for j, k in pairs or _closest_pairs(schema, singles, sides["data"]):
        panels.append(_pair_panel(schema.items[j], schema.items[k], _of(sides, [j, k]), rng))
    across = min(PANELS_ACROSS, len(panels))
    down = math.ceil(len(panels) / across)
    figure = _pyplot().figure(figsize=(3.2 * across, 2.6 * down), layout="constrained")
    for place, (title, draw) in enumerate(panels, start=1):
        draw(ax := figure.add_subplot(down, across, place))
        ax.set_title(title, parse_math=False)
    figure.axes[0].legend()
    return figure


def samples(
    model: Autoregressive, n_samples: int = 32, *, image_shape: Any = None, random_state: Any = None
) -> Any:
    """Show a grid of images drawn from the model.

    Parameters
    ----------
    model : NADE, DeepNADE or NADEEnsemble
    n_samples : int, default=32
    image_shape : (height, width) or (height, width, channels), optional
        Defaults to the model's own. Three channels are shown in colour, and any other number side
        by side.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    matplotlib Figure
    """
    shape = _image_shape(model, image_shape)
    images = _pixels(model.sample(n_samples, random_state))
    return _gallery(model.columns_, images, shape, min(n_samples, IMAGES_ACROSS))


def completions(
    model: Autoregressive,
    X: Any,
    *,
    n_draws: int = 4,
    image_shape: Any = None,
    random_state: Any = None,
) -> Any:
    """Show images, their top halves, and draws of each bottom half given the top.

    Parameters
    ----------
    model : NADE, DeepNADE or NADEEnsemble
    X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        Each of its first 12 rows gets a column of the figure.
    n_draws : int, default=4
        For each image.
    image_shape : (height, width) or (height, width, channels), optional
        As for ``samples``.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    matplotlib Figure
    """
    shape, fitted, rng = _image_shape(model, image_shape), model_of(model), generator(random_state)
    check_count("n_draws", n_draws)
    schema, n_given = fitted.columns, shape[0] // 2 * shape[1] * shape[2]
    table = reader_of(model).read(schema, X)
    first = np.arange(min(table.n_rows, MOST_COMPLETED))
    with Workers(model.n_jobs) as workers:
        repeated = table.take(np.tile(first, n_draws))
        drawn = _pixels(sample_for_rows(fitted, repeated, range(n_given), None, rng, workers))
    rows, unseen = schema.encode(table.take(first))
    whole = _pixels(schema.decode(rows))
    whole = whole if unseen is None else np.where(unseen, np.nan, whole)
    halves = np.where(np.arange(len(schema)) < n_given, whole, np.nan)
    figure = _gallery(schema, np.vstack([whole, halves, drawn]), shape, len(first))
    for ax, label in zip(figure.axes[:: len(first)], ("data", "given", "drawn"), strict=False):
        ax.set_ylabel(label)
    return figure


def _image_shape(model: Autoregressive, given: Any) -> tuple[int, int, int]:
    schema = model.columns_
    shape: Any = getattr(model, "image_shape", None) if given is None else given
    if np.shape(shape) not in ((2,), (3,)) or math.prod(shape) != len(schema):
        raise ValueError(
            f"image_shape must be (height, width[, channels]), with the model's {len(schema):,} "
            f"columns in all; got {shape!r}."
        )
    for size in shape:
        check_count("Each entry of image_shape", size)
    for column in schema:
        is_text = any(isinstance(label, str) for label in column.labels)
        if is_text or isinstance(column, Time) or not column.n_variables:
            raise ValueError(f"Column {column.name!r} is no pixel: it must be a modelled number.")
    height, width, channels = (*shape, 1)[:3]
    return height, width, channels


def _pixels(X: Any) -> Doubles:
    table = as_table(X).take(slice(None))
    return np.column_stack([table.column(j).astype(np.float64) for j in range(table.n_columns)])


def _gallery(schema: Columns, images: Doubles, shape: tuple[int, int, int], across: int) -> Any:
    """All on one scale, from the least value in training to the greatest. A missing value is
    blue."""
    values = [float(value) for column in schema for value in column.bounds or column.labels]
    low, high = min(values, default=0), max(values, default=1)
    shades = np.clip((images.reshape(-1, *shape) - low) / (high - low or 1), 0, 1)
    if shape[2] != 3:
        shades = np.moveaxis(shades, 3, 2).reshape(len(images), shape[0], -1, 1).repeat(3, axis=3)
    shades[np.isnan(shades).any(axis=3)] = 0.55, 0.7, 0.9
    down, tall = math.ceil(len(images) / across), np.clip(shape[0] / shades.shape[2], 0.3, 3)
    figure = _pyplot().figure(figsize=(0.9 * across + 0.3, 0.9 * down * tall), layout="constrained")
    for place, image in enumerate(shades, start=1):
        ax = figure.add_subplot(down, across, place, xticks=[], yticks=[])
        ax.imshow(image, interpolation="nearest")
    return figure


def _of(sides: Sides, which: int | list[int]) -> Sides:
    return {label: numbers[:, which] for label, numbers in sides.items()}


def _chosen(schema: Columns, keys: Sequence[Any] | None) -> tuple[list[int], list[tuple[int, int]]]:
    if keys is None:
        return list(schema.modelled[:MOST_COLUMNS]), []
    singles, pairs = [], []
    for key in [keys] if isinstance(keys, str) else keys:
        if isinstance(key, tuple | list) and len(key) == 2 and key not in list(schema.names):
            pairs.append((schema.position(key[0]), schema.position(key[1])))
        else:
            singles.append(schema.position(key))
    if not {*singles, *np.ravel(pairs)} <= set(schema.modelled) or not singles + pairs:
        raise ValueError("columns must name some of the model's columns, and no ignored one.")
    return singles, pairs


def _closest_pairs(schema: Columns, shown: list[int], data: Doubles) -> list[tuple[int, int]]:
    """By the mutual information of their eighths"""
    bins = {
        j: (8 * (rankdata(np.nan_to_num(data[:, j])) - 0.5) / len(data)).astype(np.intp)
        for j in shown
        if schema.items[j].is_numeric
    }

    def entropy(codes: Array) -> float:
        shares = np.unique(codes, return_counts=True)[1] / len(codes)
        return float(-np.sum(shares * np.log(shares)))

    def information(pair: tuple[int, int]) -> float:
        one, other = bins[pair[0]], bins[pair[1]]
        return entropy(one) + entropy(other) - entropy(8 * one + other)

    return sorted(combinations(bins, 2), key=information, reverse=True)[:N_PAIRS]


def _column_panels(column: Column, sides: Sides) -> Iterator[Panel]:
    name = str(column.name)
    if not isinstance(column, Number):
        yield name, partial(_bars, _outcomes(column), sides)
        return
    title = f"{name}, hours" if isinstance(column, Duration) else name
    yield title, partial(_histograms, sides, column.step, column)
    if isinstance(column, Datetime) and column.months is None:
        local = {label: _ticks(column.local_times(numbers)) for label, numbers in sides.items()}
        if column.step < DAY:
            hours = {label: numbers % DAY // HOUR for label, numbers in local.items()}
            yield f"{name}: hour", partial(_histograms, hours, 1, None)
        days = {label: (numbers - FIRST_MONDAY) // DAY % 7 for label, numbers in local.items()}
        yield f"{name}: weekday", partial(_bars, WEEKDAYS, days)


def _outcomes(column: Column) -> tuple[Any, ...]:
    return (*column.labels, "missing")[: column.n_outcomes]


def _ticks(times: Array) -> Doubles:
    return np.where(np.isnat(times), np.nan, times.view(np.int64))


def _pair_panel(one: Column, other: Column, sides: Sides, rng: np.random.Generator) -> Panel:
    if isinstance(one, Datetime) and isinstance(other, Datetime):
        lags = {
            label: _ticks(other.decode(pair[:, 1:]) - one.decode(pair[:, :1]))
            for label, pair in sides.items()
        }
        unit, word = (MINUTE, "minutes") if np.nanmedian(abs(lags["data"])) < DAY else (DAY, "days")
        scaled = {label: lag / unit for label, lag in lags.items()}
        return f"{other.name} - {one.name}, {word}", partial(_histograms, scaled, 0, None)

    def scatter(ax: Any) -> None:
        for label, pair in sides.items():
            few = pair[: min(POINTS_IN_PAIR, len(sides["data"]))]
            x, y = (
                _on_axis(c, v) if c.is_numeric else v + rng.uniform(-0.3, 0.3, len(v))
                for c, v in zip((one, other), few.T, strict=True)
            )
            ax.scatter(x, y, s=3, alpha=0.4, linewidths=0, label=label)
        _mark(ax.xaxis, one)
        _mark(ax.yaxis, other)

    return f"{other.name} against {one.name}", scatter


def _on_axis(column: Column | None, numbers: Doubles) -> Array:
    """Dates as such, and durations in hours"""
    if isinstance(column, Datetime):
        return column.local_times(numbers)
    return numbers / HOUR if isinstance(column, Time) else numbers


def _mark(axis: Any, column: Column | None) -> None:
    """Ticks for an axis of dates or of labels"""
    if isinstance(column, Datetime):
        dates = import_module("matplotlib.dates")
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif column is not None and not column.is_numeric and column.n_outcomes <= MOST_LABELS:
        names = [str(label)[:14] for label in _outcomes(column)]
        turn = 90 * (axis.axis_name == "x")
        axis.set_ticks(range(len(names)), names, rotation=turn, fontsize=7, parse_math=False)


def _histograms(sides: Sides, step: float, column: Column | None, ax: Any) -> None:
    low, high = np.nanquantile(
        np.concatenate(list(sides.values())), [0.002, 0.998], method="nearest"
    )
    if step:  # as many of the grid's values in every bin, and of a daily cycle
        is_long = isinstance(column, Datetime) and high - low > N_BINS * DAY / 4
        unit = max(step, DAY * is_long)
        width = unit * math.ceil((high - low + step) / unit / N_BINS)
        edges = low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
    else:
        room = max(0.5, 1e-6 * abs(low)) * (high - low <= 1e-12 * abs(low))
        edges = np.linspace(low - room, high + room, N_BINS + 1)
    for label, values in sides.items():
        shares = np.histogram(values[~np.isnan(values)], edges)[0] / max(len(values), 1)
        ax.stairs(shares, _on_axis(column, edges), label=label)
    _mark(ax.xaxis, column)


def _bars(labels: tuple[Any, ...], sides: Sides, ax: Any) -> None:
    known = {label: codes[~np.isnan(codes)].astype(np.intp) for label, codes in sides.items()}
    shares = {k: np.bincount(v, minlength=len(labels)) / max(len(v), 1) for k, v in known.items()}
    commonest = np.sort(np.argsort(-shares["data"])[:MOST_LABELS])
    for shift, (label, share) in zip((-0.2, 0.2), shares.items(), strict=True):
        ax.bar(np.arange(len(commonest)) + shift, share[commonest], 0.4, label=label)
    names = [str(labels[k])[:14] for k in commonest]
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=7, parse_math=False)


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("nade.plot needs matplotlib: pip install matplotlib") from error
    return pyplot
