"""A small state as a whole: its density matrix, purity and fidelity."""

from typing import Any, NamedTuple

import numpy as np

from nade._utils.arrays import Array

MOST_MATRIX_SITES = 12
# What a given density matrix may lack of being Hermitian and positive, as a share of its trace
TOLERANCE = 1e-6


class Factored(NamedTuple):
    """rho = factor factor^H + noise I / 2^n"""

    factor: Array  # (2^n, rank)
    noise: float = 0.0

    def matrix(self) -> Array:
        matrix: Array = self.factor @ self.factor.conj().T
        matrix[np.diag_indices(len(matrix))] += self.noise / len(matrix)
        return matrix

    def purity(self) -> float:
        squares = np.sum(np.abs(self.factor.conj().T @ self.factor) ** 2)
        return float(squares + self.noise * (2 - self.noise) / len(self.factor))

    def principal(self) -> tuple[float, Array]:
        """The largest eigenvalue, and its unit eigenvector"""
        weights, vectors = np.linalg.eigh(self.factor.conj().T @ self.factor)
        vector = self.factor @ vectors[:, -1] / np.sqrt(weights[-1])
        return float(weights[-1] + self.noise / len(vector)), vector

    def fidelity(self, other: Array) -> float:
        """Uhlmann's (Tr sqrt(B^H rho B))^2, to the state B B^H"""
        overlaps = self.factor.conj().T @ other
        inner = overlaps.conj().T @ overlaps + self.noise / len(other) * (other.conj().T @ other)
        return float(np.sum(np.sqrt(np.maximum(np.linalg.eigvalsh(inner), 0))) ** 2)


def factor_of(psi: Any, size: int) -> Array:
    """B with a unit trace of B B^H, from a user's wavefunction or density matrix"""
    psi = np.asarray(psi)
    if psi.shape not in ((size,), (size, size)):
        raise ValueError(f"psi must have shape {(size,)} or {(size, size)}; got {psi.shape}.")
    if psi.dtype.kind not in "biufc" or not np.isfinite(psi).all() or not psi.any():
        raise ValueError("psi must be finite numbers that are not all zero.")
    psi = psi.astype(np.complex128) / np.abs(psi).max()
    if psi.ndim == 2:
        weights, vectors = np.linalg.eigh(psi)
        if max(-weights[0], np.abs(psi - psi.conj().T).max()) > TOLERANCE * weights.sum():
            raise ValueError("A density matrix must be Hermitian, with no negative eigenvalue.")
        kept = weights > np.finfo(float).eps * size * weights[-1]
        psi = vectors[:, kept] * np.sqrt(weights[kept])
    factor: Array = psi.reshape(size, -1) / np.sqrt(np.sum(np.abs(psi) ** 2))
    return factor
