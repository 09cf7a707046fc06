"""Whether a fit has ended clearly worse than independent columns."""

import math
from collections.abc import Callable

import numpy as np

from nade._columns.schema import Columns
from nade._networks.independent import independent
from nade._networks.protocol import Network, Trainable
from nade._training.data import Data, Source, Validation, preview
from nade._utils.threads import Workers

# A fit is clearly worse than independent columns if it is short by this much for each, and by this
# many deviations of a row's score. It is judged on so many rows, or not at all.
SHORTFALL, SHORTFALL_DEVIATIONS, FEWEST_JUDGED, MOST_JUDGED = 0.05, 0.5, 50, 2048


def shortfall(
    fitted: Trainable,
    columns: Columns,
    training: Source,
    judge: Callable[[Network, Workers], Validation],
    result: Validation | None,
    limit: str,
    workers: Workers,
) -> str | None:
    """The warning, if it has. That is judged on the validation rows if the fit has a ``result`` on
    them, and otherwise on some training rows. ``limit`` is the option that may have ended it."""
    if training.epoch_length < FEWEST_JUDGED:
        return None
    network = fitted.validation_proxy()
    variables = columns.variables(columns.column_order(fitted.order))
    rows = preview(training, len(variables.order), MOST_JUDGED, np.random.default_rng(0))
    if result is None:
        judge = Data.weighted(rows[: max(4 * network.chunk_rows, 16)], None).validate
        result = judge(network, workers)
    score, plain = result.floored_score, judge(independent(variables, rows), workers)
    allowed = SHORTFALL * len(variables.scored) + SHORTFALL_DEVIATIONS * plain.deviation
    if math.isfinite(score) and score >= plain.floored_score - allowed:
        return None
    return (
        f"The fit is worse than independent columns: it scores {score:.4g} a row, and they score "
        f"{plain.floored_score:.4g}. Its steps were too large or too few, or it has overfitted. "
        f"Lower the solver's learning_rate, raise {limit}, or leave early_stopping and l1 at their "
        "defaults."
    )
