/* The kernels that walk a plane, for Cortex-M4 and M7. A word of a tile is one row's two weights.
 */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_DSP
#include "kernels/dsp.h"

/* Takes a tile from r0 and its pair of inputs from r1, and adds to the eight sums in r4 to r11. */
#define ADD_TILE                                                                                   \
    "ldr lr, [r1], #4\n"                                                                           \
    "ldm r0!, {r2, r3, ip}\n"                                                                      \
    "smlad r4, r2, lr, r4\n"                                                                       \
    "smlad r5, r3, lr, r5\n"                                                                       \
    "smlad r6, ip, lr, r6\n"                                                                       \
    "ldm r0!, {r2, r3, ip}\n"                                                                      \
    "smlad r7, r2, lr, r7\n"                                                                       \
    "smlad r8, r3, lr, r8\n"                                                                       \
    "smlad r9, ip, lr, r9\n"                                                                       \
    "ldm r0!, {r2, r3}\n"                                                                          \
    "smlad r10, r2, lr, r10\n"                                                                     \
    "smlad r11, r3, lr, r11\n"
#define ADD_TWO_TILES ADD_TILE ADD_TILE
#define IN_REGISTER __attribute__((unused))

/* out[row] = row . x over one block. It needs load-multiple and all 14 registers, and the compiler
 * gives neither. */
static __attribute__((naked, noinline)) void multiply_rows(const int16_t *tiles IN_REGISTER,
                                                           const int16_t *x IN_REGISTER,
                                                           uint32_t pairs IN_REGISTER,
                                                           int32_t *out IN_REGISTER) {
    /* clang-format off */
    __asm__("add ip, r1, r2, lsl #2\n"
            "bic r2, r2, #7\n"
            "add r2, r1, r2, lsl #2\n"
            "push {r2-r11, ip, lr}\n" /* r2 is where the runs of eight tiles end in x, ip its end */
            "mov r4, #0\n  mov r5, #0\n  mov r6, #0\n   mov r7, #0\n"
            "mov r8, #0\n  mov r9, #0\n  mov r10, #0\n  mov r11, #0\n"
            "cmp r1, r2\n"
            "beq 3f\n"
            "1:\n" ADD_TWO_TILES ADD_TWO_TILES ADD_TWO_TILES ADD_TWO_TILES
            "ldr r2, [sp]\n"
            "cmp r1, r2\n"
            "bne 1b\n"
            "b 3f\n"
            "2:\n" ADD_TILE
            "3: ldr r2, [sp, #40]\n"
            "cmp r1, r2\n"
            "bne 2b\n"
            "ldr r3, [sp, #4]\n"
            "stm r3, {r4-r11}\n"
            "pop {r2-r11, ip, pc}\n");
    /* clang-format on */
}

static void matvec(const int16_t *plane, fuze_tiling_t tiling, const int16_t *x, int32_t *out) {
    for (int32_t *end = out + 8 * tiling.blocks; out != end; out += 8, plane += tiling.stride)
        multiply_rows(plane, x, tiling.pairs, out);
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
        multiply_rows(tiles, x, 4 * block + 4, out + 8 * block);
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
