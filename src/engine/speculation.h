/* Speculation decides how many drafts a pass should check, and from which drafter.
 *
 * A pass gives logits for the anchor, which is the last token that was picked, and for each draft.
 * They are used one row at a time, for as long as the token that follows is the one that was
 * drafted. So whatever picks the tokens sees just what it would without speculation, and only this
 * file's guesses about speed can be wrong.
 */
#ifndef TRIT_ENGINE_SPECULATION_H
#define TRIT_ENGINE_SPECULATION_H

#include "engine/engine.h"
#include "engine/lookup.h"

enum { MAX_DRAFTS = MAX_TENTATIVE - 1, TIMED_ROWS = 64 };

/* Each kind of draft has odds of its own. A match in a reply that is mostly copied runs on much
 * further than one of the same length in new text. */
enum draft_kind { DRAFT_OF_MODEL, DRAFT_IN_NEW_TEXT, DRAFT_QUOTED, DRAFT_RESUMED, DRAFT_KINDS };

/* A drafter's last proposal is scored against the real tokens, even if no pass checked it. */
struct guess {
    int32_t tokens[MAX_DRAFTS];
    size_t count, position;
    enum draft_kind kind;
    size_t matched; /* A quotation was found by this many tokens. */
};

/* The state of one sequence's drafting. The owner sets `most`, and the rest starts zeroed. */
struct draft_round {
    size_t most;
    int32_t drafts[MAX_DRAFTS];
    size_t n_drafts;          /* The last pass checked this many. */
    size_t kept;              /* The sequence keeps this many of its rows, with the anchor's. */
    struct guess lookup, own; /* The second is that of the model's drafter. */
    struct quote quoted;      /* Lookup's guess is from here, */
    struct quote left;        /* and its last long quotation ended here, */
    size_t left_at;           /* when the sequence had this many tokens. */
    double copied;            /* Lookup foresaw this share of the latest tokens. */
    size_t rested;            /* The model's drafter has not been asked for this many rounds. */
    bool suspended;
    struct draft_counts counts;
};

struct speculation {
    struct drafter *drafter; /* This is the model's, or NULL. */
    bool looks_up;
    struct history history;
    size_t least, most; /* These bound the drafts of a round. */
    struct trit_log log;
    char name[32];

    /* These are the chances that a draft is right if those before it were, by its kind and rank. */
    double odds[DRAFT_KINDS][MAX_DRAFTS];
    /* A pass of r rows takes scale * (1 + row_cost * (r - 1) + excess[r]) seconds. The scale
     * follows the context and the load on the machine, and the rest is the hardware's shape. */
    double scale, row_cost, excess[TIMED_ROWS + 1];
    size_t timed; /* This counts the model's first passes. */
    double draft_seconds, rollback_seconds;
};

int speculation_init(struct speculation *s, struct model *m,
                     const struct trit_model_options *options, struct trit_error *err);
/* Frees the drafter, and uses only this one, without lookup. */
void speculation_replace(struct speculation *s, struct drafter *drafter);
void speculation_free(struct speculation *s);

/* A round takes three calls, so that the model's drafter runs once for all streams. `rows` is what
 * the pass would have without this stream's drafts. */

/* Scores the last guesses and tries lookup, in the tenant's history too unless that is NULL.
 * Returns how many drafts to ask of the model's drafter, which is none if request->memory is
 * zeroed. */
size_t speculation_plan(struct speculation *s, struct draft_round *r,
                        const struct draft_request *request, const struct tenant *tenant,
                        size_t rows);
/* Asks the model's drafter for requests[i].most drafts on behalf of rounds[i]. */
void speculation_propose(struct speculation *s, struct draft_round *const *rounds,
                         struct draft_request *requests, size_t count);
/* Fills r->drafts from the better guess, and returns how many of them to check, up to `most`. */
size_t speculation_choose(const struct speculation *s, struct draft_round *r, size_t most,
                          size_t rows);

void speculation_time_pass(struct speculation *s, size_t rows, size_t n_drafts, double seconds);
void speculation_time_rollback(struct speculation *s, double seconds);

/* Forgets all but `most` and the counts, as a new prompt requires. */
void draft_round_reset(struct draft_round *r);

#endif
