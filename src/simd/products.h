/* The products of a deep network's forward pass, and of a regression. A gemm rounds a row by where
 * it stands in the matrix. Here every row takes the same steps, so its score does not depend on its
 * neighbours. */

#define DEPTH 128 /* rows of b that are packed at once, to stay in L1 */

/* On n_rows x n_vectors of c, which stay in registers */
INLINE void multiply_known(int n_rows, int n_vectors, const real *a, ptrdiff_t down,
                           ptrdiff_t across, const real *packed, ptrdiff_t depth, real *c,
                           ptrdiff_t width)
{
    vec sums[6][2];
#define EACH_SUM(...) UNROLLED(r, n_rows, UNROLLED(i, n_vectors, __VA_ARGS__))
    EACH_SUM(sums[r][i] = get(c + r * width, i));
    for (ptrdiff_t p = 0; p < depth; p++, a += across, packed += n_vectors * LANES)
        EACH_SUM(sums[r][i] = v_fma(v_set(a[r * down]), get(packed, i), sums[r][i]));
    EACH_SUM(put(c + r * width, i, sums[r][i]));
#undef EACH_SUM
}

INLINE void multiply_strip(int n_vectors, ptrdiff_t m, const real *a, ptrdiff_t down,
                           ptrdiff_t across, const real *b, ptrdiff_t depth, real *c,
                           ptrdiff_t width)
{
    _Alignas(64) real packed[DEPTH * 2 * LANES];
    for (ptrdiff_t p = 0; p < depth; p++)
        UNROLLED(i, n_vectors,
            put(packed, p * n_vectors + i, get(b + p * width, i)));
    ptrdiff_t r = 0;
    for (; m - r >= 6 && m - r != 8; r += 6)
        multiply_known(6, n_vectors, a + r * down, down, across, packed, depth, c + r * width, width);
    for (; r < m; r += 4)
        multiply_known(4, n_vectors, a + r * down, down, across, packed, depth, c + r * width, width);
}

/* c (m x width) += a b, where a[r, p] is at r * down + p * across. m is whole blocks. */
static void add_product(ptrdiff_t m, ptrdiff_t width, ptrdiff_t k, const void *a, ptrdiff_t down,
                        ptrdiff_t across, const void *b, void *c)
{
    for (ptrdiff_t first = 0; first < k; first += DEPTH) {
        const real *left = (const real *)a + first * across, *right = (const real *)b + first * width;
        const ptrdiff_t depth = k - first < DEPTH ? k - first : DEPTH;
        real *out = c;
        ptrdiff_t j = 0;
        for (; j + 2 * LANES <= width; j += 2 * LANES)
            multiply_strip(2, m, left, down, across, right + j, depth, out + j, width);
        for (; j + LANES <= width; j += LANES)
            multiply_strip(1, m, left, down, across, right + j, depth, out + j, width);
        if (j == width)
            continue;
        /* The last columns, padded to a vector */
        real rest[DEPTH * LANES] = {0}, sums[NADE_BLOCK * LANES] = {0};
        const size_t size = (width - j) * sizeof(real);
        for (ptrdiff_t p = 0; p < depth; p++)
            memcpy(rest + p * LANES, right + p * width + j, size);
        for (ptrdiff_t block = 0; block < m; block += NADE_BLOCK) {
            for (int r = 0; r < NADE_BLOCK; r++)
                memcpy(sums + r * LANES, out + (block + r) * width + j, size);
            multiply_strip(1, NADE_BLOCK, left + block * down, down, across, rest, depth, sums, LANES);
            for (int r = 0; r < NADE_BLOCK; r++)
                memcpy(out + (block + r) * width + j, sums + r * LANES, size);
        }
    }
}

/* outputs[o, row] += u[o] . h[row], for n outputs and a whole block */
static void add_dots(const void *u, ptrdiff_t n, const void *h, ptrdiff_t width, void *outputs)
{
    for (int first = 0; first < NADE_BLOCK; first += NADE_GROUP)
        for (ptrdiff_t o = 0; o < n; o++) {
            const real *weights = (const real *)u + o * width;
            const real *rows = (const real *)h + first * width;
            real *out = (real *)outputs + o * NADE_BLOCK + first;
            vec sums[NADE_GROUP];
            EACH_IN_GROUP(r, sums[r] = v_set(0));
            for (ptrdiff_t i = 0; i < width / LANES; i++)
                EACH_IN_GROUP(r, sums[r] = v_fma(get(weights, i), get(rows + r * width, i), sums[r]));
            v_add_totals(sums, out);
            for (ptrdiff_t i = width / LANES * LANES; i < width; i++)
                EACH_IN_GROUP(r, out[r] += weights[i] * rows[r * width + i]);
        }
}

/* out[row] = start + sum_j slopes[j] x[j, row], for a block's first n_rows at least */
INLINE void combine_known(int width, double start, const real *slopes, ptrdiff_t n, const real *x,
                          real *out)
{
    vec even[NADE_BLOCK / LANES], odd[NADE_BLOCK / LANES]; /* two chains hide each other's latency */
    EACH_VECTOR(i, even[i] = v_set(start), odd[i] = v_set(0));
    for (; n >= 2; n -= 2, slopes += 2, x += 2 * NADE_BLOCK)
        EACH_VECTOR(i, {
            even[i] = v_fma(v_set(slopes[0]), get(x, i), even[i]);
            odd[i] = v_fma(v_set(slopes[1]), get(x + NADE_BLOCK, i), odd[i]);
        });
    EACH_VECTOR(i, put(out, i, v_add(n ? v_fma(v_set(*slopes), get(x, i), even[i]) : even[i], odd[i])));
}

static void combine(double start, const void *slopes, ptrdiff_t n, const void *x, int n_rows,
                    void *out)
{
    if (n_rows <= LANES)
        combine_known(LANES, start, slopes, n, x, out);
    else
        combine_known(NADE_BLOCK, start, slopes, n, x, out);
}
