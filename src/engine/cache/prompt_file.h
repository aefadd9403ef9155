/* The payload of a prompt's file, and reading a folder's prompts into an index. */
#ifndef TRIT_ENGINE_CACHE_PROMPT_FILE_H
#define TRIT_ENGINE_CACHE_PROMPT_FILE_H

#include "engine/cache/index.h"
#include "model/model.h"

/* These are the offsets of the payload's parts, which follow a head and the tenant. The tenant is
 * left out if it is empty, and the last page if it is full. */
struct prompt_layout {
    size_t keys, page, state, logits, size;
};

struct prompt_layout prompt_layout(const struct model *m, const struct tenant *tenant, size_t count,
                                   bool has_logits);
/* Writes all that comes before the last page. */
void prompt_write_keys(char *payload, const struct tenant *tenant, struct keys keys,
                       bool has_logits, bool is_ahead);

/* Enters a prompt's file in the index, unless `only` is given and is not its tenant. The file's
 * name vouches for the tenant and the keys, and the rest is checked when it is used. */
int prompt_enter(struct index *x, const char *folder, const struct record *r,
                 const struct tenant *only, struct trit_error *err);

#endif
