"""Spreads GIL-free work over Python threads without changing its result."""

import os
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import Self, TypeVar

from joblib import cpu_count
from joblib.parallel import get_active_backend

from nade._core.team import Team
from nade._utils.cached import cached_property

Task = TypeVar("Task")
Result = TypeVar("Result")
DASK_RUNNERS = ("dask.local", "distributed.worker")


class Workers:
    """The threads of one call. None outlives it, so there is no pool for a fork to inherit.

    ``map`` and ``run`` share out tasks of some milliseconds, which may run Python. The ``team``
    shares the far shorter ones within a compiled training step.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._n_jobs, self._is_open = n_jobs, False
        self._pool: ThreadPoolExecutor | None = None
        self._helpers: list[Thread] = []

    def __enter__(self) -> Self:
        self._is_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_open = False
        if team := self.__dict__.pop("team", None):
            team.dismiss()
        while self._helpers:
            self._helpers.pop().join()
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    @cached_property
    def n_threads(self) -> int:
        return 1 if self._n_jobs == 1 else _count_threads(self._n_jobs)

    @cached_property
    def team(self) -> Team:
        """No larger than the cores, as its members wait by spinning. Outside ``with`` it is one."""
        is_shared = self._is_open and self.n_threads > 1
        team = Team(min(self.n_threads, cpu_count()) if is_shared else 1, self._is_open)
        self.__dict__["team"] = team  # to be dismissed, even if a thread then fails to start
        for member in range(1, team.n_members):
            helper = Thread(target=team.serve, args=(member,), name="nade", daemon=True)
            helper.start()
            self._helpers.append(helper)
        return team

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Results in the order of the tasks, with few enough under way to bound their memory."""
        if len(tasks) <= 1 or self.n_threads == 1:
            yield from map(work, tasks)
            return
        self._pool = self._pool or ThreadPoolExecutor(self.n_threads, "nade")
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            if len(pending) == 2 * self.n_threads:
                yield pending.popleft().result()
            pending.append(self._pool.submit(work, task))
        while pending:
            yield pending.popleft().result()

    def run(self, work: Callable[[Task], object], tasks: Sequence[Task]) -> None:
        if len(tasks) == 1:  # a generator would be a tenth of the time to score one row
            work(tasks[0])
            return
        for _ in self.map(work, tasks):
            pass


SERIAL = Workers(1)


def _count_threads(n_jobs: int | None) -> int:
    backend, configured = get_active_backend()
    wanted = int(n_jobs or configured or 1)
    if wanted < 0:
        wanted = max(1, cpu_count() + 1 + wanted)
    if wanted > 1 and (backend.nesting_level or _in_dask_task()):
        # The cores are dealt out already, and both tell a process its share by this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return min(wanted, max(1, int(share)) if share.isdigit() else 1)
    return wanted


def _in_dask_task() -> bool:
    """Dask's local schedulers mark their tasks in no other way than by being their callers."""
    callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "dask" in sys.modules and any(name in DASK_RUNNERS for name in callers)


def chunk_slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
