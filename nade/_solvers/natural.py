"""Natural-gradient steps: how far to go along a curvature's direction, and how much to damp it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from nade._networks.protocol import Trainable
from nade._solvers.batch import Batch, SolverSettings
from nade._solvers.curvatures import Curvature, Kronecker, MatrixFree, SampleSpace
from nade._solvers.trust import bounded_step
from nade._utils.options import check_choice, check_number, is_auto
from nade._utils.registry import stored

CURVATURES: dict[str, Callable[[float, np.random.Generator], Curvature]] = {
    "kronecker": Kronecker,
    "cg": MatrixFree,
    "sample": SampleSpace,
}
STRETCH_SHARE = 0.3  # of each measured step in the running stretch
# A failure raises the damping by this factor, and each good step lowers it again.
RETRIES, RETRY_FACTOR, BOOST_DECAY = 12, 10, 0.98


@stored("NaturalGradient")
@dataclass(frozen=True)
class NaturalGradient(SolverSettings):
    """Settings for natural-gradient training, to pass as ``solver=``.

    Each step goes along (F + damping I)^-1 gradient, by ``learning_rate`` or as far as
    ``radius`` allows, whichever is less.

    Parameters
    ----------
    radius : float, default=2.0
        The largest symmetric KL divergence, in nats, between the model before and after a step.
        It is measured on rows of each step's batch.
    learning_rate : float, default=0.11
        The share of the full natural step to take.
    momentum : float, default=0.65
        The share of the past that each direction keeps.
    damping : float or "auto", default="auto"
        The least damping. "auto" is 2 / rows + 7e-5, up to 0.03. It rises after a step
        that fails.
    curvature : {"kronecker", "cg", "sample"}, default="kronecker"
        Kronecker factors; the exact Fisher matrix by conjugate gradients; or the solve in the
        space of the rows, which is only for rows drawn from the model and so not for ``fit``.
    """

    _: KW_ONLY
    radius: float = 2.0
    learning_rate: float = 0.11
    momentum: float = 0.65
    damping: float | str = "auto"
    curvature: str = "kronecker"

    def __post_init__(self) -> None:
        check_number("radius", self.radius, above=0)
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("momentum", self.momentum, least=0, below=1)
        if not is_auto(self.damping):
            check_number("damping", self.damping, above=0)
        check_choice("curvature", self.curvature, CURVATURES)

    def _start(self, network: Trainable, rng: np.random.Generator) -> "NaturalSolver":
        return NaturalSolver(self, rng)


def _auto_damping(n_rows: float) -> float:
    """A prior's share of the curvature per row, and a floor for the noise of the batches"""
    return min(2 / n_rows + 7e-5, 0.03)


class NaturalSolver:
    def __init__(self, settings: NaturalGradient, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.curvature = self._new_curvature()
        self.boost = 1.0  # damping over its least value
        self.stretch = 1.0  # a step's measured divergence over the curvature's own
        self.n_steps = 0

    def step(self, network: Trainable, batch: Batch, lr_scale: float = 1.0) -> Trainable:
        """A failure forgets the curvature and its momentum, and tries again with more damping."""
        self.n_steps += 1
        for _ in range(RETRIES):
            try:
                with np.errstate(all="ignore"):
                    return self._step(network, batch, lr_scale * self.settings.learning_rate)
            except (np.linalg.LinAlgError, FloatingPointError) as error:
                failure = error
                self.curvature = self._new_curvature()
                self.boost *= RETRY_FACTOR
        raise FloatingPointError("No damping gave a finite natural-gradient step.") from failure

    def _new_curvature(self) -> Curvature:
        return CURVATURES[self.settings.curvature](self.settings.momentum, self.rng)

    def _step(self, network: Trainable, batch: Batch, rate: float) -> Trainable:
        least = self.settings.damping
        damping = self.boost * (_auto_damping(batch.n_data) if isinstance(least, str) else least)
        direction = self.curvature.direction(network, batch, float(damping))
        predicted_kl = self.stretch * direction.square_length
        step = bounded_step(
            network, direction.vector, rate, predicted_kl, batch, self.settings.radius
        )
        if (own := step.rate**2 * direction.square_length) > 0:
            self.stretch += max(STRETCH_SHARE, 1 / self.n_steps) * (
                step.divergence / own - self.stretch
            )
        self.boost = max(1.0, self.boost * BOOST_DECAY)
        return step.network
