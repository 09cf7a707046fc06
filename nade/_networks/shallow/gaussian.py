"""The shrunk Gaussian that a network for numbers starts from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from nade._core.residuals import first_inputs
from nade._networks.heads import marginal_outputs
from nade._networks.logistics import Logistics
from nade._networks.shallow.layout import Layout
from nade._networks.shallow.network import Shallow
from nade._networks.shallow.residuals import Regression, numbers_of
from nade._networks.shallow.ridge import LEAST_DEVIATION, known_mean, robust_ridge
from nade._networks.warp import Warp
from nade._networks.whitening import TINY, blocks_of
from nade._utils.arrays import Array, Doubles

# The values that the regression is fitted on, and the rows on which its kinds are compared
MOST_VALUES, JUDGED_ROWS = 2**21, 2048
# Components follow a prediction if that gains this many nats. It blurs any sharp edge of theirs.
LEAST_GAIN = 0.02
# Their centres are spread over this share of a Gaussian, which offsets a logistic's heavier tails.
SPREAD = 0.7
MOST_LOG_VARIANCE = 1.5  # of their scales
WIDE_SHARE = 0.2  # of its own share, that the wide component keeps beside them
# Beyond this optimism, a relation has too few rows for its terms, and the validation rows were
# among them. A prediction that does better then takes its place.
MOST_OPTIMISM = 1.05
LOGISTIC_SCALE = np.sqrt(3) / np.pi  # of a logistic of variance 1


class Regressed(NamedTuple):
    """Every number on one scale. The first four are as Regression has them."""

    slopes: Doubles
    intercepts: Doubles
    centres: Doubles
    spreads: Doubles
    optimism: Doubles
    residuals: Doubles  # (numbers, rows), as large as new rows' would be
    # The mean log of the plain error. Hidden units can learn a row's scale, which then counts so.
    error: Doubles


def with_regression(layout: Layout, rows: Array) -> Layout:
    """The layout of a network for numbers, if it has any.

    A number is regressed on the plain scale or on the warped one, whichever predicts it better. Its
    components follow that prediction, unless they start with a better likelihood where they are.
    """
    heads = numbers_of(layout.heads, layout.order)
    if not heads:
        return layout
    variables = np.array(list(heads), np.intp)
    rows = rows[: max(MOST_VALUES // len(heads), JUDGED_ROWS)]
    t = first_inputs(layout.sites, rows)[:, layout.order.argsort()[variables]]
    # A few different rows, however often they are repeated, cannot show that a spread is small.
    least = max(LEAST_DEVIATION, len(np.unique(np.nan_to_num(t[:JUDGED_ROWS]), axis=0)) ** -2.0)
    fits = [_regress(heads, t, plain, least) for plain in (False, True)]
    plain = fits[1].error <= fits[0].error
    fit = Regressed(*(np.where(plain, b.T, a.T).T for a, b in zip(*fits, strict=True)))
    known, modelled = ~np.isnan(t), ~np.isin(variables, layout.context)
    sizes = [np.abs(own[held]) for own, held in zip(fit.residuals, known.T, strict=True)]
    medians = np.array([np.median(own) if len(own) else 0 for own in sizes])
    deviations = np.maximum(np.sqrt(known_mean(fit.residuals.T**2, known)), least)
    regression = Regression(
        variables,
        tuple(head.parts[0].warp for head in heads.values()),
        plain,
        modelled & known.any(axis=0) & fit.slopes.any(axis=1),
        np.concatenate([np.full(at.stop - at.start, at.start) for at in blocks_of(len(heads))]),
        fit.slopes,
        fit.intercepts,
        fit.centres,
        fit.spreads,
        deviations,
        np.maximum(medians, np.maximum(deviations / 20, least)),
    )
    followers = {}
    for k in np.flatnonzero(regression.follows):
        head, residuals = heads[j := int(variables[k])], fit.residuals[k, known[:, k]]
        if plain[k]:
            head = _straightened(head, fit.centres[k], fit.spreads[k])
            residuals = residuals * (fit.spreads[k] / head.parts[0].warp.spread)
        if fit.optimism[k] > MOST_OPTIMISM:
            head = replace(head, parts=head.parts[:1])
        followers[j] = _around(head, residuals)
    following = replace(layout, heads=layout.heads | followers, regression=regression)
    gains = _scores(following, rows[:JUDGED_ROWS]) - _scores(layout, rows[:JUDGED_ROWS])
    # A relation has been fitted to these rows too, so its rival need not allow for that.
    alone = np.array([len(head.parts) == 1 for head in heads.values()])
    follows = regression.follows & (gains[variables] - alone * np.log(fit.optimism) > LEAST_GAIN)
    follows &= (deviations > least) | (least == LEAST_DEVIATION)
    chosen = layout.heads | {j: followers[j] for j in variables[follows].tolist()}
    return replace(layout, heads=chosen, regression=replace(regression, follows=follows))


def with_inherited(layout: Layout, old: Layout, kept: Mapping[int, int]) -> Layout:
    """With the old layout's regression, if it has one of just these numbers"""
    heads = numbers_of(layout.heads, layout.order)
    if not old.regression or [kept.get(j) for j in heads] != old.regression.variables.tolist():
        return layout
    old_heads, followers = numbers_of(old.heads, old.regression.variables), {}
    for j, head in heads.items():
        parts = old_heads[kept[j]].parts
        first = replace(parts[0], parents=head.parts[0].parents)
        followers[j] = replace(head, parts=(first, *head.parts[1 : len(parts)]))
    regression = replace(old.regression, variables=np.array(list(heads), np.intp))
    return replace(layout, heads=layout.heads | followers, regression=regression)


