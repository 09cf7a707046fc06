"""Refusing, before it starts, work that the memory cannot hold."""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

# Vectors the size of the parameters that training holds at once, with its checkpoints
TRAINING_COPIES = 40
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
USAGE = Path("/proc/self/statm")  # in pages: size, resident, shared, text, 0, data, 0


def available_bytes() -> int:
    """The machine's memory, or less if a container or the process has a limit"""
    if sys.platform == "win32":
        return _windows_memory()
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *_container_limits(), *_process_limits()])


def _windows_memory() -> int:
    # MEMORYSTATUSEX is eight words. The first holds its own size, and the second ullTotalPhys.
    status = (ctypes.c_uint64 * 8)(64)
    if not ctypes.windll.kernel32.GlobalMemoryStatusEx(status):  # type: ignore[attr-defined]
        raise OSError("Windows did not say how much memory there is.")
    return int(status[1])


def _process_limits() -> list[int]:
    """What is left under ``ulimit -v`` and ``ulimit -d``, as batch schedulers set them"""
    import resource  # Windows has none

    mapped = data = 0
    with contextlib.suppress(OSError):  # only Linux says what is in use
        mapped, *_, data, _ = (int(n) * resource.getpagesize() for n in USAGE.read_text().split())
    limits = resource.getrlimit(resource.RLIMIT_AS), resource.getrlimit(resource.RLIMIT_DATA)
    return [
        max(soft - used, 0)
        for (soft, _), used in zip(limits, (mapped, data), strict=True)
        if soft != resource.RLIM_INFINITY
    ]


def _container_limits() -> list[int]:
    limits = []
    groups = [Path()]
    with contextlib.suppress(OSError):
        groups += [Path(line.split(":", 2)[2][1:]) for line in OWN_CGROUPS.read_text().splitlines()]
    for folder in {each for group in groups for each in (group, *group.parents)}:
        # Versions 2 and 1. No limit is spelt "max", or as a huge number.
        for file in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((CGROUPS / file).read_text()))
    return limits


def check_memory(needed: float, job: str, remedy: str) -> None:
    if needed > 2**26 and needed > (present := available_bytes()):
        raise ValueError(
            f"{job} takes about {needed / 2**30:,.1f} GiB of memory, and there are "
            f"{present / 2**30:,.1f}. {remedy}."
        )


def check_training_memory(
    n_parameters: int, dtype: DTypeLike, remedy: str, n_others: int = 0
) -> None:
    """``n_others`` counts the reals in arrays that do not grow with the parameters."""
    needed = (TRAINING_COPIES * n_parameters + n_others) * np.dtype(dtype).itemsize
    check_memory(needed, f"Training {n_parameters:,} parameters", remedy)
