/* Holds every tile of every instruction set on offer to scalar arithmetic, without Python, so
 * that it can be cross-compiled and run in an emulator. Prints the names of the sets. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tiles.h"

enum { SITES = 6, ROWS = 13, MOST_UNITS = 128 };

typedef struct {
    _Alignas(64) double memory[NADE_BLOCK * MOST_UNITS];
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

static char *bytes(Array *array) { return (char *)array->memory; }

/* Input s comes just before output s. */
static const int n_before[SITES] = {1, 2, 3, 4, 5, 6};

/* Walks forward site by site, again whole with a tangent, and back. */
static void check_walks(char *state, int width, int additive, int squared)
{
    Array w = {0}, u = {0}, factors = {0}, delta = {0}, z = {0}, z_again = {0}, dz = {0};
    Array dw = {0}, du = {0}, du_squared = {0};
    double x[SITES * NADE_BLOCK], a[SITES][ROWS][MOST_UNITS], da[ROWS][MOST_UNITS] = {0};
    uint32_t active[SITES];
    uint64_t by_row[NADE_BLOCK] = {0};
    nade_block block = {ROWS, SITES, additive, n_before, active, x, by_row};
    nade_panel panel = {0, width, width, bytes(&w), bytes(&u), bytes(&factors), NULL};
    nade_panel sums = {0, width, width, bytes(&dw), bytes(&du), NULL, NULL};
    sums.u_squares = squared ? bytes(&du_squared) : NULL;
    for (int s = 0; s < SITES; s++) {
        active[s] = s ? rand() % (1 << ROWS) : (1 << ROWS) - 1;
        for (int i = s * NADE_BLOCK; i < (s + 1) * NADE_BLOCK; i++)
            x[i] = s == 0 ? 1 : additive ? noise() : -1, set(&delta, i, noise());
        for (int i = s * width; i < (s + 1) * width; i++)
            set(&w, i, 3 * noise()), set(&u, i, noise());
        int in_range =
            tiles->exponentiate(at(&w, s * width), width, s ? 1 : -1, at(&factors, s * width));
        expect("in range", in_range, 1);
    }

    tiles->list_inputs(&block, 0, SITES);
    for (int s = 0; s < SITES; s++)
        tiles->walk(&block, &panel, state, s, s + 1, z.memory);
    /* Along the weights themselves, so that da = a and dU = U */
    tiles->walk_tangent(&block, &panel, &panel, state, z_again.memory, dz.memory);
    for (int s = 0; s < SITES; s++) {
        double log_p[NADE_BLOCK] = {0}, residual[NADE_BLOCK];
        tiles->bernoulli_log(at(&z, s * NADE_BLOCK), &(uint16_t){active[s]}, &(int){0}, 1, log_p);
        tiles->bernoulli_residual(at(&z, s * NADE_BLOCK), active[s], residual);
        for (int r = 0, i = s * NADE_BLOCK; r < ROWS; r++, i++) {
            double sum = 0, tangent = 0, logit = get(&z, i), bit = active[s] >> r & 1;
            for (int k = 0; k < width; k++) {
                a[s][r][k] = (s ? a[s - 1][r][k] : 0) + bit * x[i] * get(&w, s * width + k);
                double h = sigmoid(a[s][r][k]), weight = get(&u, s * width + k);
                sum += weight * h, tangent += weight * h * (1 - h) * a[s][r][k];
            }
            expect("z", logit, sum);
            expect("z beside a tangent", get(&z_again, i), sum);
            expect("tangent", get(&dz, i), sum + tangent);
            expect("log p", log_p[r], bit * logit - log1p(exp(logit)));
            expect("residual", residual[r], bit - sigmoid(logit));
        }
    }

    tiles->walk_back(&block, &panel, state, delta.memory, &sums);
    for (int s = SITES - 1; s >= 0; s--)
        for (int k = 0; k < width; k++) {
            double w_sum = 0, u_sum = 0, square_sum = 0;
            for (int r = 0, i = s * NADE_BLOCK; r < ROWS; r++, i++) {
                double h = sigmoid(a[s][r][k]), e = get(&delta, i);
                da[r][k] += e * pow(get(&u, s * width + k) * h * (1 - h), 1 + squared);
                w_sum += (active[s] >> r & 1) * pow(x[i], 1 + squared) * da[r][k];
                u_sum += e * h, square_sum += squared * e * h * h;
            }
            expect("dW", get(&dw, s * width + k), w_sum);
            expect("dU", get(&du, s * width + k), u_sum);
            expect("squares", get(&du_squared, s * width + k), square_sum);
        }
}

