/* The vocabulary for AVX2 with FMA. */
#include "microkernels.h"
#ifdef NADE_X86
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC target("avx2,fma")
#endif

#if BITS == 32
typedef float real;
typedef __m256 vec;
#define LANES 8
#define OP(name) _mm256_##name##_ps
#define FAST_DIVIDER
#else
typedef double real;
typedef __m256d vec;
#define LANES 4
#define OP(name) _mm256_##name##_pd
#endif
#define VECTORS 8

#include "x86.h"

#if BITS == 32
/* 12 bits from the estimate, doubled by one Newton step */
static inline vec v_reciprocal(vec x)
{
    vec guess = _mm256_rcp_ps(x);
    return v_fma(guess, v_fnma(x, guess, v_set(1)), guess);
}

static inline vec v_low_bits_to_exponent(vec x)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23));
}

static inline vec v_exponent_to_low_bits(vec x)
{
    __m256i field = _mm256_srli_epi32(_mm256_castps_si256(x), 23);
    return _mm256_or_ps(_mm256_castsi256_ps(field), v_set(0x1.8p23));
}

static inline vec v_from_bits(uint32_t bits)
{
    __m256i lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    __m256i shifted = _mm256_srlv_epi32(_mm256_set1_epi32((int)bits), lane);
    return _mm256_cvtepi32_ps(_mm256_and_si256(shifted, _mm256_set1_epi32(1)));
}

/* A blend in place of a second shuffle: it runs on any port. */
static inline vec fold_neighbours(vec a, vec b)
{
    return v_add(_mm256_blend_ps(a, b, 0xAA), _mm256_permute_ps(_mm256_blend_ps(b, a, 0xAA), 0xB1));
}

static inline vec fold_pairs(vec a, vec b)
{
    return v_add(_mm256_blend_ps(a, b, 0xCC), _mm256_shuffle_ps(a, b, 0x4E));
}

static inline vec fold_halves(vec a, vec b)
{
    return v_add(_mm256_blend_ps(a, b, 0xF0), _mm256_permute2f128_ps(a, b, 0x21));
}

static inline void v_add_totals(const vec *s, real *out)
{
    vec low = fold_pairs(fold_neighbours(s[0], s[1]), fold_neighbours(s[2], s[3]));
    vec high = fold_pairs(fold_neighbours(s[4], s[5]), fold_neighbours(s[6], s[7]));
    v_store(out, v_add(v_load(out), fold_halves(low, high)));
}
#else
static inline vec v_reciprocal(vec x) { return v_div(v_set(1), x); }

static inline vec v_low_bits_to_exponent(vec x)
{
    return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(x), 52));
}

static inline vec v_exponent_to_low_bits(vec x)
{
    __m256i field = _mm256_srli_epi64(_mm256_castpd_si256(x), 52);
    return _mm256_or_pd(_mm256_castsi256_pd(field), v_set(0x1.8p52));
}

static inline vec v_from_bits(uint32_t bits)
{
    __m128i shifted = _mm_srlv_epi32(_mm_set1_epi32((int)bits), _mm_setr_epi32(0, 1, 2, 3));
    return _mm256_cvtepi32_pd(_mm_and_si128(shifted, _mm_set1_epi32(1)));
}

static inline void v_add_totals(const vec *s, real *out)
{
    for (int r = 0; r < NADE_GROUP; r += 4) {
        vec a = _mm256_hadd_pd(s[r], s[r + 1]), b = _mm256_hadd_pd(s[r + 2], s[r + 3]);
        vec totals = v_add(_mm256_blend_pd(a, b, 0xC), _mm256_permute2f128_pd(a, b, 0x21));
        v_store(out + r, v_add(v_load(out + r), totals));
    }
}
#endif

#include "kernels.h"

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
