/* The kernels on vectors, for Cortex-M4 and M7: two elements to a load, and eight to a loop. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_DSP
#include "kernels/dsp.h"

static int32_t ingest(const float *x, uint32_t count, const fuze_normaliser_t *by, int32_t *out) {
    const fuze_normaliser_t with = *by;
    int32_t saturated = 0;
    for (uint32_t i = fuze_padded(count) - FUZE_LANES; i < fuze_padded(count); i += 2)
        store_words(out + i, 0, 0);
    for (uint32_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, &x[i], sizeof bits);
        int32_t exponent = bits >> 23 & 0xff, shift = with.top[i] - exponent, sign = bits >> 31;
        if (exponent == 0xff)
            return -1;
        uint32_t mantissa = ((uint32_t)bits << 8 | 0x80000000) >> 2;
        int32_t fixed = shift < 0 ? 1 << 30 : (int32_t)shift_right(mantissa, shift);
        int32_t held = (fixed ^ sign) - sign - with.mean[i], limit = with.limit[i];
        if (__builtin_expect(shift < 0 || (uint32_t)held + (uint32_t)limit > 2 * (uint32_t)limit,
                             0)) {
            held = fuze_clamp(held, -limit, limit);
            saturated++;
        }
        out[i] = (int32_t)((int64_t)held * with.gain[i] >> 16);
    }
    return saturated;
}

static fuze_extent_t measure(const int32_t *x, uint32_t count) {
    int64_t squares = 0;
    int32_t bits = 0;
    for (const int32_t *end = x + count; x != end; x += FUZE_LANES)
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t two = load_words(x + i);
            int32_t first = two.first >> FUZE_MEASURE_SHIFT;
            int32_t second = two.second >> FUZE_MEASURE_SHIFT;
            squares = add_product(add_product(squares, first, first), second, second);
            bits |= (two.first ^ (two.first >> 31)) | (two.second ^ (two.second >> 31));
        }
    return (fuze_extent_t){(uint64_t)squares, (uint32_t)bits};
}

static uint32_t peak(const int32_t *x, uint32_t count) {
    uint32_t bits = 0;
    for (const int32_t *end = x + count; x != end; x += FUZE_LANES)
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t two = load_words(x + i);
            bits |= fuze_magnitude(two.first) | fuze_magnitude(two.second);
        }
    return bits;
}

DSP_INLINE void narrow_by(const int32_t *x, uint32_t count, int32_t left, int32_t gain,
                          int16_t *out) {
    for (const int32_t *end = x + count; x != end; x += FUZE_LANES, out += FUZE_LANES)
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t two = load_words(x + i);
            int32_t first = multiply_high_rounded(fuze_shift_left(two.first, left), gain);
            int32_t second = multiply_high_rounded(fuze_shift_left(two.second, left), gain);
            out[i] = (int16_t)SATURATE(first, 16);
            out[i + 1] = (int16_t)SATURATE(second, 16);
        }
}

static void narrow(const int32_t *x, uint32_t count, int32_t left, int32_t gain, int16_t *out) {
    if (left)
        narrow_by(x, count, left, gain, out);
    else
        narrow_by(x, count, 0, gain, out);
}

/* Rounding half away from zero is rounding half up, once a negative number has lost 1. */
static void shorten(const int16_t *x, uint32_t count, int32_t shift, int16_t *out) {
    if (!shift) {
        memmove(out, x, count * sizeof *x);
        return;
    }
    const int32_t half = 1 << (shift - 1);
    for (const int16_t *end = x + count; x != end; x += FUZE_LANES, out += FUZE_LANES)
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i++)
            out[i] = (int16_t)((x[i] + half + (x[i] >> 15)) >> shift);
}

DSP_INLINE int32_t rescaled(int32_t sum, int32_t factor, int32_t shift, int32_t bias) {
    if (shift == 0)
        return add_high_product(bias, sum, factor);
    return (fuze_multiply_high(sum, factor) >> shift) + bias;
}

DSP_INLINE void rescale_by(int32_t *sums, uint32_t count, const int32_t *gain, int32_t step,
                           int32_t shift, const int32_t *bias, int32_t bias_shift) {
    for (int32_t *end = sums + count; sums != end; sums += FUZE_LANES) {
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t gains = load_words(gain + i), two = load_words(sums + i);
            words_t biases = load_words(bias + i);
            store_words(
                sums + i,
                rescaled(two.first, gains.first * step, shift, biases.first >> bias_shift),
                rescaled(two.second, gains.second * step, shift, biases.second >> bias_shift));
        }
        gain += FUZE_LANES;
        bias += FUZE_LANES;
    }
}

static void rescale(int32_t *sums, uint32_t count, const int32_t *gain, int32_t step, int32_t shift,
                    const int32_t *bias, int32_t bias_shift) {
    if (shift)
        rescale_by(sums, count, gain, step, shift, bias, bias_shift);
    else
        rescale_by(sums, count, gain, step, 0, bias, bias_shift);
}

DSP_INLINE int32_t position_of(int32_t x, const fuze_curve_t *curve, bool shifts_left) {
    if (!shifts_left)
        return SATURATE(x >> curve->right, FUZE_CURVE_POSITION_BITS + 1);
    int32_t end = 1 << FUZE_CURVE_POSITION_BITS >> curve->left;
    return fuze_shift_left(fuze_clamp(x, -end, end - 1), curve->left);
}

