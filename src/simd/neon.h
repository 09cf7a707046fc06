/* The vocabulary for 64-bit Arm. */
#include "microkernels.h"
#ifdef NADE_ARM
#include <arm_neon.h>

#if BITS == 32
typedef float real;
typedef float32x4_t vec;
#define LANES 4
#define OP(name) name##_f32
#else
typedef double real;
typedef float64x2_t vec;
#define LANES 2
#define OP(name) name##_f64
#endif
#define VECTORS 16

#define v_load OP(vld1q)
#define v_store OP(vst1q)
#define v_set(x) OP(vdupq_n)((real)(x))
#define v_add OP(vaddq)
#define v_sub OP(vsubq)
#define v_mul OP(vmulq)
#define v_div OP(vdivq)
#define v_sqrt OP(vsqrtq)
#define v_min OP(vminq)
#define v_max OP(vmaxq)
#define v_fma(a, b, c) OP(vfmaq)(c, a, b)
#define v_fnma(a, b, c) OP(vfmsq)(c, a, b)
#define v_reciprocal(x) v_div(v_set(1), x)

#if BITS == 32
#define v_low_bits_to_exponent(x) vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23))
#define v_exponent_to_low_bits(x) \
    vreinterpretq_f32_u32(vsraq_n_u32(vreinterpretq_u32_f32(v_set(0x1.8p23)), vreinterpretq_u32_f32(x), 23))
#define fold(s) vpaddq_f32(vpaddq_f32((s)[0], (s)[1]), vpaddq_f32((s)[2], (s)[3]))
#else
#define v_low_bits_to_exponent(x) vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(x), 52))
#define v_exponent_to_low_bits(x) \
    vreinterpretq_f64_u64(vsraq_n_u64(vreinterpretq_u64_f64(v_set(0x1.8p52)), vreinterpretq_u64_f64(x), 52))
#define fold(s) vpaddq_f64((s)[0], (s)[1])
#endif

static inline vec v_from_bits(uint32_t bits)
{
    real lanes[LANES];
    for (int k = 0; k < LANES; k++)
        lanes[k] = (real)(bits >> k & 1);
    return v_load(lanes);
}

static inline void v_add_totals(const vec *s, real *out)
{
    for (int r = 0; r < NADE_GROUP; r += LANES)
        v_store(out + r, v_add(v_load(out + r), fold(s + r)));
}

#include "kernels.h"
#endif
