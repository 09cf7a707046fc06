"""How far a trained state is from the ground state, and whether that is worth a warning."""

import math
from typing import NamedTuple

import numpy as np

from nade._utils.arrays import Array
from nade._utils.options import draw_seed
from nade._utils.threads import Workers
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._ground.balanced import Balanced
from nade.physics._ground.problem import Problem
from nade.physics._ground.reference import Accuracy, Relaxed
from nade.physics._ground.search import Trial
from nade.physics._ground.slow_modes import SlowModes
from nade.physics._ground.state import FLOAT32_ERROR
from nade.physics._ground.valleys import ORDERED, valley_below
from nade.physics._ground.vmc import Scales, stiffnesses
from nade.physics._models.spins import Bits
from nade.physics._models.terms import Connections
from nade.physics._states.statistics import mean

N_DRAWS, N_MOVES = 2048, 2048
# The shares of the energy's size that are worth a warning: if a lower energy is found, and as an
# estimate from the variance
NEGLIGIBLE_ENERGY, LARGEST_ERROR = 1e-4, 2e-3
MOST_EXCITED = 0.01  # the weight that a state may have on excited states
NEGLECT = 3.0  # the nats by which a neglected valley's row is less likely than a typical draw
# The barrier between two ordered states is where the overlap with them is under this. It is looked
# for among so many drawn spins. A state warns if it lacks this weight of the far side.
BARRIER, BARRIER_SPINS, MOST_LOST = 0.25, 2**22, 1e-3
ADVICE = "Raise n_steps, batch_size or n_hidden, or try another random_state."


class Verdict(NamedTuple):
    accuracy: Accuracy
    warning: str | None


def assess(
    psi: Wavefunction,
    problem: Problem,
    rivals: list[tuple[str, Trial]],
    fall: float,
    rng: np.random.Generator,
    workers: Workers,
) -> Verdict:
    """``psi`` is in the frame of the balanced operator. ``fall`` is what the energy of H itself
    gained late in training. It may gain as much again, where low levels hide from the variance."""
    if psi.q.sector in problem.exact:
        return _against_exact(psi, problem, workers)
    H, bits = problem.balanced, psi.q.sample(N_DRAWS, rng, workers)
    found = H._connections(bits)
    ratios, mass = psi.ratios(bits, found, workers), np.full(N_DRAWS, 1 / N_DRAWS)
    local, flows = found.local_energies(ratios), np.abs(found.elements * ratios)
    energy, deviations = mean(local.real), local - local.mean()
    stiffness = float(stiffnesses(found, mass, flows, deviations, H.n_sites).mean()) or 1.0
    excitation, size = Scales.of(psi.q, found, mass, flows, stiffness)
    modes = SlowModes.of(bits, mass, psi.q.symmetries)
    relaxed = modes.relaxation(bits, mass, found, flows, deviations)
    variance = max(float(local.var()), _variance_with_rare_rows(psi, H, bits, workers))
    excess = variance / excitation + relaxed.gain
    # A slow mode holds a share of the excess. If it costs less than that, its weight is just noise.
    lowest = min(excitation, relaxed.gap * math.sqrt(H.n_sites))
    unexplained = excess / max(lowest, excess, np.finfo(float).tiny)
    own = H.restored(bits, found).local_energies(ratios)
    # Each part's excess is its variance over its excitation energy, and so scales with its unit.
    unit = max(math.sqrt(own.var() / (local.var() or 1.0)), float(H.units.min()))
    rounding = FLOAT32_ERROR * unit * float(flows.sum()) / N_DRAWS
    reference = Relaxed(modes, relaxed.coefficients)
    left = max(unit * excess, fall) + rounding
    accuracy = Accuracy(reference, left, unit**2 * variance, unexplained)

    surely, said = energy.value - 4 * energy.error, f"its energy is {own.real.mean():.6g}"
    if problem.exact:
        return Verdict(accuracy, f"The state is in the wrong sector: {said}. Train without init.")
    if problem.rule.exact and (
        _starvation(H, bits, found, ratios, energy.value, rng) > NEGLIGIBLE_ENERGY * size
    ):
        return Verdict(
            accuracy,
            "The state has collapsed: it gives its rows' neighbours far less weight than H "
            "demands. Raise batch_size, or lower the solver's learning_rate.",
        )
    if excess > LARGEST_ERROR * size:
        said += f", with a variance of {own.var():.2g}"
        return Verdict(accuracy, f"The state has not converged: {said}. {ADVICE}")
    if _lacks_valley(psi, problem, bits, surely - NEGLIGIBLE_ENERGY * size, size, workers):
        said += ", but annealing finds a lower valley that it hardly draws"
        return Verdict(accuracy, f"The state is in the wrong valley: {said}. {ADVICE}")
    if (missing := _lost_tunnelling(psi, problem, rng, workers)) > MOST_LOST:
        return Verdict(
            accuracy,
            f"The state holds one of two ordered states, but tunnelling should put about "
            f"{missing:.1%} of its weight on the other. The field that tells them apart is too "
            "weak to resolve, so means that are odd in the spins are too large.",
        )
    for name, trial in rivals:
        if surely - trial.hope > LARGEST_ERROR * size:
            return Verdict(
                accuracy,
                f"The state may be in the wrong sector: {said}, but a short run at {name} was "
                "heading lower. Raise n_steps, or train at each magnetization and compare.",
            )
    return Verdict(accuracy, None)


