/* Eviction on command, as it applies to the folder. */
#ifndef TRIT_ENGINE_CACHE_PURGE_H
#define TRIT_ENGINE_CACHE_PURGE_H

#include "engine/cache/disk.h"

typedef void purge_done(void *user, size_t freed, const struct trit_error *failure);

/* Takes the tenant's prompts that start with the prefix out of the index, and has their files
 * deleted, whichever process wrote them and with whichever settings. No save may be under way.
 * `done` gets `freed_in_memory`, or if that is 0, the most tokens that a saved prompt lost. */
void purge_start(struct disk *d, const struct tenant *tenant, struct keys prefix,
                 size_t freed_in_memory, purge_done *done, void *user);

#endif
