"""Exact answers for the physics benchmarks, and the random instances that they run on."""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from scipy.special import logsumexp

from nade.physics import Heisenberg, Ising, TransverseIsing

CRITICAL_BETA = np.log(1 + np.sqrt(2)) / 2


def sherrington_kirkpatrick(n_sites: int, seed: int) -> Ising:
    upper = np.triu(np.random.default_rng(seed).normal(size=(n_sites, n_sites)), 1)
    return Ising((upper + upper.T) / np.sqrt(n_sites))


def edwards_anderson(side: int, seed: int, periodic: bool = True) -> Ising:
    """A square lattice with standard normal bonds"""
    upper = sparse.triu(Ising.lattice((side, side), periodic).J)
    upper.data = np.random.default_rng(seed).normal(size=upper.nnz)
    return Ising(upper + upper.T)


def square_couplings(side: int, bonds: dict[tuple[int, int], float]) -> np.ndarray:
    """Of a periodic square lattice, by displacement"""
    sites, J = np.arange(side**2).reshape(side, side), np.zeros((side**2, side**2))
    for step, coupling in bonds.items():
        J[sites, np.roll(sites, step, (0, 1))] += coupling
    return J + J.T


def matrix(H: Heisenberg | TransverseIsing) -> sparse.csr_array:
    """In the order of a state's amplitudes"""
    spins, rows = all_spins(H.n_sites), np.arange(2**H.n_sites)
    masks = 1 << np.arange(H.n_sites)[::-1]

    def flipping(mask: int, elements: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((elements, (rows, rows ^ mask)), (len(rows), len(rows)))

    if isinstance(H, TransverseIsing):
        flips = (flipping(m, np.full(len(rows), -f)) for m, f in zip(masks, H.field, strict=True))
        return sum(flips, flipping(0, H.H.energy(spins)))
    bonds, total = sparse.triu(H.J).tocoo(), flipping(0, -H.delta * Ising(H.J).energy(spins))
    for i, j, coupling in zip(bonds.row, bonds.col, bonds.data, strict=True):
        total += flipping(masks[i] | masks[j], 2 * coupling * (spins[:, i] != spins[:, j]))
    return total


def diagonalised_errors(H: Heisenberg | TransverseIsing, psi: np.ndarray) -> tuple[float, float]:
    """The relative error of the energy, and the fidelity with one ground state"""
    whole = matrix(H)
    (least,), vector = eigsh(whole, 1, which="SA", v0=np.random.default_rng(0).random(len(psi)))
    return 1 - np.vdot(psi, whole @ psi).real / least, abs(np.vdot(vector, psi)) ** 2


def nearest_ground_state(whole: sparse.csr_array, psi: np.ndarray) -> tuple[float, np.ndarray]:
    """The lowest level, and its state that is closest to psi. Past 1,024 rows it must be single."""
    if len(psi) > 1024:
        levels, vectors = eigsh(whole, 1, which="SA", v0=np.random.default_rng(0).random(len(psi)))
    else:
        levels, vectors = eigh(whole.toarray(), subset_by_index=(0, min(len(psi), 16) - 1))
    ground = vectors[:, levels < levels[0] + 1e-9]
    nearest = ground @ (ground.conj().T @ psi + 1e-12)
    return levels[0], nearest / np.linalg.norm(nearest)


def all_spins(n_sites: int) -> np.ndarray:
    """In the order of a state's amplitudes"""
    return 1 - 2 * (np.arange(2**n_sites)[:, None] >> np.arange(n_sites)[::-1] & 1).astype(np.int8)


def enumerated_log_z(H: Ising, beta: float) -> float:
    blocks = np.array_split(all_spins(H.n_sites), max(1, 2**H.n_sites // 2**14))
    return float(logsumexp([logsumexp(-beta * H.energy(block)) for block in blocks]))


def kaufman_log_z(side: int, beta: float) -> float:
    """The periodic square ferromagnet (Kaufman, Physical Review 76, 1949)"""
    angles = np.pi * np.arange(2 * side) / side
    gamma = np.arccosh(np.maximum(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(angles), 1))
    gamma[0] = 2 * beta + np.log(np.tanh(beta))
    halves = side * gamma / 2
    logs, signs = [], []
    for half in (halves[0::2], halves[1::2]):
        cosh = np.logaddexp(half, -half).sum()
        logs += [cosh, cosh]
        signs += [1, np.tanh(half).prod()]
    return float(side**2 / 2 * np.log(2 * np.sinh(2 * beta)) - np.log(2) + logsumexp(logs, b=signs))


def transfer_log_z(H: Ising, side: int, beta: float) -> float:
    """The trace of the row-to-row transfer matrices of a square lattice without fields"""
    J, spins = H.J.toarray(), all_spins(side).astype(float)
    product, log_scale = np.eye(2**side), 0.0
    for row in range(side):
        here, below = (slice(r * side, (r + 1) * side) for r in (row, (row + 1) % side))
        within = np.einsum("ni,ij,nj->n", spins, J[here, here], spins) / 2
        product = product @ np.exp(beta * (within[:, None] + spins @ J[here, below] @ spins.T))
        log_scale += np.log(product.max())
        product /= product.max()
    return float(log_scale + np.log(np.trace(product)))


def chain_energy(n_sites: int, field: float) -> float:
    """The ground-state energy of the periodic transverse-field chain, by free fermions"""
    momenta = np.pi * (2 * np.arange(n_sites) + 1) / n_sites
    return float(-np.sqrt(1 + field**2 - 2 * field * np.cos(momenta)).sum())
