"""Thermal states, by annealed minimisation of the variational free energy."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._utils.options import check_number, draw_seed, generator
from nade._utils.threads import Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.local.network import Local
from nade.physics._ansatz.local.stencil import Stencil
from nade.physics._ansatz.start import LOCAL_HIDDEN, initial_local, initial_network
from nade.physics._models.classical import Energy, Ising, as_energy
from nade.physics._models.spins import Bits, SpinFunction
from nade.physics._states.state import Schedule
from nade.physics._symmetry.symmetries import TOLERANCE, Invariances, invariances
from nade.physics._thermal.checks import convergence_warning
from nade.physics._thermal.defaults import THERMAL_COPIES, dissection_of, thermal_budget
from nade.physics._thermal.scouts import Scouts, ordered_rows
from nade.physics._thermal.state import ThermalState
from nade.physics._training.annealing import between, energy_scale, heat
from nade.physics._training.loop import Options, checked
from nade.physics._training.variational import Minimiser, Sample


def thermal_state(
    H: Ising | SpinFunction,
    beta: float,
    *,
    n_sites: int | None = None,
    symmetries: Any = "auto",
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
    symmetries : "auto", None or list of permutations, default="auto"
        Permutations of the sites that generate a group, over all of which the state is averaged.
        Each is checked against H. "auto" finds some from H's graph, and None uses none. Reversing
        all spins is used wherever it is a symmetry.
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
    rng = generator(random_state)
    layout = dissection_of(energy, options.count("n_hidden", LOCAL_HIDDEN))
    beta, scale = float(beta), energy_scale(energy)
    usual = thermal_budget(energy.n_sites, layout is not None)
    ordered = ordered_rows(energy, options.count("n_steps", usual.n_steps) * usual.batch_size, rng)
    known = _invariances(energy, symmetries, ordered)

    if init is not None and not _is_start(init._distribution, known, layout and layout[0]):
        init, history = None, Schedule()
    dissected = (
        layout is not None if init is None else isinstance(init._distribution.network, Local)
    )
    budget, first_beta = thermal_budget(energy.n_sites, dissected), 0.0
    if init is not None:
        network = init._distribution.network
        if init.progress < 1 and init.beta == beta:
            first_beta = init._first_beta
        else:
            reached = budget.annealed(init.progress)
            first_beta = between(init._first_beta, init.beta, reached, scale)
        if init.beta != beta:
            history = Schedule(history.losses)
    elif layout is not None:
        network = initial_local(*layout, rng)
    else:
        width = options.count("n_hidden", budget.n_hidden)
        network = initial_network(energy.n_sites, width, rng, energy)
    options = options.continuing(history)
    averaged = known.around(known.subgroup(THERMAL_COPIES), THERMAL_COPIES)

    heated = heat(energy, ordered, beta, rng)
    scouts = Scouts(energy, beta, budget.batch_size // 2, heated.bits, rng)

    def draw(q: Distribution, size: int, annealed: float, workers: Workers) -> Sample:
        now = between(first_beta, beta, annealed, scale)
        bits = q.network.sample(size, draw_seed(rng), workers)
        losses = q.score(bits, workers) + now * energy._energies(bits)
        missed, pulls = scouts.missed(q, now, losses, workers)
        weights = np.append((losses.mean() - losses) / size, pulls)
        mass = np.full(len(weights), 1 / len(weights))
        return Sample(np.concatenate([bits, missed]), weights, mass, float(losses.mean()))

    state = Minimiser(Distribution(network, averaged), draw, budget, options, rng)(
        "thermal_state",
        history,
        lambda q, history: ThermalState(q, history, n_jobs, beta, energy, first_beta),
    )
    return checked(state, lambda: convergence_warning(state, heated, rng))


def _invariances(energy: Energy, symmetries: Any, ordered: Bits) -> Invariances:
    """A term that acts on few rows escapes random probes, so the flip must keep the lowest too."""
    terms = energy._terms if isinstance(energy, Ising) else None
    known = invariances(lambda bits, _: energy._energies(bits), energy.n_sites, terms, symmetries)
    own = energy._energies(ordered)
    flip = (
        np.abs(energy._energies(ordered ^ np.uint8(1)) - own).max() <= TOLERANCE * np.abs(own).max()
    )
    return known._replace(flip=known.flip and bool(flip))


def _is_start(q: Distribution, known: Invariances, wanted: Stencil | None) -> bool:
    """Weights that sites share fit only a model in which those sites are alike."""
    if isinstance(q.network, Local):
        own = q.network.stencil
        if not (wanted and all(map(np.array_equal, astuple(own)[:4], astuple(wanted)[:4]))):
            return False
    return known.can_continue(q.symmetries)