DSP_INLINE int32_t segment_at(int32_t position, const int16_t *centre) {
    return load_pair(centre + (position >> FUZE_CURVE_FRACTION_BITS));
}

DSP_INLINE int32_t value_at(int32_t x, const fuze_curve_t *curve, const int16_t *centre,
                            bool shifts_left, bool linear) {
    const int32_t whole = 1 << FUZE_CURVE_FRACTION_BITS;
    int32_t position = position_of(x, curve, shifts_left), within = position & (whole - 1);
    int32_t shares = add_low_product(whole, within, 0xffff); /* the pair whole - within, within */
    int32_t table = __smuad(segment_at(position, centre), shares) >> curve->table_shift;
    return linear ? table + (fuze_max(x, 0) >> curve->linear_shift) : table;
}

DSP_INLINE void values_at(const int32_t *x, uint32_t count, const fuze_curve_t *curve, bool linear,
                          int32_t *out) {
    const fuze_curve_t with = *curve;
    const int16_t *centre = with.nodes + FUZE_CURVE_CENTRE;
    OPAQUE(centre);
    for (const int32_t *end = x + count; x != end; x += FUZE_LANES, out += FUZE_LANES)
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t two = load_words(x + i);
            store_words(out + i, value_at(two.first, &with, centre, false, linear),
                        value_at(two.second, &with, centre, false, linear));
        }
}

static void curve_value(const int32_t *x, uint32_t count, const fuze_curve_t *curve, int32_t *out) {
    if (curve->left)
        for (uint32_t i = 0; i < count; i++)
            out[i] = value_at(x[i], curve, curve->nodes + FUZE_CURVE_CENTRE, true, true);
    else if (curve->linear_shift < 31)
        values_at(x, count, curve, true, out);
    else
        values_at(x, count, curve, false, out);
}

static void curve_slope(const int32_t *x, uint32_t count, const fuze_curve_t *curve, int32_t linear,
                        int32_t *out) {
    const int32_t second_less_first = 0x0001ffff;
    const fuze_curve_t with = *curve;
    const int16_t *centre = with.nodes + FUZE_CURVE_CENTRE;
    OPAQUE(centre);
    for (const int32_t *end = x + count; x != end; x += 2, out += 2) {
        words_t two = load_words(x);
        int32_t first = segment_at(position_of(two.first, &with, with.left != 0), centre);
        int32_t second = segment_at(position_of(two.second, &with, with.left != 0), centre);
        store_words(out, __smlad(first, second_less_first, linear & ~(two.first >> 31)),
                    __smlad(second, second_less_first, linear & ~(two.second >> 31)));
    }
}

/* The low 32 bits of x >> shift, for shift <= 32. */
DSP_INLINE int32_t shift_down(int64_t x, int32_t shift) {
    return (int32_t)(shift_right((uint32_t)x, shift) | shift_left((uint32_t)(x >> 32), 32 - shift));
}

static void blend(const int32_t *a, int32_t a_factor, const int32_t *b, int32_t b_factor,
                  uint32_t count, int32_t shift, int32_t *out) {
    const int64_t half = shift ? 1u << (shift - 1) : 0;
    for (int32_t *end = out + count; out != end; a += 4, b += 4, out += 4)
#pragma GCC unroll 8
        for (int i = 0; i < 4; i++) {
            int64_t sum = add_product(add_product(half, a[i], a_factor), b[i], b_factor);
            out[i] = shift_down(sum, shift);
        }
}

static void multiply(const int32_t *a, const int32_t *b, uint32_t count, int32_t shift,
                     int32_t *out) {
    for (int32_t *end = out + count; out != end; a += FUZE_LANES, b += FUZE_LANES) {
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t left = load_words(a + i), right = load_words(b + i);
            store_words(out + i, shift_down((int64_t)left.first * right.first, shift),
                        shift_down((int64_t)left.second * right.second, shift));
        }
        out += FUZE_LANES;
    }
}

static int64_t dot(const int32_t *a, const int32_t *b, uint32_t count, int32_t shift) {
    const int32_t *end = a + count;
    int64_t sum = 0;
    if (shift) {
        for (; a != end; a++, b++) {
            int64_t product = (int64_t)*a * *b;
            uint32_t high = (uint32_t)((int32_t)(product >> 32) >> fuze_min(shift, 31));
            sum += (int64_t)((uint64_t)high << 32 | (uint32_t)shift_down(product, shift));
        }
        return sum;
    }
    for (; a != end; a += FUZE_LANES, b += FUZE_LANES)
#pragma GCC unroll 8
        for (int i = 0; i < FUZE_LANES; i += 2) {
            words_t left = load_words(a + i), right = load_words(b + i);
            sum = add_product(add_product(sum, left.first, right.first), left.second, right.second);
        }
    return sum;
}

void fuze_kernels_dsp_vectors(fuze_kernels_t *kernels) {
    kernels->ingest = ingest;
    kernels->measure = measure;
    kernels->peak = peak;
    kernels->narrow = narrow;
    kernels->shorten = shorten;
    kernels->rescale = rescale;
    kernels->curve = curve_value;
    kernels->curve_slope = curve_slope;
    kernels->blend = blend;
    kernels->multiply = multiply;
    kernels->dot = dot;
}
#endif
