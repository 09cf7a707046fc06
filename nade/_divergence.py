"""The divergence between two models."""

import math
from typing import Any

import numpy as np

from nade._arrays import Array, Doubles
from nade._base import Autoregressive
from nade._columns.schema import Columns, Encoded
from nade._estimate import Estimate
from nade._options import check_count, generator
from nade._threads import SERIAL, spans

MOST_STATES = 2**20
STATES_AT_ONCE = 2**15


def symmetric_kl(
    p: Autoregressive, q: Autoregressive, n_samples: int = 10_000, random_state: Any = None
) -> Estimate:
    """KL(p | q) + KL(q | p), in nats.

    Parameters
    ----------
    p, q : NADE or NADEEnsemble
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
    models, rng = (p._model(), q._model()), generator(random_state)
    columns = models[0].columns
    if _outcomes(columns) != _outcomes(models[1].columns):
        raise ValueError(
            "p and q must have the same columns, with the same kinds, labels and point masses. "
            "Fit q with columns=p.columns_."
        )

    def scores(rows: Array) -> tuple[Doubles, Doubles]:
        log_p, log_q = (model.score_encoded(Encoded(rows, None)) for model in models)
        return log_p, log_q

    if columns.n_states <= MOST_STATES:
        sizes = [column.n_outcomes for column in columns]
        total, dtype = 0.0, models[0].networks[0].layout.cell_dtype
        for span in spans(math.prod(sizes), STATES_AT_ONCE):
            index = np.arange(span.start, span.stop)[:, None]
            places = np.cumprod([1, *sizes[:-1]])
            log_p, log_q = scores((index // places % sizes).astype(dtype))
            total += float(np.sum((np.exp(log_p) - np.exp(log_q)) * (log_p - log_q)))
        return Estimate(total, 0.0)

    # Under the even mixture of p and q, the divergence is the mean of 2 r tanh(r / 2) with
    # r = log(p / q). No term is negative, so a small divergence is not lost in their noise.
    ratios = [np.subtract(*scores(model.sample(n_samples, rng, SERIAL))) for model in models]
    terms = np.array([ratio * np.tanh(ratio / 2) for ratio in ratios])
    variance = terms.var(axis=1, ddof=1).sum() / n_samples
    return Estimate(float(terms.mean(axis=1).sum()), math.sqrt(variance))


def _outcomes(columns: Columns) -> list[object]:
    """Two models are comparable if these agree. Integers' point masses change no outcome."""
    return [
        (c.kind, c.labels, c.missing, c.scale.low, c.kind == "real" and c.scale.atoms)
        if c.scale
        else (c.labels, c.missing)
        for c in columns
    ]
