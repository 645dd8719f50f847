/* The published gate on 8 synapses at a time; gate_math.h is the same for one. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_NEON
#include "kernels/gate_math.h"
#include "kernels/neon.h"

NEON_INLINE uint16x8_t dither_at(uint16_t seed, size_t i) {
    static const uint16_t lanes[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    return vmlaq_n_u16(vdupq_n_u16(fuze_gate_dither(seed, i)), vld1q_u16(lanes),
                       FUZE_DITHER_STRIDE);
}

NEON_INLINE int16x8_t multiply_dithered(int16x8_t a, int16x8_t b, uint16x8_t dither) {
    int32x4_t lower = vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(dither)));
    int32x4_t upper = vreinterpretq_s32_u32(vmovl_u16(vget_high_u16(dither)));
    return halves_of(add_lower(lower, a, b), add_upper(upper, a, b)).val[1];
}

NEON_INLINE int16x8_t share(int16x8_t x, int16x8_t factor, int16_t shift, uint16x8_t dither) {
    uint16x8_t below = vshlq_u16(dither, vdupq_n_s16((int16_t)(shift - 16)));
    return vshlq_s16(vqaddq_s16(vqrdmulhq_s16(x, factor), vreinterpretq_s16_u16(below)),
                     vdupq_n_s16((int16_t)-shift));
}

NEON_INLINE int16x8_t sigmoid(int16x8_t z, uint16_t reach) {
    uint16x8_t size = vreinterpretq_u16_s16(vabsq_s16(z));
    uint16x8_t distance = vcombine_u16(vshrn_n_u32(vmull_n_u16(vget_low_u16(size), reach), 16),
                                       vshrn_n_u32(vmull_n_u16(vget_high_u16(size), reach), 16));
    int16x8_t v =
        vreinterpretq_s16_u16(vshlq_n_u16(vqsubq_u16(vdupq_n_u16(FUZE_SIGMOID_ONE), distance), 3));
    v = vqrdmulhq_s16(v, v);
    v = vqrdmulhq_s16(v, v);
    v = vqrdmulhq_s16(v, v);
    int16x8_t sum = vaddq_s16(vqrdmulhq_n_s16(v, FUZE_SIGMOID_C), vdupq_n_s16(FUZE_SIGMOID_B));
    int16x8_t tail =
        vqrdmulhq_s16(v, vaddq_s16(vqrdmulhq_s16(v, sum), vdupq_n_s16(FUZE_SIGMOID_A)));
    return vbslq_s16(vcgtq_s16(z, vdupq_n_s16(0)), vsubq_s16(vdupq_n_s16(INT16_MAX), tail), tail);
}

/* Returns the permissions. */
NEON_INLINE int16x8_t advance(const fuze_gate_factors_t *by, const fuze_synapses_t *state, size_t i,
                              int16x8_t raw, uint16x8_t dither) {
    const int16x8_t zero = vdupq_n_s16(0), rate = vdupq_n_s16(by->follow);
    int16x8_t reserve = vld1q_s16(state->reserve + i), mean = vld1q_s16(state->mean + i);
    int16x8_t deviation = vld1q_s16(state->deviation + i);
    int16x8_t excess = vsubq_s16(raw, mean);
    int16x8_t surprise = vqsubq_s16(vqsubq_s16(excess, deviation), deviation);
    int16x8_t spread = vsubq_s16(vabsq_s16(excess), deviation);
    vst1q_s16(state->mean + i, vaddq_s16(mean, share(excess, rate, by->follow_shift, dither)));
    vst1q_s16(state->deviation + i,
              vaddq_s16(deviation, share(spread, rate, by->follow_shift, dither)));

    uint16x8_t surprised = vcgtq_s16(surprise, zero);
    int16x8_t strain = vqrdmulhq_s16(surprise, reserve);
    int16x8_t room = vsubq_s16(vdupq_n_s16(by->reserve_max), reserve);
    int16x8_t pace = vbslq_s16(surprised, vdupq_n_s16(by->erode), vdupq_n_s16(by->grow));
    int16x8_t change = share(vbslq_s16(surprised, strain, room), pace, by->reserve_shift, dither);
    reserve = vmaxq_s16(vaddq_s16(reserve, change), zero);
    vst1q_s16(state->reserve + i, reserve);
    return sigmoid(vqsubq_s16(surprise, vshrq_n_s16(reserve, 3)), by->reach);
}

static void gate(const fuze_gate_rates_t *rates, const fuze_synapses_t *synapses, uint32_t count,
                 uint16_t seed, int16_t *surprise) {
    const fuze_gate_factors_t with = fuze_gate_factors(rates);
    const fuze_synapses_t state = *synapses;
    const uint16x8_t dither[2] = {dither_at(seed, 0), dither_at(seed, 8)};
    for (size_t i = 0; i < count;)
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++, i += 8)
            vst1q_s16(surprise + i,
                      advance(&with, &state, i, vld1q_s16(surprise + i), dither[half]));
}

static void add_gated(int16_t *high, int16_t *low, fuze_tiling_t tiling,
                      const fuze_gated_step_t *step, const fuze_gate_rates_t *rates,
                      const fuze_synapses_t *synapses, uint16_t seed) {
    const fuze_gate_factors_t with = fuze_gate_factors(rates);
    const fuze_synapses_t state = *synapses;
    const fuze_gated_step_t by = *step;
    const uint16x8_t dither[2] = {dither_at(seed, 0), dither_at(seed, 8)};
    for (size_t block = 0; block < tiling.blocks; block++) {
        const int16x8x2_t rows = spread_rows(by.rows + 8 * block);
        const int16x8x2_t row_surprise = spread_rows(by.row_surprise + 8 * block);
        size_t i = block * tiling.stride;
        for (size_t column = 0; column < 2 * tiling.pairs; column += 2) {
            int16x8_t pair = spread_pair(by.columns + column);
            int16x8_t pair_surprise = spread_pair(by.column_surprise + column);
#pragma GCC unroll 2
            for (int half = 0; half < 2; half++, i += 8) {
                int16x8_t raw = vqrdmulhq_s16(row_surprise.val[half], pair_surprise);
                int16x8_t theta = advance(&with, &state, i, raw, dither[half]);
                int16x8_t highs = vld1q_s16(high + i), lows = vld1q_s16(low + i);
                add_to_masters(&highs, &lows,
                               multiply_dithered(theta, rows.val[half], dither[half]), pair);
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
