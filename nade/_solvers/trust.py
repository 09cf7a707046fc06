"""The trust region: a step is measured as it is taken, and shortened until it fits.

The Fisher matrix predicts a step's length only while the step is small, and it vanishes where
the model is nearly certain. So the divergence is measured between the two real networks.
"""

import math
from typing import Generic, NamedTuple

from nade._networks.protocol import AnyNetwork
from nade._solvers.batch import Batch
from nade._utils.arrays import Reals

# No sample of rows shows what a step does to the rows that it lacks, such as a mode that the
# model has nearly lost. So no parameter moves further than this, whatever the rows say.
LONGEST_MOVE = 2.0
# A step's KL divergence is probed on a few rows of its batch. The small probe is enough for a step
# that uses under this share of the radius.
SMALL_PROBE_ROWS, SMALL_PROBE_SHARE, PROBE_ROWS = 16, 0.35, 64
# Steps aim for this share of the radius, so that few need a second try.
AIM = 0.8
MOST_TRIES = 30


class Step(NamedTuple, Generic[AnyNetwork]):
    network: AnyNetwork
    rate: float
    divergence: float


def bounded_step(
    network: AnyNetwork,
    direction: Reals,
    rate: float,
    predicted_kl: float,
    batch: Batch,
    radius: float,
) -> Step[AnyNetwork]:
    """Along the direction, by ``rate`` or less. ``predicted_kl`` is the divergence that the
    quadratic model expects of a rate of 1, so a rate r should give r^2 times it.
    May raise FloatingPointError."""
    largest = max(float(direction.max()), -float(direction.min()))
    if not math.isfinite(largest + predicted_kl):
        raise FloatingPointError("the direction is not finite")
    if rate * largest > LONGEST_MOVE:
        rate = LONGEST_MOVE / largest
    if rate**2 * predicted_kl > AIM * radius:
        rate = math.sqrt(AIM * radius / predicted_kl)
    n_rows = SMALL_PROBE_ROWS if rate**2 * predicted_kl < SMALL_PROBE_SHARE * radius else PROBE_ROWS
    for _ in range(MOST_TRIES):
        moved = batch.moved(network, direction, rate)
        divergence = batch.divergence(network, moved, n_rows)
        if n_rows == SMALL_PROBE_ROWS and not divergence < SMALL_PROBE_SHARE * radius:
            n_rows = PROBE_ROWS
            divergence = batch.divergence(network, moved, n_rows)
        if divergence <= radius:
            return Step(moved, rate, divergence)
        # A divergence that grows faster than the step's square would ask for too deep a cut.
        rate *= max(math.sqrt(AIM * radius / divergence), 0.2) if divergence < math.inf else 0.2
    raise FloatingPointError("no step stays within the radius")
