"""Hamiltonians of 22 to 30 sites whose ground states are known without diagonalising them."""

from typing import Any, NamedTuple

import numpy as np
import physics_exact as exact
import physics_families as families
from numpy.random import Generator
from physics_families import strings

from nade.physics import Heisenberg, Ising, PauliSum, TransverseIsing


class Solved(NamedTuple):
    H: Any
    energy: float
    paulis: list[tuple[dict[int, str], float]]  # each with its mean


def free_fermions(xx: np.ndarray, yy: np.ndarray, z: np.ndarray, axes: str = "XYZ") -> Solved:
    """The open chain with these coefficients (Lieb, Schultz and Mattis, 1961). ``axes`` names the
    letters that stand for X, Y and Z."""
    (X, Y, Z), n = axes, len(z)
    terms = [(c, {i: Z}) for i, c in enumerate(z)]
    terms += [(c, {i: P, i + 1: P}) for P, own in ((X, xx), (Y, yy)) for i, c in enumerate(own)]
    left, levels, right = np.linalg.svd(np.diag(z) - np.diag(xx, -1) - np.diag(yy, 1))
    G, i, j = -left @ right, n // 4, 3 * n // 4
    paulis = [({k: Z}, G[k, k]) for k in (0, j)]
    paulis += [({i: X, k: X}, np.linalg.det(-G[i + 1 : k + 1, i:k])) for k in (i + 1, j)]
    paulis += [({i: Z, i + 3: Z}, np.linalg.det(G[np.ix_([i, i + 3], [i, i + 3])]))]
    return Solved(strings(n, [term for term in terms if term[0]]), -levels.sum(), paulis)


def random_ising_chain(rng: Generator) -> Solved:
    n = int(rng.integers(22, 31))
    fields = rng.uniform(0.6, 1.4) * rng.uniform(0.7, 1.3, n)
    return free_fermions(-rng.uniform(0.7, 1.3, n - 1), np.zeros(n - 1), -fields, "ZYX")


def hopping_chain(rng: Generator) -> Solved:
    """The filling must be found."""
    n = int(rng.integers(22, 27))
    hops = rng.uniform(0.8, 1.2, n - 1)
    return free_fermions(hops, hops, rng.uniform(0.3, 1.5) + 0.3 * rng.normal(size=n))


def pairing_chain(rng: Generator) -> Solved:
    """Kitaev's, on either side of its transition. The parity must be found."""
    n, pairing = int(rng.integers(22, 27)), rng.uniform(0.3, 0.8)
    bonds = np.full(n - 1, -0.5)
    field = np.full(n, rng.uniform(0.5, 1.5))
    return free_fermions((1 + pairing) * bonds, (1 - pairing) * bonds, field)


def pinned_ring(n: int, field: float, pin: float) -> Solved:
    """Far below the gap, the pin mixes only the lowest level of each parity."""
    even, m = exact.chain_energy(n, field), (1 - field**2) ** (1 / 8)
    odd = -np.abs(1 - field * np.exp(2j * np.pi * np.arange(n) / n)).sum()
    splitting = np.hypot((odd - even) / 2, pin * m)
    H = TransverseIsing(Ising.lattice(n, h=pin * (np.arange(n) == 0)), field)
    paulis = [({n // 2: "Z"}, pin * m**2 / splitting), ({3: "Z", n // 2 + 3: "Z"}, m**2)]
    return Solved(H, (even + odd) / 2 - splitting, paulis)


def long_pinned_magnet(rng: Generator) -> Solved:
    pin = rng.choice([-1, 1]) * 10 ** rng.uniform(-4, -3)
    return pinned_ring(int(rng.integers(22, 31)), rng.uniform(0.2, 0.8), pin)


def toric_code(rng: Generator) -> Solved:
    """On a torus of 3 x 4 cells, with random couplings"""
    across, down = np.arange(24).reshape(2, 3, 4)
    stars = np.stack([across, np.roll(across, 1, 1), down, np.roll(down, 1, 0)], axis=2)
    faces = np.stack([across, np.roll(across, -1, 0), down, np.roll(down, -1, 1)], axis=2)
    groups = zip("XZ", (stars.reshape(-1, 4).tolist(), faces.reshape(-1, 4).tolist()), strict=True)
    checks = [dict.fromkeys(sites, letter) for letter, own in groups for sites in own]
    J = rng.uniform(0.5, 1.5, len(checks))
    paulis = [(checks[5], 1.0), (checks[-1], 1.0), ({7: "Z"}, 0.0), ({7: "X"}, 0.0)]
    return Solved(strings(24, list(zip(-J, checks, strict=True))), -J.sum(), paulis)


def long_cluster_ring(rng: Generator) -> Solved:
    n = int(rng.integers(22, 31))
    paulis = [({2: "Z", 3: "X", 4: "Z"}, 1.0), ({0: "Z", 5: "Z"}, 0.0), ({1: "X"}, 0.0)]
    return Solved(families.cluster(n), -n, paulis)


def majumdar_ghosh(rng: Generator) -> Solved:
    """The open J1-J2 chain at J2 = 1/2 is a product of singlets."""
    n = int(rng.choice([22, 24]))
    J = np.eye(n, k=1) + np.eye(n, k=2) / 2
    paulis = [({i: P, i + 1: P}, i % 2 - 1.0) for i in (10, 11) for P in "XZ"]
    return Solved(Heisenberg(J + J.T), -1.5 * n, paulis)


def side_by_side(parts: list[Any]) -> Solved:
    """Small systems that do not interact. A degenerate one fixes no Pauli string."""
    n, first, energy, paulis = sum(part.n_sites for part in parts), 0, 0.0, []
    words: dict[str, float] = {}
    for part in parts:
        (levels, vectors), size = np.linalg.eigh(part.to_sparse().toarray()), part.n_sites
        for word, c in part._terms.words().items():
            padded = ("I" * first + word).ljust(n, "I")
            words[padded] = words.get(padded, 0.0) + c
        for letters in ({0: "Z"}, {1: "X", 2: "X"}) if levels[1] > levels[0] + 1e-6 else ():
            mean = families.mean_of(letters, vectors[:, 0])
            paulis.append(({first + site: letter for site, letter in letters.items()}, mean))
        first, energy = first + size, energy + levels[0]
    return Solved(PauliSum(words), energy, paulis)


def rydberg_chains(rng: Generator) -> Solved:
    draws = zip(rng.uniform(1.2, 2.4, 3) ** 6, rng.uniform(0.5, 2.5, 3), strict=True)
    return side_by_side([families.rydberg(8, *own) for own in draws])


def quantum_glasses(rng: Generator) -> Solved:
    return side_by_side([families.quantum_glass(rng) for _ in range(3)])


def hubbard_chains(rng: Generator) -> Solved:
    return side_by_side([families.hubbard(4, U) for U in 2 ** rng.uniform(1, 4, 3)])


FAMILIES = (
    random_ising_chain,
    hopping_chain,
    pairing_chain,
    long_pinned_magnet,
    toric_code,
    long_cluster_ring,
    majumdar_ghosh,
    rydberg_chains,
    quantum_glasses,
    hubbard_chains,
)