/* Input 1 is 2 in row 3, and input 4 is -3 in rows 3 and 15. */
static void check_feed(int width)
{
    uint32_t active[SITES] = {0, 1 << 3, 0, 0, 1 << 3 | 1 << 15};
    uint64_t by_row[NADE_BLOCK] = {0};
    double x[SITES * NADE_BLOCK] = {0};
    x[NADE_BLOCK + 3] = 2, x[4 * NADE_BLOCK + 3] = x[4 * NADE_BLOCK + 15] = -3;
    nade_block block = {NADE_BLOCK, SITES, 1, n_before, active, x, by_row};
    tiles->list_inputs(&block, 0, SITES);
    Array v = {0}, dv = {0}, lateral = {0};
    for (int i = 0; i < SITES * width; i++)
        set(&v, i, noise());
    tiles->feed(&block, 1, SITES, width, v.memory, lateral.memory, 0);
    tiles->feed(&block, 1, SITES, width, dv.memory, lateral.memory, 1);
    for (int k = 0; k < width; k++) {
        double last = -3 * get(&v, 4 * width + k), both = last + 2 * get(&v, width + k);
        expect("fed once", get(&lateral, 15 * width + k), last);
        expect("fed twice", get(&lateral, 3 * width + k), both);
        expect("fed back", get(&dv, 4 * width + k), -3 * (both + last));
    }
}

/* Row 1 overflows and row 9 dips into the subnormals. Both then come back. */
static void check_escape(char *state, int width)
{
    const int inputs[] = {9}, signs[] = {0, 1, 1, -1, -1, -1, -1, 1, 1};
    uint32_t active[] = {(1 << ROWS) - 1, 2, 2, 2, 2, 1 << 9, 1 << 9, 1 << 9, 1 << 9};
    Array w = {0}, factors = {0};
    nade_block block = {ROWS, 1, 0, inputs, active, NULL};
    nade_panel panel = {0, width, width, NULL, NULL, bytes(&factors), NULL};
    set(&w, width - 1, tiles->itemsize == 4 ? 46 : 358);
    for (int j = 0; j < *inputs; j++)
        tiles->exponentiate(w.memory, width, signs[j], at(&factors, j * width));
    tiles->walk(&block, &panel, state, 0, 1, NULL);
    expect("escaped", tiles->escaped(state, width, ROWS), 1 << 1 | 1 << 9);
    expect("out of range", tiles->exponentiate(w.memory, width, 2, factors.memory), 0);
}

int main(void)
{
    nade_instruction_set sets[3];
    int n_sets = nade_instruction_sets(sets);
    nade_flush_subnormals();
    for (int i = 0; i < 2 * n_sets; i++) {
        tiles = i % 2 ? sets[i / 2].float64 : sets[i / 2].float32;
        char *state = aligned_alloc(64, tiles->state_bytes);
        for (int width = tiles->grain; width <= tiles->units; width += tiles->grain) {
            for (int form = 0; form < 4; form++)
                check_walks(state, width, form & 1, form >> 1);
            check_feed(width);
            check_escape(state, width);
        }
        free(state);
        if (i % 2)
            printf("%s%s", sets[i / 2].name, i + 1 < 2 * n_sets ? " " : "\n");
    }
    return failures != 0;
}
