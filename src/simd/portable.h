/* The vocabulary in plain C, and the definition of each verb. A vector is 16 bytes, which
 * compilers map onto whatever registers the baseline has. */
#include <math.h>
#include <string.h>

#include "microkernels.h"

#if BITS == 32
typedef float real;
typedef uint32_t word;
#define LANES 4
#define MANTISSA 23
#else
typedef double real;
typedef uint64_t word;
#define LANES 2
#define MANTISSA 52
#endif
#define VECTORS 8

#define LANEWISE(expression)            \
    {                                   \
        vec v = {0};                    \
        for (int k = 0; k < LANES; k++) \
            v.lane[k] = expression;     \
        return v;                       \
    }

#ifdef __GNUC__ /* which does not find the vectors again in a microkernel that it has unrolled */
typedef real lanes __attribute__((vector_size(16)));
#define ARITHMETIC(operator) { return (vec){a.lane operator b.lane}; }
#else
typedef real lanes[LANES];
#define ARITHMETIC(operator) LANEWISE(a.lane[k] operator b.lane[k])
#endif

typedef struct {
    lanes lane;
} vec;

static inline vec v_set(double x) LANEWISE((real)x)
static inline vec v_from_bits(uint32_t bits) LANEWISE((real)(bits >> k & 1))
static inline vec v_add(vec a, vec b) ARITHMETIC(+)
static inline vec v_sub(vec a, vec b) ARITHMETIC(-)
static inline vec v_mul(vec a, vec b) ARITHMETIC(*)
static inline vec v_div(vec a, vec b) ARITHMETIC(/)
static inline vec v_sqrt(vec x) LANEWISE((real)sqrt(x.lane[k]))
static inline vec v_min(vec a, vec b) LANEWISE(a.lane[k] < b.lane[k] ? a.lane[k] : b.lane[k])
static inline vec v_max(vec a, vec b) LANEWISE(a.lane[k] > b.lane[k] ? a.lane[k] : b.lane[k])
static inline vec v_fma(vec a, vec b, vec c) { return v_add(v_mul(a, b), c); }
static inline vec v_fnma(vec a, vec b, vec c) { return v_sub(c, v_mul(a, b)); }
static inline vec v_reciprocal(vec x) { return v_div(v_set(1), x); }

static inline void v_store(real *p, vec v) { memcpy(p, &v, sizeof v); }

static inline vec v_load(const real *p)
{
    vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

/* The number whose exponent field is the low bits of x's mantissa */
static inline vec v_low_bits_to_exponent(vec x)
{
    word bits[LANES];
    memcpy(bits, &x, sizeof x);
    for (int k = 0; k < LANES; k++)
        bits[k] <<= MANTISSA;
    memcpy(&x, bits, sizeof x);
    return x;
}

/* The reverse, for x > 0: 1.5 * 2^MANTISSA plus x's exponent field */
static inline vec v_exponent_to_low_bits(vec x)
{
    word bits[LANES];
    memcpy(bits, &x, sizeof x);
    LANEWISE((real)(((word)3 << (MANTISSA - 1)) + (bits[k] >> MANTISSA)))
}

/* out[r] += the sum of the lanes of s[r], for a group of rows */
static inline void v_add_totals(const vec *s, real *out)
{
    for (int r = 0; r < NADE_GROUP; r++) {
        real total = 0;
        for (int k = 0; k < LANES; k++)
            total += s[r].lane[k];
        out[r] += total;
    }
}

#include "kernels.h"
