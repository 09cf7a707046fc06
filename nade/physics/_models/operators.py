"""Quantum Hamiltonians. Each gives the rows that it connects a row to, and its Pauli strings."""

from collections import Counter
from collections.abc import Mapping
from numbers import Number
from types import MappingProxyType
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from nade._utils.arrays import Array
from nade._utils.cached import cached_property
from nade._utils.options import check_number, finite_reals
from nade._utils.registry import stored
from nade.physics._models.classical import Ising
from nade.physics._models.foreign import ForeignOperator
from nade.physics._models.hamiltonian import Hamiltonian
from nade.physics._models.lattices import couplings, hypercubic
from nade.physics._models.spins import Bits, per_site
from nade.physics._models.terms import Connections, Terms, X, Y, Z, bonds, fields, listed

# A coefficient's imaginary part may be rounding: this share of the largest coefficient.
HERMITIAN_TOLERANCE = 1e-10


class PauliOperator(Hamiltonian):
    def __add__(self, other: Hamiltonian) -> "PauliOperator":
        """Of the same class, where that can hold the sum, and otherwise a PauliSum"""
        if not isinstance(other, Hamiltonian):
            return NotImplemented
        shape, total = self._shape_of_sum(other), self._plus(other)
        total.shape = shape
        return total

    def __radd__(self, other: Any) -> Any:
        return self + other if isinstance(other, Hamiltonian) else super().__radd__(other)

    def _plus(self, other: Hamiltonian) -> "PauliOperator":
        total = Counter(self._terms.words())
        total.update(other._terms.words())
        return PauliSum(total or {"I" * self.n_sites: 0.0})

    def _connections(self, bits: Bits) -> Connections:
        return self._terms.connections(bits)


