/* A new network has no normaliser, so each module finds its own gain for each sensor: the one that
 * brings the largest reading to about 1.4. An imported network's scale is part of its function. */
#include <string.h>

#include "core/retain.h"

#define UNIT (1 << 16)
#define PEAK (UNIT * 7 / 5)
#define MOST_GAIN (UNIT << 12)

/* Changing a gain changes what has been learned. While there is little of that, a gain follows the
 * readings closely. Later it gives way slowly, and only to readings that would swamp the others. */
#define EARLY_TOLERANCE (UNIT * 7 / 4)
#define LATE_TOLERANCE (6 * UNIT)
#define FIRST_READINGS 30
#define PROTECTED UINT8_MAX
#define STEPS_TO_PROTECT 32

void fuze_scale_walk(fuze_policy_t *policy, fuze_walk_t *walk, fuze_skill_t *skill) {
    if (!fuze_chooses_scale(policy))
        return;
    uint32_t channels = fuze_spec(policy, 0).size;
    fuze_walk_array(walk, &skill->gains, channels * sizeof *skill->gains);
    fuze_walk_array(walk, &skill->readings, channels);
}

void fuze_scale_start(fuze_policy_t *policy) {
    for (uint32_t i = 0; i < policy->observation.size && fuze_chooses_scale(policy); i++)
        fuze_retain_of(policy)->skills[0].gains[i] = UNIT;
}

void fuze_scale_inherit(fuze_policy_t *policy, const fuze_skill_t *parent, fuze_skill_t *child) {
    if (!fuze_chooses_scale(policy))
        return;
    memcpy(child->gains, parent->gains, policy->observation.size * sizeof *child->gains);
    for (uint32_t i = 0; i < policy->observation.size; i++)
        child->readings[i] = parent->readings[i] != 0;
}

/* What the network did before its first lesson is kept too, on channels of a workable size. */
static void protect_gains(const fuze_policy_t *policy, fuze_skill_t *skill) {
    for (uint32_t i = 0; i < policy->observation.size; i++) {
        uint32_t low = fuze_magnitude(policy->experience.low[i]);
        uint32_t high = fuze_magnitude(policy->experience.high[i]);
        uint32_t peak = low > high ? low : high;
        if (UNIT / 4 <= peak && peak <= LATE_TOLERANCE)
            skill->readings[i] = PROTECTED;
    }
}

bool fuze_scale_adapt(fuze_policy_t *policy) {
    if (!fuze_chooses_scale(policy))
        return false;
    fuze_skill_t *skill = fuze_learning_skill(policy);
    if (!policy->lessons && policy->steps >= STEPS_TO_PROTECT)
        protect_gains(policy, skill);
    const fuze_router_t *router = &fuze_retain_of(policy)->router;
    bool young = fuze_territory_is_young(&router->territories[policy->learning_module]),
         changed = false;
    /* Readings that may be a new skill's must not change this one's gains. */
    bool own = !fuze_retain_of(policy)->growth.evidence && router->strikes == 0;
    for (uint32_t i = 0; i < policy->observation.size; i++) {
        int64_t size = fuze_magnitude(policy->observation.values[i]);
        int64_t scaled = size * skill->gains[i] >> 16;
        uint8_t readings = skill->readings[i];
        skill->readings[i] += size && readings < FIRST_READINGS;
        if (!size || (readings && scaled <= EARLY_TOLERANCE))
            continue;
        if (readings < FIRST_READINGS || (young && readings != PROTECTED)) {
            int64_t gain = (int64_t)PEAK * UNIT / size;
            skill->gains[i] = gain < MOST_GAIN ? (int32_t)gain : MOST_GAIN;
            changed = true;
        } else if (scaled > LATE_TOLERANCE && own) {
            skill->gains[i] -= skill->gains[i] / 16;
            changed = true;
        }
    }
    return changed;
}

void fuze_scale_input(fuze_policy_t *policy, uint32_t module) {
    fuze_retain_t *retain = fuze_retain_of(policy);
    /* Until the first lesson every gain is 1. */
    if (fuze_chooses_scale(policy) && (policy->lessons || policy->acted)) {
        const int64_t limit = 1 << 30;
        const int32_t *x = policy->observation.values, *gains = retain->skills[module].gains;
        int32_t *scaled = retain->scaled.values;
        for (uint32_t i = 0, size = policy->observation.size; i < size; i++) {
            int64_t product = (int64_t)x[i] * gains[i] >> 16;
            scaled[i] = (int32_t)(product > limit ? limit : product < -limit ? -limit : product);
        }
        retain->scaled.exponent = FUZE_INPUT_EXPONENT;
        policy->ops[0].value = retain->scaled;
    }
}
