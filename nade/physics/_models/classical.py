"""Classical energies: the Ising model, and any function of the spins."""

from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from nade._core import sweeps
from nade._utils.arrays import Array, Doubles
from nade._utils.options import check_count, draw_seed
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade.physics._models.hamiltonian import Hamiltonian
from nade.physics._models.lattices import couplings, hypercubic
from nade.physics._models.spins import (
    Bits,
    SpinFunction,
    evaluate,
    per_site,
    spin_bits,
)
from nade.physics._models.terms import Terms, Z, bonds, fields

# Couplings visited in one task of sweeps: worth a thread, and brief enough for Ctrl-C.
SWEEP_TASK_COST = 2**22


@stored("physics.Ising")
class Ising(Hamiltonian):
    """The energy E(s) = -sum_{i<j} J_ij s_i s_j - sum_i h_i s_i of spins s_i = -1 or +1.

    Parameters
    ----------
    J : array or sparse matrix of shape (n_sites, n_sites), or networkx graph
        Symmetric couplings. The diagonal does not enter the energy. A graph's couplings are its
        edges' ``weight``, or 1. Nodes that are the numbers 0 to n_sites - 1 are those sites; any
        others are numbered in the graph's order.
    h : float or array of shape (n_sites,), optional
        Longitudinal fields.

    Attributes
    ----------
    J : scipy.sparse.csr_array
    h : array of shape (n_sites,)
    n_sites : int
    shape : tuple of int or None
        Of the lattice, if ``lattice`` built it.

    See Also
    --------
    thermal_state : Its distribution at a temperature.
    TransverseIsing : The same spins in a quantum field.

    References
    ----------
    Wu, Wang and Zhang, "Solving statistical mechanics using variational autoregressive networks",
    Physical Review Letters 122, 2019.

    Examples
    --------
    >>> from nade import physics
    >>> H = physics.Ising.lattice(4, periodic=True)
    >>> H.energy([[1, 1, 1, 1], [1, -1, 1, -1]]).tolist()
    [-4.0, 4.0]
    """

    def __init__(self, J: Any, h: Any = None) -> None:
        self.J = couplings(J)
        self.n_sites = int(self.J.shape[0])
        self.h = per_site("h", 0.0 if h is None else h, self.n_sites)

    @classmethod
    def lattice(cls, shape: Any, periodic: Any = True, *, J: float = 1.0, h: Any = None) -> Self:
        """Nearest neighbours on a hypercubic lattice, with sites numbered in row-major order.

        Parameters
        ----------
        shape : int or tuple of int
            The length along each of any number of axes.
        periodic : bool or tuple of bool, default=True
            Whether each axis closes into a ring. A ring of two sites has two bonds.
        J : float, default=1.0
            The coupling of each bond. Positive is ferromagnetic.
        h : float or array of shape (n_sites,), optional
            The field on each site.

        Returns
        -------
        Ising
        """
        matrix, lengths = hypercubic(shape, periodic, J)
        model = cls(matrix, h)
        model.shape = lengths
        return model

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

    def __add__(self, other: "Ising") -> "Ising":
        """A sum with a quantum Hamiltonian is that class's to make."""
        if not isinstance(other, Ising):
            return NotImplemented
        shape = self._shape_of_sum(other)
        total = Ising(self.J + other.J, self.h + other.h)
        total.shape = shape
        return total

    def __repr__(self) -> str:
        return f"<Ising: {self.n_sites} sites, {self.J.nnz // 2} bonds>"

    def _energies(self, bits: Bits) -> Doubles:
        spins = 1 - 2.0 * np.ascontiguousarray(bits.T)
        pairs: Doubles = np.einsum("in,in->n", self.J @ spins, spins)
        fields: Doubles = np.einsum("i,in->n", self.h, spins)
        return -pairs / 2 - fields

    @property
    def _terms(self) -> Terms:
        return Terms.of(self.n_sites, bonds(self.J, Z, -1), fields(-self.h, Z))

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
            chunk_slices(len(bits), max(1, SWEEP_TASK_COST // cost)),
        )

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        entries = self.J.tocoo()
        matrix = {"couplings": entries.data, "first": entries.row, "second": entries.col}
        return {**matrix, "h": self.h, "shape": self.shape}

    @classmethod
    def _from_stored(
        cls, couplings: Array, first: Array, second: Array, h: Array, shape: Any = None
    ) -> Self:
        model = cls(sparse.coo_array((couplings, (first, second)), (len(h), len(h))), h)
        model.shape = shape
        return model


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
        return evaluate(self.function, bits)

    def _sweep(
        self, bits: Bits, beta: float, n_sweeps: int, rng: np.random.Generator, workers: Workers
    ) -> None:
        """By the rule of src/physics/sweeps.pyx, with one call of the function for each site"""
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
