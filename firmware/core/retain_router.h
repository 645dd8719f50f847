/* Which module an observation belongs to. Each module has a territory: the mean and covariance of
 * the observations it has learned from, read as a Student's t distribution. */
#ifndef FUZE_RETAIN_ROUTER_H
#define FUZE_RETAIN_ROUTER_H

#include "core/policy.h"
#include "fuze_retain.h"

/* Wider observations are folded onto this many axes, by sums with random signs. */
#define FUZE_ROUTER_MAX_SIZE 96
/* A coordinate counts 2^-11 of its axis's range, and a whitening factor 2^-8. */
#define FUZE_POINT_BITS 11
#define FUZE_WHITENING_BITS 8
#define FUZE_WEIGHT_BITS 24
/* Strides, distances and favour are in Q8. */
#define FUZE_Q8 256

typedef struct {
    /* Of the points, then of their products, as a lower triangle. */
    int64_t *sums;
    /* A bit for each 64th of an axis, from -1 to 1, that a point has fallen in. */
    uint64_t *visited;
    uint32_t count;
    /* The sum of strides: about how many independent points the territory has seen. */
    uint32_t path;
    uint32_t parent; /* whose shape it takes while it has seen few points */
    uint32_t favour; /* divides its score by 1 + favour / 2^16 */

    /* Derived from the above, `stale` points ago. */
    uint32_t stale;
    int16_t *mean, *whitening;
    uint32_t weight;
    uint32_t spread; /* the trace of the covariance, in squared coordinates */

    /* Of the present point. */
    uint32_t distance; /* squared */
    uint64_t score;
} fuze_territory_t;

typedef struct {
    uint32_t size;
    /* An axis reaches 2^range_bits either side of its origin; 0 bits if it has never moved. */
    int32_t *origin;
    uint8_t *range_bits;
    uint32_t strikes; /* rises while points keep falling far outside the ranges */
    uint32_t pace; /* the usual stride, Q16: near 1 for shuffled data, less for a smooth stream */
    int16_t *last_point;
    fuze_territory_t *territories;

    const int32_t *features;
    int32_t *folded, *factor;
    int16_t *point, *centred;
} fuze_router_t;

/* ---- retain_router.c ---- */

void fuze_router_walk(fuze_policy_t *policy, fuze_walk_t *walk, fuze_router_t *router);
bool fuze_router_is_valid(const fuze_policy_t *policy, const fuze_router_t *router);

/* Finds the observation's point. */
void fuze_router_locate(const fuze_policy_t *policy, fuze_router_t *router);

/* Measures the point against every territory, and returns the best. */
uint32_t fuze_router_choose(fuze_policy_t *policy, fuze_router_t *router);

/* A folded channel is shifted right by this, and added to or taken from one axis. */
int32_t fuze_fold_shift(uint32_t channels, uint32_t size);

static inline uint32_t fuze_fold_axis(uint32_t channel, uint32_t size) {
    return (channel + fuze_hash(channel / size) % size) % size;
}

static inline uint32_t fuze_fold_signs(uint32_t channel) {
    return fuze_hash(~(channel / 32)) >> channel % 32;
}

/* ---- retain_territory.c ---- */

void fuze_territory_start(fuze_router_t *router, uint32_t module, uint32_t parent);

/* How far the point is from the last one absorbed, up to FUZE_Q8 for an independent draw. */
uint32_t fuze_territory_stride(const fuze_router_t *router, const fuze_territory_t *territory);

void fuze_territory_absorb(const fuze_policy_t *policy, fuze_router_t *router, uint32_t module);

/* The widest gap on any axis, in 64ths and up to `most`, from the point to a place visited. */
int32_t fuze_territory_gap(const fuze_router_t *router, const fuze_territory_t *territory,
                           int32_t most);

/* A territory that has seen 150 independent points knows what is unusual for it. */
static inline uint32_t fuze_territory_age(const fuze_territory_t *territory) {
    return territory->path / FUZE_Q8 + territory->count / 32;
}

static inline bool fuze_territory_is_young(const fuze_territory_t *territory) {
    return fuze_territory_age(territory) < 150;
}

/* Counts are halved on reaching this, so that no sum overflows. */
#define FUZE_TERRITORY_MAX_COUNT (1u << 24)
#define FUZE_TERRITORY_MAX_PATH (1u << 30)
#define FUZE_TERRITORY_MAX_FAVOUR (1u << 15)
/* Absorbed coordinates are held to this. */
#define FUZE_TERRITORY_REACH (2 << FUZE_POINT_BITS)

static inline uint32_t fuze_triangle_size(uint32_t size) {
    return size * (size + 1) / 2;
}

#endif
