/* The limit that memory sets: passing over a buffer with next to no arithmetic. */
#include <stddef.h>
#include <stdint.h>

/* Enough separate sums to keep every load unit busy. */
#define LANES 16

/* `count` is a multiple of LANES. */
uint64_t pass_over(uint64_t *words, size_t count, int rewrite, int passes) {
    uint64_t sums[LANES] = {0}, sum = 0;
    for (int pass = 0; pass < passes; pass++) {
        if (rewrite)
#pragma GCC unroll 4
            for (size_t i = 0; i < count; i++)
                words[i]++;
        else
            for (size_t i = 0; i < count; i += LANES)
                for (int lane = 0; lane < LANES; lane++)
                    sums[lane] ^= words[i + lane];
        __asm__ volatile("" ::: "memory"); /* so that passes are not merged */
    }
    for (int lane = 0; lane < LANES; lane++)
        sum ^= sums[lane];
    return sum;
}
