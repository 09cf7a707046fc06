"""Thermal states, by annealed minimisation of the variational free energy."""

import math
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

from nade._solvers.adam import Adam
from nade._solvers.natural import NaturalGradient
from nade._utils.arrays import Doubles
from nade._utils.options import check_number, draw_seed, generator
from nade._utils.threads import SERIAL, Workers
from nade.physics._ansatz.distribution import Distribution
from nade.physics._ansatz.local.network import Local
from nade.physics._ansatz.local.stencil import Stencil
from nade.physics._ansatz.start import LOCAL_HIDDEN, initial_local, initial_network
from nade.physics._models.classical import Energy, Ising, as_energy
from nade.physics._models.spins import Bits, SpinFunction
from nade.physics._states.state import Schedule
from nade.physics._states.statistics import Importance
from nade.physics._symmetry.symmetries import Invariances, invariances
from nade.physics._thermal.defaults import THERMAL_COPIES, dissection_of, thermal_budget
from nade.physics._thermal.state import ThermalState
from nade.physics._training.annealing import anneal, between, calls_per_sweep, energy_scale, uniform
from nade.physics._training.loop import Options, checked
from nade.physics._training.variational import Minimiser, Sample

# Scouts report in shifts, and a step makes about this many calls of an energy function for them.
N_SCOUTS, SCOUT_SHIFTS, CALLS_PER_STEP = 512, 4, 4
# A row is missed if log q is short by this much, plus this many deviations of the draws' own error.
SLACK, SLACK_DEVIATIONS, STRONGEST_PULL = 1.0, 3.0, 1.0

N_CHECK_DRAWS, LEAST_EFFECTIVE_SHARE = 4096, 0.2
# The final check objects to this share of Z in rows that are drawn this many times too rarely,
MISSING_SHARE, TOO_RARE = 0.005, 100
# or to an annealed log Z that is larger by this much, plus this many standard errors.
MISSING_LOG_MASS, MISSING_ERRORS = 0.02, 4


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
    terms = energy._terms if isinstance(energy, Ising) else None
    known = invariances(lambda bits, _: energy._energies(bits), energy.n_sites, terms, symmetries)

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

    scouts = Scouts(energy, rng)

    def draw(q: Distribution, size: int, annealed: float, workers: Workers) -> Sample:
        now = between(first_beta, beta, annealed, scale)
        bits = q.network.sample(size, draw_seed(rng), workers)
        losses = q.score(bits, workers) + now * energy._energies(bits)
        missed, pulls = scouts.missed(q, now, losses, workers)
        weights = np.append(losses.mean() - losses, pulls) / size
        mass = np.full(len(weights), 1 / len(weights))
        return Sample(np.concatenate([bits, missed]), weights, mass, float(losses.mean()))

    state = Minimiser(Distribution(network, averaged), draw, budget, options, rng)(
        "thermal_state",
        history,
        lambda q, history: ThermalState(q, history, n_jobs, beta, energy, first_beta),
    )
    return checked(state, lambda: _convergence_warning(state, rng))


def _is_start(q: Distribution, known: Invariances, wanted: Stencil | None) -> bool:
    """Weights that sites share fit only a model in which those sites are alike."""
    if isinstance(q.network, Local):
        own = q.network.stencil
        if not (wanted and all(map(np.array_equal, astuple(own)[:4], astuple(wanted)[:4]))):
            return False
    return known.can_continue(q.symmetries)


class Scouts:
    """Markov chains that cool down beside the state.

    The free energy hardly minds a missing mode, and its gradient there vanishes with q. So a mode
    that is light at one temperature and heavy at a lower one would be lost for good. Wherever a
    scout stands on a row that q makes far too rare, that row joins the batch and pulls q up.
    """

    def __init__(self, energy: Energy, rng: np.random.Generator) -> None:
        self.energy, self.rng, self.n_steps = energy, rng, 0
        self.bits = uniform(N_SCOUTS, energy.n_sites, rng)

    def missed(
        self, q: Distribution, beta: float, losses: Doubles, workers: Workers
    ) -> tuple[Bits, Doubles]:
        """Those rows and their weights, given log q + beta E of some draws from q"""
        if self.n_steps % -(-calls_per_sweep(self.energy) // CALLS_PER_STEP) == 0:
            self.energy._sweep(self.bits, beta, 1, self.rng, workers)
        self.n_steps += 1
        bits = self.bits[self.n_steps % SCOUT_SHIFTS :: SCOUT_SHIFTS]
        own = q.score(bits, workers) + beta * self.energy._energies(bits)
        deficits = losses.mean() - own - (SLACK + SLACK_DEVIATIONS * losses.std())
        rows = bits[deficits > 0]
        pulls = np.minimum(deficits[deficits > 0], STRONGEST_PULL)
        return q.as_drawn(rows, self.rng, workers) if len(rows) else rows, pulls


def _convergence_warning(state: ThermalState, rng: np.random.Generator) -> str | None:
    importance = Importance(state._draw(N_CHECK_DRAWS, rng).log_weights)
    share, own = importance.effective_share().value, importance.log_normaliser()
    if share < LEAST_EFFECTIVE_SHARE:
        return (
            f"The state has not converged: its effective sample size is {share:.2g} of its draws. "
            "Raise n_steps, batch_size or n_hidden."
        )
    ends, other = anneal(state._energy, state.beta, rng)
    found = np.unique(ends, axis=0)
    log_p = -state.beta * state._energy._energies(found) - own.value
    lost = log_p[state._distribution.score(found, SERIAL) < log_p - math.log(TOO_RARE)]
    # Z is at least what the state sees plus the rows that it is known not to draw.
    gap = float(np.logaddexp.reduce(lost, initial=0.0))
    if other.value - own.value > MISSING_LOG_MASS + MISSING_ERRORS * math.hypot(
        own.error, other.error
    ):
        gap = max(gap, other.value - own.value)
    if gap > MISSING_SHARE:
        return (
            "The state has collapsed onto part of the distribution: annealed Markov chains find "
            f"{-math.expm1(-gap):.1%} of the Boltzmann weight where it hardly draws, so its log Z "
            f"of {own} is about {gap:.2g} too low. Raise n_steps or batch_size."
        )
    return None
