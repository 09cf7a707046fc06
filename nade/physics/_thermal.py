"""Thermal states, by annealed minimisation of the variational free energy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nade._arrays import Doubles
from nade._estimate import Estimate
from nade._options import check_number, generator
from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._threads import SERIAL, Workers
from nade.physics import _defaults
from nade.physics._distribution import Distribution
from nade.physics._hamiltonians import Energy, Ising, as_energy
from nade.physics._spins import Bits, SpinFunction
from nade.physics._state import History
from nade.physics._statistics import Importance
from nade.physics._symmetries import symmetries_of
from nade.physics._thermal_state import ThermalState
from nade.physics._training import Options, interruptible_check, warn
from nade.physics._variational import Minimiser, can_continue

N_PROBES, N_CHECK_DRAWS = 256, 4096
LEAST_EFFECTIVE_SHARE = 0.2
# The check for missing modes anneals N_PROBES chains through this many sweeps. A function's sweep
# calls it once for each site, so it gets about as many calls as that in all.
N_CHECK_SWEEPS, FEWEST_CHECK_SWEEPS = 500, 10
# It objects if they find a log Z that is larger by this much, plus this many standard errors.
MISSING_LOG_MASS, MISSING_ERRORS = 0.02, 4


def thermal_state(
    H: Ising | SpinFunction,
    beta: float,
    *,
    n_sites: int | None = None,
    init: ThermalState | None = None,
    solver: str | NaturalGradient | Adam = "auto",
    n_hidden: int | str = "auto",
    n_steps: int | str = "auto",
    batch_size: int | str = "auto",
    callback: Callable[[ThermalState], object] | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
    random_state: Any = None,
) -> ThermalState:
    """Learn the Boltzmann distribution exp(-beta H) / Z from the energy alone.

    Ctrl-C returns the state so far, with a warning.

    Parameters
    ----------
    H : Ising or callable
        A function takes integer spins of shape (n_rows, n_sites) and returns n_rows energies.
    beta : float
        The inverse temperature, at least 0.
    n_sites : int, optional
        Needed if H is a function and there is no ``init``.
    init : ThermalState, optional
        Annealing starts from this state and its temperature. If it was stopped early at the same
        ``beta``, its schedule goes on from there. A state with the spin-flip symmetry is no
        start for a model without it, which is then annealed afresh.
    solver : {"auto", "natural", "adam"}, NaturalGradient or Adam, default="auto"
        "auto" is natural gradient. By name, either gets settings that suit the problem's size.
    n_hidden, n_steps, batch_size : int or "auto", default="auto"
        Hidden units, steps, and rows drawn for each step. "auto" goes by the number of sites.
    callback : callable, optional
        Called with the state after every step. Returning True stops training.
    n_jobs : int, optional
        Threads, for training and for the state's estimates. Results do not depend on it.
    verbose : bool, default=True
        Whether a run of more than a few seconds shows a progress bar.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ThermalState

    Warns
    -----
    ConvergenceWarning
        If the state's effective sample size is poor, or it has collapsed onto some of the modes.
    """
    if n_sites is None and callable(H) and isinstance(init, ThermalState):
        n_sites = init.n_sites
    energy = as_energy(H, n_sites)
    check_number("beta", beta, least=0)
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    history = options.history_from(init, ThermalState, energy.n_sites)
    rng, budget = generator(random_state), _defaults.thermal_budget(energy.n_sites)
    beta, symmetries, scale = float(beta), symmetries_of(energy), _energy_scale(energy)

    first_beta = 0.0
    if init is not None and can_continue(init._distribution, symmetries):
        network = init._distribution.network
        if init.progress < 1 and init.beta == beta:
            first_beta = init._first_beta
        else:
            reached = budget.annealed(init.progress)
            first_beta = _between(init._first_beta, init.beta, reached, scale)
        if init.beta != beta:
            history = History(history.losses)
    else:
        width = options.count("n_hidden", budget.n_hidden)
        network, history = _defaults.initial_network(energy.n_sites, width, rng, energy), History()

    def losses(q: Distribution, bits: Bits, annealed: float, workers: Workers) -> Doubles:
        now = _between(first_beta, beta, annealed, scale)
        return q.score(bits, workers) + now * energy._energies(bits)

    minimise = Minimiser(Distribution(network, symmetries), losses, 1.0, budget, options, rng)
    state = minimise(
        "thermal_state",
        history,
        lambda q, history: ThermalState(q, history, n_jobs, beta, energy, first_beta),
    )
    if state.progress == 1:
        with interruptible_check():
            _check(state, scale, rng)
    return state


def _uniform(n_sites: int, rng: np.random.Generator) -> Bits:
    return rng.integers(2, size=(N_PROBES, n_sites), dtype=np.uint8)


def _energy_scale(energy: Energy) -> float:
    """The energy's spread per site at beta = 0: of the order of the critical temperature"""
    energies = energy._energies(_uniform(energy.n_sites, np.random.default_rng(0)))
    return float(energies.std()) / math.sqrt(energy.n_sites) or 1.0


def _between(first: float, last: float, share: float, scale: float) -> float:
    """Linear in beta while that is small and geometric beyond, so that a very cold target does
    not rush the transition."""
    if share == 1:
        return last
    start, end = math.asinh(first * scale), math.asinh(last * scale)
    return math.sinh(start + share * (end - start)) / scale


def _check(state: ThermalState, scale: float, rng: np.random.Generator) -> None:
    importance = Importance(state._draw(N_CHECK_DRAWS, rng).log_weights)
    share, own = importance.effective_share().value, importance.log_normaliser()
    if share < LEAST_EFFECTIVE_SHARE:
        warn(
            f"The state has not converged: its effective sample size is {share:.2g} of its draws. "
            "Raise n_steps, batch_size or n_hidden."
        )
        return
    other = _annealed_log_partition(state._energy, state.beta, scale, rng)
    margin = MISSING_LOG_MASS + MISSING_ERRORS * math.hypot(own.error, other.error)
    if other.value > own.value + margin:
        warn(
            f"The state has collapsed onto part of the distribution: it gives log Z = {own}, but "
            f"annealed Markov chains find {other}. Raise n_steps or batch_size."
        )


def _annealed_log_partition(
    energy: Energy, beta: float, scale: float, rng: np.random.Generator
) -> Estimate:
    """Annealed importance sampling (Neal, 2001). A state's own weights cannot show a mode that it
    never draws. This estimate of Z is unbiased, so it is rarely much too large."""
    calls_per_sweep = 1 if isinstance(energy, Ising) else energy.n_sites
    n_sweeps = max(FEWEST_CHECK_SWEEPS, N_CHECK_SWEEPS // calls_per_sweep)
    bits, previous = _uniform(energy.n_sites, rng), 0.0
    log_weights = np.full(N_PROBES, energy.n_sites * math.log(2))
    for sweep in range(1, n_sweeps + 1):
        now = _between(0.0, beta, sweep / n_sweeps, scale)
        log_weights -= (now - previous) * energy._energies(bits)
        energy._sweep(bits, now, 1, rng, SERIAL)
        previous = now
    return Importance(log_weights).log_normaliser()
