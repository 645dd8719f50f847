/* The default rule: one tick of it, from its parts. */
#include "core/retain.h"

#include "core/rules.h"

/* Independent observations that an imported policy must have seen before it takes targets. */
#define EXPERIENCE_NEEDED 64
/* A tick that moves less than this from the last one counted adds nothing to experience. */
#define LEAST_STRIDE (FUZE_Q8 / 8)
/* With the gate switched off, the noise is taken as 2^-4 of the targets' variance. */
#define FIXED_NOISE_SHIFT 4
/* Shuffled lessons are learned in small steps, so a new task gets a quarter of the memory back. */
#define REOPEN_SHIFT 2
#define SHUFFLED_PACE (3 << 14)
/* Favour settles where the original wrongly acts on one lesson in 64. */
#define FAVOUR_GAINED 512
#define FAVOUR_LOST 8
/* Doubt that goes on for thousands of steps wears off. */
#define DOUBT_WEAR_SHIFT 11

static void walk(fuze_policy_t *policy, fuze_walk_t *walk) {
    fuze_walk_memory(walk, &policy->rule_state, sizeof(fuze_retain_t));
    fuze_retain_t *retain = FUZE_WALK_RECORD(fuze_retain_t, fuze_retain_of(policy), 0);
    fuze_memory_walk(policy, walk, retain);
    fuze_surprise_walk(walk, &retain->surprise,
                       fuze_spec(policy, policy->settings.op_count - 1).size);
    fuze_guard_walk(policy, walk, &retain->guard);
    fuze_router_walk(policy, walk, &retain->router);
    fuze_growth_walk(policy, walk, retain);
    if (fuze_chooses_scale(policy))
        fuze_walk_scratch(walk, &retain->scaled, fuze_spec(policy, 0).size);
}

static void start(fuze_policy_t *policy) {
    fuze_memory_start(policy);
    fuze_scale_start(policy);
}

static bool resume(fuze_policy_t *policy) {
    return fuze_router_is_valid(policy, &fuze_retain_of(policy)->router);
}

static uint32_t route(fuze_policy_t *policy) {
    uint32_t module = 0;
    if (policy->module_count > 1) {
        fuze_router_t *router = &fuze_retain_of(policy)->router;
        fuze_router_locate(policy, router);
        module = fuze_router_choose(policy, router);
    }
    fuze_scale_input(policy, module);
    return module;
}

static uint32_t experience_needed(const fuze_policy_t *policy) {
    uint32_t seen = fuze_retain_of(policy)->router.territories[0].path / FUZE_Q8;
    return fuze_is_imported(policy) && seen < EXPERIENCE_NEEDED ? EXPERIENCE_NEEDED - seen : 0;
}

/* Acting shows where an imported policy's skills lie. Once there is a second module the territories
 * decide actions, so from then on only lessons move them. */
static void gain_experience(fuze_policy_t *policy) {
    fuze_retain_t *retain = fuze_retain_of(policy);
    fuze_router_t *router = &retain->router;
    fuze_router_locate(policy, router);
    if (!fuze_territory_is_young(router->territories) &&
        fuze_territory_stride(router, router->territories) < LEAST_STRIDE)
        return;
    fuze_territory_absorb(policy, router, 0);
    if (policy->lessons)
        return;
    fuze_surprise_watch_action(policy);
    fuze_guard_widen(&retain->guard, &fuze_last_op(policy)->value);
}

static void consolidate(fuze_policy_t *policy) {
    fuze_memory_consolidate(policy);
    if (fuze_is_imported(policy) && policy->module_count == 1)
        gain_experience(policy);
}

/* The learning module's mean squared error, with the network set up to learn from it. */
static fuze_real_t error_of_learner(fuze_policy_t *policy) {
    bool rescaled = fuze_scale_adapt(policy);
    if (!rescaled && policy->active_module == policy->learning_module)
        return policy->squared_error;
    int32_t taught = 0;
    for (uint32_t i = 0; i < policy->target.size; i++)
        taught += fuze_is_taught(policy, i);
    fuze_scale_input(policy, policy->learning_module);
    fuze_forward(policy, policy->learning_module, 1);
    return fuze_real_divide(fuze_compare_with_target(policy), fuze_real(taught, 0));
}

/* The original's territory may cover the very ground on which it was corrected. A module gains
 * favour until it is the one that acts there. */
