/* The checksum by which the hub knows a file: SHA-256 for a large one, and git's SHA-1 of the blob
 * for a small one. */
#ifndef TRIT_HUB_CHECKSUM_H
#define TRIT_HUB_CHECKSUM_H

#include "base/file.h"
#include "hub/cache.h"

/* Starts zeroed. */
struct checksum {
    struct evp_md_ctx_st *context;
};

/* Starts anew, for a file of `size` bytes, with the kind of checksum that `expected` is. */
int checksum_start(struct checksum *c, const char *expected, uint64_t size, struct trit_error *err);
void checksum_add(struct checksum *c, struct span data);
/* Adds all of a file. `progress` may be NULL, and is told of the bytes read. */
int checksum_add_file(struct checksum *c, const struct file *file,
                      const struct trit_progress *progress, struct trit_error *err);
struct blob_name checksum_finish(struct checksum *c);
void checksum_free(struct checksum *c);

#endif
