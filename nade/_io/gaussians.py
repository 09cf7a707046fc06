"""The head of a number in files of format 1. New fits use Logistics."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nade._core import gaussians, sites
from nade._networks.heads import log_shares
from nade._networks.logistics import Window
from nade._networks.warp import Warp
from nade._utils.arrays import Doubles
from nade._utils.registry import stored


@stored("Mixture")
@dataclass(frozen=True)
class Gaussians:
    """A variable is a number in the user's units, or NaN for a missing value.

    Gaussians model the warped y. A variable is y rounded, if ``integer``, or else y plus uniform
    noise one ``resolution`` wide. Integers beyond [low, high] fall on the bound; a real below a
    ``low`` of 0 is reflected.

    Outputs: the logits of the components, of the atoms and of a missing value; the means; the log
    deviations. Inputs: the warped variable, then one for each atom and for a missing value.
    """

    n_components: int
    integer: bool
    resolution: float
    low: float
    high: float
    origin: float
    spread: float
    knot: float
    mean: float
    deviation: float
    atoms: tuple[float, ...]  # ascending: the values that have a probability of their own
    missing: bool

    is_numeric: ClassVar[bool] = True
    needs: ClassVar[tuple[int, ...]] = ()

    @property
    def warp(self) -> Warp:
        return Warp(self.origin, self.spread, -self.knot, self.knot, self.mean, self.deviation)

    @property
    def window(self) -> Window:
        return Window(self.low, self.high, float(self.integer))

    @property
    def own_inputs(self) -> list[int]:
        return list(range(1 + len(self.atoms) + self.missing))

    def compiled(self) -> sites.Head:
        return gaussians.Gaussians(self)

    def marginal_outputs(self, variables: Doubles) -> Doubles:
        """Components that each cover an equal share of the variables"""
        special = [variables == atom for atom in self.atoms] + [np.isnan(variables)] * self.missing
        plain = ~np.isin(variables, self.atoms) & ~np.isnan(variables)
        k = self.n_components
        counts = [plain.sum() / k] * k + [rows.sum() for rows in special]
        warped = self.warp(variables[plain]) if plain.any() else np.array([-1.0, 1.0])
        points = np.quantile(warped, np.linspace(0.01, 0.99, 2 * k + 1))
        widths = np.clip(points[2::2] - points[:-2:2], 0.3, 1)
        return np.concatenate([log_shares(np.array(counts)), points[1::2], np.log(widths)])
