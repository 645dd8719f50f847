/* The published gate for one synapse: the definition that the gate kernels share. */
#ifndef FUZE_GATE_MATH_H
#define FUZE_GATE_MATH_H

#include "kernels/kernels.h"

/* sigmoid(-z) in Q15 for z in [i, i + 1), as a least-squares quadratic in z - i: row k holds the
 * coefficients of the k-th power. Eight 16-bit entries are one byte shuffle. */
static const int16_t fuze_sigmoid_tail[3][8] = {
    {16411, 8810, 3895, 1547, 586, 218, 81, 30},
    {-8534, -6430, -3308, -1396, -541, -203, -75, -28},
    {912, 1530, 978, 444, 177, 67, 25, 9},
};

/* sigmoid(steepness * z) in Q15, for z and steepness in Q12. */
static inline int16_t fuze_gate_sigmoid(int16_t z, uint16_t steepness) {
    uint32_t doubled = 2 * (uint32_t)fuze_min((int32_t)fuze_magnitude(z), INT16_MAX);
    int32_t distance = fuze_min((int32_t)(doubled * steepness >> 16), 4095); /* Q9 */
    int32_t segment = distance >> 9;
    int16_t within = (int16_t)((distance & 511) << 6);
    int16_t tail = fuze_multiply_q15(fuze_sigmoid_tail[2][segment], within);
    tail = fuze_multiply_q15((int16_t)(tail + fuze_sigmoid_tail[1][segment]), within);
    tail = (int16_t)(tail + fuze_sigmoid_tail[0][segment]);
    return z > 0 ? (int16_t)(INT16_MAX - tail) : tail;
}

/* Advances synapse `i` by its raw surprise and returns its permission. */
static inline int16_t fuze_gate_advance(const fuze_gate_rates_t *rates,
                                        const fuze_synapses_t *state, size_t i, int16_t raw,
                                        uint16_t dither) {
    int16_t reserve = state->reserve[i], mean = state->mean[i], deviation = state->deviation[i];
    int16_t excess = (int16_t)(raw - mean);
    int16_t surprise = fuze_saturate16(excess - 2 * deviation);
    int16_t spread = (int16_t)((int32_t)fuze_magnitude(excess) - deviation);
    state->mean[i] = (int16_t)(mean + fuze_multiply_dithered(excess, rates->surprise_rate, dither));
    state->deviation[i] =
        (int16_t)(deviation + fuze_multiply_dithered(spread, rates->surprise_rate, dither));

    int16_t change;
    if (surprise > 0) {
        int16_t strain = fuze_saturate16(2 * fuze_multiply_q15(surprise, reserve)); /* Q13 */
        change = fuze_multiply_dithered((int16_t)-strain, rates->erode_rate, dither);
    } else {
        int16_t room = (int16_t)(rates->reserve_max - reserve);
        change = fuze_multiply_dithered(room, rates->grow_rate, dither);
    }
    state->reserve[i] = reserve = (int16_t)fuze_max(reserve + change, 0);
    return fuze_gate_sigmoid(fuze_saturate16(surprise - (reserve >> 3)), rates->steepness);
}

#endif
