"""Quantum states from measurement shots, by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nade._networks.protocol import Shrinkage
from nade._solvers.adam import Adam
from nade._solvers.batch import Batch
from nade._solvers.choice import check_fits_data, solver_settings
from nade._solvers.natural import NaturalGradient
from nade._training.run import Run
from nade._utils.options import generator
from nade._utils.threads import Workers
from nade.physics import _defaults
from nade.physics._distribution import Distribution, SpinNetwork
from nade.physics._measurements import Likelihood, Measurements, Terms, likelihood
from nade.physics._quantum import QuantumState
from nade.physics._state import Schedule
from nade.physics._symmetries import Symmetries
from nade.physics._training import Options, checked, train
from nade.physics._variational import AVERAGING_POWER
from nade.physics._wavefunction import PHASE_SCALE, Phase

# The phases' likelihood has local maxima, so several starts race for the first share of the steps.
N_STARTS, RACE_SHARE = 6, 0.3
# By progress: see `likelihood`.
DEPHASING = (0, 0.8 * RACE_SHARE, 0.6), (0.3, 0.02, 1e-4)
PACE = (RACE_SHARE, 1), (1, 0.1)

MODULUS_SOLVER = NaturalGradient(radius=0.05, learning_rate=0.1, momentum=0.85, damping=3e-3)
MODULUS_SHRINKAGE, MODULUS_L1 = Shrinkage(0.1, 0.1, 0.1, direct_damping=1, standardised=False), 1.5
PHASE_SOLVER = NaturalGradient(radius=0.1, learning_rate=0.3, momentum=0.85, damping=3e-4)
PHASE_SHRINKAGE, PHASE_L1 = Shrinkage(0.01, 0.01, 0.01, direct_damping=1, standardised=False), 0.15
ADAM = Adam(0.02)
# No basis gives the phases more Fisher information than 4 var(d phi): this times their network's.
PHASE_INFORMATION = 4 * PHASE_SCALE**2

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
    shots : array of shape (n_shots, n_sites)
        Eigenvalues -1/+1, or bits with 0 for the eigenvalue +1.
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

    Warns
    -----
    ConvergenceWarning
        If the state explains the shots worse than coin tosses do.
    """
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    check_fits_data(solver_settings(solver), ("kronecker", "cg"))
    data, rng = Measurements(shots, bases), generator(random_state)
    history = options.history_from(init, QuantumState, data.n_sites)
    budget = _defaults.reconstruction_budget(data.n_shots, data.terms_per_outcome)
    size = options.count("batch_size", budget.batch_size)
    fits = _starts(data, init, options, options.count("n_hidden", budget.n_hidden), rng)
    no_symmetry = Symmetries.only_flip(False, data.n_sites)

    def leader() -> Fit:
        return max(fits, key=lambda fit: fit.latest)

    def step(progress: float) -> float:
        if len(fits) > 1 and progress > RACE_SHARE:
            terms = data.draw(JUDGED_BATCHES * size, rng)
            fits[:] = [max(fits, key=lambda fit: fit.score(terms, DEPHASING[1][-1], workers))]
        terms = data.draw(size, rng)
        dephasing, pace = (float(np.interp(progress, *curve)) for curve in (DEPHASING, PACE))
        for fit in fits:
            fit.step(terms, data, dephasing, pace, workers)
        return -leader().latest

    def snapshot(history: Schedule) -> QuantumState:
        modulus, phase = leader().average()
        return QuantumState(Distribution(modulus, no_symmetry), history, n_jobs, phase, None)

    with Workers(n_jobs) as workers:
        n_steps = options.count("n_steps", budget.n_steps)
        state = train("reconstruct", step, snapshot, history, n_steps, options)
        return checked(
            state, lambda: _doubt(leader(), data.draw(JUDGED_BATCHES * size, rng), workers)
        )


@dataclass
class Fit:
    """The runs of one start"""

    modulus: Run
    phase: Run | None
    negated: NDArray[np.bool_]
    latest: float = -math.inf  # the log-likelihood of the last batch

    def average(self) -> tuple[SpinNetwork, Phase]:
        network = None if self.phase is None else self.phase.average()
        return self.modulus.average(), Phase(self.negated, network)

    def score(self, terms: Terms, dephasing: float, workers: Workers) -> float:
        return _likelihood(*self.average(), terms, dephasing, workers).value

    def step(
        self, terms: Terms, data: Measurements, dephasing: float, pace: float, workers: Workers
    ) -> None:
        phase = Phase(self.negated, None if self.phase is None else self.phase.network)
        found = _likelihood(self.modulus.network, phase, terms, dephasing, workers)

        def climb(run: Run, weights: Any, l1: float, shrinkage: Shrinkage) -> None:
            batch = Batch(
                terms.rows, weights, found.mass, data.n_shots, l1 / data.n_shots, workers, shrinkage
            )
            run.step(batch, pace)

        climb(self.modulus, found.by_log_q, MODULUS_L1, MODULUS_SHRINKAGE)
        if self.phase is not None and data.rotated:
            weights = found.by_phase * (PHASE_SCALE / PHASE_INFORMATION)
            climb(self.phase, weights, PHASE_L1 / PHASE_INFORMATION, PHASE_SHRINKAGE)
        self.latest = found.value


def _starts(
    data: Measurements,
    init: QuantumState | None,
    options: Options,
    n_hidden: int,
    rng: np.random.Generator,
) -> list[Fit]:
    if init is None:
        modulus = _defaults.initial_network(data.n_sites, n_hidden, rng)
        phase = Phase(np.zeros(data.n_sites, bool))
    else:
        modulus, phase = init._distribution.network, init._phase
    networks = [phase.network]
    if data.rotated and phase.network is None:
        width = modulus.n_hidden
        networks = [_defaults.initial_phase(data.n_sites, width, rng) for _ in range(N_STARTS)]
    return [
        Fit(
            Run(
                modulus,
                solver_settings(options.solver, MODULUS_SOLVER, ADAM),
                rng,
                power=AVERAGING_POWER,
            ),
            None
            if network is None
            else Run(
                network,
                solver_settings(options.solver, PHASE_SOLVER, ADAM),
                rng,
                power=AVERAGING_POWER,
            ),
            phase.negated,
        )
        for network in networks
    ]


def _likelihood(
    modulus: SpinNetwork, phase: Phase, terms: Terms, dephasing: float, workers: Workers
) -> Likelihood:
    log_q = modulus.score(terms.rows, workers)
    return likelihood(terms, log_q, phase.factors(terms.rows, workers), dephasing)


def _doubt(fit: Fit, terms: Terms, workers: Workers) -> str | None:
    """Full dephasing makes a coin toss of every rotated site."""
    own, dephased = (fit.score(terms, share, workers) for share in (DEPHASING[1][-1], 1.0))
    trivial = max(dephased, -terms.rows.shape[1] * math.log(2))
    if own < trivial - SHORTFALL:
        return (
            f"The state has not converged: its mean log-likelihood is {own:.4g}, where coin tosses "
            f"get {trivial:.4g}. Raise n_steps. If that fails, the shots may be of a mixed state."
        )
    return None
