"""States that the same experiment might as well have given. Their scatter is a state's error."""

from dataclasses import dataclass, replace

import numpy as np

from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade.physics._tomography.density import DensityOperator
from nade.physics._tomography.measurements import Measurements
from nade.physics._tomography.shot_fit import JUDGED_BATCHES, ShotFit, likelihood_of
from nade.physics._tomography.shots import Shots

# An error from so many replicas is itself uncertain by 20%.
N_REPLICAS = 12
# Several times the modulus's relaxation time. A rank past 2 relaxes slowly, so takes twice that.
N_STEPS = 100
# Replicas have this share of the penalty, so that their distance from the state shows its bias too.
PENALTY = 0.2
# A rival that has no phases yet, or lacks the state's rank or noise, first takes this many steps.
GROWTH_STEPS = 200
# A rival is plausible unless its log-likelihood is below those of the state and its own replicas by
# their range, plus so many nats in all.
NATS = 3.0


@stored("physics.Bootstrap")
@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each replica is refitted to shots that are drawn from the real ones with replacement. That
    costs as much as the fit, so it waits until an error is asked for.

    A replica that starts from the learnt state cannot show what the bases leave open. So about half
    start from rivals, which are fits from other random phases or of another rank, and count if
    they explain the shots as well. So does the complex conjugate, which only Y can tell apart.
    """

    shots: Shots
    batch_size: int
    seed: int
    rivals: tuple[DensityOperator, ...] = ()

    def replicas(self, rho: DensityOperator, workers: Workers) -> list[DensityOperator]:
        rng, data = np.random.default_rng(self.seed), Measurements(self.shots)
        judged = data.draw(JUDGED_BATCHES * self.batch_size, rng)

        def replica(start: DensityOperator) -> DensityOperator:
            """Wherever white noise could be told apart it is free, so errors allow for a little."""
            noise = max(start.noise, 1 / (1 + data.n_shots)) if data.rotated else start.noise
            fit = ShotFit(replace(start, noise=noise), "natural", rng, PENALTY)
            n_steps = N_STEPS * (2 if start.n_ancillas > 1 else 1)
            return fit.finish(data.resampled(rng), self.batch_size, n_steps, workers)

        def refitted(start: DensityOperator) -> DensityOperator:
            return ShotFit(start, "natural", rng).finish(
                data, self.batch_size, GROWTH_STEPS, workers
            )

        def score(other: DensityOperator) -> float:
            return likelihood_of(other, judged, workers).value

        n_own = N_REPLICAS // 2
        found = [replica(rho) for _ in range(n_own)]
        scores = [score(own) for own in (rho, *found)]
        least = min(scores) - np.ptp(scores) - NATS / data.n_shots
        rivals = [
            refitted(rival.grown(rho.n_ancillas, rho.noise, rng))
            if rival.is_pure and not rho.is_pure
            else rival
            for rival in self.rivals
        ]
        if data.rotated and not self.shots.complete:  # a run from `init` had no other starts
            rivals += [refitted(rho.with_new_phases(rng)) for _ in range(n_own - len(rivals))]
        elif rho.n_ancillas and rivals:  # a mixed state's rank is far less sure than a pure one's
            rivals *= n_own // len(rivals)
        found += [other for other in map(replica, rivals) if score(other) >= least]
        found += [replica(rho) for _ in range(N_REPLICAS - len(found))]
        if data.rotated and score(replace(rho, conjugated=True)) >= least:
            found[::2] = [replace(other, conjugated=True) for other in found[::2]]
        return found
