/* The vector tiles as Cython sees them: one table of functions for each instruction set
 * and precision. `real` below is float or double, as the table says.
 *
 * A tile works on the `state` of a block of rows for at most `units` hidden units.
 * `width` is the number of those units in use, a multiple of `lanes`. Bit r of `rows`
 * selects row r of the block. State and packed weights are aligned to 64 bytes.
 */
#ifndef NADE_TILES_H
#define NADE_TILES_H

#include <stdint.h>

#define NADE_BLOCK 16 /* rows in a block: their hot state fits in L1 */
#define NADE_GROUP 8  /* rows whose dot products are reduced together */

#if defined(__x86_64__) || defined(_M_X64)
#define NADE_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define NADE_ARM 1
#endif

typedef struct {
    int itemsize, lanes, units;
    int row_bytes;             /* from one row's state to the next */
    int hidden_at, tangent_at; /* byte offsets of h and of its tangent in a row's state */

    /* Forward */
    void (*reset)(void *state, int width, int n_rows, int additive);
    void (*project)(const void *plane, int width, int n_rows, const void *u, void *out);
    void (*multiply)(void *state, int width, uint32_t rows, const void *factor);
    void (*add)(void *state, int width, uint32_t rows, const void *w, const double *x);
    uint32_t (*escaped)(const void *state, int width, int n_rows);

    /* Derivatives */
    void (*clear)(void *state, int width, int n_rows);
    void (*perturb)(void *state, int width, uint32_t rows, const void *dw, const double *x);
    void (*spread)(void *state, int width, int n_rows, const void *u, const void *delta,
                   void *du);
    void (*spread_squares)(void *state, int width, int n_rows, const void *u, const void *s,
                           void *first, void *second);
    void (*unmultiply)(void *state, int width, uint32_t rows, const void *factor,
                       const double *x, void *dw, int squared);
    void (*unadd)(void *state, int width, uint32_t rows, const void *w, const double *x,
                  void *dw, int squared);

    /* Elementwise */
    int (*exponentiate)(const void *w, int width, double scale, void *factor);
    void (*bernoulli_log)(const void *z, const uint16_t *ones, const int *columns, int n_sites,
                          double *total);
    void (*bernoulli_residual)(const void *z, uint32_t ones, double *residual);
} nade_tiles;

typedef struct {
    const char *name;
    const nade_tiles *float32, *float64;
} nade_instruction_set;

/* The sets that this processor runs, fastest first. Writes at most 3 and returns how many. */
int nade_instruction_sets(nade_instruction_set *out);

/* Flush subnormal results to zero on the calling thread, until the returned mode is restored.
 * Subnormals cost tens of cycles each, and `escaped` needs an underflow to be final. */
uint64_t nade_flush_subnormals(void);
void nade_restore_subnormals(uint64_t mode);
int nade_can_flush_subnormals(void);

#endif
