/* What the core's C tests share: a check that ends the program, and seeded random numbers. */
#ifndef FUZE_TEST_CHECKS_H
#define FUZE_TEST_CHECKS_H

#include <stdio.h>
#include <stdlib.h>

#include "kernels/arithmetic.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                         \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static inline uint32_t random_bits(void) {
    static uint32_t counter;
    return fuze_hash(++counter);
}

static inline int32_t random_between(int32_t low, int32_t high) {
    return (int32_t)(low + (int64_t)(random_bits() % (uint64_t)((int64_t)high - low + 1)));
}

/* Within +-limit, and often at an end, at zero or tiny: where kernels differ. */
static inline int32_t random_edgy(int32_t limit) {
    switch (random_bits() % 8) {
    case 0:
        return limit;
    case 1:
        return -limit;
    case 2:
        return 0;
    case 3:
    case 4:
        return random_between(-limit, limit) >> random_between(0, 30);
    default:
        return random_between(-limit, limit);
    }
}

#endif