@stored("physics.TransverseIsing")
class TransverseIsing(PauliOperator):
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
    shape : tuple of int or None
        That of H.

    See Also
    --------
    ground_state : Its state of least energy.
    Ising : Its classical part.

    References
    ----------
    Wu et al., Science, 2024, whose VarBench has ground-state energies in the same units.

    Examples
    --------
    >>> import numpy as np
    >>> from nade import physics
    >>> H = physics.TransverseIsing(physics.Ising([[0, 3], [3, 0]]), field=2)
    >>> print(np.linalg.eigvalsh(H.to_sparse().toarray()).round(6))
    [-5. -3.  3.  5.]
    """

    def __init__(self, H: Ising, field: Any) -> None:
        if not isinstance(H, Ising):
            raise TypeError(f"H must be an Ising model; got {type(H).__name__}.")
        self.H, self.n_sites, self.shape = H, H.n_sites, H.shape
        self.field = per_site("field", field, H.n_sites)

    def __repr__(self) -> str:
        return f"<TransverseIsing: {self.n_sites} sites, {self.H.J.nnz // 2} bonds>"

    def _plus(self, other: Hamiltonian) -> PauliOperator:
        if isinstance(other, Ising):
            return TransverseIsing(self.H + other, self.field)
        if isinstance(other, TransverseIsing):
            return TransverseIsing(self.H + other.H, self.field + other.field)
        return super()._plus(other)

    @cached_property
    def _terms(self) -> Terms:
        J, h = self.H.J, self.H.h
        return Terms.of(self.n_sites, bonds(J, Z, -1), fields(-h, Z), fields(-self.field, X))

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        return {"H": self.H, "field": self.field}


@stored("physics.Heisenberg")
class Heisenberg(PauliOperator):
    """The XXZ Hamiltonian sum_{i<j} J_ij (X_i X_j + Y_i Y_j + delta Z_i Z_j), in Pauli matrices.

    Positive couplings are antiferromagnetic, unlike those of ``Ising``. Energies are four times
    those in spin operators.

    Parameters
    ----------
    J : array or sparse matrix of shape (n_sites, n_sites), or networkx graph
        As for ``Ising``.
    delta : float, default=1.0
        The anisotropy.

    Attributes
    ----------
    J : scipy.sparse.csr_array
    delta : float
    n_sites : int
    shape : tuple of int or None
        Of the lattice, if ``lattice`` built it.

    See Also
    --------
    ground_state : Its state of least energy.
    PauliSum : Any other Hamiltonian of spins.

    References
    ----------
    Wu et al., Science, 2024, whose VarBench has ground-state energies in the same units.

    Examples
    --------
    >>> import numpy as np
    >>> from nade import physics
    >>> H = physics.Heisenberg([[0, 1], [1, 0]])
    >>> print(np.linalg.eigvalsh(H.to_sparse().toarray()).round(6))  # a singlet and a triplet
    [-3.  1.  1.  1.]
    """

    def __init__(self, J: Any, *, delta: float = 1.0) -> None:
        check_number("delta", delta)
        self.J, self.delta = couplings(J), float(delta)
        self.n_sites = int(self.J.shape[0])

    @classmethod
    def lattice(
        cls, shape: Any, periodic: Any = True, *, J: float = 1.0, delta: float = 1.0
    ) -> Self:
        """Nearest neighbours on a hypercubic lattice, with sites numbered in row-major order.

        Parameters
        ----------
        shape, periodic
            As for ``Ising.lattice``.
        J : float, default=1.0
            The coupling of each bond. Positive is antiferromagnetic.
        delta : float, default=1.0

        Returns
        -------
        Heisenberg
        """
        matrix, lengths = hypercubic(shape, periodic, J)
        model = cls(matrix, delta=delta)
        model.shape = lengths
        return model

    def __repr__(self) -> str:
        return f"<Heisenberg: {self.n_sites} sites, {self.J.nnz // 2} bonds, delta {self.delta:g}>"

    def _plus(self, other: Hamiltonian) -> PauliOperator:
        if isinstance(other, Heisenberg) and other.delta == self.delta:
            return Heisenberg(self.J + other.J, delta=self.delta)
        return super()._plus(other)

    @cached_property
    def _terms(self) -> Terms:
        axes = (X, 1.0), (Y, 1.0), (Z, self.delta)
        return Terms.of(self.n_sites, *(bonds(self.J, *axis) for axis in axes))

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        entries = self.J.tocoo()
        matrix = entries.data, entries.row, entries.col
        return {"J": matrix, "n_sites": self.n_sites, "delta": self.delta, "shape": self.shape}

    @classmethod
    def _from_stored(
        cls, J: tuple[Array, Array, Array], n_sites: int, delta: float, shape: Any
    ) -> Self:
        model = cls(sparse.coo_array((J[0], J[1:]), (n_sites, n_sites)), delta=delta)
        model.shape = shape
        return model


@stored("physics.PauliSum")
class PauliSum(PauliOperator):
    """A Hamiltonian as a sum of products of Pauli matrices.

    Parameters
    ----------
    terms : dict
        From strings such as ``"XXI"`` to their real coefficients. Letter k acts on site k, which
        is the reverse of Qiskit's order.

    Attributes
    ----------
    terms : read-only dict
    n_sites : int
    shape : tuple of int or None
        Of the lattice, if this is a sum with a model that ``lattice`` built.

    See Also
    --------
    ground_state : Its state of least energy.
    Heisenberg : The commonest such sum, from its couplings.

    References
    ----------
    Wu et al., Science, 2024, whose VarBench has ground-state energies in the same units.

    Examples
    --------
    >>> import numpy as np
    >>> from nade import physics
    >>> H = physics.PauliSum({"ZZ": -3.0, "XI": -2.0, "IX": -2.0})
    >>> print(np.linalg.eigvalsh(H.to_sparse().toarray()).round(6))
    [-5. -3.  3.  5.]
    """

    def __init__(self, terms: Mapping[str, float]) -> None:
        if not isinstance(terms, Mapping) or not all(isinstance(word, str) for word in terms):
            raise TypeError("terms must be a dict from strings such as 'XXI' to coefficients.")
        lengths = sorted({len(word) for word in terms})
        if len(lengths) != 1 or lengths == [0]:
            raise ValueError(
                f"terms must be strings with one letter for each site; got lengths {lengths}."
            )
        for word, value in terms.items():
            if unknown := word.strip("IXYZ"):
                raise ValueError(
                    f"Unknown Pauli letter {unknown[0]!r} in {word!r}: expected I, X, Y or Z."
                )
            if not isinstance(value, Number):
                raise ValueError(f"The coefficient of {word!r} must be a number; got {value!r}.")
        values = np.array(list(terms.values()), np.complex128)
        real, imaginary = finite_reals("The coefficients", [values.real, values.imag])
        if np.abs(imaginary).max() > HERMITIAN_TOLERANCE * np.abs(values).max():
            word = list(terms)[np.abs(imaginary).argmax()]
            raise ValueError(
                f"H is not Hermitian: the coefficient of {word!r} is {terms[word]}, not real."
            )
        self._coefficients = dict(zip(map(str, terms), real.tolist(), strict=True))
        self.n_sites = lengths[0]

    @property
    def terms(self) -> Mapping[str, float]:
        """The coefficient of each string."""
        return MappingProxyType(self._coefficients)

    def __repr__(self) -> str:
        return f"<PauliSum: {self.n_sites} sites, {len(self.terms)} terms>"

    @cached_property
    def _terms(self) -> Terms:
        codes = np.frombuffer("".join(self.terms).encode(), np.uint8).reshape(-1, self.n_sites)
        sites = listed(codes != ord("I"))
        letters = np.take_along_axis(codes, sites, 1).astype(np.intp) - ord("X") + X
        return Terms.of(self.n_sites, (sites, letters, np.array(list(self.terms.values()))))

    def _stored_fields(self, cls: type) -> dict[str, Any]:
        return {"terms": self._coefficients, "shape": self.shape}

    @classmethod
    def _from_stored(cls, terms: dict[str, float], shape: Any = None) -> Self:
        model = cls(terms)
        model.shape = shape
        return model


Operator: TypeAlias = PauliOperator | ForeignOperator


def as_operator(H: Any) -> Operator:
    if isinstance(H, PauliOperator | ForeignOperator):
        return H
    if callable(getattr(H, "get_conn_padded", None)):
        return ForeignOperator.of(H)
    raise TypeError(
        "H must be a TransverseIsing, Heisenberg or PauliSum, or an operator with NetKet's "
        f"get_conn_padded; got {type(H).__name__}."
    )
