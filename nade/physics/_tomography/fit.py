"""Quantum states from measurement shots, by maximum likelihood."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.choice import check_fits_data, solver_settings
from nade._solvers.natural import NaturalGradient
from nade._utils.options import draw_seed, generator
from nade._utils.threads import Workers
from nade.physics._ansatz.reversal import odds_of_reversal
from nade.physics._ansatz.start import initial_network
from nade.physics._ansatz.wavefunction import Phase
from nade.physics._states.quantum import QuantumState
from nade.physics._states.state import Schedule
from nade.physics._tomography.bootstrap import Bootstrap
from nade.physics._tomography.checks import convergence_warning
from nade.physics._tomography.defaults import reconstruction_budget
from nade.physics._tomography.density import DensityOperator
from nade.physics._tomography.measurements import Measurements
from nade.physics._tomography.selection import select
from nade.physics._tomography.shot_fit import (
    JUDGED_BATCHES,
    LEAST_DEPHASING,
    ShotFit,
    likelihood_of,
)
from nade.physics._tomography.shots import Shots
from nade.physics._tomography.state import ReconstructedState
from nade.physics._training.loop import Options, checked, train

# The phases' likelihood has local maxima, so several starts take the first share of the steps.
N_STARTS, MULTISTART = 6, 0.3
# The rank is chosen after this share of the steps, on this share of the shots, held out till then.
# A challenger trains for this share of the steps.
SELECTION, HELD_OUT, TRIAL = 0.6, 0.2, 0.2
# By progress: see `likelihood`.
DEPHASING = (0, 0.8 * MULTISTART, 0.5), (0.3, 0.02, LEAST_DEPHASING)
RATE_SCALE = (MULTISTART, 1), (1, 0.1)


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
) -> ReconstructedState:
    """Learn a state from measurements of all its qubits.

    Shots in the Z basis alone give a pure state with positive amplitudes. Any in X or Y give a
    complex one, which is mixed if that explains held-out shots better. Ctrl-C returns the state so
    far, with a warning.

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
        If the state contradicts the shots.
    """
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    check_fits_data(solver_settings(solver), ("kronecker", "cg"))
    counted, rng = Shots.of(shots, bases), generator(random_state)
    data = Measurements(counted)
    history = options.history_from(init, QuantumState, data.n_sites)
    options = options.continuing(history)
    budget = reconstruction_budget(data.n_shots, len(counted.counts), data.terms_per_outcome)
    size = options.count("batch_size", budget.batch_size)
    n_steps = options.count("n_steps", budget.n_steps)
    starts = _starts(data, init, options.count("n_hidden", budget.n_hidden), rng)
    with Workers(n_jobs) as workers:
        run = _Run(starts, data, size, n_steps, history.progress, options.solver, rng, workers)

        def snapshot(history: Schedule) -> ReconstructedState:
            rho = run.leader.average()
            return ReconstructedState(rho.q, history, n_jobs, rho.phase, None)

        state = train("reconstruct", run.step, snapshot, history, n_steps, options)
        if state.progress == 1:
            rivals = (*([] if counted.complete else run.other_starts), *run.other_ranks)
            state = replace(state, _bootstrap=Bootstrap(counted, size, draw_seed(rng), rivals))
        judged = data.draw(JUDGED_BATCHES * size, rng)
        return checked(
            state, lambda: convergence_warning(state._rho, counted, data, judged, workers)
        )


class _Run:
    """The schedule: several starts train briefly, the best goes on until its rank is chosen, and
    the winner finishes on all the shots. The losers are kept, for the errors."""

    def __init__(
        self,
        starts: list[DensityOperator],
        data: Measurements,
        batch_size: int,
        n_steps: int,
        progress: float,
        solver: Any,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self.fits = [ShotFit(start, solver, rng) for start in starts]
        self.data, self.batch_size, self.n_steps = data, batch_size, n_steps
        self.solver, self.rng, self.workers = solver, rng, workers
        selects = data.rotated and progress <= SELECTION
        self.training, self.held_out = data.split(HELD_OUT) if selects else (data, None)
        self.other_starts: list[DensityOperator] = []
        self.other_ranks: list[DensityOperator] = []

    @property
    def leader(self) -> ShotFit:
        return max(self.fits, key=lambda fit: fit.latest)

    def step(self, progress: float) -> float:
        if len(self.fits) > 1 and progress > MULTISTART:
            self._keep_best_start()
        if self.held_out is not None and progress > SELECTION:
            self._select(self.held_out)
        outcomes = self.training.draw(self.batch_size, self.rng)
        dephasing, scale = (float(np.interp(progress, *curve)) for curve in (DEPHASING, RATE_SCALE))
        for fit in self.fits:
            fit.step(outcomes, self.training, dephasing, scale, self.workers)
        return -self.leader.latest

    def _keep_best_start(self) -> None:
        judged = self.training.draw(JUDGED_BATCHES * self.batch_size, self.rng)
        *others, best = sorted(
            self.fits, key=lambda fit: likelihood_of(fit.average(), judged, self.workers).value
        )
        self.fits, self.other_starts = [best], [fit.average() for fit in others]

    def _select(self, held_out: Measurements) -> None:
        incumbent, n_steps = self.leader.average(), round(TRIAL * self.n_steps)
        winner, self.other_ranks = select(
            incumbent,
            self.training,
            held_out,
            self.batch_size,
            n_steps,
            self.solver,
            self.rng,
            self.workers,
        )
        if winner is not incumbent:
            self.fits = [ShotFit(winner, self.solver, self.rng)]
        self.training, self.held_out = self.data, None


def _starts(
    data: Measurements, init: QuantumState | None, n_hidden: int, rng: np.random.Generator
) -> list[DensityOperator]:
    # A ground state that is mostly its network's reversal has no network to lend.
    if init is None or odds_of_reversal(init._distribution) > 0:
        modulus = initial_network(data.n_sites, n_hidden, rng)
        rho = DensityOperator(modulus, Phase(np.zeros(data.n_sites, bool)))
    elif init._distribution.confined:
        raise ValueError(
            "init is a ground state that is confined to a sector or a symmetry's character, "
            "which shots need not respect. Leave init=None."
        )
    else:
        rho = DensityOperator.of(init._distribution, init._phase)
    if not data.rotated or rho.phase.network is not None:
        return [rho]
    return [rho.with_new_phases(rng) for _ in range(N_STARTS)]
