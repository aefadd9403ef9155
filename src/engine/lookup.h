/* Drafting without weights: replies quote their context, and repeat what was said before it. */
#ifndef TRIT_ENGINE_LOOKUP_H
#define TRIT_ENGINE_LOOKUP_H

#include "engine/history.h"

enum { LOOKUP_MAX_MATCH = 32 };

/* The texts that a sequence may quote. */
struct sources {
    const int32_t *tokens; /* These are the sequence's own. */
    size_t count;
    const struct history_text *history; /* It may be NULL. */
};

/* A place in one of them, from which the next tokens may be copied. A zeroed one is none. */
struct quote {
    bool in_history;
    size_t place;
    size_t matched; /* This many tokens before it equal the sequence's last, up to the most. */
    bool resumes;   /* It lies just past the place where the last long quotation ended. */
};

/* Finds the likeliest place. `left` is where the last long quotation ended: a reply that edits a
 * text goes on near there. */
struct quote lookup_find(const struct sources *s, struct quote left);
/* Copies up to `most` tokens from the place, and returns their number. */
size_t lookup_copy(const struct sources *s, struct quote q, int32_t *drafts, size_t most);

#endif
