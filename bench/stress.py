"""64 threads score and sample one model while partial_fit changes it, with 4 BLAS threads.

    python bench/stress.py [--seconds 60]

Fails unless every answer is exactly that of one whole set of weights. Prints the resident memory
as it goes (on Linux).
"""

import argparse
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import nade


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    X = np.random.default_rng(0).random((512, 200)) < 0.2
    model = nade.NADE(256, random_state=0).partial_fit(X)
    end = time.monotonic() + seconds

    def answers() -> list[bytes]:
        results = model.score_samples(X), model.sample(len(X), random_state=0)
        return [hashlib.sha256(result.tobytes()).digest() for result in results]

    def read() -> list[bytes]:
        seen = []
        while time.monotonic() < end:
            seen += answers()
        return seen

    valid, next_report = set(answers()), 0.0
    with threadpool_limits(4), ThreadPoolExecutor(64) as pool:
        readers = [pool.submit(read) for _ in range(64)]
        while time.monotonic() < end:
            model.partial_fit(X[:64])
            valid.update(answers())
            if time.monotonic() > next_report:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                print(f"resident: {pages * 4096 / 2**20:.0f} MiB", flush=True)
                next_report = time.monotonic() + seconds / 6
    seen = [answer for reader in readers for answer in reader.result()]
    wrong = sum(answer not in valid for answer in seen)
    print(f"{len(seen)} answers from {len(set(seen)) // 2} sets of weights; {wrong} wrong")
    raise SystemExit(wrong > 0)


if __name__ == "__main__":
    main()
