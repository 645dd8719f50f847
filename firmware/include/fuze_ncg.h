/* What the ncg rule watches, as of the last window of targets that it completed. */
#ifndef FUZE_NCG_H
#define FUZE_NCG_H

#include "fuze.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FUZE_NCG_BATCH 64   /* targets from one write of K to the next */
#define FUZE_NCG_WINDOW 256 /* targets that stand for one of the paper's epochs */
#define FUZE_NCG_GROWTH 64  /* units added at once */

/* Its rule_words. */
typedef enum {
    FUZE_NCG_KNOWLEDGE_OP, /* the AFFINE whose shift is K; the next operation is its one reader */
    FUZE_NCG_FIRST_WIDTH,  /* of that operation, before any growth */
    FUZE_NCG_FIXED_META    /* 1 holds alpha, beta and lambda where they start */
} fuze_ncg_word_t;

typedef struct {
    uint32_t width, capacity;   /* of the layer that K is added to */
    float novelty;              /* 0 to 1 */
    float score;                /* accuracy, or 1 - novelty where the policy is no classifier */
    float spread;               /* of the last three smoothed scores; 1 until there are three */
    float alpha, beta, lambda_; /* as Python must spell it */
} fuze_ncg_report_t;

/* False if the policy runs another rule. */
bool fuze_ncg_describe(const fuze_policy_t *policy, fuze_ncg_report_t *report);

#ifdef __cplusplus
}
#endif

#endif
