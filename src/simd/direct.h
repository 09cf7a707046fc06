/* The direct connections into one panel of outputs. */

INLINE void feed_known(int width, nade_block block, int first, int end, real *v, real *direct_sums,
                       int backward)
{
    EACH_WORD(from, to, first, end)
        EACH_SELECTED(r, rows_reached(&block, from, to)) {
            vec sum[VECTORS];
            if (to - from > NADE_WORD / 2) /* each row asks for its share of the next word's weights */
                for (int k = 0; k < NADE_WORD / NADE_BLOCK; k++)
                    fetch(width, row_of(v, to + r * (NADE_WORD / NADE_BLOCK) + k, width), 0);
            EACH_VECTOR(i, sum[i] = get(row_of(direct_sums, r, width), i));
            if (backward) {
                scatter(width, &block, r, from, to, v, sum, 0);
                continue;
            }
            gather(width, &block, r, from, to, v, sum);
            EACH_VECTOR(i, put(row_of(direct_sums, r, width), i, sum[i]));
        }
}

/* direct_sums[row] += x v[input] over these inputs.
 * If `backward`, v[input] += x direct_sums[row]. */
static void feed(const nade_block *block, int first, int end, int width, void *v, void *direct_sums,
                 int backward)
{
    WITH_KNOWN_WIDTH(feed_known, width, *block, first, end, v, direct_sums, backward);
}
