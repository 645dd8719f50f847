/* What the AVX2 files share. Only functions marked AVX2 use those instructions, so the rest of the
 * core builds without -mavx2 and runs anywhere. */
#ifndef FUZE_AVX2_H
#define FUZE_AVX2_H

#include <immintrin.h>
#include <string.h>

#include "kernels/kernels.h"

#define AVX2 static __attribute__((target("avx2")))
#define AVX2_INLINE static inline __attribute__((target("avx2"), always_inline))

AVX2_INLINE __m256i load(const void *from) {
    return _mm256_loadu_si256((const __m256i *)from);
}

AVX2_INLINE void store(void *to, __m256i x) {
    _mm256_storeu_si256((__m256i *)to, x);
}

/* x[0] and x[1] in every 32-bit lane: the two columns of a tile. */
AVX2_INLINE __m256i spread_pair(const int16_t *x) {
    int32_t pair;
    memcpy(&pair, x, sizeof pair);
    return _mm256_set1_epi32(pair);
}

/* x[0] to x[7], each twice: the eight rows of a tile. */
AVX2_INLINE __m256i spread_rows(const int16_t *x) {
    __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)(const void *)x));
    return _mm256_or_si256(wide, _mm256_slli_epi32(wide, 16));
}

/* master += a * b in 16 lanes. The low half is signed and its increment is not, so it carried
 * exactly when it went down. */
AVX2_INLINE void add_to_masters(int16_t *high, int16_t *low, __m256i a, __m256i b) {
    __m256i before = load(low);
    __m256i after = _mm256_add_epi16(before, _mm256_mullo_epi16(a, b));
    __m256i top = _mm256_add_epi16(load(high), _mm256_mulhi_epi16(a, b));
    store(low, after);
    store(high, _mm256_sub_epi16(top, _mm256_cmpgt_epi16(before, after)));
}

#endif
