/* A drafter proposes the tokens that come next, for the model to check in one pass. A wrong draft
 * costs time and nothing else.
 *
 * What a drafter remembers of a sequence is that sequence's to keep, so that it is shared and
 * cached with it: a page for each KV_PAGE positions, and one more buffer, the carry. The drafter
 * gets both as a segment, in which only the positions from `start` were ever shown to it. After a
 * rollback the same positions are shown again, with other tokens.
 */
#ifndef TRIT_MODEL_DRAFTER_H
#define TRIT_MODEL_DRAFTER_H

#include "model/model.h"

/* Positions of a sequence, with the drafter's memory of it. */
struct draft_memory {
    struct segment segment; /* Its state is the carry. */
    size_t *carry_start;    /* The carry knows the positions from here on. `ingest` moves it. */
    /* These replace the segment's pages and start for the layers within near_window. */
    struct buffer *const *near_pages;
    size_t near_start;
};

struct draft_request {
    const int32_t *tokens; /* The last of these is the anchor, which the model has not yet run. */
    size_t count;
    struct place place; /* This is the anchor's. */
    /* Its segment starts at the anchor's position, with `count` set to the drafter's scratch_rows.
     * The carry is to be left as it is. */
    struct draft_memory memory;
    size_t most; /* This is from 1 to max_drafts. */

    int32_t *drafts; /* It receives the proposal, which may be shorter than `most`, or empty. */
    size_t n_drafts;
};

struct drafter {
    const char *kind; /* It is spelt as for --spec. */
    size_t max_drafts;

    size_t page_bytes, carry_bytes; /* Either may be 0. */
    size_t window;                  /* It reads this many positions back, or all if this is 0. */
    /* Layers that read only the last near_window positions have pages of their own, or 0 bytes. */
    size_t near_page_bytes, near_window;
    size_t scratch_rows; /* A proposal writes this many positions, from the anchor on. */

    /* Both are NULL if it needs only the tokens. `observer` is given to a pass of the model, and
     * `ingest` is then called once, for some segments of that pass in their order, before any other
     * pass or proposal. The inputs are the whole batch's. It does not wait for the device. */
    const struct observer *observer;
    int (*ingest)(struct drafter *d, const struct input_row *inputs,
                  const struct draft_memory *memories, size_t count, struct trit_error *err);
    /* Each request is for another sequence, and gets the drafts that it would get alone. If none
     * asks for more than N, it waits for the device at most N + 1 times for each group of them
     * (draft/network.h). After a failure no request's drafts count. */
    int (*propose)(struct drafter *d, struct draft_request *requests, size_t count,
                   struct trit_error *err);
    void (*free)(struct drafter *d);
};

#endif
