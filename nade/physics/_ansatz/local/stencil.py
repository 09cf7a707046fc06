"""Which earlier spins each site sees, and through which of the shared weights."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from nade._core.local import PANEL_WIDTH, Wiring
from nade._utils.arrays import Doubles, Indices, Reals
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import chunk_slices
from nade.physics._models.lattices import Lattice, hops_from, site_order
from nade.physics._symmetry.sectors import Sector

DISTANCES_AT_ONCE = 2**20


class Parts(NamedTuple):
    """Views of a flat vector. See src/physics/local.pyx."""

    w: Reals  # (slots, units)
    own: Reals  # (kinds, all of the following)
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
    kinds: Indices  # by site. Those of a kind have the same slots, and share their own weights.
    n_hidden: int
    sector: Sector

    def __reduce__(self) -> tuple[Any, ...]:
        return Stencil, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def wiring(self) -> Wiring:
        tables = self.order, self.sources, self.slots, self.kinds
        order, sources, slots, kinds = (np.ascontiguousarray(a, np.int32) for a in tables)
        n_down, parity = (-1 if n is None else n for n in (self.sector.n_down, self.sector.parity))
        return Wiring(order, sources, slots, kinds, *self.w_shape, n_down, parity)

    @cached_property
    def w_shape(self) -> tuple[int, int]:
        """The units are padded to whole panels. Spare ones have no weights and get no gradient."""
        return int(self.slots.max()) + 1, max(1, -(-self.n_hidden // PANEL_WIDTH)) * PANEL_WIDTH

    @cached_property
    def typical(self) -> Indices:
        """One site of each kind"""
        return np.unique(self.kinds, return_index=True)[1]

    @property
    def own_size(self) -> int:
        return 2 * self.w_shape[1] + 2 + int(self.sources.shape[1])

    @property
    def n_parameters(self) -> int:
        return self.w_shape[0] * self.w_shape[1] + len(self.typical) * self.own_size

    @cached_property
    def row_cost(self) -> int:
        """Roughly the multiply-adds that scoring one row takes"""
        n_entries = int(np.count_nonzero(self.sources >= 0))
        return (n_entries + 8 * len(self.order)) * self.w_shape[1]

    def split(self, flat: Reals) -> Parts:
        n_slots, width = self.w_shape
        w = flat[: n_slots * width].reshape(n_slots, width)
        own = flat[w.size :].reshape(-1, self.own_size)
        c, u, rest = own[:, :width], own[:, width : 2 * width], own[:, 2 * width :]
        return Parts(w, own, c, u, rest[:, 0], rest[:, 1], rest[:, 2:])


def lay_out_windows(
    graph: Any, lattice: Lattice | None, n_hidden: int, reach: int
) -> tuple[Stencil, Doubles]:
    """Each site sees the ``reach`` nearest earlier ones. Also returns their distances in bonds."""
    n_sites = graph.shape[0]
    order = site_order(graph) if lattice is None else _raster(lattice)
    graph, sites = graph[order][:, order], np.arange(n_sites)
    windows, distances = [], []
    for chunk in chunk_slices(n_sites, max(1, DISTANCES_AT_ONCE // n_sites)):
        hops, seen = np.minimum(hops_from(graph, sites[chunk]), n_sites), sites < sites[chunk, None]
        nearest = np.argsort(np.where(seen, hops - sites / n_sites, np.inf), axis=1)[:, :reach]
        windows.append(np.where(np.take_along_axis(seen, nearest, 1), nearest, -1))
        distances.append(np.take_along_axis(hops, nearest, 1))
    return stencil_of(order, np.vstack(windows), np.vstack(distances), sites, lattice, n_hidden)


def stencil_of(
    order: Indices,
    sources: Indices,
    distances: Doubles,
    kinds: Indices,
    lattice: Lattice | None,
    n_hidden: int,
) -> tuple[Stencil, Doubles]:
    """On a lattice, a slot is a displacement. Elsewhere it is a site, as in a NADE."""
    reach = max(1, (sources >= 0).sum(axis=1).max())
    sources = sources[:, :reach].astype(np.int32)
    site, entry = np.nonzero(sources >= 0)
    places = sources[site, entry][None]
    if lattice is not None:
        places = lattice.displacements(order[site], order[places[0]])
    slots = np.zeros_like(sources)
    slots[site, entry] = np.unique(places, axis=1, return_inverse=True)[1].ravel()
    return Stencil(order, sources, slots, kinds, n_hidden, Sector(len(order))), distances[:, :reach]


def _raster(lattice: Lattice) -> Indices:
    """The longest axis goes slowest, which keeps the edge of the drawn region short."""
    sites = np.arange(np.prod(lattice.shape)).reshape(lattice.shape)
    return sites.transpose(np.argsort(np.negative(lattice.shape), kind="stable")).ravel()
