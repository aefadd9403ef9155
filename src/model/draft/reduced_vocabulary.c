#include "model/draft/reduced_vocabulary.h"

#include <inttypes.h>
#include <stdlib.h>

static int take_tokens(int32_t *tokens, const int64_t *ids, size_t count, size_t vocabulary,
                       struct trit_error *err)
{
    bool *seen = calloc(vocabulary, sizeof *seen);
    int rc = seen ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < count; i++) {
        const bool inside = (uint64_t)ids[i] < vocabulary;
        if (!inside || seen[ids[i]]) {
            rc = fail(err, TRIT_E_FORMAT,
                      "damaged: tensor d2t lists token %" PRId64 "%s; convert the drafter again",
                      ids[i], inside ? " twice" : ", which is outside the vocabulary");
        } else {
            seen[ids[i]] = true;
            tokens[i] = (int32_t)ids[i];
        }
    }
    free(seen);
    return rc;
}

int reduced_vocabulary_read(int32_t **out, const struct tensor *d2t, size_t vocabulary,
                            struct trit_error *err)
{
    if (d2t->packing != PACK_I64 || d2t->rows != 1 || d2t->width > vocabulary)
        return fail(err, TRIT_E_FORMAT,
                    "damaged: tensor d2t must be a list of at most %zu tokens, of type I64",
                    vocabulary);
    int64_t *ids = malloc(d2t->width * sizeof *ids);
    int32_t *tokens = malloc(d2t->width * sizeof *tokens);
    int rc = ids && tokens
                 ? file_read_at(d2t->file, d2t->offset, ids, d2t->width * sizeof *ids, err)
                 : fail_nomem(err);
    if (!rc)
        rc = take_tokens(tokens, ids, d2t->width, vocabulary, err);
    free(ids);
    if (rc)
        free(tokens);
    else
        *out = tokens;
    return rc;
}
