from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint16_t, uint32_t, uint64_t


cdef extern from "microkernels.h" nogil:
    enum:
        BLOCK "NADE_BLOCK"
        WORD "NADE_WORD"
        WINDOW_UNITS "NADE_WINDOW_UNITS"

    ctypedef struct Block "nade_block":
        int n_rows, n_outputs
        bint additive
        const int* n_before
        uint32_t* active
        double* inputs
        uint64_t* by_row
        bint silu
        void* by_input

    # The weights of as many hidden units as fit in the vector registers
    ctypedef struct Panel "nade_panel":
        int first_unit, n_units, width
        char* w
        char* u
        char* factors
        char* u_squares

    ctypedef struct Component "nade_component":
        double centre, unit, least_mean, most_mean
        double log_scale, least_log_scale, most_log_scale

    ctypedef struct Warp "nade_warp":
        double origin, spread, low, high, mean, deviation
        double asinh_low, asinh_high

    ctypedef struct Bins "nade_bins":
        bint point
        int n_rows
        double low[16]
        double high[16]
        double width[16]
        double floor[16]
        double ceiling[16]

    ctypedef struct Window "nade_window":
        int n_rows, n_sources, width
        const int* sources
        const int* offsets
        const void* spins

    ctypedef struct Update "nade_update":
        const void* a
        const void* u
        const int* picks
        int n_picks

    ctypedef struct Microkernels "nade_microkernels":
        int itemsize, units, grain, state_bytes, hidden_at, gradient_at
        void (*forward)(const Block*, const Panel*, void*, int, int, void*) noexcept nogil
        void (*forward_tangent)(
            const Block*, const Panel*, const Panel*, void*, void*, void*
        ) noexcept nogil
        uint32_t (*escaped)(const void*, int, int) noexcept nogil
        void (*backward)(
            const Block*, const Panel*, void*, const void*, const Panel*
        ) noexcept nogil
        void (*list_inputs)(const Block*, int, int) noexcept nogil
        void (*feed)(const Block*, int, int, int, void*, void*, bint) noexcept nogil
        int (*exponentiate)(const void*, int, double, void*) noexcept nogil
        void (*bernoulli_log)(
            const void*, const uint16_t*, const int*, int, int, double*
        ) noexcept nogil
        void (*bernoulli_residual)(const void*, uint32_t, double*) noexcept nogil
        void (*softmax)(
            const void*, const void*, ptrdiff_t, int, void*, double*, double*
        ) noexcept nogil
        void (*logistic)(
            const Component*, int, const Bins*, const void*, const void*, bint, void*, void*,
            void*, void*,
        ) noexcept nogil
        void (*warp)(const Warp*, const void*, ptrdiff_t, void*, void*) noexcept nogil
        void (*unwarp)(const Warp*, const void*, ptrdiff_t, void*) noexcept nogil
        void (*logarithms)(void*, ptrdiff_t) noexcept nogil
        void (*activate)(void*, const void*, ptrdiff_t, void*) noexcept nogil
        void (*modulate)(const void*, ptrdiff_t, void*) noexcept nogil
        void (*add_rows)(
            double, const void*, ptrdiff_t, void*, ptrdiff_t, ptrdiff_t, ptrdiff_t
        ) noexcept nogil
        void (*multiply)(
            ptrdiff_t, ptrdiff_t, ptrdiff_t, const void*, ptrdiff_t, ptrdiff_t, const void*, void*
        ) noexcept nogil
        void (*project)(const void*, ptrdiff_t, const void*, ptrdiff_t, void*) noexcept nogil
        void (*combine)(double, const void*, ptrdiff_t, const void*, int, void*) noexcept nogil
        void (*window_forward)(
            const Window*, const void*, const void*, void*, void*, void*
        ) noexcept nogil
        void (*window_backward)(
            const Window*, const void*, void*, const void*, void*, void*
        ) noexcept nogil
        void (*window_updates)(const Update*, int, const void*, int, void*) noexcept nogil


cdef const Microkernels* microkernels_for(Py_ssize_t itemsize) except NULL
cdef bint can_flush_subnormals() noexcept nogil
cdef uint64_t flush_subnormals() noexcept nogil
cdef void restore_subnormals(uint64_t mode) noexcept nogil
