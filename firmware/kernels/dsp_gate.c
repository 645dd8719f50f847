/* The published gate on two synapses a word; gate_math.h is the same for one. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_DSP
#include "kernels/dsp.h"
#include "kernels/gate_math.h"

/* The rates, each in both halves of a word. */
typedef struct {
    int32_t surprise, grow, erode, reserve_max;
    uint32_t steepness;
} paired_rates_t;

DSP_INLINE int32_t twice(int32_t x) {
    return bottoms(x, x);
}

DSP_INLINE paired_rates_t pair_rates(const fuze_gate_rates_t *rates) {
    return (paired_rates_t){twice(rates->surprise_rate), twice(rates->grow_rate),
                            twice(-rates->erode_rate), twice(rates->reserve_max), rates->steepness};
}

DSP_INLINE words_t dither_at(uint16_t seed, size_t i) {
    uint32_t first = seed + i * FUZE_DITHER_STRIDE;
    return (words_t){(uint16_t)first, (uint16_t)(first + FUZE_DITHER_STRIDE)};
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

DSP_INLINE int32_t sigmoid_tail(uint32_t size, uint32_t steepness) {
    uint32_t distance = __extension__ __usat((int32_t)(size * steepness) >> 15, 12);
    int32_t segment = distance >> 9, within = distance & 511;
    int32_t tail =
        fuze_sigmoid_tail[1][segment] + ((fuze_sigmoid_tail[2][segment] * within + 256) >> 9);
    return fuze_sigmoid_tail[0][segment] + ((tail * within + 256) >> 9);
}

DSP_INLINE int32_t sigmoid(int32_t z, uint32_t steepness) {
    uint32_t sizes = (uint32_t)magnitudes(z);
    int32_t tails =
        bottoms(sigmoid_tail(sizes & 0xffff, steepness), sigmoid_tail(sizes >> 16, steepness));
    (void)__ssub16(0, z);
    return (int32_t)__sel((uint32_t)tails, (uint32_t)tails ^ 0x7fff7fff);
}

/* Returns the permissions. */
DSP_INLINE int32_t advance(const paired_rates_t *rates, const fuze_synapses_t *state, size_t i,
                           int32_t raw, words_t dither) {
    int32_t mean = load_pair(state->mean + i), excess = __qsub16(raw, mean);
    store_pair(state->mean + i, __qadd16(mean, multiply_dithered(excess, rates->surprise, dither)));
    int32_t deviation = load_pair(state->deviation + i);
    int32_t spread = __qsub16(magnitudes(excess), deviation);
    store_pair(state->deviation + i,
               __qadd16(deviation, multiply_dithered(spread, rates->surprise, dither)));
    int32_t surprise = __qsub16(__qsub16(excess, deviation), deviation);

    int32_t reserve = load_pair(state->reserve + i), strain = multiply_q15(surprise, reserve);
    int32_t room = __qsub16(rates->reserve_max, reserve);
    strain = __qadd16(strain, strain);
    (void)__ssub16(0, surprise);
    int32_t amount = (int32_t)__sel((uint32_t)room, (uint32_t)strain);
    int32_t pace = (int32_t)__sel((uint32_t)rates->grow, (uint32_t)rates->erode);
    reserve = __qadd16(reserve, multiply_dithered(amount, pace, dither));
    reserve = (int32_t)(__extension__ __usat16(reserve, 15));
    store_pair(state->reserve + i, reserve);

    int32_t eighths = (int32_t)((uint32_t)reserve >> 3 & 0x1fff1fff);
    return sigmoid(__qsub16(surprise, eighths), rates->steepness);
}

static void gate(const fuze_gate_rates_t *rates, const fuze_synapses_t *synapses, uint32_t count,
                 uint16_t seed, int16_t *surprise) {
    const paired_rates_t with = pair_rates(rates);
    for (size_t i = 0; i < count; i += 2)
        store_pair(surprise + i,
                   advance(&with, synapses, i, load_pair(surprise + i), dither_at(seed, i)));
}

static void add_gated(int16_t *high, int16_t *low, fuze_tiling_t tiling,
                      const fuze_gated_step_t *step, const fuze_gate_rates_t *rates,
                      const fuze_synapses_t *synapses, uint16_t seed) {
    const paired_rates_t with = pair_rates(rates);
    const fuze_synapses_t state = *synapses;
    for (uint32_t row = 0; row < 8 * tiling.blocks; row++) {
        const int32_t row_step = twice(step->rows[row]);
        const int32_t row_surprise = twice(step->row_surprise[row]);
        size_t i = fuze_tile_index(tiling.stride, row, 0);
        for (uint32_t column = 0; column < 2 * tiling.pairs; column += 2, i += FUZE_TILE) {
            words_t dither = dither_at(seed, i);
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
