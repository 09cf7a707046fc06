"""Default fits: their CPU time and test score, beside those of another installed version.

    python bench/fitting.py --data DIR [--other PYTHON] [--tables NAME ...] [--parts PART ...]

DIR is as for tables.py. PYTHON is an interpreter in which ``import nade`` gives the version to
compare with. The two take turns, each in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from frames import TABLES, load
from threadpoolctl import threadpool_limits

import nade


def timed(model: Any, table: Any) -> float:
    start = time.process_time()
    model.fit(table)
    return time.process_time() - start


def one_fit(options: argparse.Namespace) -> None:
    train, test = load(options.data, options.tables[0])
    model = nade.NADE(random_state=options.seed)
    print(json.dumps([timed(model, train), model.n_iter_, model.score(test)]))


def against_other(options: argparse.Namespace) -> None:
    pythons = [sys.executable, *[options.other] * bool(options.other)]
    print("\n| |" + " CPU seconds | epochs | test score |" * len(pythons))
    print("|---" * (1 + 3 * len(pythons)) + "|")
    ratios = []
    for name in options.tables:
        command = [__file__, "--data", options.data, "--tables", name, "--parts", "one"]
        command += ["--seed", str(options.seed)]
        fits = [json.loads(subprocess.check_output([python, *command])) for python in pythons]
        print(f"| {name} |", *("{:.1f} | {} | {:.2f} |".format(*fit) for fit in fits), flush=True)
        ratios.append(fits[0][0] / fits[-1][0])
    if options.other:
        print(f"\nTime over the other's: median {np.median(ratios):.2f}, worst {max(ratios):.2f}")


def serial_share(options: argparse.Namespace) -> None:
    """The time of the steps that is spent outside the calls that a team of threads shares"""
    from nade._core import curvature, updates
    from nade._networks.shallow import kronecker, network
    from nade._training.run import Run

    seconds = {"steps": 0.0, "shared": 0.0}

    def clocked(call: Callable[..., Any], account: str) -> Callable[..., Any]:
        def wrapper(*arguments: Any) -> Any:
            start = time.process_time()
            result = call(*arguments)
            seconds[account] += time.process_time() - start
            return result

        return wrapper

    shared = [(network.Shallow, "_sum"), (network, "Weights"), (kronecker, "precondition")]
    shared += [(curvature, "divergences"), *((updates, k) for k in ("penalise", "blend", "move"))]
    for owner, name in shared:
        setattr(owner, name, clocked(getattr(owner, name), "shared"))
    Run.step = clocked(Run.step, "steps")
    print("\n| | serial share of the steps |\n|---|---|")
    for name in options.tables:
        seconds.update(steps=0, shared=0)
        nade.NADE(max_iter=8, random_state=options.seed).fit(load(options.data, name)[0])
        print(f"| {name} | {1 - seconds['shared'] / seconds['steps']:.1%} |", flush=True)


def jobs(options: argparse.Namespace) -> None:
    print("\n| 3,000 rows of | NADE, CPU seconds | imputer over it | detector over it |")
    print("|---" * 4 + "|")
    for name in options.tables:
        table = load(options.data, name)[0][:3000]
        kinds = nade.NADE, nade.NADEImputer, nade.NADEOutlierDetector
        own, *others = (timed(kind(random_state=options.seed), table) for kind in kinds)
        print(f"| {name} | {own:.1f} |", *(f"{t / own:.1f} |" for t in others), flush=True)


PARTS = {"time": against_other, "serial": serial_share, "jobs": jobs, "one": one_fit}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--other", metavar="PYTHON")
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--parts", nargs="+", default=["time", "jobs", "serial"], choices=PARTS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in options.parts:
            PARTS[part](options)


if __name__ == "__main__":
    main()
