"""The binary model's weights as the equations write them, to and from a network."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nade._columns.kinds.labels import Binary
from nade._columns.schema import Columns
from nade._data.forms import Form
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.network import Shallow
from nade._utils.arrays import Array
from nade._utils.options import finite_reals

# With no training rows to count, an unseen value is scored as if there had been this many.
NOMINAL_ROWS = 10**6


def from_weights(
    W: Any, U: Any, b: Any, c: Any, V: Any, offset: Any, ordering: Any, tied: bool, dtype: DTypeLike
) -> tuple[Columns, Shallow]:
    W = finite_reals("W", W, dtype)
    if W.ndim != 2 or W.shape[1] == 0:
        raise ValueError(f"W must have shape (hidden units, columns); got {W.shape}.")
    H, D = W.shape
    U = W.T if U is None and tied else finite_reals("U", U, dtype, (D, H))
    if tied and not np.array_equal(U, W.T):
        raise ValueError("With tied=True, U must be W transposed, or None.")
    b = finite_reals("b", b, np.float64, (D,))
    offset = np.zeros(D) if offset is None else finite_reals("offset", offset, np.float64, (D,))
    columns = Columns(
        tuple(Binary.of_bits(j, "int8", 0, m > 0.5, NOMINAL_ROWS) for j, m in enumerate(offset)),
        Form("array", "int8"),
    )
    order = np.arange(D) if ordering is None else columns.order(ordering)
    layout = Layout(order, offset, H, bool(tied), V is not None)
    theta = np.empty(layout.n_parameters, dtype)
    parts = layout.split(theta)
    parts.w[0], parts.w[1:], parts.u[:] = finite_reals("c", c, dtype, (H,)), W.T[order], U[order]
    b = b[order]
    if V is not None:
        by_input = finite_reals("V", V, dtype, (D, D)).T[np.ix_(order, order)]
        parts.v[:] = by_input[layout.direct_mask()]
        b += _offset_bias(layout, np.triu(by_input, 1))
    parts.b[:] = finite_reals("b", b, dtype)
    return columns, Shallow(layout, theta)


def to_weights(columns: Columns, network: Shallow) -> dict[str, Array | None]:
    if columns.heads or len(columns.scored) < len(columns):
        raise ValueError(
            "to_weights needs every column to be binary, and no context. Use parameters_ or save."
        )
    layout = network.layout
    parts, site = layout.split(network.theta), np.argsort(layout.order)
    b, V = parts.b.astype(np.float64), None
    if layout.direct:
        by_input = np.zeros((len(site), len(site)))
        by_input[layout.direct_mask()] = parts.v
        b -= _offset_bias(layout, by_input)
        V = by_input.T[np.ix_(site, site)]
    return {
        "W": parts.w[1:][site].T.astype(np.float64),
        "U": parts.u[site].astype(np.float64),
        "b": b[site],
        "c": parts.w[0].astype(np.float64),
        "V": V,
        "offset": layout.offsets.copy(),
        "ordering": layout.order.copy(),
    }


def _offset_bias(layout: Layout, by_input: Array) -> Array:
    """V offset. The core's direct connections read v - offset too, so its b is this much more."""
    bias: Array = np.einsum("j,ji->i", layout.offsets[layout.order], by_input)
    return bias
