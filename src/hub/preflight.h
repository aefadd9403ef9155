/* Refusing a model that trit cannot run before its weights are downloaded. `err` is not NULL. */
#ifndef TRIT_HUB_PREFLIGHT_H
#define TRIT_HUB_PREFLIGHT_H

#include "hub/choose.h"
#include "hub/download.h"

/* Reads the header of each GGUF part by a range request, or a folder's settings and tokenizer, and
 * checks them as opening the model would. A choice that is no larger than a header is let through.
 */
int preflight_check(struct http *http, const struct cache *cache, const char *repo,
                    const char *commit, const struct hub_choice *choice, struct trit_error *err);

#endif
