/* The published gate on two synapses a word; gate_math.h is the same for one. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_DSP
#include "kernels/dsp.h"
#include "kernels/gate_math.h"

DSP_INLINE int32_t twice(int32_t x) {
    return bottoms(x, x);
}

DSP_INLINE words_t dither_at(uint16_t seed, size_t i) {
    return (words_t){fuze_gate_dither(seed, i), fuze_gate_dither(seed, i + 1)};
}

DSP_INLINE int32_t multiply_dithered(int32_t a, int32_t b, words_t dither) {
    return tops(__smlabb(a, b, dither.first), __smlatt(a, b, dither.second));
}

DSP_INLINE int32_t multiply_q15(int32_t a, int32_t b) {
    return bottoms(__smlabb(a, b, 0x4000) >> 15, __smlatt(a, b, 0x4000) >> 15);
}

/* Saturating. A subtraction sets the flags by which __sel chooses each half. */
DSP_INLINE int32_t magnitudes(int32_t x) {
    (void)__ssub16(x, 0);
    return (int32_t)__sel((uint32_t)x, (uint32_t)__qsub16(0, x));
}

/* The dither goes into the product's sum, together with the half that rounds it. */
DSP_INLINE int32_t share(int32_t x, int32_t factor, int32_t shift, words_t dither) {
    int32_t first = __smlabb(x, factor, (dither.first >> (16 - shift) << 15) + 0x4000);
    int32_t second = __smlatt(x, factor, (dither.second >> (16 - shift) << 15) + 0x4000);
    return bottoms(SATURATE(first >> 15, 16) >> shift, SATURATE(second >> 15, 16) >> shift);
}

/* fuze_gate_tail. Nothing in it passes 16 bits, so nothing needs cutting to that. */
DSP_INLINE int32_t tail_of(int32_t z, uint32_t reach) {
    int32_t v = FUZE_SIGMOID_ONE - (int32_t)(fuze_magnitude(z) * reach >> 16);
    v = (v & ~(v >> 31)) << 3;
#pragma GCC unroll 3
    for (int squaring = 0; squaring < 3; squaring++)
        v = __smlabb(v, v, 0x4000) >> 15;
    int32_t sum = __smlabb(v, FUZE_SIGMOID_C, (FUZE_SIGMOID_B << 15) + 0x4000) >> 15;
    sum = __smlabb(v, sum, (FUZE_SIGMOID_A << 15) + 0x4000) >> 15;
    return __smlabb(v, sum, 0x4000) >> 15;
}

DSP_INLINE int32_t sigmoid(int32_t z, uint16_t reach) {
    int32_t tails = bottoms(tail_of((int16_t)z, reach), tail_of(z >> 16, reach));
    (void)__ssub16(0, z);
    return (int32_t)__sel((uint32_t)tails, (uint32_t)tails ^ 0x7fff7fff);
}

/* Returns the permissions. */
DSP_INLINE int32_t advance(const fuze_gate_factors_t *by, const fuze_synapses_t *state, size_t i,
                           int32_t raw, words_t dither) {
    int32_t mean = load_pair(state->mean + i), excess = __qsub16(raw, mean);
    store_pair(state->mean + i,
               __qadd16(mean, share(excess, twice(by->follow), by->follow_shift, dither)));
    int32_t deviation = load_pair(state->deviation + i);
    int32_t spread = __qsub16(magnitudes(excess), deviation);
    store_pair(state->deviation + i,
               __qadd16(deviation, share(spread, twice(by->follow), by->follow_shift, dither)));
    int32_t surprise = __qsub16(__qsub16(excess, deviation), deviation);

    int32_t reserve = load_pair(state->reserve + i), strain = multiply_q15(surprise, reserve);
    int32_t room = __qsub16(twice(by->reserve_max), reserve);
    (void)__ssub16(0, surprise);
    int32_t amount = (int32_t)__sel((uint32_t)room, (uint32_t)strain);
    int32_t pace = (int32_t)__sel((uint32_t)twice(by->grow), (uint32_t)twice(by->erode));
    reserve = __qadd16(reserve, share(amount, pace, by->reserve_shift, dither));
    reserve = (int32_t)(__extension__ __usat16(reserve, 15));
    store_pair(state->reserve + i, reserve);

    int32_t eighths = (int32_t)((uint32_t)reserve >> 3 & 0x1fff1fff);
    return sigmoid(__qsub16(surprise, eighths), by->reach);
}

static void gate(const fuze_gate_rates_t *rates, const fuze_synapses_t *synapses, uint32_t count,
                 uint16_t seed, int16_t *surprise) {
    const fuze_gate_factors_t with = fuze_gate_factors(rates);
    for (size_t i = 0; i < count; i += 2)
        store_pair(surprise + i,
                   advance(&with, synapses, i, load_pair(surprise + i), dither_at(seed, i)));
}

static void add_gated(int16_t *high, int16_t *low, fuze_tiling_t tiling,
                      const fuze_gated_step_t *step, const fuze_gate_rates_t *rates,
                      const fuze_synapses_t *synapses, uint16_t seed) {
    const fuze_gate_factors_t with = fuze_gate_factors(rates);
    const fuze_synapses_t state = *synapses;
    for (uint32_t row = 0; row < 8 * tiling.blocks; row++) {
        const int32_t row_step = twice(step->rows[row]);
        const int32_t row_surprise = twice(step->row_surprise[row]);
        size_t i = fuze_tile_index(tiling.stride, row, 0);
        const words_t dither = dither_at(seed, i);
        for (uint32_t column = 0; column < 2 * tiling.pairs; column += 2, i += FUZE_TILE) {
            int32_t raw = multiply_q15(row_surprise, load_pair(step->column_surprise + column));
            int32_t theta = advance(&with, &state, i, raw, dither);
            int32_t allowed = multiply_dithered(theta, row_step, dither);
            int32_t pair = load_pair(step->columns + column), highs, lows;
            words_t masters = join_masters(load_pair(high + i), load_pair(low + i));
            masters.first = __smlabb(allowed, pair, masters.first);
            masters.second = __smlatt(allowed, pair, masters.second);
            split_masters(masters, &highs, &lows);
            store_pair(high + i, highs);
            store_pair(low + i, lows);
        }
    }
}

void fuze_kernels_dsp_gate(fuze_kernels_t *kernels) {
    kernels->gate = gate;
    kernels->add_gated = add_gated;
}
#endif
