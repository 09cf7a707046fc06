"""Threads that share jobs of well under a millisecond, without the GIL.

Member 0 is the caller of `run`, and the others are Python threads inside `serve`. Whoever is free
claims the next task, and the caller waits only for tasks that have been claimed. So a member that
has no core, or that a fork has left behind, holds nothing up. No two tasks write to the same
memory, so results do not depend on who ran which.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdint cimport uint64_t

from nade._core.dispatch cimport flush_subnormals, restore_subnormals


cdef extern from * nogil:
    """
    #if defined(_MSC_VER) && !defined(__clang__)
    #include <intrin.h>
    #define nade_load(at) _InterlockedOr(at, 0)
    #define nade_exchange _InterlockedExchange
    #define nade_decrement _InterlockedDecrement
    #define nade_swap_if(at, old, value) (_InterlockedCompareExchange(at, value, old) == (old))
    #ifdef _M_ARM64
    #define nade_pause __yield
    #else
    #define nade_pause _mm_pause
    #endif
    #else
    #define nade_load(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
    #define nade_exchange(at, value) __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST)
    #define nade_decrement(at) __atomic_sub_fetch(at, 1, __ATOMIC_SEQ_CST)
    #define nade_swap_if __sync_bool_compare_and_swap
    #if defined(__x86_64__)
    #define nade_pause __builtin_ia32_pause
    #elif defined(__aarch64__)
    #define nade_pause() __asm__ volatile("isb")
    #else
    #define nade_pause() ((void)0)
    #endif
    #endif
    """
    long load "nade_load"(long* at)
    long exchange "nade_exchange"(long* at, long value)
    long decrement "nade_decrement"(long* at)
    bint swap_if "nade_swap_if"(long* at, long old, long value)
    void pause "nade_pause"()

cdef enum:
    SPINS = 8192  # before a member sleeps: some 0.2 ms, which bridges the gaps within a step


@cython.final
cdef class Team:
    """If it ``keeps``, the scratch memory of its jobs lasts as long as it does."""

    def __cinit__(self, int n_members, bint keeps):
        self.kept = {} if keeps else None
        self.sleepers = <Sleeper*>PyMem_Calloc(max(n_members, 1), sizeof(Sleeper))
        if not self.sleepers:
            raise MemoryError
        for member in range(max(n_members, 1)):
            self.sleepers[member].bell = PyThread_allocate_lock()
            if not self.sleepers[member].bell:
                raise MemoryError
            PyThread_acquire_lock(self.sleepers[member].bell, WAIT_LOCK)
            self.n_members += 1

    def __dealloc__(self):
        for member in range(self.n_members):
            PyThread_release_lock(self.sleepers[member].bell)
            PyThread_free_lock(self.sleepers[member].bell)
        PyMem_Free(self.sleepers)

    def serve(self, int member):
        """Work as this member until the team is dismissed."""
        if not 0 < member < self.n_members:
            raise ValueError("the team has no such helper")
        cdef uint64_t mode
        with nogil:
            mode = flush_subnormals()
            while not load(&self.dismissed):
                self.work(member)
                self.wait(member)
            restore_subnormals(mode)

    def dismiss(self):
        exchange(&self.dismissed, 1)
        for member in range(1, self.n_members):
            self.wake(member)

    cdef void run(self, Job job, void* context, int n_tasks) noexcept nogil:
        """With subnormals flushed. A second caller at the same time does its own tasks."""
        cdef uint64_t mode = flush_subnormals()
        cdef int k
        if self.n_members == 1 or n_tasks <= 1 or exchange(&self.busy, 1):
            for k in range(n_tasks):
                job(context, k, 0)
        else:
            self.job, self.context, self.n_tasks = job, context, n_tasks
            exchange(&self.unfinished, n_tasks)
            exchange(&self.unclaimed, n_tasks)
            for k in range(1, min(self.n_members, n_tasks)):
                self.wake(k)
            self.work(0)
            while not self.is_wanted(0):
                self.wait(0)
            exchange(&self.busy, 0)
        restore_subnormals(mode)

    cdef void work(self, int member) noexcept nogil:
        """The job is read only after a claim, which keeps it from being replaced."""
        cdef long left = load(&self.unclaimed)
        while left:
            if swap_if(&self.unclaimed, left, left - 1):
                self.job(self.context, self.n_tasks - left, member)
                if decrement(&self.unfinished) == 0 and member:
                    self.wake(0)
            left = load(&self.unclaimed)

    cdef bint is_wanted(self, int member) noexcept nogil:
        if member == 0:
            return load(&self.unfinished) == 0
        return load(&self.unclaimed) or load(&self.dismissed)

    cdef void wait(self, int member) noexcept nogil:
        """Until the member is wanted, or is woken for nothing"""
        cdef Sleeper* own = &self.sleepers[member]
        for _ in range(SPINS):
            if self.is_wanted(member):
                return
            pause()
        exchange(&own.asleep, 1)
        # Whoever takes the flag down decides. If that was another thread, it rings the bell.
        if not (self.is_wanted(member) and exchange(&own.asleep, 0)):
            PyThread_acquire_lock(own.bell, WAIT_LOCK)

    cdef void wake(self, int member) noexcept nogil:
        if exchange(&self.sleepers[member].asleep, 0):
            PyThread_release_lock(self.sleepers[member].bell)
