/* Bringing files into a snapshot. Each is written under its lock to DIGEST.incomplete, hashed as it
 * arrives, and renamed only once its size and digest are right. */
#ifndef TRIT_HUB_DOWNLOAD_H
#define TRIT_HUB_DOWNLOAD_H

#include "hub/cache.h"
#include "hub/http.h"

/* Fetches, in order, those of `files` that the snapshot lacks. `err` is not NULL. */
int download_files(struct http *http, const struct cache *cache, const char *repo,
                   const char *commit, const struct listing *files, struct trit_error *err);
/* Refuses what the cache's disk cannot hold. */
int download_check_room(const struct cache *cache, uint64_t needed, struct trit_error *err);

#endif
