"""The shape that a deep network's options ask for, and the weights that it starts from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nade._networks.deep.layout import Layout
from nade._networks.deep.network import Agnostic, Deep, Ordered
from nade._networks.heads import Variables, marginal_outputs
from nade._networks.protocol import Trainable
from nade._utils.arrays import Array, Indices
from nade._utils.memory import check_memory, check_training_memory
from nade._utils.options import check_count, is_auto, real_dtype

FEWEST_UNITS, ORDERINGS = 32, 8


@dataclass(frozen=True)
class DeepArchitecture:
    hidden_layer_sizes: Any
    any_order: bool
    n_orderings: Any
    image_shape: Any
    dtype: Any

    def __post_init__(self) -> None:
        if not is_auto(self.hidden_layer_sizes):
            _counts("hidden_layer_sizes", self.hidden_layer_sizes, range(1, 1000), "of widths")
        if self.image_shape is not None:
            _counts("image_shape", self.image_shape, range(2, 4), "(height, width[, channels])")
        if not is_auto(self.n_orderings):
            check_count("n_orderings", self.n_orderings)
            if self.n_orderings > 1 and not self.agnostic:
                raise ValueError(
                    f"n_orderings={self.n_orderings} needs ordering='any', and no image_shape."
                )
        real_dtype(self.dtype)

    @property
    def agnostic(self) -> bool:
        return self.any_order and self.image_shape is None

    @property
    def widths(self) -> tuple[int, ...] | None:
        sizes = self.hidden_layer_sizes
        return None if is_auto(sizes) else tuple(map(int, np.atleast_1d(sizes)))

    @property
    def image(self) -> Any:
        return None if self.image_shape is None else (*map(int, self.image_shape), 1)[:3]

    def check_width(self, n_columns: int) -> None:
        if self.image and math.prod(self.image) != n_columns:
            raise ValueError(
                f"image_shape={self.image_shape} has {math.prod(self.image):,} values, but X has "
                f"{n_columns:,} columns. Give each image as one row, with its channels last."
            )
        widths = self.widths or (FEWEST_UNITS,)
        remedy = f"Lower hidden_layer_sizes={widths}, or drop some of the {n_columns:,} columns"
        check_training_memory(n_columns * (2 * widths[0] + 1), self.dtype, remedy)
        if not is_auto(self.n_orderings):
            needed = 8 * n_columns * self.n_orderings
            check_memory(needed, f"Holding {self.n_orderings:,} orderings", "Lower n_orderings")

    def start(
        self, variables: Variables, preview: Array, n_rows: float, rng: np.random.Generator
    ) -> Agnostic | Ordered:
        layout = Layout(
            self._orderings(variables, rng),
            variables.offsets
            * (self.image is None or bool(variables.heads)),  # pixels share their weights
            variables.columns,
            variables.both_ways(preview)
            if self.agnostic and variables.both_ways
            else variables.heads,
            self.widths or _widths(n_rows, len(variables.order), self.image is not None),
            self.agnostic,
            self.image,
            variables.context,
        )
        if layout.image and not _are_pixels(layout):
            raise ValueError(
                "With image_shape, all pixels must be alike, and those of columns= are not. Pass "
                "the columns_ of a model that had an image_shape."
            )
        remedy = f"Lower hidden_layer_sizes={layout.widths}"
        check_training_memory(layout.n_parameters, self.dtype, remedy)
        size = layout.ordered_size * real_dtype(self.dtype).itemsize
        check_memory(size, f"A pass over {layout.n_variables:,} columns", remedy)

        theta = np.zeros(layout.n_parameters, real_dtype(self.dtype))
        first, *later, u, b = layout.split(theta)
        if layout.image:
            window = first[layout.n_features :]
            window[:] = rng.normal(
                0, 2 * math.sqrt(layout.image.channels / max(len(window), 1)), window.shape
            )
        else:
            first[1:] = rng.normal(0, 1 / math.sqrt(variables.n_active(preview)), first[1:].shape)
            first[layout.flags] *= 0.1
        for matrix in later:
            matrix[1:] = rng.normal(0, 1 / math.sqrt(len(matrix) * len(later)), matrix[1:].shape)
        u[:] = rng.normal(0, 0.1 / math.sqrt(u.shape[1]), u.shape)
        b[:] = marginal_outputs(layout.heads, layout.scored, preview)
        return (Agnostic if self.agnostic else Ordered)(layout, theta)

    def _orderings(self, variables: Variables, rng: np.random.Generator) -> Indices:
        """The table's own and its reverse, and then random ones, each followed by its reverse"""
        orderings, columns = (
            [variables.order],
            np.array(list(dict.fromkeys(variables.columns[variables.order]))),
        )
        wanted = ORDERINGS if is_auto(self.n_orderings) else self.n_orderings
        if is_auto(self.n_orderings) and variables.context:  # no more than there are
            n_scored = len(set(variables.columns[variables.scored]))
            wanted = min(wanted, math.factorial(min(n_scored, wanted)))
        while self.agnostic and len(orderings) < wanted:
            assert variables.arranged is not None
            columns = columns[::-1] if len(orderings) % 2 else rng.permutation(columns)
            orderings.append(variables.arranged(columns))
        return np.array(orderings)

    def regrow(
        self,
        network: Trainable,
        variables: Variables,
        kept: Mapping[int, int],
        preview: Array,
        rng: np.random.Generator,
    ) -> Agnostic | Ordered:
        assert isinstance(network, Deep)
        old = network.layout
        same = replace(self, hidden_layer_sizes=old.widths, n_orderings=len(old.orderings))
        fresh = same.start(variables, preview, len(preview), rng)
        new, theta = fresh.layout, fresh.theta.copy()
        first, *later, u, b = new.split(theta)
        old_first, *old_later, old_u, old_b = old.split(network.theta)
        first[0] = old_first[0]
        for matrix, old_matrix in zip(later, old_later, strict=True):
            matrix[:] = old_matrix
        for variable, old_variable in kept.items():
            flag, *inputs = np.flatnonzero(new.feature_variables == variable)
            features = [flag, *variables.old_inputs(variable, np.array(inputs, np.intp))]
            first[features] = old_first[old.feature_variables == old_variable]
            outputs = np.flatnonzero(new.output_variables == variable)
            outputs = variables.old_outputs(variable, outputs)
            old_outputs = old.output_variables == old_variable
            if len(outputs) == old_outputs.sum():  # a relation may have been solved for it since
                b[outputs] = old_b[old_outputs]
                u[new.output_rows[outputs]] = old_u[old.output_rows[old_outputs]]
        return fresh.with_parameters(theta)

    def changed(self, network: Trainable) -> list[str]:
        assert isinstance(network, Deep)
        layout = network.layout
        differs = {
            "hidden_layer_sizes": self.widths not in (None, layout.widths),
            "image_shape": self.image != layout.image_shape,
            "ordering": self.agnostic != layout.agnostic,
            "n_orderings": self.n_orderings not in ("auto", len(layout.orderings)),
            "dtype": real_dtype(self.dtype) != network.theta.dtype,
        }
        return [name for name, does in differs.items() if does]


def _are_pixels(layout: Layout) -> bool:
    """Shared weights need variables of one shape. A window must never reach a later variable's
    inputs."""
    assert layout.image_shape is not None
    in_raster_order = np.array_equal(layout.orderings[0], np.arange(math.prod(layout.image_shape)))
    shapes = zip(
        np.bincount(layout.feature_variables[1:]), layout.sites.output_counts(), strict=True
    )
    return in_raster_order and len(set(shapes)) == 1


def _counts(name: str, value: Any, lengths: range, form: str) -> None:
    is_many = isinstance(value, tuple | list | range) or np.ndim(value) > 0
    counts = list(value) if is_many else [value]
    if len(counts) not in lengths:
        raise ValueError(f"{name} must be a tuple {form}; got {value!r}.")
    for count in counts:
        check_count(f"Each entry of {name}", count)


def _widths(n_rows: float, n_variables: int, is_image: bool) -> tuple[int, ...]:
    """A table's first layer must keep every variable and whether it is known. Depth needs rows."""
    if is_image:
        return (32,) * 7
    width = int(np.clip(2 ** round(math.log2(2.5 * n_variables)), 128, 512))
    return (width,) * (1 + (n_rows >= 10 * n_variables) + (n_rows >= 200 * n_variables))
