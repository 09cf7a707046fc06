"""Trains on and scores a memory-mapped file that is larger than this machine's memory.

    python bench/mapped.py FILE [--gib SIZE]

FILE is written, and removed at the end. Memory is the peak of what the process allocates, which
leaves out the pages of the file that the system caches.
"""

import argparse
import os
import time
import tracemalloc
from pathlib import Path

import numpy as np
from timing import problem

import nade

N_COLUMNS = 2048


def main() -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--gib", type=float, default=1.2 * memory)
    arguments = parser.parse_args()
    teacher = nade.NADE.from_weights(*problem(N_COLUMNS, 16, 0.05, 1)[0])
    with arguments.file.open("xb") as file:
        try:
            while file.tell() < arguments.gib * 2**30:
                file.write(teacher.sample(4096, file.tell()).astype(np.float64))
            file.flush()
            measure(np.memmap(arguments.file, np.float64, "r").reshape(-1, N_COLUMNS), teacher)
        finally:
            arguments.file.unlink()
    print(f"This machine has {memory:.1f} GiB.")


def measure(X: np.ndarray, teacher: nade.NADE) -> None:
    tracemalloc.start()
    start = time.perf_counter()
    model = nade.NADE(16, direct=False, max_iter=1, early_stopping=False, random_state=0).fit(X)
    fitted = time.perf_counter()
    score, fresh = model.score(X), teacher.sample(4096, 1)
    print(
        f"{len(X):,} rows, {X.nbytes / 2**30:.1f} GiB: one epoch in {fitted - start:.0f} s, scored "
        f"{score:.2f} in {time.perf_counter() - fitted:.0f} s, with a peak of "
        f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB. On fresh rows it scores "
        f"{model.score(fresh):.2f}, and the model that drew them {teacher.score(fresh):.2f}."
    )


if __name__ == "__main__":
    main()
