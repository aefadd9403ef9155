/* The text of earlier prompts and replies, which later replies may repeat.
 *
 * Each tenant has a text of its own, in which a separator follows each passage. A full text loses
 * its older half, and when there are too many, those go that have not grown for the longest. */
#ifndef TRIT_ENGINE_HISTORY_H
#define TRIT_ENGINE_HISTORY_H

#include "engine/cache/tenant.h"

enum {
    HISTORY_SEPARATOR = -1,
    HISTORY_GRAM = 3,         /* A place in a text is found by this many tokens before it. */
    HISTORY_TOKENS = 1 << 18, /* A text has at most this many, and all together twice as many. */
};

struct history_text {
    struct history_text *next; /* This one has not grown for longer. */
    struct tenant tenant;
    size_t count, capacity; /* The capacity is a power of two, and is that of all three arrays. */
    int32_t *tokens;
    /* These chain the places whose last tokens have the same hash, from the latest. 0 is none. */
    uint32_t *latest, *earlier;
};

/* It starts zeroed. */
struct history {
    struct history_text *first;
};

/* Adds a passage to the tenant's text, unless memory is short. */
void history_add(struct history *h, const struct tenant *tenant, const int32_t *tokens,
                 size_t count);
/* Drops the tenant's text, or with NULL all of them. */
void history_forget(struct history *h, const struct tenant *tenant);

/* Returns the tenant's text, or NULL. It lasts until one of the calls above. */
const struct history_text *history_of(const struct history *h, const struct tenant *tenant);
/* Returns the latest place that may follow these HISTORY_GRAM tokens, or 0. */
size_t history_latest(const struct history_text *text, const int32_t *gram);

#endif
