"""Coupling matrices: checked, built for a lattice, and searched for the lattice behind them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from nade._utils.arrays import Array, Indices
from nade._utils.options import check_choice, check_count, check_number, finite_reals

# J may differ from its transpose by rounding: this share of its largest entry.
SYMMETRY_TOLERANCE = 1e-10
# A graph is a lattice if its bonds have so few displacements, each at this share of the sites.
MOST_DISPLACEMENTS, LEAST_FILLING = 24, 0.15
MOST_GUESSED_AXES = 3


class Lattice(NamedTuple):
    """Sites in row-major order"""

    shape: tuple[int, ...]
    periodic: tuple[bool, ...]

    def displacements(self, first: Indices, second: Indices) -> Indices:
        """(axes, pairs), the short way round each periodic axis"""
        start, end = (np.array(np.unravel_index(sites, self.shape)) for sites in (first, second))
        steps = end - start
        lengths = np.array(self.shape)[:, None]
        wrapped = (steps + lengths // 2) % lengths - lengths // 2
        return np.where(np.array(self.periodic)[:, None], wrapped, steps)


def couplings(J: Any) -> Any:
    """An exactly symmetric CSR copy, without the diagonal"""
    if hasattr(J, "nodes") and hasattr(J, "edges"):
        J = _from_networkx(J)
    try:
        shape = np.shape(J)
    except ValueError as error:
        raise ValueError("J must be a square matrix, but its rows differ in length.") from error
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise ValueError(f"J must be a square matrix of at least one site; got shape {shape}.")
    entries: Any = J if sparse.issparse(J) else finite_reals("J", J)
    matrix = sparse.csr_array(entries, copy=True)
    matrix.data = finite_reals("J", matrix.data)
    matrix = sparse.csr_array(sparse.triu(matrix, 1) + sparse.tril(matrix, -1))
    difference = abs(matrix - matrix.T).tocoo()
    if difference.nnz and difference.data.max() > SYMMETRY_TOLERANCE * abs(matrix.data).max():
        i, j = (int(axis[difference.data.argmax()]) for axis in (difference.row, difference.col))
        raise ValueError(
            f"J must be symmetric, but J[{i}, {j}] = {matrix[i, j]} and J[{j}, {i}] = "
            f"{matrix[j, i]}. If it lists each bond once, pass J + J.T."
        )
    upper = sparse.triu(matrix, 1)
    symmetric = sparse.csr_array(upper + upper.T)
    symmetric.eliminate_zeros()
    return symmetric


def _from_networkx(graph: Any) -> Any:
    """Nodes that are the numbers 0 to n - 1 are those sites. Any others count in their order."""
    if not hasattr(graph, "is_directed"):
        raise TypeError(f"J must be a matrix or a networkx graph; got {type(graph).__name__}.")
    nodes = list(graph.nodes)
    numbered = set(nodes) == set(range(len(nodes)))
    sites = {node: int(node) if numbered else site for site, node in enumerate(nodes)}
    edges = list(graph.edges(data="weight", default=1.0))
    ends = np.array([(sites[a], sites[b]) for a, b, _ in edges], np.intp).reshape(-1, 2)
    weights = finite_reals("The edges' weights", [weight for _, _, weight in edges])
    bonds = sparse.coo_array((weights, (ends[:, 0], ends[:, 1])), (len(nodes), len(nodes)))
    return bonds if graph.is_directed() else bonds + bonds.T


def hypercubic(shape: Any, periodic: Any, J: float) -> tuple[Any, tuple[int, ...]]:
    """The couplings of nearest neighbours, and the shape as a tuple"""
    lengths = tuple(shape) if np.iterable(shape) else (shape,)
    for length in lengths or (None,):
        check_count("Each length in shape", length)
    closed = tuple(periodic) if np.iterable(periodic) else (periodic,) * len(lengths)
    for choice in closed:
        check_choice("periodic", choice, (True, False))
    if len(closed) != len(lengths):
        raise ValueError(f"periodic must have a value for each of {len(lengths)} axes: {closed}.")
    check_number("J", J)
    sites = np.arange(math.prod(lengths)).reshape(lengths)
    pairs = np.stack([[sites, np.roll(sites, -1, axis)] for axis in range(sites.ndim)], axis=1)
    first, second = pairs.reshape(2, -1)
    kept = (second > first) | np.repeat(np.array(closed, bool), sites.size)
    bonds = sparse.coo_array(
        (np.full(kept.sum(), float(J)), (first[kept], second[kept])), (sites.size, sites.size)
    )
    return bonds + bonds.T, tuple(map(int, lengths))


def lattice_of(graph: Any, shape: tuple[int, ...] | None = None) -> Lattice | None:
    """The shape, unless given, is the one in which the bonds' distinct displacements are shortest.
    So a matrix that was built by hand in row-major order is known for a lattice too."""
    bonds, n_sites = graph.tocoo(), graph.shape[0]
    if not 0 < bonds.nnz <= MOST_DISPLACEMENTS * n_sites:
        return None

    def fit(lengths: tuple[int, ...]) -> tuple[Lattice, Array]:
        steps = Lattice(lengths, (False,) * len(lengths)).displacements(bonds.row, bonds.col)
        wraps = (2 * np.abs(steps).max(axis=1) > lengths).tolist()
        lattice = Lattice(lengths, tuple(wraps))
        return lattice, np.unique(lattice.displacements(bonds.row, bonds.col), axis=1)

    shapes = [shape] if shape else _factorisations(n_sites, MOST_GUESSED_AXES)
    lattice, kinds = min(map(fit, shapes), key=lambda found: np.abs(found[1]).sum())
    most = min(MOST_DISPLACEMENTS, bonds.nnz / (LEAST_FILLING * n_sites))
    return lattice if kinds.shape[1] <= most else None


def _factorisations(n: int, most_axes: int) -> Iterator[tuple[int, ...]]:
    yield (n,)
    for length in range(2, n // 2 + 1) if most_axes > 1 else ():
        if n % length == 0:
            yield from ((length, *rest) for rest in _factorisations(n // length, most_axes - 1))


def site_order(graph: Any) -> Indices:
    """Next comes the site most strongly tied to those before it. Weakly tied spins then come late,
    where their conditionals are simple. A periodic lattice keeps its row-major order."""
    squares, n_sites = graph.power(2), graph.shape[0]
    order, ties = [int(squares.sum(axis=1).argmax())], np.zeros(n_sites)
    while len(order) < n_sites:
        bonds = slice(*squares.indptr[order[-1] : order[-1] + 2])
        ties[squares.indices[bonds]] += squares.data[bonds]
        ties[order[-1]] = -np.inf
        order.append(int(ties.argmax()))
    return np.array(order)


def hops_from(graph: Any, sites: Indices) -> Array:
    """(sites, all sites): the bonds on the shortest path, or infinity"""
    graph = abs(graph)
    # Older SciPy takes only 32-bit indices here.
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    hops: Array = shortest_path(graph, method="D", unweighted=True, indices=sites)
    return hops
