"""Refusing, before it starts, work that the memory cannot hold."""

import contextlib
import os
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

# Vectors the size of the parameters that training holds at once
TRAINING_COPIES = 24
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_bytes() -> int:
    """The machine's memory, or a container's limit if that is less"""
    limits = [2**40]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    groups = [Path()]
    with contextlib.suppress(OSError):
        groups += [Path(line.split(":", 2)[2][1:]) for line in OWN_CGROUPS.read_text().splitlines()]
    for folder in {each for group in groups for each in (group, *group.parents)}:
        # Versions 2 and 1. No limit is spelt "max", or as a huge number.
        for file in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((CGROUPS / file).read_text()))
    return min(limits)


def check_memory(needed: float, job: str, remedy: str) -> None:
    if needed > 2**26 and needed > (present := available_bytes()):
        raise ValueError(
            f"{job} takes about {needed / 2**30:,.1f} GiB of memory, and there are "
            f"{present / 2**30:,.1f}. {remedy}."
        )


def check_training_memory(n_parameters: int, dtype: DTypeLike, remedy: str) -> None:
    needed = TRAINING_COPIES * n_parameters * np.dtype(dtype).itemsize
    check_memory(needed, f"Training {n_parameters:,} parameters", remedy)
