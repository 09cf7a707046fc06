"""Operators of other libraries, known only by NetKet's ``get_conn_padded``."""

from typing import Any, Self

import numpy as np

from nade._utils.arrays import Doubles, Indices
from nade._utils.cached import cached_property
from nade._utils.registry import stored
from nade._utils.threads import chunk_slices
from nade.physics._models.spins import Bits, distinct, probes
from nade.physics._models.terms import Connections, Terms, X, Z, fields, joined, listed

# A call returns about rows * n_sites^2 spins. Batches have few sizes, since JAX compiles each.
SPINS_AT_ONCE, MOST_ROWS = 2**22, 256
# Elements may be float32, so they are compared to this share of the largest.
TOLERANCE = 1e-6
# Finding the couplings of the diagonal takes a row for each pair of sites.
MOST_PAIRED_SITES = 160
N_REVERSED_MOVES = 2048


@stored("physics.ForeignOperator")
class ForeignOperator:
    """A file cannot hold the operator itself."""

    shape = None

    def __init__(self, n_sites: int, operator: Any = None) -> None:
        self.n_sites, self.operator = n_sites, operator
        states = getattr(getattr(operator, "hilbert", None), "local_states", (1, -1))
        labels = np.asarray(states).tolist() if states is not None else []
        if set(labels) not in ({1, -1}, {0, 1}):
            raise ValueError(f"H must act on spins 1/2 or qubits; its local states are {states}.")
        # By bit. NetKet's first local state has sigma_z = +1, whatever its label.
        self.labels = np.array(labels, np.int8)

    @classmethod
    def of(cls, operator: Any) -> Self:
        n_sites = getattr(getattr(operator, "hilbert", None), "size", None)
        n_sites = getattr(operator, "n_sites", None) if n_sites is None else n_sites
        if not isinstance(n_sites, int | np.integer) or n_sites < 1:
            raise TypeError("H must give its number of sites, as H.hilbert.size or H.n_sites.")
        wrapped = cls(int(n_sites), operator)
        wrapped._check_hermitian()
        return wrapped

    def __repr__(self) -> str:
        return f"<operator of {self.n_sites} sites>"

    @cached_property
    def n_down(self) -> int | None:
        """The number of down spins, if the operator's Hilbert space fixes it. The operator may be
        undefined at any other, so it is never asked there."""
        space = getattr(self.operator, "hilbert", None)
        if not getattr(space, "constrained", False):
            return None
        total = getattr(getattr(space, "constraint", None), "sum_value", None)
        if total is None:
            raise ValueError("H's Hilbert space has a constraint other than its magnetisation.")
        up, down = self.labels.tolist()
        return round(float((total - up * self.n_sites) / (down - up)))

    def _connections(self, bits: Bits) -> Connections:
        if self.operator is None:
            raise ValueError(
                "This state was saved without its operator, since a file holds no code. Pass the "
                "operator as H=."
            )
        if self.n_down is not None and (bits.sum(axis=1) != self.n_down).any():
            raise ValueError(
                f"H's Hilbert space has the magnetization {self.n_sites - 2 * self.n_down}, but "
                "the state has another, or H does not conserve it."
            )
        size = int(np.clip(SPINS_AT_ONCE // self.n_sites**2, 1, MOST_ROWS))
        return joined([self._ask(bits[chunk], size) for chunk in chunk_slices(len(bits), size)])

    def _ask(self, bits: Bits, size: int) -> Connections:
        rows = self.labels[np.resize(bits, (size, self.n_sites))]
        targets, elements = map(np.asarray, self.operator.get_conn_padded(rows))
        if elements.ndim != 2 or targets.shape != (size, elements.shape[1], self.n_sites):
            raise ValueError(
                "get_conn_padded must return shapes (rows, connections, sites) and (rows, "
                f"connections); got {targets.shape} and {elements.shape} for {rows.shape}."
            )
        if not np.isfinite(elements).all():
            raise ValueError("H's matrix elements must be finite; got NaN or infinity.")
        owners, entries = np.nonzero(elements[: len(bits)])
        flipped = targets[owners, entries] != rows[owners]
        values = elements[owners, entries].astype(np.complex128)
        # A target may be listed once for each term that leads to it.
        keys = owners.astype(">u4").view(np.uint8).reshape(-1, 4), np.packbits(flipped, axis=1)
        first, inverse = distinct(np.hstack(keys))
        sums = np.zeros(len(first), np.complex128)
        np.add.at(sums, inverse, values)
        owners, flipped = owners[first], flipped[first]
        stays, largest = ~flipped.any(axis=1), np.abs(values).max(initial=0)
        if np.abs(sums[stays].imag).max(initial=0) > TOLERANCE * largest:
            raise ValueError("H is not Hermitian: its diagonal is not real.")
        diagonal = np.zeros(len(bits))
        diagonal[owners[stays]] = sums[stays].real
        moves = ~stays & (np.abs(sums) > 1e-13 * largest)
        found = sums[moves] if sums[moves].imag.any() else sums[moves].real
        return Connections(diagonal, owners[moves], listed(flipped[moves]), found)

    def _check_hermitian(self) -> None:
        """On probes: each move's target must lead back, with the conjugate element."""
        bits = probes(self.n_sites, self.n_down)
        there = self._connections(bits)
        moves = np.random.default_rng(0).permutation(len(there.owners))[:N_REVERSED_MOVES]
        if not len(moves):
            return
        targets = there.targets(bits, moves)
        back = self._connections(targets)
        longest = min(there.flips.shape[1], back.flips.shape[1])
        wanted = there.flips[moves][back.owners]
        same = (back.flips[:, :longest] == wanted[:, :longest]).all(axis=1)
        same &= (back.flips >= 0).sum(axis=1) == (wanted >= 0).sum(axis=1)
        elements, reverse = there.elements[moves], back.by_row(back.elements * same)
        worst = np.abs(elements - reverse.conj()).argmax()
        if abs(elements[worst] - reverse[worst].conj()) > TOLERANCE * np.abs(elements).max():
            sites = [site for site in there.flips[moves[worst]].tolist() if site >= 0]
            raise ValueError(
                f"H is not Hermitian: a flip of the sites {sites} has the element "
                f"{elements[worst]:.6g}, and its reverse has {reverse[worst]:.6g}."
            )

    @cached_property
    def _terms(self) -> Terms:
        """A sketch, to suggest a graph and symmetries: the diagonal's fields and couplings around
        the aligned row, and each move as a string of Xs with its largest element. A
        constrained space lacks the aligned row, so its sketch has only the moves."""
        found, n_sites = self._connections(probes(self.n_sites, self.n_down)), self.n_sites
        moves, which = np.unique(found.flips, axis=0, return_inverse=True)
        sizes = np.zeros(len(moves))
        np.maximum.at(sizes, which.ravel(), np.abs(found.elements))
        if self.n_down is not None:
            return Terms.of(n_sites, (moves, X, sizes))
        aligned = self._diagonal(np.full((1, 1), -1))[0]
        single = self._diagonal(np.arange(n_sites)[:, None]) - aligned
        pairs = np.stack(np.triu_indices(n_sites * (n_sites <= MOST_PAIRED_SITES), 1), axis=1)
        J = (self._diagonal(pairs) - aligned - single[pairs].sum(axis=1)) / 4
        h = -single / 2 - np.bincount(pairs.ravel(), np.repeat(J, 2), n_sites)
        for values in (J, h):
            values[np.abs(values) < TOLERANCE * np.abs(found.diagonal).max()] = 0
        return Terms.of(n_sites, (moves, X, sizes), (pairs, Z, J), fields(h, Z))

    def _diagonal(self, down: Indices) -> Doubles:
        """Of the rows with just these spins down"""
        bits = np.zeros((len(down), self.n_sites + 1), np.uint8)
        np.put_along_axis(bits, down, 1, axis=1)
        return self._connections(bits[:, :-1]).diagonal if len(down) else np.zeros(0)

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        return {"n_sites": self.n_sites}
