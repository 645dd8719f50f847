/* The published gate for one synapse: the definition that the gate kernels share. */
#ifndef FUZE_GATE_MATH_H
#define FUZE_GATE_MATH_H

#include "kernels/kernels.h"

/* With v = (1 - z / 17.25)^8, or 0 beyond, sigmoid(-z) is v (a + b v + c v^2) within 0.0012, and
 * within 2% down to 0.018, where a consolidated synapse rests. This needs no table. Q15. */
#define FUZE_SIGMOID_A 1564
#define FUZE_SIGMOID_B 29244
#define FUZE_SIGMOID_C (-14424)
#define FUZE_SIGMOID_ONE 4095 /* before the powers are taken */

/* The constants as the kernels use them. A small rate is a Q15 factor and then a shift, whose
 * rounding is dithered so that changes below one step still add up. */
typedef struct {
    int16_t follow, follow_shift;
    int16_t grow, erode, reserve_shift; /* erode is negative */
    int16_t reserve_max;
    uint16_t reach; /* g_theta / 17.25, Q16 */
} fuze_gate_factors_t;

static inline fuze_gate_factors_t fuze_gate_factors(const fuze_gate_rates_t *rates) {
    int32_t follow = 16 - fuze_bits((uint32_t)rates->surprise_rate | 3);
    int32_t reserve = 15 - fuze_bits((uint32_t)(rates->erode_rate | rates->grow_rate >> 1 | 1));
    return (fuze_gate_factors_t){
        .follow = (int16_t)(rates->surprise_rate << follow >> 1),
        .follow_shift = (int16_t)follow,
        .grow = (int16_t)(rates->grow_rate << reserve >> 1),
        .erode = (int16_t)-(rates->erode_rate << reserve),
        .reserve_shift = (int16_t)reserve,
        .reserve_max = rates->reserve_max,
        .reach = (uint16_t)(rates->steepness * 64 / 69),
    };
}

/* A lane's dither is the same in every tile; the seed changes it from step to step. */
static inline uint16_t fuze_gate_dither(uint16_t seed, size_t i) {
    return (uint16_t)(seed + i % FUZE_TILE * FUZE_DITHER_STRIDE);
}

static inline int16_t fuze_gate_share(int16_t x, int16_t factor, int32_t shift, uint16_t dither) {
    return fuze_saturate16(fuze_multiply_q15(x, factor) + (dither >> (16 - shift))) >> shift;
}

/* sigmoid(-g_theta * size) in Q15, for a size in Q12. */
static inline int16_t fuze_gate_tail(uint32_t size, uint16_t reach) {
    int16_t v = (int16_t)(fuze_max(FUZE_SIGMOID_ONE - (int32_t)(size * reach >> 16), 0) << 3);
    for (int squaring = 0; squaring < 3; squaring++)
        v = fuze_multiply_q15(v, v);
    int16_t sum = (int16_t)(fuze_multiply_q15(v, FUZE_SIGMOID_C) + FUZE_SIGMOID_B);
    return fuze_multiply_q15(v, (int16_t)(fuze_multiply_q15(v, sum) + FUZE_SIGMOID_A));
}

/* Advances synapse `i` by its raw surprise and returns its permission. */
static inline int16_t fuze_gate_advance(const fuze_gate_factors_t *by, const fuze_synapses_t *state,
                                        size_t i, int16_t raw, uint16_t dither) {
    int16_t reserve = state->reserve[i], mean = state->mean[i], deviation = state->deviation[i];
    int16_t excess = (int16_t)(raw - mean);
    int16_t surprise = fuze_saturate16(excess - 2 * deviation);
    int16_t spread = (int16_t)((int32_t)fuze_magnitude(excess) - deviation);
    state->mean[i] =
        (int16_t)(mean + fuze_gate_share(excess, by->follow, by->follow_shift, dither));
    state->deviation[i] =
        (int16_t)(deviation + fuze_gate_share(spread, by->follow, by->follow_shift, dither));

    bool surprised = surprise > 0;
    int16_t amount =
        surprised ? fuze_multiply_q15(surprise, reserve) : (int16_t)(by->reserve_max - reserve);
    int16_t change =
        fuze_gate_share(amount, surprised ? by->erode : by->grow, by->reserve_shift, dither);
    state->reserve[i] = reserve = (int16_t)fuze_max(reserve + change, 0);

    int16_t z = fuze_saturate16(surprise - (reserve >> 3));
    int16_t tail = fuze_gate_tail(fuze_magnitude(z), by->reach);
    return z > 0 ? (int16_t)(INT16_MAX - tail) : tail;
}

#endif
