"""The divergence between two models."""

import math
from typing import Any

import numpy as np

from nade._estimators.autoregressive import Autoregressive, model_of
from nade._utils.arrays import Doubles
from nade._utils.estimate import Estimate
from nade._utils.options import check_count, draw_seed, generator
from nade._utils.threads import chunk_slices

MOST_STATES = 2**20
STATES_AT_ONCE = 2**15


def symmetric_kl(
    p: Autoregressive, q: Autoregressive, n_samples: int = 10_000, random_state: Any = None
) -> Estimate:
    """KL(p | q) + KL(q | p), in nats.

    Parameters
    ----------
    p, q : NADE, NADEEnsemble or DeepNADE
        Fitted to the same columns.
    n_samples : int, default=10000
        Rows to draw from each. Unused if there are at most 2**20 possible rows: then the sum
        runs over them all and is exact.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    Estimate
    """
    check_count("n_samples", n_samples, least=2)
    if not (isinstance(p, Autoregressive) and isinstance(q, Autoregressive)):
        raise ValueError("p and q must each be a NADE, a NADEEnsemble or a DeepNADE.")
    models, rng = (model_of(p), model_of(q)), generator(random_state)
    columns, others = (model.columns for model in models)
    if columns.context or others.context:
        raise ValueError("p and q must have no context, as neither can draw one.")
    # Frames with the same names go by those, and anything else by position.
    named = (
        columns.form.is_frame and others.form.is_frame and set(columns.names) == set(others.names)
    )
    places = (
        [columns.position(name) for name in others.names] if named else list(range(len(others)))
    )
    if len(others) != len(columns) or [c.support for c in others] != [
        columns.items[j].support for j in places
    ]:
        raise ValueError(
            "p and q must have the same columns, with the same kinds, labels, grids and point "
            "masses. Fit q with columns=p.columns_."
        )

    def scores(variables: Doubles) -> tuple[Doubles, Doubles]:
        """Of rows of each column's last variable, in p's order"""
        rows = (
            columns.from_last_variables(variables),
            others.from_last_variables(variables[:, places]),
        )
        return models[0].network.score(rows[0]), models[1].network.score(rows[1])

    if columns.n_states <= MOST_STATES:
        sizes, total = [column.n_outcomes for column in columns], 0.0
        for chunk in chunk_slices(math.prod(sizes), STATES_AT_ONCE):
            index = np.arange(chunk.start, chunk.stop)[:, None]
            log_p, log_q = scores(index // np.cumprod([1, *sizes[:-1]]) % sizes * 1.0)
            total += float(np.sum((np.exp(log_p) - np.exp(log_q)) * (log_p - log_q)))
        return Estimate(total, 0.0)

    # Under the even mixture of p and q, the divergence is the mean of 2 r tanh(r / 2) with
    # r = log(p / q). No term is negative, so a small divergence is not lost in their noise.
    drawn = [m.columns.last_variables(m.network.sample(n_samples, draw_seed(rng))) for m in models]
    ratios = [
        np.subtract(*scores(variables)) for variables in (drawn[0], drawn[1][:, np.argsort(places)])
    ]
    terms = np.array([ratio * np.tanh(ratio / 2) for ratio in ratios])
    variance = terms.var(axis=1, ddof=1).sum() / n_samples
    return Estimate(float(terms.mean(axis=1).sum()), math.sqrt(variance))
