/* The published gate on 8 synapses at a time; gate_math.h is the same for one. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_NEON
#include "kernels/gate_math.h"
#include "kernels/neon.h"

NEON_INLINE uint16x8_t dither_at(uint16_t seed, size_t i) {
    static const uint16_t lanes[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    return vmlaq_n_u16(vdupq_n_u16((uint16_t)(seed + i * FUZE_DITHER_STRIDE)), vld1q_u16(lanes),
                       FUZE_DITHER_STRIDE);
}

NEON_INLINE uint16x8_t next_dither(uint16x8_t dither) {
    return vaddq_u16(dither, vdupq_n_u16((uint16_t)(8 * FUZE_DITHER_STRIDE)));
}

NEON_INLINE int16x8_t multiply_dithered(int16x8_t a, int16x8_t b, uint16x8_t dither) {
    int32x4_t lower = vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(dither)));
    int32x4_t upper = vreinterpretq_s32_u32(vmovl_u16(vget_high_u16(dither)));
    return halves_of(add_lower(lower, a, b), add_upper(upper, a, b)).val[1];
}

NEON_INLINE int16x8_t coefficients(int power, uint16x8_t offsets) {
    int8x16_t table = vreinterpretq_s8_s16(vld1q_s16(fuze_sigmoid_tail[power]));
#ifdef __aarch64__
    return vreinterpretq_s16_s8(vqtbl1q_s8(table, vreinterpretq_u8_u16(offsets)));
#else
    int8x8x2_t halves = {{vget_low_s8(table), vget_high_s8(table)}};
    int8x16_t bytes = vreinterpretq_s8_u16(offsets);
    return vreinterpretq_s16_s8(
        vcombine_s8(vtbl2_s8(halves, vget_low_s8(bytes)), vtbl2_s8(halves, vget_high_s8(bytes))));
#endif
}

NEON_INLINE int16x8_t sigmoid(int16x8_t z, uint16_t steepness) {
    const int16x8_t largest = vdupq_n_s16(INT16_MAX);
    uint16x8_t size = vreinterpretq_u16_s16(vqabsq_s16(z));
    uint16x8_t distance =
        vcombine_u16(vshrn_n_u32(vmull_n_u16(vget_low_u16(size), steepness), 15),
                     vshrn_n_u32(vmull_n_u16(vget_high_u16(size), steepness), 15));
    distance = vminq_u16(distance, vdupq_n_u16(4095));
    uint16x8_t offsets = vmlaq_n_u16(vdupq_n_u16(0x0100), vshrq_n_u16(distance, 9), 0x0202);
    int16x8_t within = vandq_s16(vreinterpretq_s16_u16(vshlq_n_u16(distance, 6)), largest);
    int16x8_t tail = vqrdmulhq_s16(coefficients(2, offsets), within);
    tail = vqrdmulhq_s16(vaddq_s16(tail, coefficients(1, offsets)), within);
    tail = vaddq_s16(tail, coefficients(0, offsets));
    return vbslq_s16(vcgtq_s16(z, vdupq_n_s16(0)), vsubq_s16(largest, tail), tail);
}

/* Returns the permissions. */
NEON_INLINE int16x8_t advance(const fuze_gate_rates_t *rates, const fuze_synapses_t *state,
                              size_t i, int16x8_t raw, uint16x8_t dither) {
    const int16x8_t zero = vdupq_n_s16(0), rate = vdupq_n_s16(rates->surprise_rate);
    int16x8_t reserve = vld1q_s16(state->reserve + i), mean = vld1q_s16(state->mean + i);
    int16x8_t deviation = vld1q_s16(state->deviation + i);
    int16x8_t excess = vsubq_s16(raw, mean);
    int16x8_t surprise = vqsubq_s16(vqsubq_s16(excess, deviation), deviation);
    int16x8_t spread = vsubq_s16(vabsq_s16(excess), deviation);
    vst1q_s16(state->mean + i, vaddq_s16(mean, multiply_dithered(excess, rate, dither)));
    vst1q_s16(state->deviation + i, vaddq_s16(deviation, multiply_dithered(spread, rate, dither)));

    uint16x8_t surprised = vcgtq_s16(surprise, zero);
    int16x8_t strain = vqshlq_n_s16(vqrdmulhq_s16(surprise, reserve), 1);
    int16x8_t room = vsubq_s16(vdupq_n_s16(rates->reserve_max), reserve);
    int16x8_t pace = vbslq_s16(surprised, vdupq_n_s16((int16_t)-rates->erode_rate),
                               vdupq_n_s16(rates->grow_rate));
    int16x8_t change = multiply_dithered(vbslq_s16(surprised, strain, room), pace, dither);
    reserve = vmaxq_s16(vaddq_s16(reserve, change), zero);
    vst1q_s16(state->reserve + i, reserve);
    return sigmoid(vqsubq_s16(surprise, vshrq_n_s16(reserve, 3)), rates->steepness);
}

static void gate(const fuze_gate_rates_t *rates, const fuze_synapses_t *synapses, uint32_t count,
                 uint16_t seed, int16_t *surprise) {
    const fuze_gate_rates_t with = *rates;
    const fuze_synapses_t state = *synapses;
    uint16x8_t dither = dither_at(seed, 0);
    for (size_t i = 0; i < count; i += 8, dither = next_dither(dither))
        vst1q_s16(surprise + i, advance(&with, &state, i, vld1q_s16(surprise + i), dither));
}

static void add_gated(int16_t *high, int16_t *low, fuze_tiling_t tiling,
                      const fuze_gated_step_t *step, const fuze_gate_rates_t *rates,
                      const fuze_synapses_t *synapses, uint16_t seed) {
    const fuze_gate_rates_t with = *rates;
    const fuze_synapses_t state = *synapses;
    const fuze_gated_step_t by = *step;
    for (size_t block = 0; block < tiling.blocks; block++) {
        const int16x8x2_t rows = spread_rows(by.rows + 8 * block);
        const int16x8x2_t row_surprise = spread_rows(by.row_surprise + 8 * block);
        size_t i = block * tiling.stride;
        uint16x8_t dither = dither_at(seed, i);
        for (size_t column = 0; column < 2 * tiling.pairs; column += 2) {
            int16x8_t pair = spread_pair(by.columns + column);
            int16x8_t pair_surprise = spread_pair(by.column_surprise + column);
#pragma GCC unroll 2
            for (int half = 0; half < 2; half++, i += 8, dither = next_dither(dither)) {
                int16x8_t raw = vqrdmulhq_s16(row_surprise.val[half], pair_surprise);
                int16x8_t theta = advance(&with, &state, i, raw, dither);
                int16x8_t highs = vld1q_s16(high + i), lows = vld1q_s16(low + i);
                add_to_masters(&highs, &lows, multiply_dithered(theta, rows.val[half], dither),
                               pair);
                vst1q_s16(high + i, highs);
                vst1q_s16(low + i, lows);
            }
        }
    }
}

void fuze_kernels_neon_gate(fuze_kernels_t *kernels) {
    kernels->gate = gate;
    kernels->add_gated = add_gated;
}
#endif
