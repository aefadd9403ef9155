/* Reading a saved sequence back, a step at a time. cache.h has the contracts of these calls. */
#ifndef TRIT_ENGINE_CACHE_RESTORE_H
#define TRIT_ENGINE_CACHE_RESTORE_H

#include "engine/cache/disk.h"
#include "model/sequence.h"

struct cache_restore;

/* These are the restores that have not been ended. The caller sets the disk. */
struct restores {
    struct disk *disk;
    struct cache_restore *first;
};

/* Returns the prompt that supplies the most of the keys, with their number, or NULL. */
struct index_node *restore_find(struct disk *d, const struct scope *scope, struct keys keys,
                                size_t *length);

struct cache_restore *restore_start(struct restores *all, const struct cache_request *request,
                                    size_t must_run, size_t at_least, struct sequence *s,
                                    float *logits);
bool restore_is_over(const struct cache_restore *r);
size_t restore_end(struct restores *all, struct cache_restore *r);

/* Starts the next restore, or uploads one step's bytes. Returns false if it could do neither. */
bool restores_step(struct restores *all);

#endif
