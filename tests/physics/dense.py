"""Small spin systems by brute force, written independently of the package."""

import itertools
from functools import reduce
from types import SimpleNamespace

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


def word(n_sites, letters):
    return "".join(letters.get(site, "I") for site in range(n_sites))


def hamiltonian(model):
    n = model.n_sites
    if hasattr(model, "terms"):
        return sum(value * operator(letters) for letters, value in model.terms.items())
    if hasattr(model, "field"):
        flips = [operator(word(n, {i: "X"})) for i in range(n)]
        return np.diag(model.H.energy(all_spins(n))) - np.tensordot(model.field, flips, 1)
    J = np.triu(model.J.toarray())
    return sum(
        J[i, j] * scale * operator(word(n, {i: letter, j: letter})).real
        for i, j in zip(*np.nonzero(J), strict=True)
        for letter, scale in zip("XYZ", (1, 1, model.delta), strict=True)
    )


def ring_terms(n_sites, **patterns):
    """Each pattern of letters, with its coefficient, at every place on a ring"""
    return {
        word(n_sites, {(i + k) % n_sites: letter for k, letter in enumerate(pattern)}): value
        for pattern, value in patterns.items()
        for i in range(n_sites)
    }


def j1_j2_ring(n_sites, j2):
    J = np.roll(np.eye(n_sites), 1, 1) + j2 * np.roll(np.eye(n_sites), 2, 1)
    return J + J.T


class Foreign:
    """A matrix behind NetKet's interface. Each element comes in two halves, and zeros pad."""

    def __init__(self, matrix, labels=(1, -1)):
        self.matrix, self.labels = matrix, np.array(labels)
        self.hilbert = SimpleNamespace(size=len(matrix).bit_length() - 1, local_states=labels)

    def get_conn_padded(self, rows):
        elements = self.matrix[index_of(np.where(rows == self.labels[0], 1, -1))]
        targets = self.labels[(all_spins(self.hilbert.size) < 0).astype(int)]
        return np.tile(targets, (len(rows), 2, 1)), np.tile(elements / 2, 2)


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
    for column in z.reshape(n_repeats, -1).T:
        assert abs(column.mean()) < 0.35
        assert 0.75 < column.std() < 1.3
        assert np.mean(np.abs(column) < 2) > 0.87
