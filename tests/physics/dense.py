"""Small spin systems by brute force, written independently of the package."""

import itertools
from functools import reduce

import numpy as np
from scipy import stats
from scipy.special import logsumexp

PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}


def all_spins(n_sites):
    return np.array(list(itertools.product((1, -1), repeat=n_sites)))


def index_of(spins):
    return (spins < 0) @ 2 ** np.arange(spins.shape[-1])[::-1]


def random_couplings(n_sites, seed):
    upper = np.triu(np.random.default_rng(seed).normal(size=(n_sites, n_sites)), 1)
    return (upper + upper.T) / np.sqrt(n_sites)


def boltzmann(H, beta):
    """Every configuration's probability, and log Z"""
    log_weights = -beta * H.energy(all_spins(H.n_sites))
    return np.exp(log_weights - logsumexp(log_weights)), logsumexp(log_weights)


def operator(letters):
    return reduce(np.kron, [PAULI[letter] for letter in letters])


def hamiltonian(model):
    n = model.n_sites
    flips = [operator("I" * i + "X" + "I" * (n - i - 1)) for i in range(n)]
    return np.diag(model.H.energy(all_spins(n))) - np.tensordot(model.field, flips, 1)


def renyi2(psi, sites):
    tensor = psi.reshape((2,) * int(np.log2(len(psi))))
    matrix = np.moveaxis(tensor, sites, range(len(sites))).reshape(2 ** len(sites), -1)
    return -np.log(np.sum(np.linalg.svd(matrix, compute_uv=False) ** 4))


def outcome_probabilities(psi, basis):
    # eigh lists the eigenvalue -1 first.
    bras = [np.linalg.eigh(PAULI[letter])[1][:, ::-1].conj().T for letter in basis]
    return np.abs(reduce(np.kron, bras) @ psi) ** 2


def measure(psi, bases, n_each, seed):
    """Shots as -1/+1, and the basis of each"""
    rng, spins = np.random.default_rng(seed), all_spins(len(bases[0]))
    shots = [rng.choice(spins, n_each, p=outcome_probabilities(psi, basis)) for basis in bases]
    return np.concatenate(shots), np.repeat(bases, n_each)


def random_state(n_sites, seed):
    psi = np.random.default_rng(seed).normal(size=(2**n_sites, 2)) @ [1, 1j]
    return psi / np.linalg.norm(psi)


def chi_square_p(spins, probabilities):
    """Configurations that are expected under five times share a bin with the commonest one."""
    counts = np.bincount(index_of(spins), minlength=len(probabilities))
    expected = probabilities / probabilities.sum() * len(spins)
    bins = np.where(expected < 5, expected.argmax(), np.arange(len(expected)))
    counts, expected = np.bincount(bins, counts), np.bincount(bins, expected)
    return stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue


def assert_covers(estimate, exact, n_repeats=150):
    """Over seeds, errors must be neither too small nor too large. Each bound is 3.5 sigma or more
    from what calibrated errors give."""
    estimates = [estimate(seed) for seed in range(n_repeats)]
    z = np.array([(e.value - exact) / e.error for e in estimates])
    assert abs(z.mean()) < 0.35
    assert 0.75 < z.std() < 1.3
    assert np.mean(np.abs(z) < 2) > 0.87
