/* Typical sampling and XTC can drop the likeliest tokens, which no floor under a row does. With
 * either of them, the tokens that top-k leaves are copied to a list and filtered there. */
#ifndef TRIT_ENGINE_SAMPLE_SHORTLIST_H
#define TRIT_ENGINE_SAMPLE_SHORTLIST_H

#include "engine/sample/row.h"

struct shortlist_item {
    int32_t token;
    float logit;
    float weight; /* This is its probability, times a factor that all items share. */
    float rank;   /* A filter keeps the items for which this is least. */
};

bool shortlist_is_needed(const struct sampling *settings);
/* Applies typical, top-p, min-p, XTC and the temperature to the logits from `floor` up, and draws.
 * `items` is scratch for one item a token. */
int32_t shortlist_draw(struct shortlist_item *items, const struct logit_row *row,
                       const struct sampling *settings, float floor, uint64_t *random);

#endif
