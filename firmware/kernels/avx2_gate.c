/* The published gate on 16 synapses at a time; gate_math.h is the same for one. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_AVX2
#include "kernels/avx2.h"
#include "kernels/gate_math.h"

AVX2_INLINE __m256i every(int x) {
    return _mm256_set1_epi16((int16_t)x);
}

typedef struct {
    __m256i follow, follow_dither, grow, erode, reserve_dither, reserve_max, reach, thresholds;
    __m128i follow_shift, reserve_shift;
} constants_t;

AVX2_INLINE constants_t constants_for(const fuze_gate_rates_t *rates, uint16_t seed) {
    fuze_gate_factors_t by = fuze_gate_factors(rates);
    __m256i lanes = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m256i dither =
        _mm256_add_epi16(every(seed), _mm256_mullo_epi16(lanes, every(FUZE_DITHER_STRIDE)));
    return (constants_t){
        .follow = every(by.follow),
        .follow_dither = _mm256_srl_epi16(dither, _mm_cvtsi32_si128(16 - by.follow_shift)),
        .grow = every(by.grow),
        .erode = every(by.erode),
        .reserve_dither = _mm256_srl_epi16(dither, _mm_cvtsi32_si128(16 - by.reserve_shift)),
        .reserve_max = every(by.reserve_max),
        .reach = every(by.reach),
        .thresholds = _mm256_sub_epi16(every(INT16_MAX), dither),
        .follow_shift = _mm_cvtsi32_si128(by.follow_shift),
        .reserve_shift = _mm_cvtsi32_si128(by.reserve_shift),
    };
}

/* Adding dither d carries when the product's low half exceeds 65535 - d. With the top bits flipped
 * that is a signed comparison with the threshold 32767 - d. */
AVX2_INLINE __m256i multiply_dithered(__m256i a, __m256i b, __m256i thresholds) {
    __m256i low = _mm256_xor_si256(_mm256_mullo_epi16(a, b), every(INT16_MIN));
    return _mm256_sub_epi16(_mm256_mulhi_epi16(a, b), _mm256_cmpgt_epi16(low, thresholds));
}

AVX2_INLINE __m256i share(__m256i x, __m256i factor, __m128i shift, __m256i dither) {
    return _mm256_sra_epi16(_mm256_adds_epi16(_mm256_mulhrs_epi16(x, factor), dither), shift);
}

/* GCC puts a needless comparison before the intrinsic for this instruction. */
AVX2_INLINE __m256i choose(__m256i mask, __m256i where_set, __m256i elsewhere) {
    __m256i chosen;
    __asm__("vpblendvb %1, %2, %3, %0" : "=x"(chosen) : "x"(mask), "x"(where_set), "x"(elsewhere));
    return chosen;
}

/* Advances the averages, and returns S. */
AVX2_INLINE __m256i follow(const constants_t *by, const fuze_synapses_t *state, size_t i,
                           __m256i raw) {
    __m256i mean = load(state->mean + i), deviation = load(state->deviation + i);
    __m256i excess = _mm256_sub_epi16(raw, mean);
    __m256i spread = _mm256_sub_epi16(_mm256_abs_epi16(excess), deviation);
    store(state->mean + i,
          _mm256_add_epi16(mean, share(excess, by->follow, by->follow_shift, by->follow_dither)));
    store(state->deviation + i,
          _mm256_add_epi16(deviation,
                           share(spread, by->follow, by->follow_shift, by->follow_dither)));
    return _mm256_subs_epi16(_mm256_subs_epi16(excess, deviation), deviation);
}

/* Advances c, and returns S - c. */
AVX2_INLINE __m256i consolidate(const constants_t *by, const fuze_synapses_t *state, size_t i,
                                __m256i surprise) {
    const __m256i zero = _mm256_setzero_si256();
    __m256i reserve = load(state->reserve + i), surprised = _mm256_cmpgt_epi16(surprise, zero);
    __m256i amount = choose(surprised, _mm256_mulhrs_epi16(surprise, reserve),
                            _mm256_sub_epi16(by->reserve_max, reserve));
    __m256i pace = choose(surprised, by->erode, by->grow);
    reserve = _mm256_add_epi16(reserve, share(amount, pace, by->reserve_shift, by->reserve_dither));
    reserve = _mm256_max_epi16(reserve, zero);
    store(state->reserve + i, reserve);
    return _mm256_subs_epi16(surprise, _mm256_srli_epi16(reserve, 3));
}

