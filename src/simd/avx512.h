/* The vocabulary for AVX-512F. */
#include "microkernels.h"
#ifdef NADE_X86
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx512f,avx2,fma")
#endif

#if BITS == 32
typedef float real;
typedef __m512 vec;
#define LANES 16
#define OP(name) _mm512_##name##_ps
#else
typedef double real;
typedef __m512d vec;
#define LANES 8
#define OP(name) _mm512_##name##_pd
#endif
#define VECTORS 8

#include "x86.h"

/* 14 bits from the estimate, doubled by each Newton step */
static inline vec v_reciprocal(vec x)
{
    vec guess = OP(rcp14)(x);
    for (int step = 0; step < BITS / 32; step++)
        guess = v_fma(guess, v_fnma(x, guess, v_set(1)), guess);
    return guess;
}

#if BITS == 32
static inline vec v_low_bits_to_exponent(vec x)
{
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23));
}

static inline vec v_exponent_to_low_bits(vec x)
{
    __m512i field = _mm512_srli_epi32(_mm512_castps_si512(x), 23);
    return _mm512_castsi512_ps(_mm512_or_si512(field, _mm512_castps_si512(v_set(0x1.8p23))));
}

static inline vec v_from_bits(uint32_t bits) { return _mm512_maskz_mov_ps((__mmask16)bits, v_set(1)); }

static inline vec fold_two(vec a, vec b)
{
    return v_add(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
}

/* Each 128-bit quarter of the result holds that quarter's totals of s[0] to s[3]. */
static inline vec fold_four(const vec *s)
{
    vec a = fold_two(s[0], s[1]), b = fold_two(s[2], s[3]);
    return v_add(_mm512_shuffle_ps(a, b, 0x44), _mm512_shuffle_ps(a, b, 0xEE));
}

static inline void v_add_totals(const vec *s, real *out)
{
    vec a = fold_four(s), b = fold_four(s + 4);
    vec halves = v_add(_mm512_shuffle_f32x4(a, b, 0x44), _mm512_shuffle_f32x4(a, b, 0xEE));
    vec totals = v_add(_mm512_shuffle_f32x4(halves, halves, 0x08),
                       _mm512_shuffle_f32x4(halves, halves, 0x0D));
    _mm256_storeu_ps(out, _mm256_add_ps(_mm256_loadu_ps(out), _mm512_castps512_ps256(totals)));
}
#else
static inline vec v_low_bits_to_exponent(vec x)
{
    return _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(x), 52));
}

static inline vec v_exponent_to_low_bits(vec x)
{
    __m512i field = _mm512_srli_epi64(_mm512_castpd_si512(x), 52);
    return _mm512_castsi512_pd(_mm512_or_si512(field, _mm512_castpd_si512(v_set(0x1.8p52))));
}

static inline vec v_from_bits(uint32_t bits) { return _mm512_maskz_mov_pd((__mmask8)bits, v_set(1)); }

static inline vec fold_two(vec a, vec b)
{
    return v_add(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
}

static inline vec fold_quarters(vec a, vec b)
{
    return v_add(_mm512_shuffle_f64x2(a, b, 0x88), _mm512_shuffle_f64x2(a, b, 0xDD));
}

static inline void v_add_totals(const vec *s, real *out)
{
    vec low = fold_quarters(fold_two(s[0], s[1]), fold_two(s[2], s[3]));
    vec high = fold_quarters(fold_two(s[4], s[5]), fold_two(s[6], s[7]));
    v_store(out, v_add(v_load(out), fold_quarters(low, high)));
}
#endif

#include "kernels.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
