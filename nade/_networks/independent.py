"""The model of independent cells: the least that a fit must beat."""

import numpy as np

from nade._networks.heads import Cells, marginal_outputs
from nade._networks.protocol import Network
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.network import Shallow
from nade._utils.arrays import Array


def independent(cells: Cells, rows: Array) -> Network:
    layout = Layout(cells.order, cells.offsets, 0, False, False, cells.heads)
    return Shallow(layout, marginal_outputs(cells.heads, cells.order, rows).astype(np.float32))
