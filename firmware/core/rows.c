/* Many rows in one call, for callers to whom a call is dear. */
#include "core/policy.h"

fuze_status_t fuze_predict_rows(fuze_policy_t *policy, const float *observations, size_t rows,
                                float *actions) {
    size_t inputs = policy->ops[0].spec.size, outputs = fuze_last_op(policy)->spec.size;
    fuze_status_t status = FUZE_OK;
    for (size_t row = 0; row < rows && status == FUZE_OK; row++)
        status = fuze_predict(policy, observations + row * inputs, actions + row * outputs);
    return status;
}

fuze_status_t fuze_step_rows(fuze_policy_t *policy, const float *observations, const float *targets,
                             const uint8_t *masks, size_t rows, float *actions) {
    size_t inputs = policy->ops[0].spec.size, outputs = fuze_last_op(policy)->spec.size;
    fuze_status_t status = FUZE_OK;
    for (size_t row = 0, at = 0; row < rows && status == FUZE_OK; row++, at += outputs)
        status = fuze_step(policy, observations + row * inputs, targets ? targets + at : NULL,
                           masks ? masks + at : NULL, actions + at);
    return status;
}
