/* AVX-512 in portable C, and the intrinsics that SIMDe lacks. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define __mmask8 simde__mmask8
#define __mmask16 simde__mmask16

/* As far from 1 / x as the instruction is allowed to be */
#undef _mm512_rcp14_ps
#undef _mm512_rcp14_pd
#define _mm512_rcp14_ps(x) _mm512_div_ps(_mm512_set1_ps(1 + 0x1p-14f), x)
#define _mm512_rcp14_pd(x) _mm512_div_pd(_mm512_set1_pd(1 + 0x1p-14), x)

/* All three move whole 128-bit quarters alike. */
#ifndef _mm512_shuffle_f32x4
#define _mm512_shuffle_f32x4(a, b, order) \
    _mm512_castsi512_ps(_mm512_shuffle_i32x4(_mm512_castps_si512(a), _mm512_castps_si512(b), order))
#define _mm512_shuffle_f64x2(a, b, order) \
    _mm512_castsi512_pd(_mm512_shuffle_i32x4(_mm512_castpd_si512(a), _mm512_castpd_si512(b), order))
#endif
