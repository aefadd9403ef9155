/* The checksum by which the hub knows a file: SHA-256 for a large one, and git's SHA-1 of the blob
 * for a small one. */
#ifndef TRIT_HUB_CHECKSUM_H
#define TRIT_HUB_CHECKSUM_H

#include "hub/cache.h"

/* Computes the kind of checksum that `expected` is. `progress` counts bytes, and may be NULL. */
int checksum_file(struct blob_name *out, const char *path, const char *expected,
                  const struct trit_progress *progress, struct trit_error *err);

#endif
