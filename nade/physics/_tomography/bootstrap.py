"""States that other shots of the same experiment might have given."""

from dataclasses import dataclass

import numpy as np

from nade._utils.registry import stored
from nade._utils.threads import Workers
from nade.physics._ansatz.wavefunction import Wavefunction
from nade.physics._tomography.measurements import Measurements
from nade.physics._tomography.shot_fit import LEAST_DEPHASING, ShotFit
from nade.physics._tomography.shots import Shots

# An error from so many replicas is itself uncertain by 20%.
N_REPLICAS = 12
# Three times the modulus's relaxation time. At a higher rate, a phase can jump to another maximum.
N_STEPS, RATE_SCALE = 100, 0.3


@stored("physics.Bootstrap")
@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each replica goes on from the learnt state, on shots that are drawn from the real ones with
    replacement. That costs as much as the fit, so it waits until an error is asked for."""

    shots: Shots
    batch_size: int
    seed: int

    def replicas(self, psi: Wavefunction, workers: Workers) -> list[Wavefunction]:
        rng, data, found = np.random.default_rng(self.seed), Measurements(self.shots), []
        for _ in range(N_REPLICAS):
            other, fit = data.resampled(rng), ShotFit(psi.q.network, psi.phase, "natural", rng)
            for _ in range(N_STEPS):
                fit.step(
                    other.draw(self.batch_size, rng), other, LEAST_DEPHASING, RATE_SCALE, workers
                )
            found.append(fit.average())
        return found
