"""The models to solve: classical energies, and the transverse-field Ising Hamiltonian."""

import math
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from nade._core import sweeps
from nade._utils.arrays import Array, Doubles
from nade._utils.options import check_choice, check_count, check_number, draw_seed, finite_reals
from nade._utils.storage import stored
from nade._utils.threads import Workers, spans
from nade.physics._spins import (
    ONE,
    Bits,
    SpinFunction,
    evaluate,
    per_site,
    spin_bits,
    to_spins,
)

# J may differ from its transpose by rounding: this share of its largest entry.
SYMMETRY_TOLERANCE = 1e-10
# Couplings visited in one task of sweeps: worth a thread, and brief enough for Ctrl-C.
SWEEP_TASK_COST = 2**22
N_SYMMETRY_PROBES = 256


@stored("physics.Ising")
class Ising:
    """The energy E(s) = -sum_{i<j} J_ij s_i s_j - sum_i h_i s_i of spins s_i = -1 or +1.

    Parameters
    ----------
    J : array or sparse matrix of shape (n_sites, n_sites)
        Symmetric couplings. The diagonal does not enter the energy.
    h : float or array of shape (n_sites,), optional
        Longitudinal fields.

    Attributes
    ----------
    J : scipy.sparse.csr_array
    h : array of shape (n_sites,)
    n_sites : int
    """

    def __init__(self, J: Any, h: Any = None) -> None:
        self.J = _couplings(J)
        self.n_sites = int(self.J.shape[0])
        self.h = per_site("h", 0.0 if h is None else h, self.n_sites)

    @classmethod
    def lattice(cls, shape: Any, periodic: bool = True, *, J: float = 1.0, h: Any = None) -> Self:
        """Nearest neighbours on a hypercubic lattice, with sites numbered in row-major order.

        Parameters
        ----------
        shape : int or tuple of int
            The length along each of any number of axes.
        periodic : bool, default=True
            Whether each axis closes into a ring. A ring of two sites has two bonds.
        J : float, default=1.0
            The coupling of each bond. Positive is ferromagnetic.
        h : float or array of shape (n_sites,), optional
            The field on each site.

        Returns
        -------
        Ising
        """
        lengths = tuple(shape) if np.iterable(shape) else (shape,)
        for length in lengths or (None,):
            check_count("Each length in shape", length)
        check_choice("periodic", periodic, (True, False))
        check_number("J", J)
        sites = np.arange(math.prod(lengths)).reshape(lengths)
        pairs = np.stack([[sites, np.roll(sites, -1, axis)] for axis in range(sites.ndim)], axis=1)
        first, second = pairs.reshape(2, -1)
        kept = (second > first) | periodic
        bonds = sparse.coo_array(
            (np.full(kept.sum(), float(J)), (first[kept], second[kept])), (sites.size, sites.size)
        )
        return cls(bonds + bonds.T, h)

    def energy(self, spins: Any) -> Doubles:
        """The energy of each row.

        Parameters
        ----------
        spins : array of -1 and +1, of shape (n_rows, n_sites)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        return self._energies(spin_bits(spins, self.n_sites))

    def __repr__(self) -> str:
        return f"<Ising: {self.n_sites} sites, {self.J.nnz // 2} bonds>"

    def _energies(self, bits: Bits) -> Doubles:
        spins = 1 - 2.0 * np.ascontiguousarray(bits.T)
        pairs: Doubles = np.einsum("in,in->n", self.J @ spins, spins)
        fields: Doubles = np.einsum("i,in->n", self.h, spins)
        return -pairs / 2 - fields

    def _flip_costs(self, bits: Bits) -> Doubles:
        """(rows, sites): the change of energy when that one spin flips"""
        spins = to_spins(bits)
        costs: Doubles = 2 * spins * (spins @ self.J + self.h)
        return costs

    def _is_symmetric(self) -> bool:
        return not self.h.any()

    def _sweep(
        self, bits: Bits, beta: float, n_sweeps: int, rng: np.random.Generator, workers: Workers
    ) -> None:
        """Single-spin Metropolis sweeps of each row, in place"""
        J, seed = self.J, draw_seed(rng)
        starts, neighbours = J.indptr.astype(np.intp), J.indices.astype(np.intp)
        cost = (n_sweeps + 1) * (J.nnz + self.n_sites)
        workers.run(
            lambda chunk: sweeps.sweep(
                starts, neighbours, J.data, self.h, bits[chunk], beta, n_sweeps, seed, chunk.start
            ),
            spans(len(bits), max(1, SWEEP_TASK_COST // cost)),
        )

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        bonds = self.J.tocoo()
        return {"couplings": bonds.data, "first": bonds.row, "second": bonds.col, "h": self.h}

    @classmethod
    def _from_stored(cls, couplings: Array, first: Array, second: Array, h: Array) -> Self:
        return cls(sparse.coo_array((couplings, (first, second)), (len(h), len(h))), h)


@stored("physics.EnergyFunction")
class EnergyFunction:
    """A user's function, with the private methods of Ising. A file cannot hold the function."""

    def __init__(self, n_sites: int, function: SpinFunction | None = None) -> None:
        self.n_sites, self.function = n_sites, function

    def _energies(self, bits: Bits) -> Doubles:
        if self.function is None:
            raise ValueError(
                "This state was saved without its energy function, since a file holds no code. "
                "Give it back with thermal_state(function, state.beta, init=state, n_steps=0)."
            )
        return evaluate(self.function, bits, "the energy function")

    def _is_symmetric(self) -> bool:
        """Judged on the aligned rows and on random ones, the same each time"""
        bits = np.random.default_rng(0).integers(
            2, size=(N_SYMMETRY_PROBES, self.n_sites), dtype=np.uint8
        )
        bits[0] = 0
        energies, mirrored = self._energies(bits), self._energies(bits ^ ONE)
        return bool(np.abs(energies - mirrored).max() <= SYMMETRY_TOLERANCE * np.ptp(energies))

    def _sweep(
        self, bits: Bits, beta: float, n_sweeps: int, rng: np.random.Generator, workers: Workers
    ) -> None:
        """By the rule of src/sweeps.pyx, with one call of the function for each site"""
        energies = self._energies(bits)
        for attempt in range(n_sweeps * self.n_sites):
            column = bits[:, attempt % self.n_sites]
            column ^= 1
            trial = self._energies(bits)
            cost = beta * (trial - energies)
            chance = np.where(np.abs(cost) < 1e-9, 0.5, np.exp(-np.maximum(cost, 0)))
            accepted = rng.random(len(bits)) < chance
            column ^= ~accepted
            energies[accepted] = trial[accepted]

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        return {"n_sites": self.n_sites}


