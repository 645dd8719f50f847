/* The surprise gate's measures: how large the error is beside what the module is used to, and how
 * much of it is noise. */
#include "core/retain.h"

/* Averages span 2^this steps. */
#define ERROR_SPAN 3
#define RECENT_SPAN 4
#define HABIT_SPAN 8
#define VARIANCE_SPAN 10

/* A module takes its first errors as usual. */
#define FIRST_LESSONS 32
/* However well it has learned, it expects an error of 2^-8 of the targets' variance. */
#define LEAST_ERROR_SHIFT 8
/* It is surprised by 2^2 times what it expects. */
#define SURPRISE_BITS 2

void fuze_surprise_walk(fuze_walk_t *walk, fuze_surprise_t *surprise, uint32_t actions) {
    fuze_walk_memory(walk, &surprise->joints, actions * sizeof *surprise->joints);
    for (uint32_t i = 0; i < actions; i++) {
        fuze_joint_t *joint = FUZE_WALK_RECORD(fuze_joint_t, surprise->joints, i);
        fuze_walk_real(walk, &joint->last_error);
        fuze_walk_real(walk, &joint->mean);
        fuze_walk_real(walk, &joint->recent_mean);
    }
    fuze_walk_real(walk, &surprise->error);
    fuze_walk_real(walk, &surprise->noise);
    fuze_walk_real(walk, &surprise->variance);
    fuze_walk_real(walk, &surprise->recent_variance);
    fuze_walk_count(walk, &surprise->age, 0, 1 << VARIANCE_SPAN);
}

/* Moves a mean toward x, and returns the square of how far it was. */
static fuze_real_t deviate(fuze_real_t *mean, fuze_real_t x, int32_t shift) {
    fuze_real_t deviation = fuze_real_subtract(x, *mean);
    *mean = fuze_real_add(*mean, fuze_real_shift(deviation, -shift));
    return shift ? fuze_real_square(deviation) : FUZE_ZERO;
}

/* Returns 1 over the number of outputs watched. */
static fuze_real_t watch(fuze_surprise_t *surprise, const fuze_vector_t *values,
                         const uint8_t *mask) {
    surprise->age += surprise->age < 1 << VARIANCE_SPAN;
    int32_t span = fuze_span(surprise->age, VARIANCE_SPAN), taught = 0;
    int32_t recent_span = fuze_min(span, RECENT_SPAN);
    fuze_real_t squares = FUZE_ZERO, recent = FUZE_ZERO;
    for (uint32_t i = 0; i < values->size; i++) {
        if (mask && !mask[i])
            continue;
        fuze_joint_t *joint = &surprise->joints[i];
        fuze_real_t x = fuze_vector_get(values, i);
        squares = fuze_real_add(squares, deviate(&joint->mean, x, span));
        recent = fuze_real_add(recent, deviate(&joint->recent_mean, x, recent_span));
        taught++;
    }
    fuze_real_t share = fuze_real_ratio(1, taught);
    fuze_follow(&surprise->variance, fuze_real_multiply(squares, share), span);
    fuze_follow(&surprise->recent_variance, fuze_real_multiply(recent, share), recent_span);
    return share;
}

void fuze_surprise_watch_action(fuze_policy_t *policy) {
    watch(&fuze_retain_of(policy)->surprise, &fuze_last_op(policy)->value, NULL);
}

fuze_real_t fuze_expected_error(const fuze_policy_t *policy) {
    fuze_real_t variance = fuze_retain_of(policy)->surprise.variance;
    return fuze_real_max(fuze_learning_skill(policy)->usual_error,
                         fuze_real_shift(variance, -LEAST_ERROR_SHIFT));
}

/* An imported policy that has been seen to act is expected to be right from its first lesson. */
static bool is_finding_its_level(const fuze_policy_t *policy) {
    bool experienced =
        !fuze_territory_is_young(&fuze_retain_of(policy)->router, 0) || !policy->forgetting_allowed;
    if (fuze_is_imported(policy) && !policy->learning_module && experienced)
        return false;
    return fuze_learning_skill(policy)->lessons < FIRST_LESSONS;
}

void fuze_surprise_watch_error(fuze_policy_t *policy, fuze_real_t error) {
    fuze_surprise_t *surprise = &fuze_retain_of(policy)->surprise;
    const fuze_vector_t *errors = &fuze_last_op(policy)->gradient;
    fuze_real_t share = watch(surprise, &policy->target, policy->mask), changes = FUZE_ZERO;
    for (uint32_t i = 0; i < errors->size; i++) {
        if (!fuze_is_taught(policy, i))
            continue;
        fuze_real_t now = fuze_vector_get(errors, i), *last = &surprise->joints[i].last_error;
        changes = fuze_real_add(changes, fuze_real_square(fuze_real_subtract(now, *last)));
        *last = now;
    }
    /* The difference of two independent errors has twice the power of one. */
    uint64_t targets = policy->lessons + policy->distrusted;
    int32_t span =
        targets < 1 << ERROR_SPAN ? fuze_span((uint32_t)targets + 1, ERROR_SPAN) : ERROR_SPAN;
    surprise->jolt = fuze_real_shift(fuze_real_multiply(changes, share), -1);
    fuze_follow(&surprise->noise, surprise->jolt, span);
    fuze_follow(&surprise->error, error, span);

    if (is_finding_its_level(policy))
        fuze_learning_skill(policy)->usual_error = surprise->error;
    fuze_real_t excess = fuze_real_divide(surprise->error, fuze_expected_error(policy));
    int32_t bits = fuze_clamp(fuze_real_log2(excess), -(16 << 16), 64 << 16);
    policy->surprise = fuze_real(bits - (SURPRISE_BITS << 16), -16);
}

/* The usual error falls with the error, but rises by a small share of itself at most, so that a
 * burst of large errors stays surprising. */
void fuze_surprise_habituate(fuze_policy_t *policy) {
    fuze_skill_t *skill = fuze_learning_skill(policy);
    fuze_real_t expected = fuze_expected_error(policy);
    fuze_real_t error = fuze_retain_of(policy)->surprise.error;
    fuze_follow(&skill->usual_error, fuze_real_min(error, fuze_real_shift(expected, 1)),
                fuze_span(skill->lessons / 4 + 1, HABIT_SPAN));
}

void fuze_surprise_restart(fuze_policy_t *policy) {
    fuze_surprise_t *surprise = &fuze_retain_of(policy)->surprise;
    for (uint32_t i = 0; i < policy->target.size; i++)
        if (fuze_is_taught(policy, i))
            surprise->joints[i].recent_mean = fuze_vector_get(&policy->target, i);
    surprise->recent_variance = FUZE_ZERO;
    surprise->noise = fuze_expected_error(policy);
}
