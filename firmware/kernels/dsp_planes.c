/* The kernels that walk a plane, for Cortex-M4 and M7. A word of a tile is one row's two weights.
 */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_DSP
#include "kernels/dsp.h"

DSP_INLINE void add_tile(int32_t *sums, const int16_t *tile, const int16_t *x) {
    int32_t pair = load_pair(x);
#pragma GCC unroll 8
    for (int row = 0; row < 8; row += 2) {
        words_t weights = load_words(tile + 2 * row);
        sums[row] = __smlad(weights.first, pair, sums[row]);
        sums[row + 1] = __smlad(weights.second, pair, sums[row + 1]);
    }
}

/* The sums, two pointers and the operands take nearly every register, so this is not inlined. */
static __attribute__((noinline)) void matvec(const int16_t *plane, fuze_tiling_t tiling,
                                             const int16_t *x, int32_t *out) {
    const int16_t *end_of_eights = x + tiling.pairs / 8 * 16, *end = x + 2 * tiling.pairs;
    for (const int32_t *last = out + 8 * tiling.blocks; out != last; out += 8) {
        int32_t sums[8] = {0};
        const int16_t *tiles = plane, *next = x;
        for (; next != end_of_eights; next += 16, tiles += 8 * FUZE_TILE)
#pragma GCC unroll 8
            for (int i = 0; i < 8; i++)
                add_tile(sums, tiles + i * FUZE_TILE, next + 2 * i);
        for (; next != end; next += 2, tiles += FUZE_TILE)
            add_tile(sums, tiles, next);
#pragma GCC unroll 8
        for (int row = 0; row < 8; row += 2)
            store_words(out + row, sums[row], sums[row + 1]);
        plane += tiling.stride;
    }
}

/* out[column] += column . x over one block. */
static void add_columns(const int16_t *tile, uint32_t pairs, const int16_t *x, int32_t *out) {
    const int32_t rows[4] = {load_pair(x), load_pair(x + 2), load_pair(x + 4), load_pair(x + 6)};
    for (int32_t *end = out + 2 * pairs; out != end; out += 2, tile += FUZE_TILE) {
        words_t sums = load_words(out);
#pragma GCC unroll 8
        for (int i = 0; i < 4; i++) {
            words_t weights = load_words(tile + 4 * i);
            sums.first = __smlad(bottoms(weights.first, weights.second), rows[i], sums.first);
            sums.second = __smlad(tops(weights.first, weights.second), rows[i], sums.second);
        }
        store_words(out, sums.first, sums.second);
    }
}

static void matvec_transposed(const int16_t *plane, fuze_tiling_t tiling, const int16_t *x,
                              int32_t *out) {
    memset(out, 0, fuze_padded(2 * tiling.pairs) * sizeof *out);
    for (uint32_t block = 0; block < tiling.blocks; block++, plane += tiling.stride, x += 8)
        add_columns(plane, tiling.pairs, x, out);
}

static void matvec_symmetric(const int16_t *plane, uint32_t blocks, const int16_t *x,
                             int32_t *out) {
    for (uint32_t block = 0; block < blocks; block++) {
        const int16_t *tiles = plane + fuze_triangle_offset(block);
        matvec(tiles, (fuze_tiling_t){1, 4 * block + 4, 0}, x, out + 8 * block);
        add_columns(tiles, 4 * block, x + 8 * block, out);
    }
}

static void row_squares(const int16_t *plane, fuze_tiling_t tiling, int32_t *out) {
    for (uint32_t block = 0; block < tiling.blocks; block++, plane += tiling.stride, out += 8) {
        int32_t sums[8] = {0};
        const int16_t *end = plane + tiling.pairs * FUZE_TILE;
        for (const int16_t *tile = plane; tile != end; tile += FUZE_TILE)
#pragma GCC unroll 8
            for (int row = 0; row < 8; row += 2) {
                words_t weights = load_words(tile + 2 * row);
                sums[row] = __smlad(weights.first, weights.first, sums[row]);
                sums[row + 1] = __smlad(weights.second, weights.second, sums[row + 1]);
            }
#pragma GCC unroll 8
        for (int row = 0; row < 8; row++)
            out[row] = sums[row];
    }
}

static __attribute__((noinline)) void add_to_block(int16_t *high, int16_t *low, uint32_t pairs,
                                                   const int16_t *rows, const int16_t *columns) {
    for (const int16_t *end = columns + 2 * pairs; columns != end; columns += 2) {
        int32_t pair = load_pair(columns);
#pragma GCC unroll 8
        for (int i = 0; i < 4; i++) {
            int32_t two_rows = load_pair(rows + 2 * i);
            words_t highs = load_words(high + 4 * i), lows = load_words(low + 4 * i);
            words_t masters = join_masters(highs.first, lows.first);
            masters.first = __smlabb(two_rows, pair, masters.first);
            masters.second = __smlabt(two_rows, pair, masters.second);
            split_masters(masters, &highs.first, &lows.first);
            masters = join_masters(highs.second, lows.second);
            masters.first = __smlatb(two_rows, pair, masters.first);
            masters.second = __smlatt(two_rows, pair, masters.second);
            split_masters(masters, &highs.second, &lows.second);
            store_words(high + 4 * i, highs.first, highs.second);
            store_words(low + 4 * i, lows.first, lows.second);
        }
        high += FUZE_TILE;
        low += FUZE_TILE;
    }
}

static void add_outer(int16_t *high, int16_t *low, fuze_tiling_t tiling, const int16_t *rows,
                      const int16_t *columns) {
    for (size_t block = 0; block < tiling.blocks; block++)
        add_to_block(high + block * tiling.stride, low + block * tiling.stride, tiling.pairs,
                     rows + 8 * block, columns);
}

void fuze_kernels_dsp_planes(fuze_kernels_t *kernels) {
    kernels->matvec = matvec;
    kernels->matvec_transposed = matvec_transposed;
    kernels->matvec_symmetric = matvec_symmetric;
    kernels->row_squares = row_squares;
    kernels->add_outer = add_outer;
}
#endif
