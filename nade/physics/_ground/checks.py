"""The verdict on a trained state: its errors, and whether anything is worth a warning."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nade._utils.threads import Workers
from nade.physics._ansatz.reversal import odds_of_reversal
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.errors import Residual
from nade.physics._ground.problem import Problem
from nade.physics._ground.reference import Accuracy, Relaxed
from nade.physics._ground.search import Rival
from nade.physics._ground.state import FLOAT32_ERROR, FLOAT64_ERROR
from nade.physics._ground.valleys import valley_below

N_DRAWS, N_MOVES = 512, 2048
# The shares of the energy's size that are worth a warning: if a lower energy is found, and as an
# estimate from the variance
NEGLIGIBLE_ENERGY, LARGEST_ERROR = 1e-4, 2e-3
MOST_EXCITED = 0.01  # the weight that a state may have on excited states
NEGLECT = 3.0  # the nats by which a neglected valley's row is less likely than a typical draw
ADVICE = "Raise n_steps, batch_size or n_hidden, or try another random_state."


class Verdict(NamedTuple):
    accuracy: Accuracy
    warning: str | None


def assess(
    psi: Wavefunction,
    problem: Problem,
    rivals: list[Rival],
    fall: float,
    rng: np.random.Generator,
    workers: Workers,
) -> Verdict:
    """``psi`` is in the frame of the balanced operator. For ``fall``, see ``Residual``."""
    if psi.q.sector in problem.exact:
        return _against_exact(psi, problem, workers)
    residual = Residual(psi, problem.balanced, rng, workers)
    accuracy = residual.accuracy(fall)
    return Verdict(accuracy, _warning(residual, accuracy, problem, rivals))


def _warning(
    residual: Residual, accuracy: Accuracy, problem: Problem, rivals: list[Rival]
) -> str | None:
    q, size, said = residual.psi.q, residual.size, f"its energy is {residual.own_energy:.6g}"
    if problem.exact:
        return f"The state is in the wrong sector: {said}. Train without init."
    if problem.rule.exact and _starvation(residual) > NEGLIGIBLE_ENERGY * size:
        return (
            "The state has collapsed: it gives its rows' neighbours far less weight than H "
            "demands. Raise batch_size, or lower the solver's learning_rate."
        )
    if residual.suggested > LARGEST_ERROR * size:
        said += f", with a variance of {residual.own_variance:.2g}"
        return f"The state has not converged: {said}. {ADVICE}"
    if _lacks_valley(residual, problem):
        said += ", but annealing finds a lower valley that it hardly draws"
        return f"The state is in the wrong valley: {said}. {ADVICE}"
    assert isinstance(accuracy.reference, Relaxed)
    held, due = expit([odds_of_reversal(q), accuracy.reference.log_odds])
    if (math.sqrt(held * (1 - due)) - math.sqrt(due * (1 - held))) ** 2 > MOST_EXCITED:
        return (
            f"The tunnelling between two ordered states is not resolved: the second has {held:.1%} "
            f"of the weight, but may be due {due:.1%}. Means that are odd in the spins are rough."
        )
    for rival in rivals:
        # Close levels that only a discrete symmetry tells apart have much the same local means.
        slack = LARGEST_ERROR * size * (rival.sector.n_down == q.sector.n_down)
        if rival.hope(residual.energy) < residual.energy - slack:
            return (
                f"The state may be in the wrong sector: {said}, but a short run at {rival.name} "
                "could end lower. Raise n_steps, or train at each magnetization and compare."
            )
    return None


def _lacks_valley(residual: Residual, problem: Problem) -> bool:
    """Whether a product state lies below the state. Or whether an ordered one, which the state
    neglects, lies below all that its likelier draws lead to: that comparison has no noise."""
    if (valley := problem.valley) is None:
        return False
    psi, size, workers = residual.psi, residual.size, residual.workers
    energy = residual.sure_energy - NEGLIGIBLE_ENERGY * size
    if problem.space.n_down is None and valley.energy < energy:
        return True
    if not (valley.is_ordered and psi.q.sector.holds(row := valley.row).all()):
        return False
    scores = psi.q.score(bits := psi.q.sample(N_DRAWS, residual.rng, workers), workers)
    if psi.q.score(row, workers)[0] > (typical := np.median(scores)) - NEGLECT:
        return False
    own = valley_below(problem.balanced.terms, bits[scores >= typical])
    return valley.energy < own.energy - FLOAT32_ERROR * size


def _starvation(residual: Residual) -> float:
    """A collapsed state draws no row that shows its variance. But with known signs, the eigenvalue
    equation at a target v' demands |psi(v') / psi(v)| >= |element| / (H(v', v') - energy). This is
    the energy by which the state falls short of half of that."""
    sample, found = residual.sample, residual.sample.found
    moves = residual.rng.permutation(len(sample.ratios))[:N_MOVES]
    if not len(moves):
        return 0.0
    sizes, targets = np.abs(found.elements[moves]), found.targets(sample.bits, moves)
    gaps = np.maximum(residual.H._connections(targets).diagonal - residual.energy, sizes)
    shortfalls = sizes**2 / gaps / 2 - sample.flows[moves]
    return float(np.mean(sample.mass[found.owners[moves]] * shortfalls)) * len(sample.ratios)


def _against_exact(psi: Wavefunction, problem: Problem, workers: Workers) -> Verdict:
    """An excited state has no variance either, so the overlap decides."""
    known = problem.exact[psi.q.sector]
    reference, own = known.nearest(psi, workers), known.amplitudes(psi, workers)
    exact = reference.amplitudes * psi.phase.signs(known.rows)
    excited = 1 - abs(np.sum(exact.conj() * own)) ** 2
    matrix = known.restored(problem.balanced)
    least = np.sum(exact.conj() * (matrix @ exact)).real
    residual = matrix @ own - least * own
    excess = float(np.sum(own.conj() * residual).real)
    variance = float(np.sum(np.abs(residual - excess * own) ** 2))
    rounding = FLOAT32_ERROR * abs(np.sum(np.abs(own) ** 2 * matrix.diagonal()).real - least)
    accuracy = Accuracy(
        reference, abs(excess) + rounding + FLOAT64_ERROR * abs(least), variance, 0.0
    )
    if excited <= MOST_EXCITED:
        return Verdict(accuracy, None)
    return Verdict(
        accuracy,
        f"The state has not converged: its energy is {excess:.2g} above that of Lanczos iteration, "
        f"and {excited:.0%} of its weight is on excited states. {ADVICE}",
    )
