from libc.stdint cimport uint32_t, uint64_t


cdef extern from "tiles.h" nogil:
    enum:
        BLOCK "NADE_BLOCK"

    ctypedef struct Tiles "nade_tiles":
        int itemsize, lanes, units, row_bytes, hidden_at, tangent_at
        void (*reset)(void*, int, int, int) noexcept nogil
        void (*project)(const void*, int, int, const void*, void*) noexcept nogil
        void (*multiply)(void*, int, uint32_t, const void*) noexcept nogil
        void (*add)(void*, int, uint32_t, const void*, const double*) noexcept nogil
        uint32_t (*escaped)(const void*, int, int) noexcept nogil
        void (*clear)(void*, int, int) noexcept nogil
        void (*perturb)(void*, int, uint32_t, const void*, const double*) noexcept nogil
        void (*spread)(void*, int, int, const void*, const void*, void*) noexcept nogil
        void (*spread_squares)(
            void*, int, int, const void*, const void*, void*, void*
        ) noexcept nogil
        void (*unmultiply)(
            void*, int, uint32_t, const void*, const double*, void*, int
        ) noexcept nogil
        void (*unadd)(void*, int, uint32_t, const void*, const double*, void*, int) noexcept nogil
        int (*exponentiate)(const void*, int, double, void*) noexcept nogil
        void (*bernoulli_log)(const void*, uint32_t, double*) noexcept nogil
        void (*bernoulli_residual)(const void*, uint32_t, double*) noexcept nogil


cdef const Tiles* tiles_for(Py_ssize_t itemsize) except NULL
cdef bint can_flush_subnormals() noexcept nogil
cdef uint64_t flush_subnormals() noexcept nogil
cdef void restore_subnormals(uint64_t mode) noexcept nogil
