/* Qwen3.5's multi-token prediction head, which is part of its target's checkpoint. */
#ifndef TRIT_MODEL_DRAFT_MTP_H
#define TRIT_MODEL_DRAFT_MTP_H

#include "model/draft/draft.h"

/* For both, the checkpoint's plan has no mtp_fault. */
struct drafter_info mtp_info(const struct checkpoint *c);
int mtp_open(struct drafter **out, struct model *target, struct trit_error *err);

#endif
