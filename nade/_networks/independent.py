"""The model of independent variables: the least that a fit must beat."""

import numpy as np

from nade._networks.heads import Variables, marginal_outputs
from nade._networks.protocol import Network
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.network import Shallow
from nade._utils.arrays import Array


def independent(variables: Variables, rows: Array) -> Network:
    order, heads = variables.order, variables.heads
    layout = Layout(order, variables.offsets, 0, False, False, heads, variables.context)
    return Shallow(layout, marginal_outputs(heads, variables.scored, rows).astype(np.float32))