def _scores(layout: Layout, rows: Array) -> Doubles:
    """Of each variable, before any training"""
    outputs = marginal_outputs(layout.heads, layout.order[len(layout.context) :], rows)
    bare = Shallow(replace(layout, n_hidden=0, direct=False), outputs)
    scores: Doubles = bare.score_variables(rows).clip(-1e3).mean(axis=0)
    return scores


def _regress(heads: dict[int, Logistics], t: Doubles, plain: bool, least: float) -> Regressed:
    warps, known = [head.parts[0].warp for head in heads.values()], ~np.isnan(t)
    values = np.column_stack([warp.inverse(own) for warp, own in zip(warps, t.T, strict=True)])
    centres = known_mean(values, known)
    scale = known_mean(np.abs(values - centres), known) + 1e-300  # so that no square overflows
    spreads = scale * np.sqrt(known_mean(np.square((values - centres) / scale), known))
    spreads = np.maximum(spreads, [least * w.spread * w.deviation for w in warps])
    x = np.where(known, (values - centres) / spreads if plain else t, 0)
    blocks = blocks_of(len(heads))
    slopes, predictions = np.zeros((len(heads), blocks[0].stop)), np.empty(t.shape)
    intercepts, optimism = np.empty((2, len(heads)))
    for block in blocks:
        fit = robust_ridge(np.ascontiguousarray(x[:, block]), known[:, block])
        slopes[block, : len(fit.slopes)], intercepts[block], optimism[block] = fit
        predictions[:, block] = fit.predict(x[:, block])
    residuals = (x - predictions) * optimism
    if not plain:
        predictions = np.column_stack(
            [w.inverse(p) for w, p in zip(warps, predictions.T, strict=True)]
        )
        predictions = (predictions - centres) / spreads
    errors = np.abs((values - centres) / spreads - predictions) * optimism
    error = known_mean(np.log(errors + known_mean(errors, known) / 10 + 1e-12), known)
    return Regressed(slopes, intercepts, centres, spreads, optimism, residuals.T, error)


def _straightened(head: Logistics, centre: float, spread: float) -> Logistics:
    """With a straight warp, on which an input stops well beyond the training range"""
    part = head.parts[0]
    ends = part.warp.inverse(np.array(part.reach))
    unit = float(max(spread, np.abs(ends - centre).max() / 4))
    warp = Warp(float(centre), unit, 0.0, 0.0, 0.0, 1.0)
    stretches = 1 / (unit * part.warp.slope(part.warp.inverse(np.array(part.centres))))
    (low, high), wide = warp(ends).tolist(), float(spread / unit)
    finest, widths = (
        (float(np.median(stretches * each)),) * len(each) for each in (part.finest, part.bin_widths)
    )
    part = replace(
        part,
        warp=warp,
        centres=(0.0, *part.centres[1:]),
        units=(wide, *part.units[1:]),
        scales=(max(wide * part.scales[0], 1.5 * finest[0]), *part.scales[1:]),
        finest=finest,
        bin_widths=widths,
        widest=max(2 * wide, (high - low) / 4, 3 * finest[0]),
        reach=(low, high),
        knots=tuple(np.unique(warp(part.warp.inverse(np.array(part.knots)))).tolist()),
    )
    return replace(head, parts=(part, *head.parts[1:]))


def _around(head: Logistics, residuals: Doubles) -> Logistics:
    """With the components after the wide one in the shape of a Gaussian that fits these or, if
    their tails are heavy, of a mixture over scales"""
    part, n = head.parts[0], len(head.parts[0].centres) - 1
    centre = residuals.mean()
    deviation = np.sqrt(np.pi / 2) * np.abs(residuals - centre).mean()
    quantiles = ndtri((np.arange(n) + 0.5) / max(n, 1))
    # If scales are log-normal with the variance v, the root mean square is exp(v / 2) deviations.
    excess = np.log((residuals.std() + TINY) / (deviation + TINY)) - len(residuals) ** -0.5 / 2
    variance = np.clip(2 * excess, 0, MOST_LOG_VARIANCE)
    ranks = np.argsort(np.argsort(np.abs(quantiles), kind="stable"))
    sizes = deviation * np.exp(np.sqrt(variance) * quantiles[ranks] - variance / 2)
    offsets = SPREAD * quantiles
    scale = LOGISTIC_SCALE * sizes * np.sqrt(1 - np.sum(offsets**2) / max(n, 1))
    finest = np.array(part.finest[1:])

    def after_wide(old: tuple[float, ...], new: Doubles) -> tuple[float, ...]:
        return old[0], *new.tolist(), *old[n + 1 :]

    # A prediction may leave the training range, unless that range also holds the head's inputs.
    (low, high), is_free = part.reach, not (part.held or part.atoms)
    room = is_free * (high - low) / 2
    shares = WIDE_SHARE * part.shares[0], *part.shares[1:]
    part = replace(
        part,
        reach=(low - room, high + room),
        centres=after_wide(part.centres, centre + np.minimum(sizes, deviation) * offsets),
        units=after_wide(part.units, np.maximum(deviation, finest)),
        scales=after_wide(part.scales, np.maximum(scale, 1.5 * finest)),
        shares=after_wide(shares, np.full(n, sum(shares[1 : n + 1]) / max(n, 1))),
    )
    return replace(head, parts=(part, *head.parts[1:]))
