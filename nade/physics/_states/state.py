"""What every state answers, whatever trained it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from nade._io.file import Saveable
from nade._utils.arrays import Doubles
from nade._utils.options import check_count, generator
from nade._utils.registry import stored
from nade._utils.threads import Workers, chunk_slices
from nade._utils.warnings import warn_user
from nade.physics._ansatz.distribution import Distribution
from nade.physics._models.spins import Bits, Spins, spin_bits, to_spins

Part = TypeVar("Part")

N_SAMPLES = 50_000
# An estimate holds this many spins at a time.
SPINS_AT_ONCE = 2**20


@stored("physics.History")
@dataclass(frozen=True, eq=False)
class Schedule:
    """How a state came to be, as far as users and further training need to know"""

    losses: Doubles = field(default_factory=lambda: np.zeros(0))
    progress: float = 0.0  # the share of the schedule that is done
    warning: str | None = None  # what the check at its end objected to
    # What a resumed run keeps: the options of its schedule, and whether it skips the annealing
    options: dict[str, Any] = field(default_factory=dict)
    warm: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class State(Saveable):
    """Immutable: training returns a new state, and leaves the one that it started from alone."""

    _distribution: Distribution
    _history: Schedule
    _n_jobs: int | None

    @property
    def n_sites(self) -> int:
        """The number of spins."""
        return self._distribution.n_sites

    @property
    def losses(self) -> Doubles:
        """The training loss on the batch of each step so far."""
        return self._history.losses.copy()

    @property
    def progress(self) -> float:
        """The share of its training that is done: below 1 if that was stopped early."""
        return self._history.progress

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Spins:
        """Draw independent configurations.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        int32 array of -1 and +1, of shape (n_samples, n_sites)
        """
        check_count("n_samples", n_samples)
        with Workers(self._n_jobs) as workers:
            return to_spins(self._distribution.sample(n_samples, generator(random_state), workers))

    def score_samples(self, spins: Any) -> Doubles:
        """The exact log-probability with which ``sample`` draws each row.

        Parameters
        ----------
        spins : array of -1 and +1, of shape (n_rows, n_sites)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        with Workers(self._n_jobs) as workers:
            return self._distribution.score(spin_bits(spins, self.n_sites), workers)

    def __repr__(self) -> str:
        done = "" if self.progress == 1 else f", {self.progress:.0%} trained"
        done += ", not converged" if self._history.warning else ""
        return f"<{type(self).__name__}: {self.n_sites} sites{done}>"

    def _measure(
        self,
        measure: Callable[[Bits, Workers], Part],
        n_samples: int,
        random_state: Any,
        group: int = 1,
    ) -> list[Part]:
        """``measure`` of some batches of fresh draws. A sample is ``group`` rows."""
        check_count("n_samples", n_samples, least=2)
        if self._history.warning:
            warn_user(f"This estimate cannot be trusted. {self._history.warning}")
        rng, draw = generator(random_state), self._distribution.sample
        parts = []
        with Workers(self._n_jobs) as workers:
            for chunk in chunk_slices(n_samples, max(1, SPINS_AT_ONCE // self.n_sites)):
                parts.append(
                    measure(draw(group * (chunk.stop - chunk.start), rng, workers), workers)
                )
        return parts
