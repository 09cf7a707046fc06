cimport cython
from cpython.pythread cimport PyThread_type_lock

# One task of a job. `member` is the number of the thread that runs it, for its scratch memory.
ctypedef void (*Job)(void* context, int task, int member) noexcept nogil


cdef struct Sleeper:
    PyThread_type_lock bell  # held, but for the moment of a wake-up
    long asleep


@cython.final
cdef class Team:
    cdef readonly int n_members
    cdef dict kept  # scratch memory between jobs, or None
    cdef Sleeper* sleepers  # [member]
    cdef Job job
    cdef void* context
    cdef long n_tasks, unclaimed, unfinished, busy, dismissed

    cdef void run(self, Job job, void* context, int n_tasks) noexcept nogil
    cdef void work(self, int member) noexcept nogil
    cdef bint is_wanted(self, int member) noexcept nogil
    cdef void wait(self, int member) noexcept nogil
    cdef void wake(self, int member) noexcept nogil
