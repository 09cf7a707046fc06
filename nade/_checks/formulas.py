"""Columns that are a sum, a product or a ratio of earlier ones, but for rounding."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nade._checks.fields import Field, printable
from nade._utils.arrays import Array, Doubles, Mask

FEWEST_ROWS, MOST_ROWS = 30, 5000
LOOSEST = 0.05  # of a column's mean deviation: a formula that misses by more is only a trend
SIGNIFICANT = 6  # standard errors

Formula = tuple[str, Doubles, float]  # its text, its values, and what its terms' rounding adds


def formulas(fields: Sequence[Field], exceptions: float) -> Iterator[tuple[str, Mask]]:
    """Each one's text, and the rows that break it"""
    terms: list[Field] = []
    for target in fields:
        if target.kind == "label" or len(np.unique(target.train[~np.isnan(target.train)])) < 3:
            continue
        if rule := _rule(target, terms, _sum, exceptions):
            yield rule
            continue  # as a term of later sums, it would make them ambiguous
        if rule := _rule(target, terms, _product, exceptions):
            yield rule
        terms.append(target)


def _rule(
    target: Field,
    terms: list[Field],
    fit: Callable[[Field, list[Field]], Formula | None],
    exceptions: float,
) -> tuple[str, Mask] | None:
    if (formula := fit(target, terms)) is None:
        return None
    text, values, rounding = formula
    errors = abs(target.values - values)
    judged = ~np.isnan(errors[target.parts.train])
    known = target.train[judged]
    deviation = abs(known - known.mean()).mean()
    error = np.quantile(errors[target.parts.train][judged], 1 - exceptions, method="higher")
    noise = 1e-6 * deviation + 1e-14 * abs(known).max()
    if error > min(LOOSEST * deviation, _step(target) + rounding + noise):
        return None
    return f"{printable(target.name)} = {text}", errors > 2 * error + noise


def _step(f: Field) -> float:
    """An upper bound on what it was rounded to"""
    return float(np.median(np.diff(np.unique(f.train[~np.isnan(f.train)]))))


def _sum(target: Field, terms: list[Field]) -> Formula | None:
    slopes = _regression(target.train, [f.train for f in terms])
    if not slopes:
        return None
    values = sum(slope * terms[k].values for k, slope in slopes.items())
    constant = float(np.nanmedian((target.values - values)[target.parts.train]))
    text = " ".join(
        f"{'-' if slope < 0 else '+'} {f'{abs(slope):.6g} ' * (abs(slope) != 1)}"
        + printable(terms[k].name)
        for k, slope in slopes.items()
    ).removeprefix("+ ")
    if abs(constant) > 1e-6 * np.nanstd(target.train):
        text += f" {'-' if constant < 0 else '+'} {abs(constant):.6g}"
    rounding = sum(abs(slope) * _step(terms[k]) for k, slope in slopes.items())
    return text, np.asarray(values + constant), rounding


def _product(target: Field, terms: list[Field]) -> Formula | None:
    """A sum of logarithms, with whole powers"""
    terms = [f for f in terms if f.kind != "datetime"]
    with np.errstate(all="ignore"):
        logs = [np.log(np.where(f.train == 0, np.nan, abs(f.train))) for f in (target, *terms)]
    slopes = _regression(logs[0], logs[1:])
    powers = {k: round(slope) for k, slope in slopes.items() if round(slope)}
    if not powers or list(powers.values()) == [1]:
        return None
    with np.errstate(all="ignore"):
        values = np.prod([terms[k].values ** power for k, power in powers.items()], axis=0)
        values[np.isinf(values)] = np.nan
        ratios = (target.values / values)[target.parts.train]
    sizes = abs(values[target.parts.train])
    # The largest values are the least disturbed by rounding.
    factor = float(f"{np.nanmedian(ratios[sizes >= np.nanmedian(sizes[sizes > 0])]):.5g}")
    text = f"{factor:g}" + "".join(
        f" {'*' if power > 0 else '/'} {printable(terms[k].name)}"
        + f"^{abs(power)}" * (abs(power) > 1)
        for k, power in sorted(powers.items(), key=lambda item: item[1] < 0)
    )
    return text.removeprefix("1 * "), factor * values, np.inf


def _regression(target: Doubles, terms: list[Doubles]) -> dict[int, float]:
    """The significant slopes of a least-squares fit that leaves little unexplained, each with no
    more digits than are certain. Terms that would leave too few complete rows are passed over."""
    rows = ~np.isnan(target)
    chosen: list[int] = []
    fewest = max(FEWEST_ROWS, rows.sum() // 10)
    for k in sorted(range(len(terms)), key=lambda k: np.isnan(terms[k]).sum()):
        complete = rows & ~np.isnan(terms[k])
        if complete.sum() >= max(fewest, 3 * len(chosen)):
            rows, chosen = complete, sorted([*chosen, k])
    some = np.flatnonzero(rows)[:: 1 + rows.sum() // MOST_ROWS]
    slopes = errors = np.empty(0)
    while chosen:
        X, y = np.column_stack([terms[k][some] for k in chosen]), target[some]
        slopes, errors, residuals = _least_squares(X, y)
        for _ in range(2):  # again, without the rows that may be exceptions
            kept = abs(residuals) <= np.quantile(abs(residuals), 0.97)
            X, y = X[kept], y[kept]
            slopes, errors, residuals = _least_squares(X, y)
        if not residuals.std() < 4 * LOOSEST * y.std():
            return {}
        if (significant := abs(slopes) > SIGNIFICANT * errors).all():
            break
        chosen = np.compress(significant, chosen).tolist()
    return {k: _shortest(slopes[j], SIGNIFICANT * errors[j]) for j, k in enumerate(chosen)}


def _least_squares(X: Array, y: Array) -> tuple[Doubles, Doubles, Doubles]:
    """Slopes, their standard errors, and residuals"""
    X, y = X - X.mean(axis=0), y - y.mean()
    scales = np.linalg.norm(X, axis=0)
    scales[scales == 0] = np.inf
    inverse = np.linalg.pinv(X / scales, 1e-10)
    residuals = y - (X / scales) @ (slopes := inverse @ y)
    noise = max(residuals.std(), 1e-9 * y.std())
    return slopes / scales, noise * np.linalg.norm(inverse, axis=1) / scales, residuals


def _shortest(value: float, tolerance: float) -> float:
    roundings = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(rounded for rounded in roundings if abs(rounded - value) <= tolerance)