def _lacks_valley(
    psi: Wavefunction, problem: Problem, bits: Bits, energy: float, size: float, workers: Workers
) -> bool:
    """Whether a product state lies below this energy. Or whether an ordered one, which the state
    neglects, lies below all that its likelier draws lead to: that comparison has no noise."""
    if (valley := problem.valley) is None:
        return False
    if problem.space.n_down is None and valley.energy < energy:
        return True
    if not (valley.is_ordered and psi.q.sector.holds(row := valley.row).all()):
        return False
    scores = psi.q.score(bits := bits[: len(bits) // 4], workers)
    if psi.q.score(row, workers)[0] > (typical := np.median(scores)) - NEGLECT:
        return False
    own = valley_below(problem.balanced.terms, bits[scores >= typical])
    return valley.energy < own.energy - FLOAT32_ERROR * size


def _lost_tunnelling(
    psi: Wavefunction, problem: Problem, rng: np.random.Generator, workers: Workers
) -> float:
    """The weight that the lowest valley's reversal should have, if the state has next to none.

    The two are a system of two levels. Mean field gives their bias, and their splitting is about
    the weight on the barrier between them, in units of the largest coefficient.
    """
    if psi.q.symmetries.flip or (valley := problem.valley) is None or not valley.is_ordered:
        return 0.0
    other, axis = valley_below(problem.balanced.terms, valley.row ^ np.uint8(1)), valley.spins
    axis = axis / np.sum(axis**2)
    if np.sum(other.spins * axis) > -ORDERED or not psi.q.sector.holds(other.row).all():
        return 0.0
    bits = psi.q.network.sample(BARRIER_SPINS // len(axis), draw_seed(rng), workers)
    overlaps = axis.sum() - 2 * np.einsum("ni,i->n", bits, axis)
    splitting, held = np.mean(np.abs(overlaps) < BARRIER), np.mean(overlaps < -BARRIER)
    weight = math.sin(math.atan2(splitting, abs(other.energy - valley.energy)) / 2) ** 2
    return weight if held < weight / 10 else 0.0


def _variance_with_rare_rows(psi: Wavefunction, H: Balanced, bits: Bits, workers: Workers) -> float:
    """An ordered state's variance lies one move away from the rows that it draws."""
    held, applied = psi.with_applied(H, bits[: len(bits) // 4], workers).T
    energy = np.sum(held.conj() * applied).real / np.sum(np.abs(held) ** 2)
    return float(np.sum(np.abs(applied - energy * held) ** 2, axis=0).mean())


def _starvation(
    H: Balanced,
    bits: Bits,
    found: Connections,
    ratios: Array,
    energy: float,
    rng: np.random.Generator,
) -> float:
    """A collapsed state draws no row that shows its variance. But with known signs, the eigenvalue
    equation at a target v' demands |psi(v') / psi(v)| >= |element| / (H(v', v') - energy). This is
    the energy by which the state falls short of half of that."""
    moves = rng.permutation(len(ratios))[:N_MOVES]
    if not len(moves):
        return 0.0
    sizes = np.abs(found.elements[moves])
    gaps = np.maximum(H._connections(found.targets(bits, moves)).diagonal - energy, sizes)
    shortfall = float(np.mean(sizes * (sizes / gaps / 2 - np.abs(ratios[moves]))))
    return shortfall * len(ratios) / len(bits)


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
    accuracy = Accuracy(reference, abs(excess) + rounding + 1e-15 * abs(least), variance, 0.0)
    if excited <= MOST_EXCITED:
        return Verdict(accuracy, None)
    return Verdict(
        accuracy,
        f"The state has not converged: its energy is {excess:.2g} above that of Lanczos iteration, "
        f"and {excited:.0%} of its weight is on excited states. {ADVICE}",
    )
