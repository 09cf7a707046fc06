"""Runs problems with known answers over many seeds, and prints a row for each."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

import nade
from nade.physics._ground import exact as lanczos

MOST_ERRORS, N_SAMPLES = 5, 20_000
# From a generator, which draws the problem, and the options of its training
Problem = Callable[..., "Result"]


class Result(NamedTuple):
    error: float  # in the problem's own measure
    accurate: bool
    estimates: Iterable[tuple[nade.Estimate, float]] = ()  # each with the truth


class Outcome(NamedTuple):
    error: float
    deviations: np.ndarray  # of the estimates from the truth, in their own errors
    wrong: bool
    silent: bool


def named(judge: Callable[..., Result], *families: Any) -> dict[str, Problem]:
    """A family draws what the judge trains on."""

    def problem(family: Any) -> Problem:
        return lambda rng, **options: judge(family(rng), **options)

    return {family.__name__.replace("_", " "): problem(family) for family in families}


def run(problem: Problem, seed: int, **options: Any) -> Outcome:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        result = problem(np.random.default_rng(seed), random_state=seed, verbose=False, **options)
    z = np.array([abs(found.value - truth) / found.error for found, truth in result.estimates])
    return Outcome(result.error, z, not (result.accurate and all(z <= MOST_ERRORS)), not said)


def sweep(description: str, problems: dict[str, Problem]) -> None:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", default=list(problems), choices=problems)
    parser.add_argument("--solver", default="natural", choices=["natural", "adam"])
    parser.add_argument("--as-large", action="store_true", help="without Lanczos iteration")
    args = parser.parse_args()
    if args.as_large:
        lanczos.MOST_SITES = 0
    columns = "worst | within 3 errors | most errors | warned | wrong (silently) | CPU seconds"
    print(f"| problem | error: median | {columns} |\n" + "|---" * 8 + "|")
    for name in args.problems:
        start, seeds = time.process_time(), range(args.first_seed, args.first_seed + args.seeds)
        found = [run(problems[name], seed, solver=args.solver) for seed in seeds]
        errors, deviations, wrong, silent = zip(*found, strict=True)
        z, in_silence = np.concatenate(deviations), np.logical_and(wrong, silent)
        print(
            f"| {name} | {np.median(errors):.0e} | {max(errors):.0e} | {sum(z <= 3)} of {len(z)} "
            f"| {z.max(initial=0):.1f} | {silent.count(False)} | {sum(wrong)} ({sum(in_silence)}) "
            f"| {(time.process_time() - start) / args.seeds:.0f} |",
            flush=True,
        )
