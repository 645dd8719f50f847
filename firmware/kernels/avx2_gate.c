/* The published gate on 16 synapses at a time; gate_math.h is the same for one. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_AVX2
#include "kernels/avx2.h"
#include "kernels/gate_math.h"

AVX2_INLINE __m256i every(int x) {
    return _mm256_set1_epi16((int16_t)x);
}

/* Adding dither d carries when the product's low half exceeds 65535 - d. With the top bits flipped
 * that is a signed comparison with the threshold 32767 - d. */
AVX2_INLINE __m256i thresholds_at(uint16_t seed, size_t i) {
    __m256i lanes = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm256_sub_epi16(every((uint16_t)(INT16_MAX - seed - i * FUZE_DITHER_STRIDE)),
                            _mm256_mullo_epi16(lanes, every(FUZE_DITHER_STRIDE)));
}

AVX2_INLINE __m256i next_thresholds(__m256i thresholds) {
    return _mm256_sub_epi16(thresholds, every((uint16_t)(FUZE_TILE * FUZE_DITHER_STRIDE)));
}

AVX2_INLINE __m256i multiply_dithered(__m256i a, __m256i b, __m256i thresholds) {
    __m256i low = _mm256_xor_si256(_mm256_mullo_epi16(a, b), every(INT16_MIN));
    return _mm256_sub_epi16(_mm256_mulhi_epi16(a, b), _mm256_cmpgt_epi16(low, thresholds));
}

/* GCC puts a needless comparison before the intrinsic for this instruction. */
AVX2_INLINE __m256i choose(__m256i mask, __m256i where_set, __m256i elsewhere) {
    __m256i chosen;
    __asm__("vpblendvb %1, %2, %3, %0" : "=x"(chosen) : "x"(mask), "xm"(where_set), "x"(elsewhere));
    return chosen;
}

AVX2_INLINE __m256i coefficients(int power, __m256i bytes) {
    __m128i table = _mm_loadu_si128((const __m128i *)(const void *)fuze_sigmoid_tail[power]);
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), bytes);
}

AVX2_INLINE __m256i sigmoid(__m256i z, uint16_t steepness) {
    __m256i size = _mm256_abs_epi16(z);
    __m256i distance = _mm256_mulhi_epu16(_mm256_adds_epu16(size, size), every(steepness));
    distance = _mm256_min_epu16(distance, every(4095));
    __m128i high_twice = _mm_setr_epi8(1, 1, 3, 3, 5, 5, 7, 7, 9, 9, 11, 11, 13, 13, 15, 15);
    __m256i bytes = _mm256_shuffle_epi8(_mm256_and_si256(distance, every(0x0e00)),
                                        _mm256_broadcastsi128_si256(high_twice));
    bytes = _mm256_or_si256(bytes, every(0x0100));
    __m256i within = _mm256_and_si256(_mm256_slli_epi16(distance, 6), every(INT16_MAX));
    __m256i tail = _mm256_mulhrs_epi16(coefficients(2, bytes), within);
    tail = _mm256_mulhrs_epi16(_mm256_add_epi16(tail, coefficients(1, bytes)), within);
    tail = _mm256_add_epi16(tail, coefficients(0, bytes));
    __m256i above = _mm256_cmpgt_epi16(z, _mm256_setzero_si256());
    return _mm256_xor_si256(tail, _mm256_and_si256(above, every(INT16_MAX)));
}

