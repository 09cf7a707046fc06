/* A block's inputs row by row, so that a sum over one row's inputs can stay in registers.
 *
 * A row's sum takes its inputs in order, so it does not depend on the other rows, as a gemm's
 * rounding would. Each function here takes the inputs from `first` to `end`, within one word.
 */

/* Cuts the inputs from `first` to `end` where their words end. */
#define EACH_WORD(from, to, first, end)                                            \
    for (ptrdiff_t from = (first), to; to = (from | (NADE_WORD - 1)) + 1,          \
                   to = to < (end) ? to : (end), from < (end); from = to)

INLINE uint64_t word_mask(size_t first, size_t end)
{
    return ~(uint64_t)0 >> (NADE_WORD - (end - first)) << first % NADE_WORD;
}

/* The rows in which any of these inputs is not zero */
INLINE uint32_t rows_reached(const nade_block *block, ptrdiff_t first, ptrdiff_t end)
{
    uint32_t rows = 0;
    for (ptrdiff_t j = first; j < end; j++)
        rows |= block->active[j];
    return rows;
}

/* Those of these inputs that are not zero in a row that they reach. A lone one need not be listed. */
INLINE uint64_t inputs_of(const nade_block *block, size_t r, size_t first, size_t end)
{
    const uint64_t all = word_mask(first, end);
    return end - first == 1 ? all : all & block->by_row[first / NADE_WORD * NADE_BLOCK + r];
}

#define EACH_INPUT(j, block, r, first, end)                    \
    for (uint64_t j, left = inputs_of(block, r, first, end);   \
         left && (j = ((first) & -NADE_WORD) + lowest_bit(left), 1); left &= left - 1)

/* sum += x_j matrix[j] over row r's inputs */
INLINE void gather(int width, const nade_block *block, ptrdiff_t r, ptrdiff_t first, ptrdiff_t end,
                   const void *matrix, vec *sum)
{
    EACH_INPUT(j, block, r, first, end) {
        const vec x = v_set(block->inputs[j * NADE_BLOCK + r]);
        EACH_VECTOR(i, sum[i] = v_fma(x, get(row_of(matrix, j, width), i), sum[i]));
    }
}

/* matrix[j] += x_j values over row r's inputs, or with x_j^2 */
INLINE void scatter(int width, const nade_block *block, ptrdiff_t r, ptrdiff_t first, ptrdiff_t end,
                    void *matrix, const vec *values, int squared)
{
    EACH_INPUT(j, block, r, first, end) {
        const double input = block->inputs[j * NADE_BLOCK + r];
        const vec x = v_set(squared ? input * input : input);
        real *row = row_of(matrix, j, width);
        EACH_VECTOR(i, put(row, i, v_fma(x, values[i], get(row, i))));
    }
}

/* Brings by_row up to date for any range of inputs. */
static void list_inputs(const nade_block *block, int first, int end)
{
    EACH_WORD(from, to, first, end) {
        uint64_t *words = block->by_row + from / NADE_WORD * NADE_BLOCK, listed[NADE_BLOCK];
        if (block->n_rows == 1) {
            uint64_t own = 0;
            for (ptrdiff_t j = to - 1; j >= from; j--)
                own = 2 * own + (block->active[j] & 1);
            *words = (*words & ~word_mask(from, to)) | own << from % NADE_WORD;
            continue;
        }
        for (int r = 0; r < NADE_BLOCK; r++)
            listed[r] = words[r] & ~word_mask(from, to);
        for (ptrdiff_t j = from; j < to; j++) {
            const uint64_t rows = block->active[j];
            for (uint64_t r = 0; r < NADE_BLOCK; r++)
                listed[r] |= (rows >> r & 1) << j % NADE_WORD;
        }
        memcpy(words, listed, sizeof listed);
    }
}
