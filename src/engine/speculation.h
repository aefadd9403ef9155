/* How many drafts a pass should check, and whose.
 *
 * A pass gives logits for the anchor and each draft. They are used one row at a
 * time, for as long as the token that follows is the one that was drafted. So whatever picks the
 * tokens sees just what it would without speculation, and only this file's guesses about speed can
 * be wrong.
 */
#ifndef TRIT_ENGINE_SPECULATION_H
#define TRIT_ENGINE_SPECULATION_H

#include "engine/engine.h"

enum { MAX_DRAFTS = MAX_TENTATIVE - 1, TIMED_ROWS = 64 };

enum drafter_role { DRAFTER_LOOKUP, DRAFTER_MODEL, DRAFTER_ROLES };

/* A drafter's last proposal, which is scored against what came whether or not it was checked. */
struct guess {
    int32_t tokens[MAX_DRAFTS];
    size_t count, position;
    size_t streak; /* the tokens just before, that it had right */
};

/* This is one sequence's part. Set `most`; the rest starts zeroed. */
struct round {
    size_t most;
    int32_t drafts[MAX_DRAFTS];
    size_t n_drafts; /* in the last pass */
    size_t kept;     /* rows of it that the sequence keeps, the anchor's included */
    struct guess guesses[DRAFTER_ROLES];
    size_t rested; /* rounds since the model's drafter was asked */
    bool suspended;
    struct draft_counts counts;
};

struct speculation {
    struct drafter *drafters[DRAFTER_ROLES]; /* either may be NULL */
    size_t least, most;                      /* drafts in a round */
    struct trit_log log;
    char name[32];

    /* The chance that a draft is right, given that so many before it were. */
    double odds[DRAFTER_ROLES][MAX_DRAFTS];
    /* A pass of r rows takes scale * shape[r] seconds. The scale follows the context and the load
     * on the machine, and the shape is the hardware's. */
    double scale, shape[TIMED_ROWS + 1];
    bool measured[TIMED_ROWS + 1]; /* the others lie on a line through those */
    double draft_seconds, rollback_seconds;
};

int speculation_init(struct speculation *s, struct model *m,
                     const struct trit_model_options *options, struct trit_error *err);
/* Leaves this drafter alone in use. */
void speculation_replace(struct speculation *s, struct drafter *drafter);
void speculation_free(struct speculation *s);

/* A round takes three calls, so that the model's drafter runs once for all streams. `rows` is what
 * the pass would have without this stream's drafts. */

/* Scores the last guesses and tries lookup. Returns how many drafts to ask of the model's drafter,
 * which is none if request->memory is zeroed. */
size_t speculation_plan(struct speculation *s, struct round *r, const struct draft_request *request,
                        size_t rows);
/* Asks the model's drafter for requests[i].most drafts on behalf of rounds[i]. */
void speculation_propose(struct speculation *s, struct round *const *rounds,
                         struct draft_request *requests, size_t count);
/* Fills r->drafts from the better guess, and returns how many of them to check, up to `most`. */
size_t speculation_choose(const struct speculation *s, struct round *r, size_t most, size_t rows);

void speculation_time_pass(struct speculation *s, size_t rows, size_t n_drafts, double seconds);
void speculation_time_rollback(struct speculation *s, double seconds);

/* For a new prompt. */
void round_reset(struct round *r);

/* Proposes what followed the last tokens where they stood before (ngram.c). NULL without memory. */
struct drafter *ngram_drafter(void);

#endif