#define TOGETHER 4

AVX2_INLINE void multiply_each(__m256i *out, const __m256i *a, const __m256i *b, int16_t addend,
                               const int count) {
#pragma GCC unroll 4
    for (int t = 0; t < count; t++)
        out[t] = _mm256_add_epi16(_mm256_mulhrs_epi16(a[t], b[t]), every(addend));
}

/* On `count` tiles in step, a constant at each call, because each one is a long chain. */
AVX2_INLINE void sigmoid(const constants_t *by, __m256i *z, const int count) {
    __m256i v[TOGETHER], sum[TOGETHER];
#pragma GCC unroll 4
    for (int t = 0; t < count; t++) {
        __m256i distance = _mm256_mulhi_epu16(_mm256_abs_epi16(z[t]), by->reach);
        v[t] = _mm256_slli_epi16(_mm256_subs_epu16(every(FUZE_SIGMOID_ONE), distance), 3);
        sum[t] = every(FUZE_SIGMOID_C);
    }
    multiply_each(v, v, v, 0, count);
    multiply_each(v, v, v, 0, count);
    multiply_each(v, v, v, 0, count);
    multiply_each(sum, v, sum, FUZE_SIGMOID_B, count);
    multiply_each(sum, v, sum, FUZE_SIGMOID_A, count);
    multiply_each(sum, v, sum, 0, count);
#pragma GCC unroll 4
    for (int t = 0; t < count; t++) {
        __m256i above = _mm256_cmpgt_epi16(z[t], _mm256_setzero_si256());
        z[t] = _mm256_xor_si256(sum[t], _mm256_and_si256(above, every(INT16_MAX)));
    }
}

AVX2 void gate(const fuze_gate_rates_t *rates, const fuze_synapses_t *synapses, uint32_t count,
               uint16_t seed, int16_t *surprise) {
    const constants_t by = constants_for(rates, seed);
    const fuze_synapses_t state = *synapses;
    for (size_t i = 0; i < count; i += FUZE_TILE) {
        __m256i z = consolidate(&by, &state, i, follow(&by, &state, i, load(surprise + i)));
        sigmoid(&by, &z, 1);
        store(surprise + i, z);
    }
}

/* In one loop the chain from load to store is too long for the processor to overlap tiles, and the
 * constants do not fit its registers, so each run of tiles takes several short passes. */
#define RUN 32

AVX2 void add_gated(int16_t *high, int16_t *low, fuze_tiling_t tiling,
                    const fuze_gated_step_t *step, const fuze_gate_rates_t *rates,
                    const fuze_synapses_t *synapses, uint16_t seed) {
    const constants_t by = constants_for(rates, seed);
    const fuze_synapses_t state = *synapses;
    for (size_t block = 0; block < tiling.blocks; block++)
        for (size_t first = 0; first < tiling.pairs; first += RUN) {
            size_t tiles = tiling.pairs - first < RUN ? tiling.pairs - first : RUN;
            size_t start = block * tiling.stride + first * FUZE_TILE;
            __m256i passed[RUN], rows = spread_rows(step->row_surprise + 8 * block);
            const int16_t *columns = step->column_surprise + 2 * first;
            for (size_t t = 0, i = start; t < tiles; t++, i += FUZE_TILE) {
                __m256i raw = _mm256_mulhrs_epi16(rows, spread_pair(columns + 2 * t));
                passed[t] = follow(&by, &state, i, raw);
            }
            for (size_t t = 0, i = start; t < tiles; t++, i += FUZE_TILE)
                passed[t] = consolidate(&by, &state, i, passed[t]);
            size_t done = 0;
            for (; done + TOGETHER <= tiles; done += TOGETHER)
                sigmoid(&by, passed + done, TOGETHER);
            for (; done < tiles; done++)
                sigmoid(&by, passed + done, 1);
            rows = spread_rows(step->rows + 8 * block);
            columns = step->columns + 2 * first;
            for (size_t t = 0, i = start; t < tiles; t++, i += FUZE_TILE)
                add_to_masters(high + i, low + i, multiply_dithered(passed[t], rows, by.thresholds),
                               spread_pair(columns + 2 * t));
        }
}

void fuze_kernels_avx2_gate(fuze_kernels_t *kernels) {
    kernels->gate = gate;
    kernels->add_gated = add_gated;
}
#endif
