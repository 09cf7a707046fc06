"""Ground states of any spin Hamiltonian, by minimising a wavefunction's energy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nade._solvers.adam import Adam
from nade._solvers.choice import solver_settings
from nade._solvers.natural import NaturalGradient
from nade._utils.options import generator
from nade._utils.threads import Workers
from nade.physics._ansatz.projection import ProjectedState
from nade.physics._ground.checks import convergence_warning
from nade.physics._ground.defaults import GROUND_ADAM
from nade.physics._ground.problem import Problem
from nade.physics._ground.search import SectorSearch
from nade.physics._ground.vmc import VMCDriver
from nade.physics._models.operators import as_operator
from nade.physics._states.quantum import QuantumState
from nade.physics._states.state import Schedule
from nade.physics._training.loop import Options, checked, train
from nade.physics._training.variational import rate_scale_at

# A state with known signs starts at this temperature, in units of the diagonal's scale, and
# cools to zero over this share of the steps.
FIRST_HEAT, COOLING = 1.0, 0.15
# The search measures its trials in shares of the run's steps, which count for less past so many.
SEARCH_STEPS, HALVING_BATCH = 300, 128


def ground_state(
    H: Any,
    magnetization: int | None = None,
    symmetries: Any = "auto",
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
    """Learn the ground state of a Hamiltonian of spins.

    The state is real where a rule such as Marshall's gives its signs. Elsewhere a second network
    learns its phase. Ctrl-C returns the state so far, with a warning.

    Parameters
    ----------
    H : TransverseIsing, Heisenberg, PauliSum or operator
        An operator needs NetKet's ``get_conn_padded`` and ``hilbert.size``.
    magnetization : int, optional
        The sum of the spins, which H must conserve. Every draw has it. By default, if H conserves
        it, short runs look for the one with the lowest energy.
    symmetries : "auto", None or list of permutations, default="auto"
        As for ``thermal_state``.
    init : QuantumState, optional
        Start from this state, without annealing. If it was stopped early, its schedule goes on
        from there. A state whose sector, symmetries or kind of signs do not suit H is no start,
        and training begins afresh.
    solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose, random_state
        As for ``thermal_state``. A batch is of rows that are not copies of each other.

    Returns
    -------
    QuantumState

    Warns
    -----
    ConvergenceWarning
        If the energy's variance is large, the state has collapsed onto classical ones, a lower
        energy is found in another valley or sector, or a small system is partly excited.
    """
    model = as_operator(H)
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    history, rng = options.history_from(init, QuantumState, model.n_sites), generator(random_state)
    problem = Problem(model, magnetization, symmetries, partial(options.count, "n_hidden"))
    adopted = None if init is None else problem.adopted(init._distribution)
    if adopted is None:
        history = Schedule()
    options = options.continuing(history)
    budget = problem.budget(problem.largest)
    n_steps = options.count("n_steps", budget.n_steps)
    size = options.count("batch_size", budget.batch_size)
    settings = solver_settings(options.solver, budget.solver, GROUND_ADAM)
    if init is not None and adopted is not None and init.progress == 1:
        history = replace(history, warm=True)

    with Workers(n_jobs) as workers:
        search = SectorSearch(
            problem,
            lambda start: VMCDriver(model, start, settings, min(size, HALVING_BATCH), rng),
            min(n_steps, max(SEARCH_STEPS, n_steps // 4)),
            rng,
            workers,
        )
        first = adopted or problem.plain_start(problem.sectors[-1], 1, rng)
        driver = VMCDriver(model, first, settings, size, rng)
        final, searching = problem.finished(first.q), history.progress == 0

        def step(progress: float) -> float:
            nonlocal driver, final, searching
            if searching:
                start = search.winner(adopted)
                driver = VMCDriver(model, start, settings, size, rng)
                final = problem.finished(start.q)
                searching = False
            cools = not (history.warm or isinstance(driver.start.q, ProjectedState))
            heat = FIRST_HEAT * max(0.0, 1 - progress / COOLING) * cools
            return driver.step(rate_scale_at(progress, COOLING), heat, workers).energy

        def snapshot(history: Schedule) -> QuantumState:
            q, phase = driver.average()
            return QuantumState(replace(q, symmetries=final), history, n_jobs, phase, model)

        state = train("ground_state", step, snapshot, history, n_steps, options)
        return checked(
            state, lambda: convergence_warning(state._psi, problem, search.best, rng, workers)
        )
