"""Ground states of transverse-field Ising models, by minimising the energy of psi = sqrt(q)."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._utils.linalg import dot
from nade._utils.options import draw_seed, generator
from nade._utils.threads import Workers
from nade.physics import _defaults
from nade.physics._annealing import anneal, energy_scale
from nade.physics._distribution import Distribution
from nade.physics._hamiltonians import TransverseIsing
from nade.physics._quantum import QuantumState
from nade.physics._spins import to_spins
from nade.physics._state import Schedule
from nade.physics._statistics import mean
from nade.physics._symmetries import symmetries_of
from nade.physics._training import Options, checked
from nade.physics._variational import Minimiser, Sample, can_continue
from nade.physics._wavefunction import Phase

FLIP_ONE_IN = 4
N_CHECK_DRAWS = 1024
# n_sites var(H) / <H>^2 has no unit and no size, and is about 10 times the relative energy error.
LARGEST_VARIANCE = 0.01
# A collapse that costs less than this share of the energy is not worth a warning.
NEGLIGIBLE_ENERGY = 1e-4
# The search for a better valley ends at this beta, in units of the energy's scale.
COLD, MEAN_FIELD_ROUNDS = 10, 20


def ground_state(
    H: TransverseIsing,
    *,
    init: QuantumState | None = None,
    solver: str | NaturalGradient | Adam = "auto",
    n_hidden: int | str = "auto",
    n_steps: int | str = "auto",
    batch_size: int | str = "auto",
    callback: Callable[[QuantumState], object] | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
    random_state: Any = None,
) -> QuantumState:
    """Learn the ground state of a transverse-field Ising model on any graph.

    The method covers only states without a sign structure, which these are: with positive fields
    every amplitude is positive. A negative field adds the known factor sigma^z on its site.
    Ctrl-C returns the state so far, with a warning.

    Parameters
    ----------
    H : TransverseIsing
    init : QuantumState, optional
        Start from this state's moduli, without annealing the field down from a larger one.
        Otherwise as for ``thermal_state``.
    solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose, random_state
        As for ``thermal_state``.

    Returns
    -------
    QuantumState

    Warns
    -----
    ConvergenceWarning
        If the energy's variance is large, or the state has collapsed onto classical ones.
    """
    if not isinstance(H, TransverseIsing):
        raise TypeError(f"H must be a TransverseIsing model; got {type(H).__name__}.")
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    history = options.history_from(init, QuantumState, H.n_sites)
    rng, budget = generator(random_state), _defaults.ground_budget(H.n_sites)
    field = np.abs(H.field)
    # The root mean square over sites of the longitudinal field from random neighbours
    coupling = float(np.sqrt((np.sum(H.H.J.data**2) + np.sum(H.H.h**2)) / H.n_sites))
    # Annealing starts from a field that is strong enough to disorder the spins.
    extra = max(0.0, 2 * coupling - float(field.mean()))

    symmetries = symmetries_of(H.H, field)
    if init is not None and can_continue(init._distribution, symmetries):
        network = init._distribution.network
        extra = extra if init.progress < 1 else 0.0
    else:
        width = options.count("n_hidden", budget.n_hidden)
        network, history = _defaults.initial_network(H.n_sites, width, rng, H.H), Schedule()

    unit = float(np.hypot(coupling, np.sqrt(np.mean(field**2)))) or 1.0

    def draw(q: Distribution, size: int, annealed: float, workers: Workers) -> Sample:
        """An ordered state seldom draws the flipped rows that its energy depends on, and loses
        them to the noise. So some draws get one flip, and importance weights make up for it."""
        bits, n_flipped = q.network.sample(size, draw_seed(rng), workers), size // FLIP_ONE_IN
        bits[np.arange(n_flipped), rng.integers(H.n_sites, size=n_flipped)] ^= 1
        ratios, share = q.flip_ratios(bits, workers), n_flipped / size
        mass = 1 / (1 - share + share * np.mean(ratios**2, axis=1))
        mass /= mass.sum()
        local = H.H._energies(bits) - np.einsum("ni,i->n", ratios, field + (1 - annealed) * extra)
        energy = dot(mass, local)
        return Sample(q.as_drawn(bits, rng, workers), mass * (energy - local) / unit, mass, energy)

    start, phase = Distribution(network, symmetries), Phase(H.field < 0)
    state = Minimiser(start, draw, budget, options, rng)(
        "ground_state", history, lambda q, history: QuantumState(q, history, n_jobs, phase, H)
    )
    with Workers(n_jobs) as workers:
        return checked(state, lambda: _doubt(state._distribution, H, rng, workers))


def _doubt(
    q: Distribution, H: TransverseIsing, rng: np.random.Generator, workers: Workers
) -> str | None:
    bits, field = q.sample(N_CHECK_DRAWS, rng, workers), np.abs(H.field)
    classical, gains = H.H._energies(bits), field * q.flip_ratios(bits, workers)
    local = classical - gains.sum(axis=1)
    energy, error = astuple(mean(local))
    # A collapsed state draws no row that shows its variance. But the eigenvalue equation at a
    # neighbour v' of v demands psi(v') / psi(v) >= field / (E(v') - energy).
    gaps = np.maximum(classical[:, None] + H.H._flip_costs(bits) - energy, field)
    least = np.divide(field**2, gaps, out=np.zeros_like(gaps), where=gaps > 0)
    if np.mean(least / 2 - gains) * H.n_sites > NEGLIGIBLE_ENERGY * abs(energy):
        return (
            "The state has collapsed: it gives single flips far less weight than the field "
            "demands. Raise batch_size, or lower the solver's learning_rate."
        )
    if H.n_sites * local.var() > LARGEST_VARIANCE * energy**2:
        return (
            f"The state has not converged: its energy, {energy:.6g}, has a variance of "
            f"{local.var():.2g}. Raise n_steps, batch_size or n_hidden."
        )
    if energy - 4 * error - (bound := _product_energy(H, rng)) > NEGLIGIBLE_ENERGY * abs(energy):
        return (
            f"The state has collapsed into the wrong valley: its energy is {energy:.6g}, but "
            f"annealing finds a product state with {bound:.6g}. Raise n_steps or batch_size."
        )
    return None


def _product_energy(H: TransverseIsing, rng: np.random.Generator) -> float:
    """The least energy of the annealed classical states, each tilted by damped mean field"""
    z = to_spins(anneal(H.H, COLD / energy_scale(H.H), rng)[0]).astype(np.float64)
    for _ in range(MEAN_FIELD_ROUNDS):
        local = z @ H.H.J + H.H.h
        z += (np.sin(np.arctan2(local, np.abs(H.field))) - z) / 2
    energies = -(z * (z @ H.H.J / 2 + H.H.h) + np.sqrt(1 - z**2) * np.abs(H.field)).sum(axis=1)
    return float(energies.min())