static void contest(fuze_policy_t *policy, uint32_t acted, fuze_real_t error) {
    if (!fuze_is_imported(policy) || !policy->learning_module)
        return;
    fuze_territory_t *territory =
        &fuze_retain_of(policy)->router.territories[policy->learning_module];
    bool wronged = !acted && fuze_real_less(fuze_real_shift(error, 1), policy->squared_error);
    int32_t favour = (int32_t)territory->favour + (wronged ? FAVOUR_GAINED : -FAVOUR_LOST);
    territory->favour = (uint32_t)fuze_clamp(favour, 0, FUZE_TERRITORY_MAX_FAVOUR);
}

static void take_lesson(fuze_policy_t *policy) {
    fuze_retain_t *retain = fuze_retain_of(policy);
    fuze_real_t variance = fuze_real_max(retain->surprise.variance, retain->surprise.error);
    fuze_real_t noise = fuze_retain_lacks(policy, FUZE_RETAIN_NO_GATE)
                            ? fuze_real_shift(FUZE_ONE, -FIXED_NOISE_SHIFT)
                            : fuze_real_divide(retain->surprise.noise, variance);
    fuze_memory_learn(policy, noise, variance);
    fuze_guard_widen(&retain->guard, &policy->target);
    fuze_surprise_habituate(policy);
    fuze_growth_settle(policy);
}

/* With no room left, whatever would have grown a module is learned in place. */
static fuze_growth_need_t need_for_growth(fuze_policy_t *policy) {
    fuze_growth_need_t need = fuze_growth_weigh(policy);
    if (fuze_retain_lacks(policy, FUZE_RETAIN_NO_MODULES))
        return FUZE_GROWTH_NONE;
    if (policy->module_count < policy->settings.module_capacity)
        return need;
    policy->full |= need == FUZE_GROWTH_DUE;
    return FUZE_GROWTH_NONE;
}

/* Whether to learn from this target. May grow a module for it, or reopen the memory. */
static bool admit(fuze_policy_t *policy, fuze_real_t error) {
    fuze_retain_t *retain = fuze_retain_of(policy);
    bool guarded = !fuze_retain_lacks(policy, FUZE_RETAIN_NO_GUARD);
    if (guarded && fuze_guard_refuses_range(policy))
        return false;
    fuze_surprise_watch_error(policy, error);
    fuze_verdict_t verdict = fuze_guard_judge(policy);
    fuze_growth_need_t need = need_for_growth(policy);
    fuze_skill_t *skill = fuze_learning_skill(policy);
    if (guarded && verdict == FUZE_TARGET_DOUBTED) {
        fuze_follow(&skill->usual_error, fuze_real_shift(fuze_expected_error(policy), 1),
                    DOUBT_WEAR_SHIFT);
        return false;
    }
    if (need == FUZE_GROWTH_PENDING)
        return false;
    if (need == FUZE_GROWTH_NONE && verdict != FUZE_TARGET_PROVEN)
        return true;

    if (need == FUZE_GROWTH_DUE) {
        fuze_grow(policy);
        policy->active_module = policy->learning_module; /* a copy gives the same values */
    } else {
        skill->usual_error = retain->surprise.error;
    }
    retain->guard.alarm = 0;
    /* An imported policy's memory is all that protects what its territories do not cover. */
    bool shuffled = retain->router.pace > SHUFFLED_PACE;
    if (shuffled && !fuze_retain_lacks(policy, FUZE_RETAIN_NO_GATE))
        fuze_memory_reopen(policy, REOPEN_SHIFT);
    return true;
}

static bool learn(fuze_policy_t *policy) {
    fuze_router_t *router = &fuze_retain_of(policy)->router;
    uint32_t acted = policy->active_module;
    if (policy->module_count == 1) {
        fuze_router_locate(policy, router);
        fuze_router_choose(policy, router);
    }
    fuze_growth_choose_learner(policy);
    fuze_real_t error = error_of_learner(policy);
    bool admitted = admit(policy, error);
    if (admitted) {
        contest(policy, acted, error);
        take_lesson(policy);
    }
    policy->active_module = acted;
    return admitted;
}

void fuze_rule_retain(fuze_rule_t *rule) {
    *rule = (fuze_rule_t){walk, start, resume, route, consolidate, learn, experience_needed};
}
