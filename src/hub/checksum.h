/* The checksum by which the hub knows a file: SHA-256 for a large one, and git's SHA-1 of the blob
 * for a small one. */
#ifndef TRIT_HUB_CHECKSUM_H
#define TRIT_HUB_CHECKSUM_H

#include "base/os/os.h"
#include "hub/cache.h"

/* Computes the kind of checksum that `expected` is. `progress` counts bytes, and may be NULL. */
int checksum_file(struct blob_name *out, const char *path, const char *expected,
                  const struct trit_progress *progress, struct trit_error *err);

/* Notes in trit's own cache folder save hashing a large file twice. A note holds for as long as the
 * file is as `then` describes it. Keeping one may fail, and that does no harm. */
void checksum_remember(const struct os_info *then, const char *sha256);
/* Gives "" if there is no note for the file as it is now. */
struct blob_name checksum_recall(const char *path);

#endif
