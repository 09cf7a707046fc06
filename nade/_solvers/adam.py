"""Adam (Kingma and Ba, 2015), on centred hidden units."""

from dataclasses import dataclass

import numpy as np

from nade._core import updates
from nade._networks.protocol import AnyNetwork, Differentiable
from nade._solvers.batch import Batch, SolverSettings
from nade._utils.options import check_number, is_auto
from nade._utils.registry import stored

MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8


@stored("Adam")
@dataclass(frozen=True)
class Adam(SolverSettings):
    """Settings for Adam, to pass as ``solver=``.

    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        Roughly the most that one step moves a parameter. "auto" is the rate that
        ``solver="adam"`` gives the model at hand, which for ``NADE`` is 0.03.

    See Also
    --------
    NaturalGradient : The default solver.

    References
    ----------
    Kingma and Ba, "Adam: a method for stochastic optimization", ICLR 2015.

    Examples
    --------
    >>> import numpy as np, nade
    >>> chances = np.repeat([0.1, 0.9], 100)[:, None]  # three bits that mostly agree
    >>> X = np.random.default_rng(0).random((200, 3)) < chances
    >>> solver = nade.Adam(learning_rate=0.1)
    >>> model = nade.NADE(4, solver=solver, random_state=0).fit(X)
    >>> print(model.score(X) > -1.8)  # independent columns would score -2.08
    True
    """

    learning_rate: float | str = "auto"

    def __post_init__(self) -> None:
        if not is_auto(self.learning_rate):
            check_number("learning_rate", self.learning_rate, above=0)

    def _completed(self) -> "Adam":
        return self._over(Adam(0.03))

    def _start(self, network: Differentiable, rng: np.random.Generator) -> "AdamSolver":
        return AdamSolver(self._completed(), network)


class AdamSolver:
    def __init__(self, settings: Adam, network: Differentiable) -> None:
        self.learning_rate = float(settings.learning_rate)
        self.mean = np.zeros_like(network.theta)
        self.square = np.zeros_like(network.theta)
        self.n_steps = 0
        self.centring = network.centring()

    def step(self, network: AnyNetwork, batch: Batch, lr_scale: float = 1.0) -> AnyNetwork:
        self.n_steps += 1
        vector = batch.gradient(network)
        if self.centring is not None:
            self.centring.of_gradient(vector)
        updates.adam(
            vector,
            self.mean,
            self.square,
            # Bias correction, folded into the shares: (1 - beta) / (1 - beta^t).
            (1 - MEAN_DECAY) / (1 - MEAN_DECAY**self.n_steps),
            (1 - SQUARE_DECAY) / (1 - SQUARE_DECAY**self.n_steps),
            EPSILON,
            batch.workers.team,
        )
        if self.centring is not None:
            self.centring.of_step(vector)
        return batch.moved(network, vector, lr_scale * self.learning_rate)
