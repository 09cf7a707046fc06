"""Reconstructions of pure, mixed and partly measured states, over many seeds.

    python bench/robustness_tomography.py [--seeds 10] [--problems NAME ...]

Each seed draws the state and its shots. A run asks for the true state's four largest Pauli strings,
its largest on all sites, and three at random. It is wrong if one is off by five of its errors, or
if the bases determine the state and the infidelity is over 0.01 plus twice that of a dense
maximum-likelihood fit to the same shots.
"""

import itertools
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from physics_sweep import N_SAMPLES, Result, named, sweep

from nade import physics

SLACK, DENSE_ROUNDS = 0.01, 1000
PAULI = {"I": np.eye(2), "X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": np.diag([1, -1])}
BRAS = {"X": np.array([[1, 1], [1, -1]]), "Y": np.array([[1, -1j], [1, 1j]]), "Z": np.eye(2)}


class Problem(NamedTuple):
    rho: np.ndarray
    bases: list[str]
    each: int  # shots in a basis
    determined: bool = True


def operator(word: str) -> np.ndarray:
    return reduce(np.kron, [PAULI[letter] for letter in word])


def words(letters: str, n_sites: int) -> list[str]:
    return ["".join(word) for word in itertools.product(letters, repeat=n_sites)]


def pair_bases(n_sites: int) -> list[str]:
    pairs = [
        "Z" * i + pair + "Z" * (n_sites - i - 2)
        for i in range(n_sites - 1)
        for pair in ("XX", "XY")
    ]
    return ["Z" * n_sites, *pairs]


def gram(factor: np.ndarray) -> np.ndarray:
    factor = factor.reshape(len(factor), -1)
    return factor @ factor.conj().T / np.sum(np.abs(factor) ** 2)


def random_state(n_sites: int, rank: int, rng: Generator) -> np.ndarray:
    return gram(rng.normal(size=(2**n_sites, rank, 2)) @ [1, 1j])


def ghz(n_sites: int, coherence: complex) -> np.ndarray:
    rho = np.zeros((2**n_sites, 2**n_sites), complex)
    rho[[0, -1, -1, 0], [0, -1, 0, -1]] = np.array([1, 1, coherence, np.conj(coherence)]) / 2
    return rho


def w_state(n_sites: int, rng: Generator) -> np.ndarray:
    psi = np.zeros(2**n_sites, complex)
    psi[2 ** np.arange(n_sites)] = np.exp(2j * np.pi * rng.random(n_sites))
    return gram(psi)


def pure_state(rng: Generator) -> Problem:
    return Problem(random_state(4, 1, rng), words("XYZ", 4), 100)


def dephased_ghz(rng: Generator) -> Problem:
    coherence = rng.uniform(0.3, 0.9) * np.exp(2j * np.pi * rng.random())
    return Problem(ghz(4, coherence), words("XYZ", 4), 200)


def depolarised_w(rng: Generator) -> Problem:
    """Each qubit has an X, Y or Z error 2% to 10% of the time, so the rank is full."""
    rho, rate = w_state(4, rng), rng.uniform(0.02, 0.1)
    for i in range(4):
        errors = [operator("I" * i + letter + "I" * (3 - i)) for letter in "XYZ"]
        rho = (1 - rate) * rho + rate / 3 * sum(error @ rho @ error for error in errors)
    return Problem(rho, words("XYZ", 4), 200)


def random_mixture(rng: Generator) -> Problem:
    return Problem(random_state(3, int(rng.integers(2, 9)), rng), words("XYZ", 3), 500)


def ghz_in_pair_bases(rng: Generator) -> Problem:
    """No basis sees the phase between the two branches."""
    return Problem(ghz(5, np.exp(2j * np.pi * rng.random())), pair_bases(5), 500, False)


def no_y_basis(rng: Generator) -> Problem:
    """A state and its complex conjugate give the same shots."""
    return Problem(random_state(3, 1, rng), words("XZ", 3), 1000, False)


def measure(rho: np.ndarray, bases: list[str], each: int, rng: Generator) -> dict[str, Any]:
    """Counts by basis"""
    outcomes, shots = words("01", len(bases[0])), {}
    for basis in bases:
        bras = reduce(np.kron, [BRAS[letter] for letter in basis])
        p = np.maximum(np.sum((bras @ rho) * bras.conj(), axis=1).real, 0)
        shots[basis] = dict(zip(outcomes, rng.multinomial(each, p / p.sum()), strict=True))
    return shots


def dense_infidelity(shots: dict[str, Any], rho: np.ndarray) -> float:
    """Of the maximum-likelihood state, by the R rho R iteration (Hradil, 1997)"""
    bras = np.vstack([reduce(np.kron, [BRAS[letter] for letter in basis]) for basis in shots])
    counts, root = np.concatenate([[*own.values()] for own in shots.values()]), np.eye(len(rho))
    for _ in range(DENSE_ROUNDS):
        amplitudes = bras @ root
        pulls = counts / (np.sum(np.abs(amplitudes) ** 2, axis=1) + 1e-300)
        root = bras.conj().T @ (pulls[:, None] * amplitudes)
        root /= np.linalg.norm(root)
    return 1 - np.sqrt(np.abs(np.linalg.eigvalsh(root.conj().T @ rho @ root))).sum() ** 2


def judge(problem: Problem, **options: Any) -> Result:
    rho, bases, each, determined = problem
    rng = np.random.default_rng([options["random_state"], 1])
    truths = {w: np.sum(operator(w) * rho.T).real for w in words("IXYZ", len(bases[0]))[1:]}
    ranked = sorted(truths, key=lambda word: -abs(truths[word]))
    asked = [*ranked[:4], next(word for word in ranked if "I" not in word), *rng.choice(ranked, 3)]
    state = physics.reconstruct(shots := measure(rho, bases, each, rng), **options)
    estimates = [(state.pauli(str(word), N_SAMPLES, 0), truths[word]) for word in asked]
    infidelity = 1 - state.fidelity(rho)
    accurate = not determined or infidelity <= SLACK + 2 * dense_infidelity(shots, rho)
    return Result(infidelity, accurate, estimates)


PROBLEMS = named(
    judge, pure_state, dephased_ghz, depolarised_w, random_mixture, ghz_in_pair_bases, no_y_basis
)

if __name__ == "__main__":
    sweep(__doc__, PROBLEMS)
