/* The vector microkernels as Cython sees them: one table of functions for each instruction set
 * and precision. Each void or char pointer is to reals of the table's `itemsize`.
 *
 * A pass takes the `state` of one block of rows and one panel of hidden units along the outputs.
 * Outputs and their gradients are [output, row of the block].
 */
#ifndef NADE_MICROKERNELS_H
#define NADE_MICROKERNELS_H

#include <stddef.h>
#include <stdint.h>

#define NADE_BLOCK 16 /* rows in a block: their hot state fits in L1 */
#define NADE_GROUP 8  /* rows whose dot products are reduced together */
#define NADE_WORD 64  /* inputs in a word of by_row */
#define NADE_WINDOW_UNITS 32 /* a window's width is a multiple of this */

#if defined(__x86_64__) || defined(_M_X64)
#define NADE_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define NADE_ARM 1
#endif

/* A block of rows. Input 0 is the constant 1. */
typedef struct {
    int n_rows, n_outputs;
    int additive;        /* the form of the state: see state.h */
    const int *n_before; /* [output]: how many inputs come before it */
    uint32_t *active;    /* [input]: bit r is set if it is not zero in row r */
    double *inputs;      /* [input, row]: its value in those rows */
    uint64_t *by_row;    /* [word, row]: `active` transposed, for additive state and `feed` */
    int silu;            /* whether h is a sigmoid(a), and not sigmoid(a). It needs additive state */
    void *by_input;      /* [input, row]: unless NULL, an additive `backward` adds its gradient */
} nade_block;

/* The weights of a run of hidden units, or sums of their gradients */
typedef struct {
    int first_unit, n_units;
    int width;       /* n_units, padded with zeros to a multiple of `grain` */
    char *w, *u;     /* [input, width] and [output, width] */
    char *factors;   /* like w, of multiplicative weights: exp(-x w) */
    char *u_squares; /* like u, of sums that are for the Fisher diagonal */
} nade_panel;

/* One logistic, on the warped scale. Its mean is centre + unit * an output, and its log scale is
 * log_scale + an output, each clamped. */
typedef struct {
    double centre, unit, least_mean, most_mean;
    double log_scale, least_log_scale, most_log_scale;
} nade_component;

/* nade._networks.warp.Warp defines it. */
typedef struct {
    double origin, spread, low, high, mean, deviation;
    double asinh_low, asinh_high;
} nade_warp;

/* Each row's interval on the warped scale, inside the window that the logistics are truncated to.
 * With `point`, low = high, and `width` is a term to add to the log density. */
typedef struct {
    int point;
    int n_rows; /* the rest of the block may be left as it is */
    double low[NADE_BLOCK], high[NADE_BLOCK], width[NADE_BLOCK];
    double floor[NADE_BLOCK], ceiling[NADE_BLOCK];
} nade_bins;

/* The earlier spins that one site of a spin network sees, in a block of rows */
typedef struct {
    int n_rows, n_sources, width;
    const int *sources; /* [k]: a site */
    const int *offsets; /* [k]: of its row in W */
    const void *spins;  /* [site, row] */
} nade_window;

/* One site of one row, some of whose window's spins flip */
typedef struct {
    const void *a, *u;
    const int *picks; /* the offsets of what those flips add to a */
    int n_picks;
} nade_update;

typedef struct {
    int itemsize;
    int units, grain; /* the widest panel, and the step between widths */
    int state_bytes;
    int hidden_at;   /* the offset in a state of h, which is [row, units] */
    int gradient_at; /* and of all that only derivatives use */

    /* forward.h and state.h */
    void (*forward)(const nade_block *, const nade_panel *, void *state, int first, int end,
                 void *outputs);
    void (*forward_tangent)(const nade_block *, const nade_panel *, const nade_panel *change,
                         void *state, void *outputs, void *changes);
    uint32_t (*escaped)(const void *state, int width, int n_rows);

    /* backward.h */
    void (*backward)(const nade_block *, const nade_panel *, void *state, const void *deltas,
                      const nade_panel *sums);

    /* words.h and direct.h */
    void (*list_inputs)(const nade_block *, int first, int end);
    void (*feed)(const nade_block *, int first, int end, int width, void *v, void *direct_sums,
                 int backward);

    /* elementwise.h */
    int (*exponentiate)(const void *w, int width, double scale, void *factor);
    void (*bernoulli_log)(const void *z, const uint16_t *ones, const int *columns, int n_sites,
                          int n_rows, double *total);
    void (*bernoulli_residual)(const void *z, uint32_t ones, double *residual);

    /* softmax.h and logistic.h */
    void (*softmax)(const void *z, const void *factors, ptrdiff_t n, int n_rows, void *p,
                    double *top, double *total);
    void (*logistic)(const nade_component *, int n, const nade_bins *, const void *mean,
                     const void *log_scale, int training, void *exponent, void *factor,
                     void *by_mean, void *by_log_scale);

    /* warps.h */
    void (*warp)(const nade_warp *, const void *y, ptrdiff_t n, void *t, void *log_stretch);
    void (*unwarp)(const nade_warp *, const void *t, ptrdiff_t n, void *y);
    void (*logarithms)(void *x, ptrdiff_t n);

    /* layers.h */
    void (*activate)(void *z, const void *skip, ptrdiff_t n, void *h);
    void (*modulate)(const void *x, ptrdiff_t n, void *y);
    void (*add_rows)(double scale, const void *x, ptrdiff_t x_step, void *y, ptrdiff_t y_step,
                     ptrdiff_t n_rows, ptrdiff_t width);

    /* products.h */
    void (*multiply)(ptrdiff_t m, ptrdiff_t width, ptrdiff_t k, const void *a, ptrdiff_t down,
                     ptrdiff_t across, const void *b, void *c);
    void (*project)(const void *u, ptrdiff_t n, const void *h, ptrdiff_t width, void *outputs);
    void (*combine)(double start, const void *slopes, ptrdiff_t n, const void *x, int n_rows,
                    void *out);

    /* windows.h */
    void (*window_forward)(const nade_window *, const void *w, const void *own, void *a,
                           void *direct, void *z);
    void (*window_backward)(const nade_window *, const void *own, void *a, const void *deltas,
                            void *dw, void *d_own);
    void (*window_updates)(const nade_update *, int n, const void *table, int width, void *out);
} nade_microkernels;

typedef struct {
    const char *name;
    const nade_microkernels *float32, *float64;
} nade_instruction_set;

/* The sets that this processor runs, fastest first. Writes at most 3 and returns how many. */
int nade_instruction_sets(nade_instruction_set *out);

/* Flush subnormal results to zero on the calling thread, until the returned mode is restored.
 * Subnormals cost tens of cycles each, and `escaped` needs an underflow to be final. */
uint64_t nade_flush_subnormals(void);
void nade_restore_subnormals(uint64_t mode);
int nade_can_flush_subnormals(void);

#endif