Energy: TypeAlias = Ising | EnergyFunction


@stored("physics.TransverseIsing")
class TransverseIsing:
    """The quantum Hamiltonian H(sigma^z) - sum_i field_i sigma^x_i, in Pauli matrices.

    Parameters
    ----------
    H : Ising
    field : float or array of shape (n_sites,)
        The transverse field, of either sign.

    Attributes
    ----------
    H : Ising
    field : array of shape (n_sites,)
    n_sites : int
    """

    def __init__(self, H: Ising, field: Any) -> None:
        if not isinstance(H, Ising):
            raise TypeError(f"H must be an Ising model; got {type(H).__name__}.")
        self.H, self.n_sites = H, H.n_sites
        self.field = per_site("field", field, H.n_sites)

    def __repr__(self) -> str:
        return f"<TransverseIsing: {self.n_sites} sites, {self.H.J.nnz // 2} bonds>"

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        return {"H": self.H, "field": self.field}


def as_energy(H: Any, n_sites: int | None) -> Energy:
    if n_sites is not None:
        check_count("n_sites", n_sites)
    if isinstance(H, Ising):
        if n_sites not in (None, H.n_sites):
            raise ValueError(f"H has {H.n_sites} sites, not {n_sites}.")
        return H
    if not callable(H):
        raise TypeError(f"H must be an Ising model or a function of spins; got {type(H).__name__}.")
    if n_sites is None:
        raise ValueError("H is a function, so n_sites must be given.")
    return EnergyFunction(int(n_sites), H)


def _couplings(J: Any) -> Any:
    """An exactly symmetric CSR copy, without the diagonal"""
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
    couplings = sparse.csr_array(upper + upper.T)
    couplings.eliminate_zeros()
    return couplings
