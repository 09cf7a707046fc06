# The hidden units of one site of a Local network, h = max(a, 0)^2.
#
# A panel of units stays in eight registers of four floats, which every x86-64 and ARM64 processor
# has. Compilers do not find that for themselves. Every processor rounds these sums alike.

cdef extern from * nogil:
    """
    #if defined(__x86_64__) || defined(_M_X64)
    #include <xmmintrin.h>
    typedef __m128 quad;
    #define quad_of _mm_set1_ps
    #define quad_load _mm_loadu_ps
    #define quad_store _mm_storeu_ps
    #define quad_add _mm_add_ps
    #define quad_mul _mm_mul_ps
    #define quad_max _mm_max_ps
    #elif defined(__aarch64__) || defined(_M_ARM64)
    #include <arm_neon.h>
    typedef float32x4_t quad;
    #define quad_of vdupq_n_f32
    #define quad_load vld1q_f32
    #define quad_store vst1q_f32
    #define quad_add vaddq_f32
    #define quad_mul vmulq_f32
    #define quad_max vmaxq_f32
    #else
    typedef struct { float x[4]; } quad;
    #define BY_LANE(value) { quad q; for (int j = 0; j < 4; j++) q.x[j] = (value); return q; }
    static inline quad quad_of(float a) BY_LANE(a)
    static inline quad quad_load(const float *a) BY_LANE(a[j])
    static inline quad quad_add(quad a, quad b) BY_LANE(a.x[j] + b.x[j])
    static inline quad quad_mul(quad a, quad b) BY_LANE(a.x[j] * b.x[j])
    static inline quad quad_max(quad a, quad b) BY_LANE(a.x[j] > b.x[j] ? a.x[j] : b.x[j])
    static inline void quad_store(float *to, quad a) { memcpy(to, a.x, sizeof a.x); }
    #endif
    """
    ctypedef struct quad:
        pass

    quad quad_of(float value)
    quad quad_load(const float* source)
    void quad_store(float* target, quad value)
    quad quad_add(quad a, quad b)
    quad quad_mul(quad a, quad b)
    quad quad_max(quad a, quad b)


cdef enum:
    LANES = 4
    QUADS = 8
    PANEL = 32


cdef inline float total_of(quad value) noexcept nogil:
    cdef float[LANES] lanes
    quad_store(lanes, value)
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline float respond(
    const float* start, const float* table, const int* picks, int n_picks, const float* u,
    int width, float* kept,
) noexcept nogil:
    """u . h for a = start + the picked rows of the table. `kept`, unless NULL, receives a."""
    cdef quad[QUADS] a
    cdef quad zero = quad_of(0), total = quad_of(0)
    cdef const float* row
    cdef Py_ssize_t panel = 0, k, j
    while panel < width:
        for j in range(QUADS):
            a[j] = quad_load(start + panel + j * LANES)
        for k in range(n_picks):
            row = table + panel + picks[k]
            for j in range(QUADS):
                a[j] = quad_add(a[j], quad_load(row + j * LANES))
        if kept:
            for j in range(QUADS):
                quad_store(kept + panel + j * LANES, a[j])
        for j in range(QUADS):
            a[j] = quad_max(a[j], zero)
            a[j] = quad_mul(quad_mul(a[j], a[j]), quad_load(u + panel + j * LANES))
        for j in range(QUADS // 2):
            a[j] = quad_add(a[j], a[j + QUADS // 2])
        total = quad_add(total, quad_add(quad_add(a[0], a[2]), quad_add(a[1], a[3])))
        panel += PANEL
    return total_of(total)


cdef inline void spread(
    const float* values, float scale, float* table, const int* picks, int n_picks, int width
) noexcept nogil:
    """Add scale * values to the picked rows of the table."""
    cdef quad[QUADS] part
    cdef float* row
    cdef Py_ssize_t panel = 0, k, j
    while panel < width:
        for j in range(QUADS):
            part[j] = quad_mul(quad_of(scale), quad_load(values + panel + j * LANES))
        for k in range(n_picks):
            row = table + panel + picks[k]
            for j in range(QUADS):
                quad_store(row + j * LANES, quad_add(quad_load(row + j * LANES), part[j]))
        panel += PANEL


cdef inline float hidden(float a) noexcept nogil:
    cdef float zero = 0
    a = a if a > zero else zero
    return a * a


cdef inline float slope(float a) noexcept nogil:
    cdef float zero = 0
    a = a if a > zero else zero
    return a + a
