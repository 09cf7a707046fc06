"""States that the same experiment might as well have given. Their scatter is a state's error."""

from dataclasses import dataclass, replace

import numpy as np

from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._tomography.density import DensityOperator
from nade.physics._tomography.measurements import Measurements
from nade.physics._tomography.shot_fit import JUDGED_BATCHES, ShotFit, likelihood_of
from nade.physics._tomography.shots import Shots

# An error from so many replicas is itself uncertain by 20%.
N_REPLICAS = 12
N_STEPS = 100  # several times the modulus's relaxation time
# Replicas have this share of the penalty, so that their distance from the state shows its bias too.
PENALTY = 0.2
# A rival that lacks the state's rank or noise first takes this many steps to learn them.
GROWTH_STEPS = 200
# A rival is plausible if its log-likelihood falls short of the state's by at most so many times as
# much as the worst of the state's own replicas, plus so many nats in all.
SHORTFALLS, NATS = 2.0, 3.0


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

    def replicas(self, psi: Wavefunction, workers: Workers) -> list[DensityOperator]:
        rho = DensityOperator.of(*psi)
        rng, data = np.random.default_rng(self.seed), Measurements(self.shots)
        judged = data.draw(JUDGED_BATCHES * self.batch_size, rng)

        def replica(start: DensityOperator) -> DensityOperator:
            """Wherever white noise could be told apart it is free, so errors allow for a little."""
            noise = max(start.noise, 1 / (1 + data.n_shots)) if data.rotated else start.noise
            fit = ShotFit(replace(start, noise=noise), "natural", rng, PENALTY)
            return fit.finish(data.resampled(rng), self.batch_size, N_STEPS, workers)

        def grown(rival: DensityOperator) -> DensityOperator:
            if rho.is_pure or not rival.is_pure:
                return rival
            fit = ShotFit(rival.grown(rho.n_ancillas, rho.noise, rng), "natural", rng)
            return fit.finish(data, self.batch_size, GROWTH_STEPS, workers)

        def score(other: DensityOperator) -> float:
            return likelihood_of(other, judged, workers).value

        found, best = [replica(rho) for _ in range(N_REPLICAS // 2)], score(rho)
        least = best - SHORTFALLS * max(0, best - min(map(score, found))) - NATS / data.n_shots
        rivals = [grown(rival) for rival in self.rivals]
        if rho.n_ancillas:  # a mixed state's rank is far less sure than a pure one's
            rivals *= max(1, N_REPLICAS // 2 // max(1, len(rivals)))
        found += [other for other in map(replica, rivals) if score(other) >= least]
        found += [replica(rho) for _ in range(N_REPLICAS - len(found))]
        if data.rotated and score(replace(rho, conjugated=True)) >= least:
            found[::2] = [replace(other, conjugated=True) for other in found[::2]]
        return found
