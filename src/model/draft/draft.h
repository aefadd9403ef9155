/* The neural drafters: DSpark, DFlash and DFlash2, which come in a file of their own, and the MTP
 * head that some Qwen3.5 checkpoints hold. docs/speculation.md describes them. */
#ifndef TRIT_MODEL_DRAFT_DRAFT_H
#define TRIT_MODEL_DRAFT_DRAFT_H

#include "model/drafter.h"

struct drafter_info {
    enum trit_speculation speculation; /* If it is OFF there is no drafter, and the rest is 0. */
    const char *name;                  /* It is "DSpark", "DFlash", "DFlash2" or "MTP". */
    size_t max_drafts;
    uint64_t memory_bytes; /* Its own weights take this once they are loaded. */
    /* It works in about this much memory, and this much more for each row of a batch. */
    uint64_t working_bytes, row_bytes;
    /* A sequence keeps these for it, as struct drafter explains. */
    size_t carry_bytes;
    size_t bytes_per_token, window;
    size_t near_bytes_per_token, near_window;
};

/* The next two functions choose the same drafter. AUTO takes the file at `path` if that is not
 * NULL, else the target's MTP head, else none, which is no error. A kind that is named must be
 * there. OFF and NGRAM give none. A file that was made for another target is refused with
 * TRIT_E_ARGUMENT. */

/* Checks all that can be checked without reading weights. */
int drafter_probe(struct drafter_info *out, const struct checkpoint *target, const char *path,
                  enum trit_speculation wanted, struct trit_error *err);
/* *out is NULL if there is none. Free it before the target, whose back end keeps its matrices. */
int drafter_open(struct drafter **out, struct model *target, const char *path,
                 enum trit_speculation wanted, struct trit_error *err);

/* This tells a test how a draft was chosen, which no output of the model can show. */
struct draft_step {
    const struct draft_request *request;
    size_t index;
    const float *logits; /* They include DSpark's Markov term, but not DFlash2's selector. */
    float confidence;    /* This is the chance of acceptance, or 1 if the drafter cannot tell. */
};

/* Calls `watch` for each draft from now on, and cuts none for low confidence. `d` must come from
 * drafter_open. */
void drafter_watch(struct drafter *d, void (*watch)(void *user, const struct draft_step *step),
                   void *user);

#endif
