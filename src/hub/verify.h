/* Whether a file is still the one that was published. Nothing here uses the network. */
#ifndef TRIT_HUB_VERIFY_H
#define TRIT_HUB_VERIFY_H

#include "base/digest.h"

struct verify_result {
    struct digest_text sha256;
    const char
        *witness; /* who vouches for the file, such as "the catalog's"; NULL if nobody does */
};

/* Hashes the file, and fails unless that matches `expected`, or if that is NULL what the hub said
 * of a download, or else what the catalog says of a file of that name. */
int verify_file(struct verify_result *out, const char *path, const char *expected,
                const struct trit_progress *progress, struct trit_error *err);

#endif
