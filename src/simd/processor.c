/* What the processor offers: its instruction sets and its handling of subnormals. */
#include "microkernels.h"

#define OFFER(set)                                                          \
    do {                                                                    \
        extern const nade_microkernels nade_##set##_float32, nade_##set##_float64; \
        nade_instruction_set found = {#set, &nade_##set##_float32, &nade_##set##_float64}; \
        out[count++] = found;                                               \
    } while (0)

#ifdef NADE_X86
#include <immintrin.h>
#ifdef _MSC_VER
#include <intrin.h>
static void cpuid(unsigned leaf, unsigned *r) { __cpuidex((int *)r, (int)leaf, 0); }
static uint64_t saved_registers(void) { return _xgetbv(0); }
#else
#include <cpuid.h>
static void cpuid(unsigned leaf, unsigned *r) { __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]); }
static uint64_t saved_registers(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static int has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

/* The widest vector that both the processor and the operating system support */
static int vector_bits(void)
{
    const unsigned fma = 1u << 12, osxsave = 1u << 27, avx = 1u << 28;
    const unsigned avx2 = 1u << 5, avx512f = 1u << 16, ymm_state = 0x06, zmm_state = 0xE6;
    unsigned highest[4], basic[4], extended[4];
    cpuid(0, highest);
    cpuid(1, basic);
    if (highest[0] < 7 || !has_all(basic[2], fma | osxsave | avx))
        return 128;
    cpuid(7, extended);
    if (!has_all(extended[1], avx2) || !has_all(saved_registers(), ymm_state))
        return 128;
    return has_all(extended[1], avx512f) && has_all(saved_registers(), zmm_state) ? 512 : 256;
}

#define FLUSH 0x8040u /* MXCSR: flush to zero, denormals are zero */
static uint64_t current_mode(void) { return _mm_getcsr(); }
void nade_restore_subnormals(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#elif defined(NADE_ARM) && defined(__GNUC__)
#define FLUSH (1u << 24) /* FPCR.FZ */
static uint64_t current_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
void nade_restore_subnormals(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#define FLUSH 0u
static uint64_t current_mode(void) { return 0; }
void nade_restore_subnormals(uint64_t mode) { (void)mode; }
#endif

int nade_can_flush_subnormals(void) { return FLUSH != 0; }

uint64_t nade_flush_subnormals(void)
{
    uint64_t mode = current_mode();
    nade_restore_subnormals(mode | FLUSH);
    return mode;
}

int nade_instruction_sets(nade_instruction_set *out)
{
    int count = 0;
#if defined(NADE_X86)
    if (vector_bits() >= 512)
        OFFER(avx512);
    if (vector_bits() >= 256)
        OFFER(avx2);
#elif defined(NADE_ARM)
    OFFER(neon);
#endif
    OFFER(portable);
    return count;
}
