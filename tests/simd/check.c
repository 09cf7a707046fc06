/* Holds every microkernel of every instruction set on offer to scalar arithmetic, without Python, so
 * that it can be cross-compiled and run in an emulator. Prints the names of the sets. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "microkernels.h"

enum { SITES = 6, ROWS = 13, MOST_UNITS = 128 };

typedef struct {
    _Alignas(64) double memory[4 * NADE_BLOCK * MOST_UNITS];
} Array;

static const nade_microkernels *kernels;
static int failures;

static void *at(Array *array, int i) { return (char *)array->memory + i * kernels->itemsize; }

static double get(Array *array, int i)
{
    return kernels->itemsize == 4 ? *(float *)at(array, i) : *(double *)at(array, i);
}

static void set(Array *array, int i, double value)
{
    if (kernels->itemsize == 4)
        *(float *)at(array, i) = (float)value;
    else
        *(double *)at(array, i) = value;
}

static void expect(const char *what, double actual, double expected)
{
    double tolerance = kernels->itemsize == 4 ? 1e-5 : 1e-12;
    if (!(fabs(actual - expected) <= tolerance * (1 + fabs(expected))) && failures++ < 10)
        fprintf(stderr, "%s, %d bytes: %.15g, not %.15g\n", what, kernels->itemsize, actual, expected);
}

static double noise(void) { return 2.0 * rand() / RAND_MAX - 1; }

static double sigmoid(double a) { return 1 / (1 + exp(-a)); }

static char *bytes(Array *array) { return (char *)array->memory; }

/* Input s comes just before output s. */
static const int n_before[SITES] = {1, 2, 3, 4, 5, 6};

