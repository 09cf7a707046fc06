"""Generated tables and streams whose right answer is known, over many seeds, with both solvers.

    python bench/robustness.py [--seeds 20] [--solvers natural adam] [--problems NAME ...]

An error is in nats for each column: below the true density for a table, and below a fresh fit for
a stream. Where the test rows lie beyond the training rows, it is in nats for the last column given
the others. A run is wrong if its error passes the problem's tolerance, or if over 2% of its samples
lie where the truth has next to nothing. It is silent if it gave no warning. Each seed also draws
the problem's scales. robustness_physics.py does the same for spins.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import nade

N_TEST, MOST_STRAYS = 4000, 0.02
Generator = np.random.Generator


class Table(NamedTuple):
    draw: Callable[[int], np.ndarray]
    log_p: Callable[[np.ndarray], np.ndarray]
    n_rows: int = 2000
    tolerance: float = 0.1
    weigh: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None


class Stream(NamedTuple):
    batches: list[np.ndarray]
    fresh: np.ndarray  # what a fresh fit trains on
    test: np.ndarray
    tolerance: float = 0.15


class Beyond(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    log_p: np.ndarray  # of each test row's last column, given the others
    tolerance: float = 0.15


class Outcome(NamedTuple):
    error: float
    wrong: bool
    silent: bool


def clusters(rng: Generator, n_columns: int, least: float, most: float) -> Table:
    """Two to five, from ``least`` to ``most`` widths apart, in any unit"""
    k, unit = rng.integers(2, 6), 10 ** rng.uniform(-6, 6)
    separation = np.exp(rng.uniform(np.log(least), np.log(most)))
    places = np.array([rng.permutation(k) for _ in range(n_columns)]).T
    centres = unit * separation * (places + rng.uniform(-0.2, 0.2, places.shape) - rng.normal())
    widths, shares = unit * np.exp(rng.uniform(-1, 0, (k, 1))), rng.dirichlet(np.full(k, 4))

    def draw(n: int) -> np.ndarray:
        which = rng.choice(k, n, p=shares)
        return centres[which] + widths[which] * rng.normal(size=(n, n_columns))

    def log_p(X: np.ndarray) -> np.ndarray:
        return logsumexp(stats.norm.logpdf(X[:, None], centres, widths).sum(2), 1, shares)

    return Table(draw, log_p)


def heavy_tails(rng: Generator) -> Table:
    """Student's t with 0.7 to 3 degrees of freedom, a Pareto and a wide log-normal"""
    laws = stats.t(rng.uniform(0.7, 3)), stats.pareto(rng.uniform(0.6, 2)), stats.lognorm(3)
    return Table(
        lambda n: np.column_stack([law.rvs(n, random_state=rng) for law in laws]),
        lambda X: sum(law.logpdf(x) for law, x in zip(laws, X.T, strict=True)),
    )


def near_copies(rng: Generator) -> Table:
    """The last column is a line through the first two, to within 1e-6 to 0.1."""
    noise, slopes = 10 ** rng.uniform(-6, -1), rng.normal(size=2)

    def draw(n: int) -> np.ndarray:
        X = rng.normal(size=(n, 3))
        return np.c_[X[:, :2], X[:, :2] @ slopes + noise * X[:, 2]]

    def log_p(X: np.ndarray) -> np.ndarray:
        own = stats.norm.logpdf(X[:, 2], X[:, :2] @ slopes, noise)
        return stats.norm.logpdf(X[:, :2]).sum(1) + own

    return Table(draw, log_p)


def near_certain_bits(rng: Generator) -> Table:
    """Each bit repeats the last, but for one in 100 to 10,000."""
    flip = np.r_[0.5, np.full(19, 10 ** rng.uniform(-4, -2))]
    return Table(
        lambda n: np.cumsum(rng.random((n, 20)) < flip, axis=1) % 2,
        lambda X: np.log(np.where(np.diff(X, axis=1, prepend=0) != 0, flip, 1 - flip)).sum(1),
        tolerance=0.02,
    )


def gaussian(rng: Generator, n_columns: int) -> Table:
    root = np.eye(n_columns) + 0.5 * np.tril(rng.normal(size=(n_columns, n_columns)), -1)
    law = stats.multivariate_normal(rng.normal(size=n_columns), root @ root.T)
    return Table(lambda n: law.rvs(n, random_state=rng).reshape(n, -1), law.logpdf)


