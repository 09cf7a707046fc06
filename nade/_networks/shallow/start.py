"""The shape that a shallow network's options ask for, and the weights that it starts from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nade._networks.heads import Softmax, Variables, marginal_outputs
from nade._networks.protocol import Trainable
from nade._networks.shallow.gaussian import with_inherited, with_regression
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.network import Shallow
from nade._networks.whitening import WIDEST_BLOCK
from nade._utils.arrays import Array, Doubles, Indices
from nade._utils.memory import check_training_memory
from nade._utils.options import check_choice, check_count, is_auto, real_dtype

MOST_DIRECT_WEIGHTS, FEWEST_UNITS = 2**21, 64
FACTOR_COPIES = 6
# Hidden units start mostly off. In the sigmoid's lower tail they act as sparse feature
# detectors, which learn faster and generalise better than units around 1/2.
HIDDEN_BIAS = -2.5
# A network for numbers has units from smooth to sharp. Sharp ones pay only in few dimensions, so
# the largest multiple of the usual weights is this over the number of columns.
SILU_BIAS, SMOOTHEST, SHARPEST = -2.0, 0.6, 20


def lay_out(
    variables: Variables,
    n_hidden: int,
    tied: bool,
    direct: bool | str,
    dtype: DTypeLike,
    for_numbers: Callable[[Layout], Layout] | None = None,
) -> Layout:
    """Refuses a network that is too large to train."""
    order, offsets, heads = variables.order, variables.offsets, variables.heads
    layout = Layout(order, offsets, n_hidden, tied, bool(direct), heads, variables.context)
    layout = for_numbers(layout) if for_numbers else layout
    if is_auto(direct) and layout.n_direct > MOST_DIRECT_WEIGHTS:
        layout = replace(layout, direct=False)
    remedy = f"Lower n_hidden={n_hidden}" + ", or pass direct=False" * layout.direct
    # Each input and output has a row in the Kronecker factors, or in the sketch behind them.
    n_rows = FACTOR_COPIES * (layout.sites.n_inputs + layout.sites.n_outputs)
    check_training_memory(layout.n_parameters, dtype, remedy, n_rows * WIDEST_BLOCK)
    return layout


def random_network(
    layout: Layout,
    outputs: Doubles | float,
    hidden_bias: float,
    w_deviation: Doubles | float,
    u_norm: float,
    dtype: DTypeLike,
    rng: np.random.Generator,
) -> Shallow:
    """Small random weights around these outputs"""
    theta = np.zeros(layout.n_parameters, dtype)
    w, u, b, _ = layout.split(theta)
    u[:] = rng.normal(0, u_norm / math.sqrt(max(layout.n_hidden, 1)), u.shape)
    w[1:] = rng.normal(0, w_deviation, w[1:].shape)
    w[0] = hidden_bias
    # With these signs, swapping a column's 0s and 1s mirrors the whole fit.
    binary = np.array([j not in layout.heads for j in range(len(layout.order))])
    signs = np.where(binary & (layout.offsets == 1), -1, 1)[layout.order]
    w[1:] *= signs[layout.input_sites[1:], None]
    if not layout.tied:
        u *= signs[layout.output_sites, None]
    b[:] = outputs - layout.activate(hidden_bias) * u.sum(axis=1)
    return Shallow(layout, theta)


@dataclass(frozen=True)
class ShallowArchitecture:
    n_hidden: Any
    direct: Any
    tied: bool
    dtype: Any

    def __post_init__(self) -> None:
        if not is_auto(self.n_hidden):
            check_count("n_hidden", self.n_hidden, least=0)
        check_choice("direct", self.direct, ("auto", True, False))
        check_choice("tied", self.tied, (True, False))
        real_dtype(self.dtype)

    def check_width(self, n_columns: int) -> None:
        width = FEWEST_UNITS if is_auto(self.n_hidden) else int(self.n_hidden)
        remedy = f"Lower n_hidden={width}, or drop some of the {n_columns:,} columns"
        check_training_memory(n_columns * (width + 1), self.dtype, remedy)

    def start(
        self, variables: Variables, preview: Array, n_rows: float, rng: np.random.Generator
    ) -> Shallow:
        return self._start(variables, preview, n_rows, rng, partial(with_regression, rows=preview))

    def _start(
        self,
        variables: Variables,
        preview: Array,
        n_rows: float,
        rng: np.random.Generator,
        for_numbers: Callable[[Layout], Layout],
    ) -> Shallow:
        if self.tied and variables.context:
            raise ValueError("tied=True cannot go with context=, whose columns have no outputs.")
        if self.tied and variables.heads:
            raise ValueError(
                f"tied=True needs binary columns, but {variables.describe(min(variables.heads))}."
            )
        n_active = variables.n_active(preview)
        width = (
            _width(n_rows, variables, n_active) if is_auto(self.n_hidden) else int(self.n_hidden)
        )
        layout = lay_out(variables, width, bool(self.tied), self.direct, self.dtype, for_numbers)
        outputs = marginal_outputs(layout.heads, variables.scored, preview)
        # The inputs' part of a has a variance of about 1.5 at the end of a row.
        deviation = 1.2 / math.sqrt(n_active) / (4 if layout.tied else 1)
        dtype = real_dtype(self.dtype)
        if layout.regression:
            gains = np.geomspace(SMOOTHEST, max(SHARPEST / n_active, 1), layout.n_hidden)
            return random_network(layout, outputs, SILU_BIAS, gains * deviation, 0.1, dtype, rng)
        return random_network(layout, outputs, HIDDEN_BIAS, deviation, 0.3, dtype, rng)

    def regrow(
        self,
        network: Trainable,
        variables: Variables,
        kept: Mapping[int, int],
        preview: Array,
        rng: np.random.Generator,
    ) -> Shallow:
        assert isinstance(network, Shallow)
        old = network.layout

        def for_numbers(layout: Layout) -> Layout:
            layout = with_inherited(layout, old, kept)
            is_old_kind = not old.regression and any(h.is_numeric for h in old.heads.values())
            return layout if layout.regression or is_old_kind else with_regression(layout, preview)

        same = replace(self, n_hidden=old.n_hidden, direct=old.direct)
        fresh = same._start(variables, preview, len(preview), rng, for_numbers)
        layout, theta = fresh.layout, fresh.theta.copy()
        if layout.regression and not old.regression:  # the units are of another kind
            return fresh
        if layout.regression and old.regression:  # a head that has changed its kind starts afresh
            kinds, old_kinds = layout.regression.kinds, old.regression.kinds
            kept = {j: k for j, k in kept.items() if kinds.get(j) == old_kinds.get(k)}
        new_parts, old_parts = layout.split(theta), old.split(network.theta)
        inputs, old_inputs = _places(kept, variables, layout, old, "input_sites")
        outputs, old_outputs = _places(kept, variables, layout, old, "output_sites")
        new_parts.w[0], new_parts.w[inputs] = old_parts.w[0], old_parts.w[old_inputs]
        new_parts.u[outputs], new_parts.b[outputs] = (p[old_outputs] for p in old_parts[1:3])
        if layout.direct:
            inputs, old_inputs = _places(kept, variables, layout, old, "linked_sites")
            dense, old_dense = (np.zeros(each.direct_mask().shape) for each in (layout, old))
            old_dense[old.direct_mask()] = old_parts.v
            dense[np.ix_(inputs - 1, outputs)] = old_dense[np.ix_(old_inputs - 1, old_outputs)]
            new_parts.v[:] = dense[layout.direct_mask()]
        return Shallow(layout, theta)

    def changed(self, network: Trainable) -> list[str]:
        assert isinstance(network, Shallow)
        names = ("n_hidden", "direct", "tied")
        found = [k for k in names if getattr(self, k) not in ("auto", getattr(network.layout, k))]
        return found + ["dtype"] * (real_dtype(self.dtype) != network.theta.dtype)


def _width(n_rows: float, variables: Variables, n_active: float) -> int:
    width, n_variables = max(192, math.sqrt(n_rows * n_active) / 3), len(variables.order)
    # A number has some thirty outputs, so each unit costs it thirty times what it costs a bit.
    # A column of many labels still needs about a unit for each.
    modelled = variables.heads.keys() - set(variables.context)
    if n_numbers := sum(variables.heads[j].is_numeric for j in modelled):
        labels = (h.n_labels for h in variables.heads.values() if isinstance(h, Softmax))
        width = min(width, max(2**10 / n_numbers, n_rows / 25 / n_numbers, *labels))
    return max(
        FEWEST_UNITS, 32 * round(min(width, 8 * n_variables + 32, 2**21 / n_variables, 768) / 32)
    )


def _places(
    kept: Mapping[int, int], variables: Variables, new: Layout, old: Layout, which: str
) -> list[Indices]:
    """Where the inputs or the outputs of the kept variables stand, in the new layout and in the
    old"""

    def of(layout: Layout, among: Any) -> list[Indices]:
        sites, owners = np.argsort(layout.order), getattr(layout, which)
        return [np.flatnonzero(owners == sites[j]) for j in among]

    inherited = variables.old_outputs if which == "output_sites" else variables.old_inputs
    places = map(inherited, kept, of(new, kept)), of(old, kept.values())
    return [np.concatenate([np.empty(0, np.intp), *each]) for each in places]
