/* The neural drafters: DSpark, DFlash and DFlash2, which come in a file of their own, and the MTP
 * head that some Qwen3.5 checkpoints hold. docs/speculation.md describes them. */
#ifndef TRIT_MODEL_DRAFT_DRAFT_H
#define TRIT_MODEL_DRAFT_DRAFT_H

#include "model/drafter.h"

struct drafter_info {
    enum trit_speculation speculation; /* MTP, DSPARK or DFLASH; OFF, and all else 0, if none */
    const char *name;                  /* for people: "DSpark", "DFlash", "DFlash2" or "MTP" */
    size_t max_drafts;
    uint64_t memory_bytes; /* the weights once loaded, without what is borrowed */
    uint64_t working_bytes,
        row_bytes; /* about what it works in: once, and for each row of a batch */
    /* What a sequence keeps, as in struct drafter. */
    size_t carry_bytes;
    size_t bytes_per_token, window;
    size_t near_bytes_per_token, near_window;
};

/* Both choose alike. AUTO takes the file at `path` if that is not NULL, else the target's MTP head,
 * else none, which is no error. A kind that is named must be there. OFF and NGRAM give none. A file
 * that was made for another target is refused with TRIT_E_ARGUMENT. */

/* Checks all that can be checked without reading weights. */
int drafter_probe(struct drafter_info *out, const struct checkpoint *target, const char *path,
                  enum trit_speculation wanted, struct trit_error *err);
/* *out is NULL if there is none. Free it before the target, whose back end keeps its matrices. */
int drafter_open(struct drafter **out, struct model *target, const char *path,
                 enum trit_speculation wanted, struct trit_error *err);

/* How a draft was chosen, for those who check a drafter: no output of the model can show that. */
struct draft_step {
    const struct draft_request *request;
    size_t index;
    const float *logits; /* with DSpark's Markov term, and without DFlash2's selector */
    float confidence;    /* that the draft will be accepted; 1 if the drafter cannot tell */
};

/* Calls `watch` for each draft from now on, and cuts none for low confidence. `d` must come from
 * drafter_open. */
void drafter_watch(struct drafter *d, void (*watch)(void *user, const struct draft_step *step),
                   void *user);

#endif
