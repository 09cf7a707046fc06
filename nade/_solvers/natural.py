"""Natural-gradient steps: how far to go along a curvature's direction, and how much to damp it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from nade._networks.protocol import AnyNetwork, Differentiable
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
KL_RATIO_SHARE = 0.3  # of each step in the running ratio of measured to predicted KL
# A failure raises the damping by this factor, and each good step lowers it again.
RETRIES, RETRY_FACTOR, BOOST_DECAY = 12, 10, 0.98


@stored("NaturalGradient")
@dataclass(frozen=True)
class NaturalGradient(SolverSettings):
    """Settings for natural-gradient training, to pass as ``solver=``.

    Each step goes along (F + damping I)^-1 gradient, by ``learning_rate`` or as far as
    ``radius`` allows, whichever is less.

    A setting that you leave at "auto" keeps the value that ``solver="natural"`` gives it for the
    model at hand. Those of ``NADE`` are named below. ``DeepNADE`` and ``nade.physics`` have
    their own.

    Parameters
    ----------
    radius : float or "auto", default="auto"
        The largest symmetric KL divergence, in nats, between the model before and after a step.
        It is measured on rows of each step's batch. For ``NADE`` it is 2.
    learning_rate : float or "auto", default="auto"
        The share of the full natural step to take. For ``NADE`` it is 0.11.
    momentum : float or "auto", default="auto"
        The share of the past that each direction keeps. For ``NADE`` it is 0.65.
    damping : float or "auto", default="auto"
        The least damping, which rises after a step that fails. For ``NADE`` it is
        2 / rows + 7e-5, up to 0.03.
    curvature : {"auto", "kronecker", "cg", "sample"}, default="auto"
        Kronecker factors (K-FAC), as for ``NADE``; the exact Fisher matrix by conjugate gradients;
        or the solve in the space of the rows, which is only for rows drawn from the model and so
        not for ``fit``.

    See Also
    --------
    Adam : Cheaper steps, and more of them.
    NADE.fisher : The Fisher matrix itself.

    References
    ----------
    Martens and Grosse, "Optimizing neural networks with Kronecker-factored approximate curvature",
    ICML 2015.

    Examples
    --------
    >>> import numpy as np, nade
    >>> chances = np.repeat([0.1, 0.9], 100)[:, None]  # three bits that mostly agree
    >>> X = np.random.default_rng(0).random((200, 3)) < chances
    >>> solver = nade.NaturalGradient(radius=1)
    >>> model = nade.NADE(4, solver=solver, random_state=0).fit(X)
    >>> print(model.score(X) > -1.8)  # independent columns would score -2.08
    True
    """

    _: KW_ONLY
    radius: float | str = "auto"
    learning_rate: float | str = "auto"
    momentum: float | str = "auto"
    damping: float | str = "auto"
    curvature: str = "auto"

    def __post_init__(self) -> None:
        for name in ("radius", "learning_rate", "damping"):
            if not is_auto(value := getattr(self, name)):
                check_number(name, value, above=0)
        if not is_auto(self.momentum):
            check_number("momentum", self.momentum, least=0, below=1)
        check_choice("curvature", self.curvature, ("auto", *CURVATURES))

    def _completed(self) -> "NaturalGradient":
        """The damping stays open, as its default depends on the number of rows."""
        return self._over(
            NaturalGradient(radius=2.0, learning_rate=0.11, momentum=0.65, curvature="kronecker")
        )

    def _start(self, network: Differentiable, rng: np.random.Generator) -> "NaturalSolver":
        return NaturalSolver(self._completed(), rng)


def _auto_damping(n_rows: float) -> float:
    """A prior's share of the curvature per row, and a floor for the noise of the batches"""
    return min(2 / n_rows + 7e-5, 0.03)


class NaturalSolver:
    """The state of one run: a curvature gives each direction, and the trust region its length."""

    def __init__(self, settings: NaturalGradient, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.learning_rate, self.radius = float(settings.learning_rate), float(settings.radius)
        self.curvature = self._new_curvature()
        self.boost = 1.0  # damping over its least value
        self.kl_ratio = 1.0  # a step's measured KL divergence over step^T F step
        self.n_steps = 0

    def step(self, network: AnyNetwork, batch: Batch, lr_scale: float = 1.0) -> AnyNetwork:
        """A failure forgets the curvature and its momentum, and tries again with more damping."""
        self.n_steps += 1
        for _ in range(RETRIES):
            try:
                with np.errstate(all="ignore"):
                    return self._step(network, batch, lr_scale * self.learning_rate)
            except (np.linalg.LinAlgError, FloatingPointError) as error:
                failure = error
                self.curvature = self._new_curvature()
                self.boost *= RETRY_FACTOR
        raise FloatingPointError("No damping gave a finite natural-gradient step.") from failure

    def _new_curvature(self) -> Curvature:
        return CURVATURES[self.settings.curvature](float(self.settings.momentum), self.rng)

    def _step(self, network: AnyNetwork, batch: Batch, rate: float) -> AnyNetwork:
        least = self.settings.damping
        damping = self.boost * (_auto_damping(batch.n_data) if isinstance(least, str) else least)
        direction = self.curvature.direction(network, batch, float(damping))
        predicted_kl = self.kl_ratio * direction.square_length
        step = bounded_step(network, direction.vector, rate, predicted_kl, batch, self.radius)
        if (own := step.rate**2 * direction.square_length) > 0:
            self.kl_ratio += max(KL_RATIO_SHARE, 1 / self.n_steps) * (
                step.divergence / own - self.kl_ratio
            )
        self.boost = max(1.0, self.boost * BOOST_DECAY)
        return step.network
