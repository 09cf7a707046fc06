"""Which earlier spins each site sees, and through which of the shared weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nade._core.local import PANEL_WIDTH, Wiring
from nade._utils.arrays import Doubles, Indices, Reals
from nade._utils.storage import stored
from nade._utils.threads import spans
from nade.physics._lattices import Lattice, hops_from, site_order
from nade.physics._sectors import Sector

DISTANCES_AT_ONCE = 2**20


class Parts(NamedTuple):
    """Views of a flat vector. See src/physics/local.pyx."""

    w: Reals  # (slots, units)
    own: Reals  # (sites, all of the following)
    c: Reals
    u: Reals
    b: Reals
    gamma: Reals
    v: Reals


@stored("physics.Stencil")
@dataclass(frozen=True, eq=False)
class Stencil:
    order: Indices  # the column of each site
    sources: Indices  # (sites, reach): each site's window, padded with -1
    slots: Indices  # the row of W for each of those
    n_hidden: int
    sector: Sector

    def __reduce__(self) -> tuple[Any, ...]:
        return Stencil, (self.order, self.sources, self.slots, self.n_hidden, self.sector)

    @cached_property
    def wiring(self) -> Wiring:
        tables = (np.ascontiguousarray(a, np.int32) for a in (self.order, self.sources, self.slots))
        n_down, parity = (-1 if n is None else n for n in (self.sector.n_down, self.sector.parity))
        return Wiring(next(tables), next(tables), next(tables), *self.w_shape, n_down, parity)

    @cached_property
    def w_shape(self) -> tuple[int, int]:
        """The units are padded to whole panels. Spare ones have no weights and get no gradient."""
        return int(self.slots.max()) + 1, max(1, -(-self.n_hidden // PANEL_WIDTH)) * PANEL_WIDTH

    @property
    def own_size(self) -> int:
        return 2 * self.w_shape[1] + 2 + int(self.sources.shape[1])

    @property
    def n_parameters(self) -> int:
        return self.w_shape[0] * self.w_shape[1] + len(self.order) * self.own_size

    @cached_property
    def row_cost(self) -> int:
        """Roughly the multiply-adds that scoring one row takes"""
        n_entries = int(np.count_nonzero(self.sources >= 0))
        return (n_entries + 8 * len(self.order)) * self.w_shape[1]

    def split(self, flat: Reals) -> Parts:
        n_slots, width = self.w_shape
        w = flat[: n_slots * width].reshape(n_slots, width)
        own = flat[w.size :].reshape(len(self.order), self.own_size)
        c, u, rest = own[:, :width], own[:, width : 2 * width], own[:, 2 * width :]
        return Parts(w, own, c, u, rest[:, 0], rest[:, 1], rest[:, 2:])


def lay_out_windows(
    graph: Any, lattice: Lattice | None, n_hidden: int, reach: int, markov: bool
) -> tuple[Stencil, Doubles]:
    """Each site sees the ``reach`` nearest earlier ones. Also returns their distances in bonds.

    On a lattice, a slot is a displacement. Elsewhere it is a site, as in a NADE. A ``markov``
    distribution depends only on those earlier spins that have a neighbour still to be drawn.
    """
    n_sites = graph.shape[0]
    order = site_order(graph) if lattice is None else _raster(lattice)
    graph, sites = graph[order][:, order], np.arange(n_sites)
    last_watcher = np.full(n_sites, 0 if markov else n_sites)
    np.maximum.at(last_watcher, *graph.nonzero())
    windows, distances = [], []
    for span in spans(n_sites, max(1, DISTANCES_AT_ONCE // n_sites)):
        here = sites[span, None]
        hops = np.minimum(hops_from(graph, sites[span]), n_sites)
        seen = (sites < here) & (last_watcher >= here)
        nearest = np.argsort(np.where(seen, hops - sites / n_sites, np.inf), axis=1)[:, :reach]
        windows.append(np.where(np.take_along_axis(seen, nearest, 1), nearest, -1))
        distances.append(np.take_along_axis(hops, nearest, 1))
    sources = np.concatenate(windows)
    sources = sources[:, : max(1, (sources >= 0).sum(axis=1).max())]
    site, entry = np.nonzero(sources >= 0)
    kinds = sources[site, entry][None]
    if lattice is not None:
        kinds = lattice.displacements(order[site], order[kinds[0]])
    slots = np.zeros_like(sources)
    slots[site, entry] = np.unique(kinds, axis=1, return_inverse=True)[1].ravel()
    tables = sources.astype(np.int32), slots.astype(np.int32)
    stencil = Stencil(order, *tables, n_hidden, Sector(n_sites))
    return stencil, np.concatenate(distances)[:, : sources.shape[1]]


def _raster(lattice: Lattice) -> Indices:
    """The longest axis goes slowest, which keeps the edge of the drawn region short."""
    sites = np.arange(np.prod(lattice.shape)).reshape(lattice.shape)
    return sites.transpose(np.argsort(np.negative(lattice.shape), kind="stable")).ravel()
