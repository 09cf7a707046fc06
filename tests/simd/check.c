/* Holds every tile of every instruction set on offer to scalar arithmetic, without Python, so
 * that it can be cross-compiled and run in an emulator. Prints the names of the sets. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tiles.h"

enum { SITES = 6, ROWS = 13, MOST_UNITS = 256 };

typedef struct {
    _Alignas(64) double memory[SITES * MOST_UNITS];
} Array;

static const nade_tiles *tiles;
static int failures;

static void *at(Array *array, int i) { return (char *)array->memory + i * tiles->itemsize; }

static double get(Array *array, int i)
{
    return tiles->itemsize == 4 ? *(float *)at(array, i) : *(double *)at(array, i);
}

static void set(Array *array, int i, double value)
{
    if (tiles->itemsize == 4)
        *(float *)at(array, i) = (float)value;
    else
        *(double *)at(array, i) = value;
}

static void expect(const char *what, double actual, double expected)
{
    double tolerance = tiles->itemsize == 4 ? 1e-5 : 1e-12;
    if (!(fabs(actual - expected) <= tolerance * (1 + fabs(expected))) && failures++ < 10)
        fprintf(stderr, "%s, %d bytes: %.15g, not %.15g\n", what, tiles->itemsize, actual, expected);
}

static double noise(void) { return 2.0 * rand() / RAND_MAX - 1; }

static double sigmoid(double a) { return 1 / (1 + exp(-a)); }

/* One walk forward with a tangent, and one back */
static void check_walk(char *state, int width, int additive, int squared)
{
    Array w = {0}, u = {0}, factor = {0}, delta = {0}, z = {0}, dz = {0};
    Array dw = {0}, du = {0}, du_squared = {0};
    double x[NADE_BLOCK], a[SITES + 1][ROWS][MOST_UNITS] = {0}, da[ROWS][MOST_UNITS] = {0};
    uint32_t rows[SITES];
    for (int r = 0; r < NADE_BLOCK; r++)
        x[r] = additive ? noise() : -1;
    for (int i = 0; i < SITES * width; i++)
        set(&w, i, 3 * noise()), set(&u, i, noise());

    tiles->reset(state, width, ROWS, additive);
    tiles->clear(state, width, ROWS);
    for (int s = 0; s < SITES; s++) {
        void *w_s = at(&w, s * width), *u_s = at(&u, s * width), *factor_s = at(&factor, s * width);
        rows[s] = rand() % (1 << ROWS);
        tiles->project(state + tiles->hidden_at, width, ROWS, u_s, at(&z, s * NADE_BLOCK));
        tiles->project(state + tiles->tangent_at, width, ROWS, u_s, at(&dz, s * NADE_BLOCK));
        expect("in range", tiles->exponentiate(w_s, width, 1, factor_s), 1);
        if (additive)
            tiles->add(state, width, rows[s], w_s, x);
        else
            tiles->multiply(state, width, rows[s], factor_s);
        tiles->perturb(state, width, rows[s], w_s, x); /* along W itself, so da = a */

        double log_p[NADE_BLOCK], residual[NADE_BLOCK];
        tiles->bernoulli_log(at(&z, s * NADE_BLOCK), rows[s], log_p);
        tiles->bernoulli_residual(at(&z, s * NADE_BLOCK), rows[s], residual);
        for (int r = 0; r < ROWS; r++) {
            double sum = 0, tangent = 0, logit = get(&z, s * NADE_BLOCK + r), bit = rows[s] >> r & 1;
            for (int k = 0; k < width; k++) {
                double h = sigmoid(a[s][r][k]), weight = get(&u, s * width + k);
                sum += weight * h, tangent += weight * h * (1 - h) * a[s][r][k];
                a[s + 1][r][k] = a[s][r][k] + bit * x[r] * get(&w, s * width + k);
            }
            expect("z", logit, sum);
            expect("tangent", get(&dz, s * NADE_BLOCK + r), tangent);
            expect("log p", log_p[r], bit * logit - log1p(exp(logit)));
            expect("residual", residual[r], bit - sigmoid(logit));
            set(&delta, s * NADE_BLOCK + r, noise());
        }
    }

    tiles->clear(state, width, ROWS);
    for (int s = SITES - 1; s >= 0; s--) {
        void *u_s = at(&u, s * width), *du_s = at(&du, s * width), *e = at(&delta, s * NADE_BLOCK);
        (additive ? tiles->unadd : tiles->unmultiply)(
            state, width, rows[s], at(additive ? &w : &factor, s * width), x, at(&dw, s * width),
            squared);
        if (squared)
            tiles->spread_squares(state, width, ROWS, u_s, e, du_s, at(&du_squared, s * width));
        else
            tiles->spread(state, width, ROWS, u_s, e, du_s);
        for (int k = 0; k < width; k++) {
            double w_sum = 0, u_sum = 0, square_sum = 0;
            for (int r = 0; r < ROWS; r++) {
                double h = sigmoid(a[s][r][k]), e_r = get(&delta, s * NADE_BLOCK + r);
                w_sum += (rows[s] >> r & 1) * pow(x[r], 1 + squared) * da[r][k];
                u_sum += e_r * h, square_sum += squared * e_r * h * h;
                da[r][k] += e_r * pow(get(&u, s * width + k) * h * (1 - h), 1 + squared);
            }
            expect("dW", get(&dw, s * width + k), w_sum);
            expect("dU", get(&du, s * width + k), u_sum);
            expect("squares", get(&du_squared, s * width + k), square_sum);
        }
    }
}

/* Row 1 overflows and row 9 dips into the subnormals. Both then come back. */
static void check_escape(char *state, int width)
{
    Array w = {0}, up = {0}, down = {0};
    set(&w, width - 1, tiles->itemsize == 4 ? 46 : 358);
    tiles->exponentiate(w.memory, width, 1, up.memory);
    tiles->exponentiate(w.memory, width, -1, down.memory);
    tiles->reset(state, width, ROWS, 0);
    for (int step = 0; step < 4; step++) {
        tiles->multiply(state, width, 1 << 1, (step < 2 ? up : down).memory);
        tiles->multiply(state, width, 1 << 9, (step < 2 ? down : up).memory);
    }
    expect("escaped", tiles->escaped(state, width, ROWS), 1 << 1 | 1 << 9);
    expect("out of range", tiles->exponentiate(w.memory, width, 2, up.memory), 0);
}

int main(void)
{
    nade_instruction_set sets[3];
    int n_sets = nade_instruction_sets(sets);
    nade_flush_subnormals();
    for (int i = 0; i < 2 * n_sets; i++) {
        tiles = i % 2 ? sets[i / 2].float64 : sets[i / 2].float32;
        char *state = aligned_alloc(64, NADE_BLOCK * tiles->row_bytes);
        for (int width = tiles->lanes; width <= tiles->units; width += tiles->lanes) {
            for (int form = 0; form < 4; form++)
                check_walk(state, width, form & 1, form >> 1);
            check_escape(state, width);
        }
        free(state);
        if (i % 2)
            printf("%s%s", sets[i / 2].name, i + 1 < 2 * n_sets ? " " : "\n");
    }
    return failures != 0;
}
