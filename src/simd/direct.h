/* The direct connections into one panel of outputs. */

INLINE void feed_known(int width, nade_block block, int first, int end, real *v, real *lateral,
                       int backward)
{
    EACH_WORD(from, to, first, end)
        EACH_SELECTED(r, rows_reached(&block, from, to)) {
            vec sum[VECTORS];
            if (to - from > NADE_WORD / 2) /* each row asks for its share of the next word's weights */
                for (int k = 0; k < NADE_WORD / NADE_BLOCK; k++)
                    fetch(width, row_of(v, to + r * (NADE_WORD / NADE_BLOCK) + k, width), 0);
            EACH_VECTOR(i) sum[i] = get(row_of(lateral, r, width), i);
            if (backward) {
                scatter(width, &block, r, from, to, v, sum, 0);
                continue;
            }
            gather(width, &block, r, from, to, v, sum);
            EACH_VECTOR(i) put(row_of(lateral, r, width), i, sum[i]);
        }
}

/* lateral[row] += x v[input] over these inputs, or `backward`, v[input] += x lateral[row] */
static void feed(const nade_block *block, int first, int end, int width, void *v, void *lateral,
                 int backward)
{
    WITH_KNOWN_WIDTH(feed_known, width, *block, first, end, v, lateral, backward);
}
