"""Every speed figure, through the public API, as a ratio to a peer in the same run.

    python bench/speed.py --data DIR [--parts PART ...]

DIR is as for tables.py, and the parts in PARTS do without it. "bits" needs PyTorch, JAX and Numba.
Set NADE_SIMD to time another instruction set. "threads" and "callers" go by the wall clock, so need
an idle machine. All else is CPU time on one core.
"""

import argparse
from pathlib import Path

import speed_bits
import speed_questions
import speed_tables
from growth import growth
from speed_threads import callers, threads

import nade

PARTS = {
    "bits": speed_bits.against_peers,
    "sgemm": speed_bits.against_sgemm,
    "last": speed_questions.last_column,
    "explain": speed_questions.wide_row,
    "reals": speed_tables.ten_reals,
    "growth": growth,
}
PARTS_WITH_DATA = {
    "row": speed_tables.one_row,
    "jobs": speed_questions.one_record,
    "diamonds": speed_tables.diamonds,
    "threads": threads,
    "callers": callers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    every = [*PARTS, *PARTS_WITH_DATA]
    parser.add_argument("--parts", nargs="+", default=every, choices=every)
    arguments = parser.parse_args()
    if arguments.data is None and (wanting := [p for p in arguments.parts if p not in PARTS]):
        parser.error(f"--data is needed for {', '.join(wanting)}")
    nade.show_config()
    for part in arguments.parts:
        PARTS[part]() if part in PARTS else PARTS_WITH_DATA[part](arguments.data)


if __name__ == "__main__":
    main()
