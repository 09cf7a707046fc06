"""Quantum states from measurement shots, by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.choice import check_fits_data, solver_settings
from nade._solvers.natural import NaturalGradient
from nade._utils.options import draw_seed, generator
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import SpinNetwork
from nade.physics._ansatz.start import initial_network, initial_phase
from nade.physics._ansatz.wavefunction import Phase
from nade.physics._states.quantum import QuantumState
from nade.physics._states.state import Schedule
from nade.physics._tomography.bootstrap import Bootstrap
from nade.physics._tomography.defaults import reconstruction_budget
from nade.physics._tomography.measurements import Measurements, Outcomes
from nade.physics._tomography.shot_fit import LEAST_DEPHASING, ShotFit
from nade.physics._tomography.shots import Shots
from nade.physics._training.loop import Options, checked, train

# The phases' likelihood has local maxima, so successive halving picks among several starts.
N_STARTS, HALVING_SHARE = 6, 0.3
# By progress: see `likelihood`.
DEPHASING = (0, 0.8 * HALVING_SHARE, 0.6), (0.3, 0.02, LEAST_DEPHASING)
RATE_SCALE = (HALVING_SHARE, 1), (1, 0.1)

# Starts are judged, and the result is checked, on this many batches of shots.
JUDGED_BATCHES = 32
# Nats for each shot by which a fit may fall short of a trivial one
SHORTFALL = 0.02


def reconstruct(
    shots: Any,
    bases: Any = None,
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
    """Learn a pure state from measurements of all its qubits.

    Shots in the Z basis alone give a state with positive amplitudes. Any in X or Y give a complex
    one. Ctrl-C returns the state so far, with a warning.

    Parameters
    ----------
    shots : array of shape (n_shots, n_sites), list of bit strings, dict, or list of dicts
        Eigenvalues -1/+1, or bits with 0 for the eigenvalue +1. A dict gives each bit string's
        count, as in ``{"010": 512}``. Site 0 comes first, which is the reverse of Qiskit's order.
        For several bases, give a list of dicts and a basis for each, or ``{basis: counts}``.
    bases : array of letters, list of strings or string, optional
        X, Y or Z for each site of each shot, or one string for all shots. By default Z. A shot
        with k sites in X or Y costs 2^k amplitudes.
    init : QuantumState, optional
        Start from this state. If it was stopped early, its schedule goes on from there.
    solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose, random_state
        As for ``thermal_state``. A batch is of shots.

    Returns
    -------
    QuantumState
        It keeps the counts, so that its errors can cover their noise.

    Warns
    -----
    ConvergenceWarning
        If the state explains the shots worse than coin tosses do.
    """
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    check_fits_data(solver_settings(solver), ("kronecker", "cg"))
    counted, rng = Shots.of(shots, bases), generator(random_state)
    data = Measurements(counted)
    history = options.history_from(init, QuantumState, data.n_sites)
    options = options.continuing(history)
    budget = reconstruction_budget(data.n_shots, data.terms_per_outcome)
    size = options.count("batch_size", budget.batch_size)
    starts = _starts(data, init, options.count("n_hidden", budget.n_hidden), rng)
    fits = [ShotFit(*start, options.solver, rng) for start in starts]

    def leader() -> ShotFit:
        return max(fits, key=lambda fit: fit.latest)

    def step(progress: float) -> float:
        if len(fits) > 1 and progress > HALVING_SHARE:
            terms = data.draw(JUDGED_BATCHES * size, rng)
            fits[:] = [max(fits, key=lambda fit: fit.score(terms, LEAST_DEPHASING, workers))]
        terms = data.draw(size, rng)
        dephasing, rate_scale = (
            float(np.interp(progress, *curve)) for curve in (DEPHASING, RATE_SCALE)
        )
        for fit in fits:
            fit.step(terms, data, dephasing, rate_scale, workers)
        return -leader().latest

    def snapshot(history: Schedule) -> QuantumState:
        q, phase = leader().average()
        return QuantumState(q, history, n_jobs, phase, None)

    with Workers(n_jobs) as workers:
        n_steps = options.count("n_steps", budget.n_steps)
        state = train("reconstruct", step, snapshot, history, n_steps, options)
        if state.progress == 1:
            state = replace(state, _bootstrap=Bootstrap(counted, size, draw_seed(rng)))
        return checked(
            state,
            lambda: _convergence_warning(leader(), data.draw(JUDGED_BATCHES * size, rng), workers),
        )


def _starts(
    data: Measurements, init: QuantumState | None, n_hidden: int, rng: np.random.Generator
) -> list[tuple[SpinNetwork, Phase]]:
    modulus: SpinNetwork
    if init is None:
        modulus = initial_network(data.n_sites, n_hidden, rng)
        phase = Phase(np.zeros(data.n_sites, bool))
    else:
        q, phase = init._psi
        if q.confined:
            raise ValueError(
                "init is a ground state that is confined to a sector or a symmetry's character, "
                "which shots need not respect. Leave init=None."
            )
        modulus = q.network
    if not data.rotated or phase.network is not None:
        return [(modulus, phase)]
    networks = [initial_phase(data.n_sites, modulus.n_hidden, rng) for _ in range(N_STARTS)]
    return [(modulus, Phase(phase.negated, network)) for network in networks]


def _convergence_warning(fit: ShotFit, terms: Outcomes, workers: Workers) -> str | None:
    """Full dephasing makes a coin toss of every rotated site."""
    own, dephased = (fit.score(terms, share, workers) for share in (LEAST_DEPHASING, 1.0))
    trivial = max(dephased, -terms.rows.shape[1] * math.log(2))
    if own < trivial - SHORTFALL:
        return (
            f"The state has not converged: its mean log-likelihood is {own:.4g}, where coin tosses "
            f"get {trivial:.4g}. Raise n_steps. If that fails, the shots may be of a mixed state."
        )
    return None
