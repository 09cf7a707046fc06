"""The heads other than Bernoulli: their settings, and the outputs that they start from."""

from dataclasses import dataclass

import numpy as np

from nade._arrays import Array, Doubles
from nade._storage import stored


@stored("Softmax")
@dataclass(frozen=True)
class Softmax:
    """A cell is the index of a label. Every label but the column's offset has an input."""

    n_labels: int
    missing: bool  # whether the last label stands for a gap

    def marginal_outputs(self, cells: Doubles) -> Doubles:
        return _log_shares(np.bincount(cells.astype(np.intp), minlength=self.n_labels))


@stored("Mixture")
@dataclass(frozen=True)
class Mixture:
    """A cell is a number in the user's units, or NaN for a gap.

    Gaussians model t(y) = (asinh((y - origin) / spread) - mean) / deviation. A cell is y rounded,
    if ``integer``, or else y plus uniform noise one ``resolution`` wide. Integers beyond
    [low, high] fall on the bound; a real below a ``low`` of 0 is reflected.

    Outputs: the logits of the components, of the atoms and of a gap; the means; the log
    deviations. Inputs: t(cell), then one for each atom and for a gap.
    """

    n_components: int
    integer: bool
    resolution: float
    low: float
    high: float
    origin: float
    spread: float
    mean: float
    deviation: float
    atoms: tuple[float, ...]  # ascending: the values that have a probability of their own
    missing: bool

    def warp(self, values: Doubles) -> Doubles:
        return (np.arcsinh((values - self.origin) / self.spread) - self.mean) / self.deviation

    def marginal_outputs(self, cells: Doubles) -> Doubles:
        """Components that each cover an equal share of the cells"""
        special = [cells == atom for atom in self.atoms] + [np.isnan(cells)] * self.missing
        plain = ~np.isin(cells, self.atoms) & ~np.isnan(cells)
        k = self.n_components
        counts = [plain.sum() / k] * k + [rows.sum() for rows in special]
        warped = self.warp(cells[plain]) if plain.any() else np.array([-1.0, 1.0])
        points = np.quantile(warped, np.linspace(0.01, 0.99, 2 * k + 1))
        widths = np.clip(points[2::2] - points[:-2:2], 0.3, 1)
        return np.concatenate([_log_shares(np.array(counts)), points[1::2], np.log(widths)])


def _log_shares(counts: Array) -> Doubles:
    smoothed: Doubles = counts + 0.5
    return np.log(smoothed / float(smoothed.sum()))
