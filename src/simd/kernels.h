/* The microkernels, written once. An instruction set's header defines the vocabulary (real, vec, LANES,
 * VECTORS and the v_ verbs) and then includes this file, once for each precision.
 *
 * A panel is VECTORS wide, few enough for one row of it to stay in registers. The heads give each
 * lane a row, or in a block of one row, an output. A lane's steps are the same either way, and
 * sums are in the same order, so a row gets the same bits alone as in any batch.
 */
#include <float.h>
#include <string.h>

#include "microkernels.h"

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define INLINE static __forceinline
#define OUTLINE static __declspec(noinline)
#ifdef NADE_X86
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define prefetch(address) __prefetch((const void *)(address))
#endif
INLINE int lowest_bit(uint64_t bits)
{
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int)index;
}
#else
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define prefetch(address) __builtin_prefetch((const void *)(address))
#define lowest_bit __builtin_ctzll
#endif

#define UNITS (VECTORS * LANES)
#define GRAIN (UNITS / 4)

/* Calls an inline microkernel with its width as a constant, so that its loops unroll into registers. */
#define WITH_KNOWN_WIDTH(tile, width, ...)                   \
    ((width) == 4 * GRAIN   ? tile(4 * GRAIN, __VA_ARGS__)   \
     : (width) == 3 * GRAIN ? tile(3 * GRAIN, __VA_ARGS__)   \
     : (width) == 2 * GRAIN ? tile(2 * GRAIN, __VA_ARGS__)   \
                            : tile(GRAIN, __VA_ARGS__))

/* Runs a statement for i = 0 to n - 1, where n is a constant once all is inlined. The statement must
 * not break or continue. An array of vectors stays in registers only if every index is a constant, so
 * the loop must go. MSVC has no pragma for that, and gets the steps written out, by the conforming
 * preprocessor that /std:c11 turns on. NADE_WRITE_OUT does the same for any compiler, as a test. */
#if (defined(_MSC_VER) && !defined(__clang__)) || defined(NADE_WRITE_OUT)
#define STEP_AT(k, i, n, ...) if (k < (n)) { const ptrdiff_t i = k; __VA_ARGS__; }
#define TWO_STEPS(k, ...) STEP_AT(k, __VA_ARGS__) STEP_AT(k + 1, __VA_ARGS__)
#define FOUR_STEPS(k, ...) TWO_STEPS(k, __VA_ARGS__) TWO_STEPS(k + 2, __VA_ARGS__)
#define UNROLLED(i, n, ...)                                                \
    do {                                                                   \
        FOUR_STEPS(0, i, n, __VA_ARGS__) FOUR_STEPS(4, i, n, __VA_ARGS__)  \
        FOUR_STEPS(8, i, n, __VA_ARGS__) FOUR_STEPS(12, i, n, __VA_ARGS__) \
        for (ptrdiff_t i = 16; i < (n); i++) { __VA_ARGS__; }              \
    } while (0)
#else
#define UNROLLED(i, n, ...) \
    do { _Pragma("GCC unroll 16") for (ptrdiff_t i = 0; i < (n); i++) { __VA_ARGS__; } } while (0)
#endif

#define EACH_VECTOR(i, ...) UNROLLED(i, width / LANES, __VA_ARGS__)
#define EACH_IN_GROUP(r, ...) UNROLLED(r, NADE_GROUP, __VA_ARGS__)
#define EACH_SELECTED(r, mask) \
    for (ptrdiff_t r, rest = (mask); rest && (r = lowest_bit((uint32_t)rest), 1); rest &= rest - 1)

/* Vector i of an array */
INLINE vec get(const real *array, ptrdiff_t i) { return v_load(array + i * LANES); }
INLINE void put(real *array, ptrdiff_t i, vec value) { v_store(array + i * LANES, value); }

/* One lane for each of n items that lie a step apart. The last fills the lanes that are left. */
INLINE vec collect(const real *items, ptrdiff_t step, ptrdiff_t n)
{
    real own[LANES];
    if (step == 1 && n >= LANES)
        return v_load(items);
    UNROLLED(k, LANES, own[k] = items[(k < n ? k : n - 1) * step]);
    return v_load(own);
}

/* The reverse, which leaves all but those items as they are */
INLINE void distribute(real *items, ptrdiff_t step, ptrdiff_t n, vec value)
{
    real own[LANES];
    v_store(step == 1 && n >= LANES ? items : own, value);
    for (ptrdiff_t k = 0; !(step == 1 && n >= LANES) && k < LANES && k < n; k++)
        items[k * step] = own[k];
}

INLINE real *row_of(const void *matrix, ptrdiff_t row, int width)
{
    return (real *)matrix + row * width;
}

/* Asks for the row that a pass through a matrix will reach in so many steps, if there is one. */
INLINE void fetch(int width, const real *row, int steps)
{
    const ptrdiff_t n_lines = (width * sizeof(real) + 63) / 64;
    UNROLLED(k, n_lines, prefetch((uintptr_t)row + steps * UNITS * sizeof(real) + 64 * k));
}

#include "elementary.h"
#include "words.h"

#include "state.h"

#include "backward.h"
#include "direct.h"
#include "elementwise.h"
#include "forward.h"
#include "layers.h"
#include "logistic.h"
#include "products.h"
#include "softmax.h"
#include "warps.h"
#include "windows.h"

const nade_microkernels TABLE = {
    sizeof(real), UNITS, GRAIN, sizeof(State), offsetof(State, h), offsetof(State, da),
    forward, forward_tangent, escaped, backward, list_inputs, feed,
    exponentiate, bernoulli_log, bernoulli_residual, softmax, logistic,
    warp, unwarp, logarithms,
    activate, modulate, add_rows, add_product, add_dots, combine,
    window_forward, window_backward, window_updates,
};
