"""Which pixels each layer of a convolutional network reads. Rows are in raster order, and each
channel of a pixel is a variable of its own."""

from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Array

# The first layer reads the earlier pixels within this distance. Each later one reads five places,
# as far apart as its dilation.
REACH, DILATIONS = 3, (1, 2, 4, 1, 2, 1)


class Image(NamedTuple):
    height: int
    width: int
    channels: int

    def dilation(self, layer: int) -> int:
        return min(DILATIONS[(layer - 1) % len(DILATIONS)], max(self.width // 4, 1))

    def pad(self, n_layers: int) -> int:
        return self.channels * max((self.dilation(k) for k in range(1, n_layers)), default=0)

    def taps(self, layer: int, n_layers: int) -> list[tuple[int, int]]:
        """(rows up, slots back). A place may read itself, as it has seen only earlier variables."""
        up = self.dilation(layer)
        side, above = up * self.channels, up * (self.width * self.channels + self.pad(n_layers))
        return [(0, 0), (0, side), (up, above - side), (up, above), (up, above + side)]

    def window(self) -> Array:
        """(variables, taps): the variable at each tap, or -1. Each channel has taps of its own."""
        reach = REACH - (self.channels > 1)
        offsets = [
            (own, down, right, other)
            for own in range(self.channels)
            for down in range(-reach, 1)
            for right in range(-reach, reach + 1)
            for other in range(self.channels)
            if (down, right, other) < (0, 0, own)
        ]
        own, down, right, other = np.transpose(offsets)
        y, x, channel = np.indices(self).reshape(3, -1, 1)
        inside = (channel == own) & (y + down >= 0) & (x + right >= 0) & (x + right < self.width)
        variables = ((y + down) * self.width + x + right) * self.channels + other
        return np.where(inside, variables, -1)
