/* This drafter needs no weights, because edits and quotations repeat what is already in the
 * context. */
#include <stdlib.h>

#include "engine/speculation.h"

enum { MIN_MATCH = 2, MAX_MATCH = 32 };

/* Returns the end of the longest earlier run that equals the last tokens, or 0 if there is none.
 * The latest run wins a tie.
 */
static size_t find_earlier(const int32_t *tokens, size_t count)
{
    size_t best = 0, longest = MIN_MATCH - 1;
    for (size_t end = count - 1; end > longest && longest < MAX_MATCH; end--) {
        size_t n = 0;
        while (n < min_size(end, MAX_MATCH) && tokens[end - 1 - n] == tokens[count - 1 - n])
            n++;
        if (n > longest) {
            best = end;
            longest = n;
        }
    }
    return best;
}

static int propose(struct drafter *d, struct draft_request *requests, size_t count,
                   struct trit_error *err)
{
    (void)d, (void)err;
    for (struct draft_request *r = requests; r < requests + count; r++) {
        const size_t from = find_earlier(r->tokens, r->count);
        r->n_drafts = from ? r->most : 0;
        for (size_t i = 0; i < r->n_drafts; i++) /* A run that reaches the end is repeated. */
            r->drafts[i] = r->tokens[from + i % (r->count - from)];
    }
    return 0;
}

static void ngram_free(struct drafter *d)
{
    free(d);
}

struct drafter *ngram_drafter(void)
{
    struct drafter *d = malloc(sizeof *d);
    if (d)
        *d = (struct drafter){
            .kind = "ngram", .max_drafts = MAX_DRAFTS, .propose = propose, .free = ngram_free};
    return d;
}
