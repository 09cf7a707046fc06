"""The progress bar of every long job."""

import sys
from typing import Any

from tqdm.auto import tqdm

# A log keeps every redrawing as a line of its own.
SECONDS_ON_SCREEN, SECONDS_IN_LOG = 0.3, 60.0


def progress_bar(
    name: str, unit: str, total: int | None, shown: bool, *, initial: int = 0, delay: float = 0
) -> "tqdm[Any]":
    on_screen = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    interval = SECONDS_ON_SCREEN if on_screen else SECONDS_IN_LOG
    return tqdm(
        desc=name,
        total=total,
        initial=initial,
        unit=f" {unit}",
        delay=delay,
        mininterval=interval,
        maxinterval=10 * interval,
        disable=not shown,
    )
