"""Test likelihoods of the defaults on the binary benchmark sets, beside the published figures.

    python bench/likelihood.py --data DIR [--sets NAME ...] [--models NAME ...] [--n-jobs N]

Prints negative log-likelihoods in nats per row, with standard errors over the test rows.
"""

import argparse
import time

from datasets import PUBLISHED, load, summary

import nade

RIVALS = ("NADE", "MADE", "best")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--sets", nargs="+", default=list(PUBLISHED))
    parser.add_argument("--models", nargs="+", default=["NADE", "NADEEnsemble"])
    parser.add_argument("--n-jobs", type=int, default=2)
    arguments = parser.parse_args()
    headings = [f"`{model}()` | seconds" for model in arguments.models]
    print("| set |", " | ".join(headings), "| paper's NADE | MADE | best published |")
    print("|---" * (4 + 2 * len(headings)) + "|")
    for name in arguments.sets:
        train, valid, test = load(arguments.data, name)
        cells = []
        for model in arguments.models:
            if (name, model) == ("binarized_mnist", "NADEEnsemble"):  # it takes hours
                cells += ["", ""]
                continue
            start = time.perf_counter()
            estimator = getattr(nade, model)(n_jobs=arguments.n_jobs, random_state=0)
            estimator.fit(train, X_val=valid)
            seconds, loss = time.perf_counter() - start, -estimator.score_samples(test)
            cells += [summary(loss), f"{seconds:.0f}"]
        cells += [f"{PUBLISHED[name][r]:.2f}" if r in PUBLISHED[name] else "" for r in RIVALS]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
