"""What every Hamiltonian that is a sum of Pauli strings can do."""

from typing import Self

from scipy import sparse

from nade._io.file import Saveable
from nade.physics._models.terms import Terms


class Hamiltonian(Saveable):
    n_sites: int
    shape: tuple[int, ...] | None = None

    def to_sparse(self) -> sparse.csr_array:
        """The whole matrix, for at most 24 sites.

        Returns
        -------
        scipy.sparse.csr_array of shape (2 ** n_sites, 2 ** n_sites)
            In the order of a state's ``amplitudes``: site 0 is the most significant bit of the
            index, and bit 0 is spin +1. It is complex only if some element is.
        """
        return self._terms.to_sparse()

    def __radd__(self, other: object) -> Self:
        """The built-in ``sum`` starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    @property
    def _terms(self) -> Terms:
        raise NotImplementedError

    def _shape_of_sum(self, other: "Hamiltonian") -> tuple[int, ...] | None:
        """The lattice that either term names, unless they name different ones"""
        if other.n_sites != self.n_sites:
            raise ValueError(
                f"Cannot add Hamiltonians of {self.n_sites} and {other.n_sites} sites."
            )
        shapes = {self.shape, other.shape} - {None}
        return shapes.pop() if len(shapes) == 1 else None
