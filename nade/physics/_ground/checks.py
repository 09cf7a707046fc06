"""Whether to believe a ground state. Its own draws show its variance, but not a better state."""

import math

import numpy as np

from nade._utils.arrays import Array
from nade._utils.threads import Workers
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.bounds import lanczos, matrix_on, product_energy
from nade.physics._ground.problem import Problem
from nade.physics._ground.vmc import BatchEnergy, Scales
from nade.physics._models.operators import PauliOperator
from nade.physics._models.spins import Bits
from nade.physics._models.terms import Connections
from nade.physics._states.statistics import mean
from nade.physics._symmetry.sectors import Sector

N_DRAWS, N_MOVES = 1024, 2048
# Energies count from that of infinite temperature. n_sites var(H) / <H>^2 then has no unit and no
# size, and is about 10 times the relative error of the energy.
LARGEST_VARIANCE = 0.01
# The shares of the energy that are worth a warning: if a collapse costs them, and in any case
NEGLIGIBLE_ENERGY, LARGEST_ERROR = 1e-4, 1e-3
# The weight that a state may have on levels which are not negligibly higher
MOST_EXCITED = 0.05
# A matrix that is this small is diagonalised in a second or two.
MOST_SITES, MOST_ELEMENTS = 20, 2**22


def convergence_warning(
    psi: Wavefunction,
    problem: Problem,
    rivals: dict[Sector, BatchEnergy],
    rng: np.random.Generator,
    workers: Workers,
) -> str | None:
    H, sector, bits = problem.H, psi.q.sector, psi.q.sample(N_DRAWS, rng, workers)
    found = H._connections(bits)
    ratios = psi.ratios(bits, found, workers)
    local, scales = found.local_energies(ratios), Scales.of(H, problem.space)
    estimate = mean(local.real)
    energy, size = estimate.value, max(scales.mean - estimate.value, scales.unit)
    starved = problem.rule.exact and _starvation(problem, bits, found, ratios, energy, rng)
    if starved > NEGLIGIBLE_ENERGY * size:
        return (
            "The state has collapsed: it gives its rows' neighbours far less weight than H "
            "demands. Raise batch_size, or lower the solver's learning_rate."
        )
    if H.n_sites * local.var() > LARGEST_VARIANCE * size**2:
        return (
            f"The state has not converged: its energy, {energy:.6g}, has a variance of "
            f"{local.var():.2g}. Raise n_steps, batch_size or n_hidden."
        )
    searched = sector if len(problem.sectors) == 1 else problem.space
    if H.n_sites <= MOST_SITES and searched.size * (1 + scales.most_moves) <= MOST_ELEMENTS:
        return _against_lanczos(psi, problem, searched, size, rng, workers)

    surely = energy - 4 * estimate.error
    if isinstance(H, PauliOperator) and problem.space.n_down is None:
        bound = product_energy(H._terms, rng)
        if surely - bound > NEGLIGIBLE_ENERGY * size:
            return (
                f"The state has collapsed into the wrong valley: its energy is {energy:.6g}, but "
                f"annealing finds a product state with {bound:.6g}. Raise n_steps or batch_size."
            )
    for other, reading in rivals.items():
        if other != sector and surely - reading.hope > LARGEST_ERROR * size:
            return (
                f"The state may be in the wrong sector: it has {sector} and the energy "
                f"{energy:.6g}, but a short run at {other} was heading for {reading.hope:.6g}. "
                "Raise n_steps, or train at each magnetization and compare."
            )
    return None


def _starvation(
    problem: Problem,
    bits: Bits,
    found: Connections,
    ratios: Array,
    energy: float,
    rng: np.random.Generator,
) -> float:
    """A collapsed state draws no row that shows its variance. But with known signs, the eigenvalue
    equation at a target v' demands |psi(v') / psi(v)| >= |element| / (H(v', v') - energy). This is
    the energy by which the state falls short of half of that."""
    moves = rng.permutation(len(ratios))[:N_MOVES]
    if not len(moves):
        return 0.0
    sizes = np.abs(found.elements[moves])
    gaps = np.maximum(problem.H._connections(found.targets(bits, moves)).diagonal - energy, sizes)
    return (
        float(np.mean(sizes * (sizes / gaps / 2 - np.abs(ratios[moves])))) * len(ratios) / len(bits)
    )


def _against_lanczos(
    psi: Wavefunction,
    problem: Problem,
    searched: Sector,
    size: float,
    rng: np.random.Generator,
    workers: Workers,
) -> str | None:
    """An excited state has no variance either, and a small system's gap is a large error."""
    rows = searched.rows()
    matrix, (logs, turns) = matrix_on(problem.H, rows), psi.polar(rows, workers)
    vector = np.exp(logs - logs.max()) * turns
    energy = float(np.sum(vector.conj() * (matrix @ vector)).real / np.sum(np.abs(vector) ** 2))
    bound = lanczos(matrix, rng.normal(size=len(rows)))[0][0]
    if not math.isfinite(energy) or energy - bound > LARGEST_ERROR * size:
        return (
            f"The state is in the wrong valley or sector, or has not converged: its energy is "
            f"{energy:.6g}, but Lanczos iteration reaches {bound:.6g}. Raise n_steps, or try "
            "another random_state or magnetization."
        )
    if energy - bound <= MOST_EXCITED * NEGLIGIBLE_ENERGY * size:
        return None
    levels, weights = lanczos(matrix, vector)
    if (excited := weights[levels - bound > NEGLIGIBLE_ENERGY * size].sum()) > MOST_EXCITED:
        return (
            f"The state has not converged: its energy is only {energy - bound:.2g} too high, but "
            f"{excited:.0%} of its weight is on low excited states, so other observables may be "
            "far off. Raise n_steps, or try another random_state or magnetization."
        )
    return None
