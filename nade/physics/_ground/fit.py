"""Ground states of any spin Hamiltonian, by minimising a wavefunction's energy."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._utils.options import generator
from nade._utils.threads import Workers
from nade.physics._ansatz.start import LOCAL_HIDDEN
from nade.physics._ground.checks import assess
from nade.physics._ground.problem import Problem
from nade.physics._ground.schedule import GroundRun
from nade.physics._ground.state import GroundState
from nade.physics._models.operators import as_operator
from nade.physics._states.quantum import QuantumState
from nade.physics._states.state import Schedule
from nade.physics._training.loop import Options, checked, train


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
) -> GroundState:
    """Learn the ground state of a Hamiltonian of spins.

    The state is real where a rule such as Marshall's gives its signs. Elsewhere a second network
    learns its phase. Ctrl-C returns the state so far, with a warning.

    Parameters
    ----------
    H : TransverseIsing, Heisenberg, PauliSum or operator
        An operator needs NetKet's ``get_conn_padded`` and ``hilbert.size``.
    magnetization : int, optional
        The sum of the spins, which H must conserve. Every draw has it. By default, if H conserves
        it, the one with the lowest energy is looked for. The result's ``sector`` tells which.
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
    GroundState

    Warns
    -----
    ConvergenceWarning
        If the state is off a small system's exact one. On a large system, if the energy's variance
        is large, the state has collapsed onto classical ones, a lower energy is in sight in
        another valley or sector, or the weight that tunnels to the state's reversal is in doubt.
    """
    model = as_operator(H)
    options = Options(solver, n_hidden, n_steps, batch_size, callback, n_jobs, verbose)
    history, rng = options.history_from(init, QuantumState, model.n_sites), generator(random_state)
    problem = Problem(model, magnetization, symmetries, options.count("n_hidden", LOCAL_HIDDEN))
    adopted = None if init is None else problem.adopted(init._psi)
    if adopted is None:
        history = Schedule()
    options = options.continuing(history)
    if init is not None and adopted is not None and init.progress == 1:
        history = replace(history, warm=True)

    with Workers(n_jobs) as workers:
        run = GroundRun(problem, adopted, history, options, rng, workers)
        accuracy = None

        def snapshot(history: Schedule) -> GroundState:
            q, phase = run.result()
            phase = replace(phase, gates=problem.balanced.gates)
            return GroundState(q, history, n_jobs, phase, model)

        def check() -> str | None:
            nonlocal accuracy
            rivals, fall = run.search.rivals, run.late_fall()
            accuracy, warning = assess(run.result(), problem, rivals, fall, rng, workers)
            return warning

        steps = run.n_steps
        state = train("ground_state", run.step, snapshot, history, steps, options, run.converged)
        return replace(checked(state, check), _accuracy=accuracy)
