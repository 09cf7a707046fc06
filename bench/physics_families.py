"""Families of quantum Hamiltonians. Each function draws its size and couplings."""

import itertools
from collections import Counter

import numpy as np
import physics_exact as exact
from numpy.random import Generator

from nade.physics import Heisenberg, Ising, PauliSum, TransverseIsing


def strings(n_sites: int, terms: list[tuple[float, dict[int, str]]]) -> PauliSum:
    """From coefficients and {site: letter}. Sites wrap around."""
    total: Counter = Counter()
    for coefficient, letters in terms:
        placed = {site % n_sites: letter for site, letter in letters.items()}
        total["".join(placed.get(site, "I") for site in range(n_sites))] += coefficient
    return PauliSum(total)


def mean_of(letters: dict[int, str], psi: np.ndarray) -> float:
    operator = strings(len(psi).bit_length() - 1, [(1.0, letters)]).to_sparse()
    return float(np.vdot(psi, operator @ psi).real)


def cluster(n_sites: int, field: float = 0.0) -> PauliSum:
    stabilisers = [(-1.0, {i - 1: "Z", i: "X", i + 1: "Z"}) for i in range(n_sites)]
    return strings(n_sites, stabilisers + [(-field, {i: "X"}) for i in range(n_sites)])


def rydberg(n_sites: int, blockade: float, detuning: float) -> TransverseIsing:
    """An open chain: sum X / 2 - detuning sum n_i + blockade sum n_i n_j / r^6 + a constant"""
    distances = np.abs(np.subtract.outer(*[np.arange(n_sites)] * 2))
    V = blockade * (distances > 0) / np.maximum(distances, 1.0) ** 6
    return TransverseIsing(Ising(-V / 4, V.sum(axis=1) / 4 - detuning / 2), -0.5)


def hubbard(length: int, U: float) -> PauliSum:
    """An open chain at the chemical potential of half filling, by Jordan and Wigner's mapping"""
    bonds = [i for i in range(2 * length - 1) if i != length - 1]
    hops = [(-0.5, {i: letter, i + 1: letter}) for i in bonds for letter in "XY"]
    return strings(2 * length, hops + [(U / 4, {i: "Z", i + length: "Z"}) for i in range(length)])


def j1_j2(n_sites: int, j2: float) -> Heisenberg:
    J = np.roll(np.eye(n_sites), 1, 1) + j2 * np.roll(np.eye(n_sites), 2, 1)
    return Heisenberg(J + J.T)


def ordered_ring(rng: Generator) -> TransverseIsing:
    ring = Ising.lattice(int(rng.integers(5, 9)), h=rng.choice([0, 0.05, 1]))
    return TransverseIsing(ring, rng.uniform(0.1, 0.6))


def quantum_glass(rng: Generator) -> TransverseIsing:
    J = exact.sherrington_kirkpatrick(8, rng.integers(2**32)).J
    return TransverseIsing(Ising(J, 0.1 * rng.normal(size=8)), rng.uniform(0.1, 0.6))


def xxz_chain(rng: Generator) -> Heisenberg:
    """From the ferromagnet, through the critical line, to the Neel phase"""
    n_sites, periodic = int(rng.integers(5, 9)), bool(rng.integers(2))
    return Heisenberg.lattice(n_sites, periodic, delta=rng.uniform(-2, 4))


def random_exchange(rng: Generator) -> Heisenberg:
    return Heisenberg(exact.sherrington_kirkpatrick(8, rng.integers(2**32)).J)


def cluster_ring(rng: Generator) -> PauliSum:
    return cluster(int(rng.integers(6, 11)), rng.choice([0, rng.uniform(0, 0.8)]))


def j1_j2_ring(rng: Generator) -> Heisenberg:
    return j1_j2(int(rng.choice([8, 10, 12])), rng.uniform(0.2, 0.9))


def rydberg_chain(rng: Generator) -> TransverseIsing:
    return rydberg(int(rng.integers(7, 11)), rng.uniform(1.2, 2.4) ** 6, rng.uniform(0.5, 2.5))


def hubbard_chain(rng: Generator) -> PauliSum:
    return hubbard(int(rng.integers(3, 6)), 2 ** rng.uniform(1, 5))


def random_strings(rng: Generator) -> PauliSum:
    n_sites = int(rng.integers(4, 8))
    words = ["".join(rng.choice(list("IXYZ"), n_sites)) for _ in range(3 * n_sites)]
    return PauliSum({word: rng.normal() for word in words})


def pinned_magnet(rng: Generator) -> TransverseIsing:
    """A very weak field on one site chooses between the two ordered states."""
    n_sites = int(rng.integers(7, 11))
    pin = 10 ** rng.uniform(-4, -2) * (np.arange(n_sites) == 0)
    return TransverseIsing(Ising.lattice(n_sites, h=pin), rng.uniform(0.2, 0.5))


def large_term(rng: Generator) -> PauliSum:
    """A spin in a large field along X or Z, coupled to an Ising ring or free"""
    ring = [(-1.0, {i: "Z", (i + 1) % 6: "Z"}) for i in range(6)]
    ring += [(-1.0, {i: "X"}) for i in range(6)]
    field = -(10 ** rng.uniform(1, 3)), {6: rng.choice(["X", "Z"])}
    return strings(7, [*ring, field, (rng.choice([0, 0.5]), {0: "Z", 6: "Z"})])


def molecule(rng: Generator) -> PauliSum:
    """Four orbitals with random integrals, of which one is a deep core. Its energies are those of
    a small molecule in hartrees, and a chemical potential fills two orbitals."""
    n, levels = 4, np.array([-rng.uniform(3, 20), -1.2, -0.5, -0.2])
    h, factors = 0.03 * rng.normal(size=(n, n)), 0.05 * rng.normal(size=(4, n, n))
    h, factors = h + h.T + np.diag(levels), factors + factors.transpose(0, 2, 1)
    factors[0] += 0.4 * np.eye(n)
    strings_of_z = [np.diag((-1.0) ** np.bitwise_count(np.arange(2**k))) for k in range(2 * n)]
    c = [np.kron(np.kron(z, [[0, 1], [0, 0]]), np.eye(4**n // 2 // len(z))) for z in strings_of_z]

    def one_body(matrix: np.ndarray) -> np.ndarray:
        places = itertools.product(range(n), range(n), (0, n))
        return sum(matrix[p, q] * c[p + s].T @ c[q + s] for p, q, s in places)

    return decomposed(
        one_body(h) + sum(np.linalg.matrix_power(one_body(f), 2) for f in factors) / 2
    )


def decomposed(matrix: np.ndarray) -> PauliSum:
    """A Hermitian matrix as Pauli strings, by a Walsh-Hadamard transform of each diagonal"""
    n, index, terms = len(matrix).bit_length() - 1, np.arange(len(matrix)), {}
    walsh = (-1.0) ** np.bitwise_count(index[:, None] & index)
    for x in index.tolist():
        c = walsh @ matrix[index ^ x, index] / len(matrix)
        for z in np.flatnonzero(np.abs(c) > 1e-12).tolist():
            word = "".join("IZXY"[2 * (x >> k & 1) + (z >> k & 1)] for k in range(n)[::-1])
            terms[word] = (c[z] / 1j ** word.count("Y")).real
    return PauliSum(terms)


FAMILIES = (
    ordered_ring,
    quantum_glass,
    xxz_chain,
    random_exchange,
    cluster_ring,
    j1_j2_ring,
    rydberg_chain,
    hubbard_chain,
    random_strings,
    pinned_magnet,
    large_term,
    molecule,
)
