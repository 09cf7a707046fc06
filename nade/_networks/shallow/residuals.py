"""What a network for numbers adds to one for bits: each number's residual from the earlier ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nade._core import residuals
from nade._core.sites import Sites
from nade._networks.heads import Head
from nade._networks.logistics import Logistics
from nade._networks.warp import Warp
from nade._utils.arrays import Doubles, Indices, Mask
from nade._utils.registry import stored


@stored("Regression")
@dataclass(frozen=True, eq=False)
class Regression:
    """A fixed linear prediction of each number from those before it. All arrays are by number.

    A number has two scales: its column's warped one, and the plain one, (value - centre) / spread.
    On the scale x that ``plain`` picks, and with 0 for a missing value, number k has

        prediction = intercepts[k] + slopes[k] . x[firsts[k] : k],    e = x[k] - prediction

    Its site gains the inputs clip(e / deviation, -8, 8), asinh(e / knee) and
    log(1 + (e / knee)^2) - 1. If it ``follows``, the prediction is added to the means of its first
    part's components, all but the wide first one. On the plain scale that head's warp is straight,
    but the hidden units still see the column's.
    """

    variables: Indices  # in the order of their sites
    warps: tuple[Warp, ...]
    plain: Mask
    follows: Mask
    firsts: Indices
    slopes: Doubles
    intercepts: Doubles
    centres: Doubles
    spreads: Doubles
    deviations: Doubles
    knees: Doubles

    @property
    def extra_inputs(self) -> dict[int, int]:
        return dict.fromkeys(self.variables.tolist(), residuals.N_INPUTS)

    @property
    def kinds(self) -> dict[int, str]:
        """What the outputs of each number's head are measured from"""
        kinds = np.where(self.follows, np.where(self.plain, "plain", "warped"), "marginal")
        return dict(zip(self.variables.tolist(), kinds.tolist(), strict=True))

    def linked(self, heads: Mapping[int, Head], order: Indices, sites: Sites) -> Mask:
        """The inputs that have direct connections: all but the knots, whose weights would grow as
        the square of their number"""
        linked, starts = np.ones(sites.n_inputs, bool), _starts(order, sites.input_counts(), 1)
        for variable, head in numbers_of(heads, self.variables).items():
            at = starts[variable]
            for part in head.parts:
                linked[at + 1 : at + 1 + len(part.knots)] = False
                at += 1 + len(part.knots) + len(part.atoms)
        return linked

    def compiled(
        self, heads: Mapping[int, Head], order: Indices, sites: Sites
    ) -> residuals.Residuals:
        counts = np.array(sites.output_counts())
        gains, ends = np.zeros(sites.n_outputs), _starts(order, counts, 0) + counts[order.argsort()]
        for variable, head in numbers_of(heads, self.variables[self.follows]).items():
            units = np.array(head.parts[0].units)
            means = ends[variable] - 2 * sum(len(part.centres) for part in head.parts)
            gains[means + 1 : means + len(units)] = 1 / units[1:]
        warps = [head.parts[0].warp for head in numbers_of(heads, self.variables).values()]
        return residuals.Residuals(sites, self, warps, gains, self.linked(heads, order, sites))


def numbers_of(heads: Mapping[int, Head], variables: Indices) -> dict[int, Logistics]:
    """All but the dates that follow others. At later dates both are held, and their difference with
    them, so it is no use as a residual."""
    found = {j: head for j in variables.tolist() if isinstance(head := heads.get(j), Logistics)}
    return {j: head for j, head in found.items() if not (head.parts[0].held and head.parts[1:])}


def _starts(order: Indices, counts: Indices | list[int], first: int) -> Indices:
    """By variable, from counts by site"""
    starts: Indices = (first + np.cumsum(counts) - counts)[order.argsort()]
    return starts