/* Returns S - c, the argument of the sigmoid. */
AVX2_INLINE __m256i advance(const fuze_gate_rates_t *rates, const fuze_synapses_t *state, size_t i,
                            __m256i raw, __m256i thresholds) {
    const __m256i zero = _mm256_setzero_si256(), rate = every(rates->surprise_rate);
    __m256i reserve = load(state->reserve + i), mean = load(state->mean + i);
    __m256i deviation = load(state->deviation + i);
    __m256i excess = _mm256_sub_epi16(raw, mean);
    __m256i surprise = _mm256_subs_epi16(_mm256_subs_epi16(excess, deviation), deviation);
    __m256i spread = _mm256_sub_epi16(_mm256_abs_epi16(excess), deviation);
    store(state->mean + i, _mm256_add_epi16(mean, multiply_dithered(excess, rate, thresholds)));
    store(state->deviation + i,
          _mm256_add_epi16(deviation, multiply_dithered(spread, rate, thresholds)));

    __m256i surprised = _mm256_cmpgt_epi16(surprise, zero);
    __m256i strain = _mm256_mulhrs_epi16(surprise, reserve);
    __m256i room = _mm256_sub_epi16(every(rates->reserve_max), reserve);
    __m256i amount = choose(surprised, _mm256_adds_epi16(strain, strain), room);
    __m256i pace = choose(surprised, every(-rates->erode_rate), every(rates->grow_rate));
    reserve = _mm256_add_epi16(reserve, multiply_dithered(amount, pace, thresholds));
    reserve = _mm256_max_epi16(reserve, zero);
    store(state->reserve + i, reserve);
    return _mm256_subs_epi16(surprise, _mm256_srli_epi16(reserve, 3));
}

AVX2 void gate(const fuze_gate_rates_t *rates, const fuze_synapses_t *synapses, uint32_t count,
               uint16_t seed, int16_t *surprise) {
    const fuze_gate_rates_t with = *rates;
    const fuze_synapses_t state = *synapses;
    __m256i thresholds = thresholds_at(seed, 0);
    for (size_t i = 0; i < count; i += FUZE_TILE, thresholds = next_thresholds(thresholds)) {
        __m256i z = advance(&with, &state, i, load(surprise + i), thresholds);
        store(surprise + i, sigmoid(z, with.steepness));
    }
}

/* In one loop the chain from load to store is too long for the processor to overlap tiles, and the
 * constants do not fit its registers, so each run of tiles takes three short passes. */
#define RUN 32

AVX2 void add_gated(int16_t *high, int16_t *low, fuze_tiling_t tiling,
                    const fuze_gated_step_t *step, const fuze_gate_rates_t *rates,
                    const fuze_synapses_t *synapses, uint16_t seed) {
    const fuze_gate_rates_t with = *rates;
    const fuze_synapses_t state = *synapses;
    for (size_t block = 0; block < tiling.blocks; block++)
        for (size_t first = 0; first < tiling.pairs; first += RUN) {
            size_t tiles = tiling.pairs - first < RUN ? tiling.pairs - first : RUN;
            size_t start = block * tiling.stride + first * FUZE_TILE;
            __m256i passed[RUN], thresholds = thresholds_at(seed, start);
            __m256i rows = spread_rows(step->row_surprise + 8 * block);
            const int16_t *columns = step->column_surprise + 2 * first;
            for (size_t t = 0; t < tiles; t++, thresholds = next_thresholds(thresholds)) {
                __m256i raw = _mm256_mulhrs_epi16(rows, spread_pair(columns + 2 * t));
                passed[t] = advance(&with, &state, start + t * FUZE_TILE, raw, thresholds);
            }
            for (size_t t = 0; t < tiles; t++)
                passed[t] = sigmoid(passed[t], with.steepness);
            thresholds = thresholds_at(seed, start);
            rows = spread_rows(step->rows + 8 * block);
            columns = step->columns + 2 * first;
            for (size_t t = 0; t < tiles; t++, thresholds = next_thresholds(thresholds)) {
                size_t i = start + t * FUZE_TILE;
                add_to_masters(high + i, low + i, multiply_dithered(passed[t], rows, thresholds),
                               spread_pair(columns + 2 * t));
            }
        }
}

void fuze_kernels_avx2_gate(fuze_kernels_t *kernels) {
    kernels->gate = gate;
    kernels->add_gated = add_gated;
}
#endif
