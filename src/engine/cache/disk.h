/* The disk tier: cached sequences as files, which outlive the process. docs/caching.md has the
 * format. Trouble with a file is logged and costs only its reuse. */
#ifndef TRIT_ENGINE_CACHE_DISK_H
#define TRIT_ENGINE_CACHE_DISK_H

#include "engine/cache/tree.h"

struct disk;

/* Makes options->cache_dir if need be, and finds what it has for this model and these settings. */
int disk_open(struct disk **out, struct model *m, const struct trit_model_options *options,
              struct trit_error *err);
/* NULL is ignored. */
void disk_close(struct disk *d);

/* Lengthens a sequence of the first keys, if it can to `at_least`. Its pages and its state must be
 * reserved for all of them. `must_run` is as in tree_match, and `logits` gets those of a full
 * match.
 */
void disk_restore(struct disk *d, struct keys keys, size_t must_run, size_t at_least,
                  struct sequence *s, float *logits);

/* Writes at least one of the node's files, and more until the clock reads `deadline`. Returns false
 * if it should be called again. */
bool disk_save(struct disk *d, const struct tree_node *n, double deadline);

/* Deletes all that starts with the keys, and the pages that nothing else needs. Returns the most
 * tokens that one prompt thereby lost. */
size_t disk_remove(struct disk *d, struct keys keys);

#endif