/* Walks forward site by site, again whole with a tangent, and back. */
static void check_passes(char *state, int width, int additive, int squared)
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
            kernels->exponentiate(at(&w, s * width), width, s ? 1 : -1, at(&factors, s * width));
        expect("in range", in_range, 1);
    }

    kernels->list_inputs(&block, 0, SITES);
    for (int s = 0; s < SITES; s++)
        kernels->forward(&block, &panel, state, s, s + 1, z.memory);
    /* Along the weights themselves, so that da = a and dU = U */
    kernels->forward_tangent(&block, &panel, &panel, state, z_again.memory, dz.memory);
    for (int s = 0; s < SITES; s++) {
        double log_p[NADE_BLOCK] = {0}, residual[NADE_BLOCK];
        double alone = 0;
        const uint16_t ones = active[s];
        kernels->bernoulli_log(at(&z, s * NADE_BLOCK), &ones, &(int){0}, 1, ROWS, log_p);
        kernels->bernoulli_log(at(&z, s * NADE_BLOCK), &ones, &(int){0}, 1, 1, &alone);
        expect("a lone bit", alone == *log_p, 1);
        kernels->bernoulli_residual(at(&z, s * NADE_BLOCK), active[s], residual);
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

    kernels->backward(&block, &panel, state, delta.memory, &sums);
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
    kernels->list_inputs(&block, 0, SITES);
    Array v = {0}, dv = {0}, direct_sums = {0};
    for (int i = 0; i < SITES * width; i++)
        set(&v, i, noise());
    kernels->feed(&block, 1, SITES, width, v.memory, direct_sums.memory, 0);
    kernels->feed(&block, 1, SITES, width, dv.memory, direct_sums.memory, 1);
    for (int k = 0; k < width; k++) {
        double last = -3 * get(&v, 4 * width + k), both = last + 2 * get(&v, width + k);
        expect("fed once", get(&direct_sums, 15 * width + k), last);
        expect("fed twice", get(&direct_sums, 3 * width + k), both);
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
    set(&w, width - 1, kernels->itemsize == 4 ? 46 : 358);
    for (int j = 0; j < *inputs; j++)
        kernels->exponentiate(w.memory, width, signs[j], at(&factors, j * width));
    kernels->forward(&block, &panel, state, 0, 1, NULL);
    expect("escaped", kernels->escaped(state, width, ROWS), 1 << 1 | 1 << 9);
    expect("out of range", kernels->exponentiate(w.memory, width, 2, factors.memory), 0);
}

/* With logits far enough apart to underflow, and with or without factors */
static void check_softmax(int n, int weighted)
{
    Array z = {0}, factors = {0}, p = {0};
    double top[NADE_BLOCK], total[NADE_BLOCK];
    for (int i = 0; i < n * NADE_BLOCK; i++)
        set(&z, i, noise() * (i % 2 ? 900 : 3)), set(&factors, i, weighted ? 2 + noise() : 1);
    Array lone = {0};
    double lone_top, lone_total;
    const void *given = weighted ? factors.memory : NULL;
    kernels->softmax(z.memory, given, n, NADE_BLOCK, p.memory, top, total);
    kernels->softmax(z.memory, given, n, 1, lone.memory, &lone_top, &lone_total);
    expect("a lone total", lone_top == *top && lone_total == *total, 1);
    for (int i = 0; i < n * NADE_BLOCK; i += NADE_BLOCK)
        expect("a lone share", get(&lone, i) == get(&p, i), 1);
    for (int r = 0; r < NADE_BLOCK; r++) {
        double most = -INFINITY, sum = 0;
        for (int i = r; i < n * NADE_BLOCK; i += NADE_BLOCK)
            most = fmax(most, get(&z, i));
        for (int i = r; i < n * NADE_BLOCK; i += NADE_BLOCK)
            sum += get(&factors, i) * exp(get(&z, i) - most);
        expect("top", top[r], most), expect("total", total[r], sum);
        for (int i = r; i < n * NADE_BLOCK; i += NADE_BLOCK)
            expect("share", get(&p, i), get(&factors, i) * exp(get(&z, i) - most) / sum);
    }
}

/* The log of sigmoid(b) - sigmoid(a), in standard units, and its derivatives by the mean and by the
 * log scale. With a = b, those of the density times the scale. */
static void log_mass(double a, double b, double *out)
{
    out[0] = -log1p(exp(a)) - log1p(exp(-b)) + (a == b ? 0 : log(-expm1(a - b)));
    out[1] = sigmoid(a) - sigmoid(-b);
    out[2] = a * sigmoid(a) - b * sigmoid(-b) - (a == b ? 1 : (b - a) / expm1(b - a));
}

/* Rows lie in both tails, in narrow bins and wide ones, and beyond each clamp. */
static void check_logistic(int point, int training)
{
    const nade_component c = {0.5, 2, -2, 3, -0.25, -1, 0.5};
    nade_bins bins = {.point = point, .n_rows = NADE_BLOCK};
    Array mean = {0}, log_scale = {0}, exponent = {0}, factor = {0}, by_mean = {0}, by_log = {0};
    Array plain_exponent = {0}, plain_factor = {0};
    for (int r = 0; r < NADE_BLOCK; r++) {
        bins.low[r] = r == 0 ? 30 : 4 * noise();
        bins.width[r] = point ? noise() : r % 2 ? 0.02 : 1.5;
        bins.high[r] = bins.low[r] + (point ? 0 : bins.width[r]);
        bins.floor[r] = bins.low[r] - r % 3, bins.ceiling[r] = bins.high[r] + 1 + r % 5;
        if (r == 0)
            bins.floor[r] = -5;
        set(&mean, r, 2 * noise()), set(&log_scale, r, r ? 1.2 * noise() : 0);
        set(&exponent, r, 1), set(&plain_exponent, r, 1);
    }
    kernels->logistic(&c, 1, &bins, mean.memory, log_scale.memory, training, exponent.memory,
                    factor.memory, by_mean.memory, by_log.memory);
    kernels->logistic(&c, 1, &bins, mean.memory, log_scale.memory, training, plain_exponent.memory,
                    plain_factor.memory, NULL, NULL);
    for (int r = 0; r < NADE_BLOCK; r++) {
        double raw_mean = c.centre + c.unit * get(&mean, r);
        double raw_log = c.log_scale + get(&log_scale, r), cell[3], window[3];
        double m = fmin(fmax(raw_mean, c.least_mean), c.most_mean);
        double log_s = fmin(fmax(raw_log, c.least_log_scale), c.most_log_scale), s = exp(log_s);
        log_mass((bins.low[r] - m) / s, (bins.high[r] - m) / s, cell);
        log_mass((bins.floor[r] - m) / s, (bins.ceiling[r] - m) / s, window);
        double log_p = 1 + cell[0] - window[0] + (point ? bins.width[r] - log_s : 0);
        expect("mass", get(&exponent, r) + log(get(&factor, r)), log_p);
        expect("mass alone", get(&plain_exponent, r) + log(get(&plain_factor, r)), log_p);

        double d_mean = (cell[1] - window[1]) * c.unit / s, d_log = cell[2] - window[2];
        if (training && r == 0) /* it is more than 20 scales out */
            d_log -= (bins.low[r] - m) / s - 20;
        int mean_passes = raw_mean == m || (training && (raw_mean - m) * d_mean < 0);
        int log_passes = raw_log == log_s || (training && (raw_log - log_s) * d_log < 0);
        expect("by the mean", get(&by_mean, r), mean_passes * d_mean);
        expect("by the log scale", get(&by_log, r), log_passes * d_log);
    }
}

static void fill(Array *array, int n, double scale)
{
    for (int i = 0; i < n; i++)
        set(array, i, scale * noise());
}

/* One row gets the same bits as in a block. */
static void check_lone_logistics(int n, int point)
{
    nade_component c[NADE_BLOCK];
    nade_bins bins = {point, NADE_BLOCK, {0.3}, {point ? 0.3 : 0.5}, {0.2}, {-2}, {3}};
    Array mean = {0}, log_scale = {0}, exponent[2] = {0}, factor[2] = {0};
    fill(&mean, n * NADE_BLOCK, 2), fill(&log_scale, n * NADE_BLOCK, 2);
    for (int k = 0; k < n; k++)
        c[k] = (nade_component){noise(), 1.5 + noise(), -2, 3, noise(), -2, 1};
    for (int lone = 0; lone < 2; lone++, bins.n_rows = 1)
        kernels->logistic(c, n, &bins, mean.memory, log_scale.memory, 0, exponent[lone].memory,
                          factor[lone].memory, NULL, NULL);
    for (int i = 0; i < n * NADE_BLOCK; i += NADE_BLOCK) {
        expect("a lone exponent", get(exponent, i) == get(exponent + 1, i), 1);
        expect("a lone factor", get(factor, i) == get(factor + 1, i), 1);
    }
}

/* Straight, or bent on one side or on both, with values inside the bend and beyond it */
static void check_warp(int n, int sides)
{
    const double low = sides > 1 ? -4 : 0, high = sides ? 9 : 0;
    const nade_warp w = {0.5, 0.25, low, high, 0.125, 1.5, asinh(low), asinh(high)};
    Array y = {0}, t = {0}, stretch = {0}, back = {0}, logs = {0};
    fill(&y, n, 3);
    for (int i = 0; i < n; i++)
        set(&logs, i, exp(20 * get(&y, i)));
    kernels->warp(&w, y.memory, n, t.memory, stretch.memory);
    kernels->unwarp(&w, t.memory, n, back.memory);
    kernels->logarithms(logs.memory, n);
    for (int i = 0; i < n; i++) {
        const double ratio = (get(&y, i) - w.origin) / w.spread, x = fmin(fmax(ratio, low), high);
        expect("warped", get(&t, i), (asinh(x) + (ratio - x) / hypot(1, x) - w.mean) / w.deviation);
        expect("stretch", get(&stretch, i), log(hypot(1, x)));
        expect("unwarped", get(&back, i), get(&y, i));
        expect("logarithm", get(&logs, i), 20 * get(&y, i));
    }
    expect("past the warp", get(&t, n) + get(&stretch, n) + get(&back, n) + get(&logs, n), 0);
}

static void check_combine(int n)
{
    Array slopes = {0}, x = {0}, out = {0}, lone = {0};
    fill(&slopes, n, 1), fill(&x, n * NADE_BLOCK, 1);
    kernels->combine(0.5, slopes.memory, n, x.memory, NADE_BLOCK, out.memory);
    kernels->combine(0.5, slopes.memory, n, x.memory, 1, lone.memory);
    expect("a lone combination", get(&lone, 0) == get(&out, 0), 1);
    for (int r = 0; r < NADE_BLOCK; r++) {
        double sum = 0.5;
        for (int j = 0; j < n; j++)
            sum += get(&slopes, j) * get(&x, j * NADE_BLOCK + r);
        expect("combination", get(&out, r), sum);
    }
}

static void check_activation(int residual)
{
    enum { N = 3 * NADE_BLOCK };
    Array z = {0}, skip = {0}, h = {0};
    fill(&z, N, 8), fill(&skip, N, 1), set(&z, 0, 800), set(&z, 1, -800);
    Array slope = z;
    kernels->activate(slope.memory, residual ? skip.memory : NULL, N, h.memory);
    Array product = slope;
    kernels->modulate(skip.memory, N, product.memory);
    for (int i = 0; i < N; i++) {
        double a = get(&z, i), gate = sigmoid(a);
        expect("unit", get(&h, i), a * gate + residual * get(&skip, i));
        expect("slope", get(&slope, i), gate + a * gate * (1 - gate));
        expect("modulated", get(&product, i), get(&slope, i) * get(&skip, i));
    }
}

/* Row by row, one row to all, and all rows to one */
static void check_add_rows(int width, int x_step, int y_step)
{
    Array x = {0}, y = {0};
    fill(&x, 3 * width, 1), fill(&y, 3 * width + 1, 1);
    Array expected = y;
    kernels->add_rows(-1.5, x.memory, x_step, y.memory, y_step, 3, width);
    for (int r = 0; r < 3; r++)
        for (int k = 0, i = r * y_step; k < width; k++, i++)
            set(&expected, i, get(&expected, i) - 1.5 * get(&x, r * x_step + k));
    for (int i = 0; i <= 3 * width; i++)
        expect("added rows", get(&y, i), get(&expected, i));
}

/* The first row is repeated as the last, and must come out the same to the bit. */
static void check_products(int m, int width, int depth, int transposed)
{
    const int down = transposed ? 1 : depth, across = transposed ? m : 1, last = m - 1;
    Array left = {0}, right = {0}, c = {0}, u = {0}, outputs = {0}, *a = &left, *b = &right;
    fill(a, m * depth, 1), fill(b, depth * width, 0.25), fill(&u, 3 * width, 0.5);
    for (int p = 0; p < depth; p++)
        set(a, last * down + p * across, get(a, p * across));
    for (int i = 0; i <= m * width; i++)
        set(&c, i, 1);
    kernels->multiply(m, width, depth, a, down, across, b, c.memory);
    for (int r = 0; r < m; r++)
        for (int k = 0; k < width; k++) {
            double sum = 1;
            for (int p = 0; p < depth; p++)
                sum += get(a, r * down + p * across) * get(b, p * width + k);
            expect("product", get(&c, r * width + k), sum);
            expect("equal rows", get(&c, k) == get(&c, last * width + k), 1);
        }
    expect("past the product", get(&c, m * width), 1);

    for (int i = 0; i < 3 * NADE_BLOCK; i++)
        set(&outputs, i, 1);
    kernels->project(u.memory, 3, c.memory, width, outputs.memory);
    for (int i = 0; i < 3 * NADE_BLOCK; i++) {
        double sum = 1;
        for (int k = 0; k < width; k++)
            sum += get(&u, i / NADE_BLOCK * width + k) * get(&c, i % NADE_BLOCK * width + k);
        expect("projection", get(&outputs, i), sum);
    }
    if (m == NADE_BLOCK)
        expect("equal projections", get(&outputs, 0) == get(&outputs, last), 1);
}

/* A window's logits and their gradient, and then the logit of row 0 with two rows of W added */
static void check_window(int n_rows, int n_sources, int width)
{
    enum { MOST_SOURCES = 11 };
    int sources[MOST_SOURCES], offsets[MOST_SOURCES];
    Array spins = {0}, w = {0}, own = {0}, a = {0}, direct = {0}, z = {0}, deltas = {0};
    Array dw = {0}, d_own = {0}, want_w = {0}, want_own = {0}, moved = {0};
    for (int k = 0; k < MOST_SOURCES; k++)
        sources[k] = 3 * k % MOST_SOURCES, offsets[k] = k % 7 * width; /* some share a row */
    for (int i = 0; i < MOST_SOURCES * NADE_BLOCK; i++)
        set(&spins, i, rand() % 2 ? 1 : -1);
    fill(&w, 7 * width, 0.3), fill(&own, 2 * width + 2 + n_sources, 0.3), fill(&deltas, n_rows, 1);
    const nade_window window = {n_rows, n_sources, width, sources, offsets, spins.memory};
    kernels->window_forward(&window, w.memory, own.memory, a.memory, direct.memory, z.memory);

    nade_update updates[9];
    for (int j = 0; j < 9; j++)
        updates[j] = (nade_update){a.memory, at(&own, width), offsets, j % 3};
    kernels->window_updates(updates, 9, w.memory, width, moved.memory);
    for (int j = 0; j < 9; j++) {
        double sum = 0;
        for (int i = 0; i < width; i++) {
            double input = get(&a, i);
            for (int k = 0; k < j % 3; k++)
                input += get(&w, offsets[k] + i);
            sum += get(&own, width + i) * pow(fmax(input, 0), 2);
        }
        expect("updated logit", get(&moved, j), sum);
    }

    kernels->window_backward(&window, own.memory, a.memory, deltas.memory, dw.memory, d_own.memory);
    for (int r = 0; r < n_rows; r++) {
        double s[MOST_SOURCES], sum = get(&own, 2 * width), delta = get(&deltas, r);
        for (int k = 0, v = 2 * width + 2; k < n_sources; k++, v++) {
            s[k] = get(&spins, sources[k] * NADE_BLOCK + r), sum += get(&own, v) * s[k];
            set(&want_own, v, get(&want_own, v) + delta * s[k]);
        }
        expect("direct", get(&direct, r), sum);
        for (int i = 0; i < width; i++) {
            double input = get(&own, i), u = get(&own, width + i);
            for (int k = 0; k < n_sources; k++)
                input += s[k] * get(&w, offsets[k] + i);
            const double h = fmax(input, 0), by_a = 2 * delta * u * h;
            sum += u * h * h;
            set(&want_own, i, get(&want_own, i) + by_a);
            set(&want_own, width + i, get(&want_own, width + i) + delta * h * h);
            for (int k = 0; k < n_sources; k++)
                set(&want_w, offsets[k] + i, get(&want_w, offsets[k] + i) + s[k] * by_a);
        }
        expect("window's logit", get(&z, r), sum);
    }
    for (int i = 0; i < 8 * width; i++)
        expect("dW", get(&dw, i), get(&want_w, i)), expect("own", get(&d_own, i), get(&want_own, i));
}

int main(void)
{
    nade_instruction_set sets[3];
    int n_sets = nade_instruction_sets(sets);
    nade_flush_subnormals();
    for (int i = 0; i < 2 * n_sets; i++) {
        kernels = i % 2 ? sets[i / 2].float64 : sets[i / 2].float32;
        char *state = aligned_alloc(64, kernels->state_bytes);
        for (int width = kernels->grain; width <= kernels->units; width += kernels->grain) {
            for (int form = 0; form < 4; form++)
                check_passes(state, width, form & 1, form >> 1);
            check_feed(width);
            check_escape(state, width);
        }
        free(state);
        for (int form = 0; form < 16; form++) {
            check_softmax(1 + 11 * (form / 2), form & 1);
            check_lone_logistics(1 + 5 * (form / 4), form & 1);
            check_warp(1 + form, form % 3);
            check_logistic(form & 1, form >> 1 & 1);
            check_combine(form);
            check_activation(form & 1);
            check_window(1 + form, 5 * form % 12, NADE_WINDOW_UNITS << form % 2);
        }
        for (int width = 1; width < 60; width += 7) {
            check_add_rows(width, width, width);
            check_add_rows(width, 0, width);
            check_add_rows(width, width, 0);
            check_products(NADE_BLOCK, width, 131, width & 1);
            check_products(2 * NADE_BLOCK, width, 5, ~width & 1);
        }
        if (i % 2)
            printf("%s%s", sets[i / 2].name, i + 1 < 2 * n_sets ? " " : "\n");
    }
    return failures != 0;
}
