"""The fixed change of variable under a number's head. src/heads/warps.pxd is its compiled twin."""

from dataclasses import dataclass

import numpy as np

from nade._utils.arrays import Doubles
from nade._utils.registry import stored


@stored("Warp")
@dataclass(frozen=True)
class Warp:
    """t(y) = (f((y - origin) / spread) - mean) / deviation, where f is asinh from ``low`` to
    ``high`` and goes straight on from there. With low = high = 0 it is a straight line."""

    origin: float
    spread: float
    low: float
    high: float
    mean: float
    deviation: float

    def __call__(self, values: Doubles) -> Doubles:
        ratio = (values - self.origin) / self.spread
        within = np.clip(ratio, self.low, self.high)
        bent: Doubles = np.arcsinh(within) + (ratio - within) / np.hypot(1, within)
        return (bent - self.mean) / self.deviation

    def slope(self, values: Doubles) -> Doubles:
        within = np.clip((values - self.origin) / self.spread, self.low, self.high)
        slopes: Doubles = 1 / (np.hypot(1, within) * self.spread * self.deviation)
        return slopes

    def inverse(self, t: Doubles) -> Doubles:
        bent = self.mean + self.deviation * t
        inside = np.clip(bent, np.arcsinh(self.low), np.arcsinh(self.high))
        ratio: Doubles = np.sinh(inside) + (bent - inside) * np.cosh(inside)
        return self.origin + self.spread * ratio
