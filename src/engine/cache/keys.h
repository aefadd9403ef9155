/* What cached sequences are found by, and the request on whose behalf they are used. */
#ifndef TRIT_ENGINE_CACHE_KEYS_H
#define TRIT_ENGINE_CACHE_KEYS_H

#include "engine/cache/tenant.h"

/* What the model was shown at each position: a token's id, or with the top bit set, 63 bits of the
 * digest of an image. */
struct keys {
    const uint64_t *at;
    size_t count;
};

/* Returns the length of the prefix that the two have in common. */
static inline size_t keys_common(struct keys a, struct keys b)
{
    size_t n = 0;
    for (const size_t most = min_size(a.count, b.count); n < most && a.at[n] == b.at[n];)
        n++;
    return n;
}

/* A request's place in its conversation. The cache tells from the marks and the anchor which
 * earlier request it continues. */
struct lineage {
    uint64_t request;      /* It rises with each request. */
    uint64_t conversation; /* This is the number of the conversation's first request. */
    uint64_t due;          /* The conversation counts as live until the request of this number. */
    int64_t date;          /* The request began at this many nanoseconds since 1970. */
    size_t prompt_length;
    size_t branch; /* Unless 0, a new conversation parts here from one in the folder. */
    bool rewrites; /* The request left its predecessor before that one's anchor. */
};

/* The caller fills all but the lineage, which starts zeroed. The cache keeps no pointer to the
 * struct or its arrays, so it may be copied, as for the choices of one prompt. */
struct cache_request {
    struct tenant tenant;
    struct keys keys; /* These are the prompt, and the reply as it grows. */
    /* The marks are the positions that the prompt's author named, and none that the engine adds. */
    const size_t *marks;
    size_t n_marks;
    /* The anchor is where the next turn is expected to go on: the last mark of a chat prompt, or
     * the end of a raw one. */
    size_t anchor;
    struct lineage lineage;
    /* Nobody has sent these keys yet: they are being computed or loaded ahead. The caller then
     * fills the lineage too, with that of the request which they would follow, or leaves it zeroed.
     */
    bool is_ahead;
};

#endif