def tiny(rng: Generator) -> Table:
    """15 to 40 rows cannot show much, so the tolerance is wide."""
    return gaussian(rng, 3)._replace(n_rows=int(rng.integers(15, 41)), tolerance=1.0)


def extreme_weights(rng: Generator) -> Table:
    """As many rows again from somewhere else, with weights 1e6 to 1e12 times as small"""

    def weigh(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = np.repeat([10 ** rng.uniform(6, 12), 1], len(X)) * 10 ** rng.uniform(-20, 20)
        return np.r_[X, 30 + 5 * X], weights

    return gaussian(rng, 3)._replace(weigh=weigh)


def stream(rng: Generator, change: str) -> Stream:
    """Batches of 200 rows of two related columns: 20, then the change, then 150"""
    table = gaussian(rng, 2)
    old, new = table.draw(4000), table.draw(30_000 + 4000 + N_TEST)
    match change:
        case "outlier":
            new[0, rng.integers(2)] = 10 ** rng.uniform(3, 12)
        case "shift":
            old += rng.choice([-1, 1], 2) * 10 ** rng.uniform(0.5, 4, 2)
        case "narrowing":
            old *= 10 ** rng.uniform(1, 5)
        case "widening":
            old /= 10 ** rng.uniform(1, 5)
    return Stream(np.split(np.r_[old, new[:30_000]], 170), new[30_000:-N_TEST], new[-N_TEST:])


def sorted_stream(rng: Generator) -> Stream:
    """One pass in 20 to 100 batches, against a fresh fit of all the rows"""
    X = gaussian(rng, 3).draw(10_000 + N_TEST)
    rows = X[:10_000][np.argsort(X[:10_000, rng.integers(3)] * rng.choice([-1, 1]))]
    return Stream(np.array_split(rows, rng.integers(20, 101)), rows, X[10_000:])


def drifting_labels(rng: Generator) -> Stream:
    """Labels and bits whose rare values become the common ones"""
    shares = np.array([0.88, 0.06, 0.03, 0.03]), np.array([0.01, 0.01, 0.08, 0.9])

    def draw(n: int, late: int) -> np.ndarray:
        labels = rng.choice(4, (n, 2), p=shares[late])
        return np.c_[labels + 2, rng.random((n, 4)) < (0.002, 0.95)[late]]

    batches = [draw(300, k >= 100) for k in range(200)]
    return Stream(batches, draw(4000, 1), draw(N_TEST, 1))


def _times(rng: Generator) -> pd.DatetimeIndex:
    """3,000 in three to twenty weeks of any year, and then the test's: a day to ten years later"""
    start = pd.Timestamp("1975") + pd.Timedelta(days=rng.integers(20_000))
    span, later = 7 * rng.integers(3, 21), round(10 ** rng.uniform(0, 3.56))
    days = rng.uniform(0, span, 3000 + N_TEST) + np.repeat([0, span + later], [3000, N_TEST])
    return (start + pd.to_timedelta(days, "D")).floor("s")


def later_cycles(rng: Generator) -> Beyond:
    """A reading that follows the hour and the weekend"""
    at, unit = _times(rng), 10 ** rng.uniform(-3, 3)
    hours = (at - at.floor("D")) / pd.Timedelta("1h") + rng.uniform(0, 24)
    law = stats.norm(unit * (3 * np.sin(np.pi * hours / 12) + 2 * (at.day_of_week >= 5)), unit)
    rows = pd.DataFrame({"at": at, "reading": law.rvs(random_state=rng)})
    return Beyond(rows[:3000], rows[3000:], law.logpdf(rows.reading)[3000:])


def later_lags(rng: Generator) -> Beyond:
    """An end that follows its start by ten minutes to three days"""
    start, law = _times(rng), stats.gamma(3, scale=10 ** rng.uniform(2.3, 4.9))
    lags = np.ceil(law.rvs(len(start), random_state=rng))
    rows = pd.DataFrame({"start": start, "end": start + pd.to_timedelta(lags, "s")})
    return Beyond(rows[:3000], rows[3000:], law.logpdf(lags[3000:] - 0.5))


def larger_terms(rng: Generator) -> Beyond:
    """A total, to within noise, of terms that have grown 2 to 100 times"""
    growth = np.repeat([1, 10 ** rng.uniform(0.3, 2)], [2000, N_TEST])
    a, b = rng.lognormal(rng.uniform(-5, 5), 0.5, (2, len(growth))) * growth
    law = stats.norm(a + b, np.median(a[:2000]) * 1e-3)
    rows = pd.DataFrame({"a": a, "b": b, "total": law.rvs(random_state=rng)})
    return Beyond(rows[:2000], rows[2000:], law.logpdf(rows.total)[2000:], 0.3)


def next_count(rng: Generator) -> Beyond:
    """A line through 5 to 20 whole numbers, asked about the next. One step is a deviation."""
    top, unit = rng.integers(5, 21), 10 ** rng.uniform(-3, 3)
    counts = np.r_[rng.integers(top, size=2000), np.full(N_TEST, top)]
    law = stats.norm(unit * counts, unit)
    rows = pd.DataFrame({"count": counts, "price": law.rvs(random_state=rng)})
    return Beyond(rows[:2000], rows[2000:], law.logpdf(rows.price)[2000:], 0.5)


PROBLEMS: dict[str, Callable[[Generator], Table | Stream | Beyond]] = {
    "near clusters": partial(clusters, n_columns=1, least=2, most=10),
    "far clusters": partial(clusters, n_columns=1, least=10, most=1e6),
    "towns": partial(clusters, n_columns=2, least=10, most=1e6),
    "heavy tails": heavy_tails,
    "near copies": near_copies,
    "near-certain bits": near_certain_bits,
    "tiny table": tiny,
    "extreme weights": extreme_weights,
    "beyond: later cycles": later_cycles,
    "beyond: later lags": later_lags,
    "beyond: larger terms": larger_terms,
    "beyond: next count": next_count,
    **{
        f"stream: {change}": partial(stream, change=change)
        for change in ("outlier", "shift", "narrowing", "widening")
    },
    "stream: sorted": sorted_stream,
    "stream: drifting labels": drifting_labels,
}


def _table_error(table: Table, model: nade.NADE) -> tuple[float, float]:
    X, test = table.draw(table.n_rows), table.draw(N_TEST)
    rows, weights = table.weigh(X) if table.weigh else (X, None)
    truth = table.log_p(test)
    # One far value of a heavy tail must not decide the mean.
    losses = np.minimum(truth - model.fit(rows, sample_weight=weights).score_samples(test), 50)
    with np.errstate(all="ignore"):
        strays = np.mean(~(table.log_p(model.sample(2000, 0)) > truth.min() - 10))
    return losses.mean() / X.shape[1], strays * (table.tolerance < 1)


def _stream_error(stream: Stream, model: nade.NADE) -> tuple[float, float]:
    for batch in stream.batches:
        model.partial_fit(batch)
    fresh = nade.NADE(random_state=0).fit(stream.fresh)
    return (fresh.score(stream.test) - model.score(stream.test)) / stream.test.shape[1], 0.0


def _beyond_error(rows: Beyond, model: nade.NADE) -> tuple[float, float]:
    return np.mean(rows.log_p - model.fit(rows.train).score_columns(rows.test)[:, -1]), 0.0


def run(name: str, solver: str, seed: int) -> Outcome:
    problem = PROBLEMS[name](np.random.default_rng(seed))
    model = nade.NADE(solver=solver, random_state=seed)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        judges = {Table: _table_error, Stream: _stream_error, Beyond: _beyond_error}
        error, strays = judges[type(problem)](problem, model)
    return Outcome(error, not (error <= problem.tolerance and strays <= MOST_STRAYS), not said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--solvers", nargs="+", default=["natural", "adam"])
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS))
    args = parser.parse_args()
    headings = [f"{solver}: median | worst | wrong (silently)" for solver in args.solvers]
    print("| problem |", " | ".join(headings), "|\n" + "|---" * (1 + 3 * len(headings)) + "|")
    for name in args.problems:
        cells = []
        for solver in args.solvers:
            seeds = range(args.first_seed, args.first_seed + args.seeds)
            errors, wrong, silent = np.transpose([run(name, solver, seed) for seed in seeds])
            counts = f"{wrong.sum():.0f} ({(wrong * silent).sum():.0f})"
            cells += [f"{np.median(errors):.3f}", f"{errors.max():.3f}", counts]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
