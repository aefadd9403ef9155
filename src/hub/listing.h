/* Files of a repository at one commit. Paths and digests become file names, so whatever comes from
 * a server or from disk is checked on its way in. */
#ifndef TRIT_HUB_LISTING_H
#define TRIT_HUB_LISTING_H

#include "base/error.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, REPO_PATH_LIMIT = 1024 };

struct blob_name {
    char hex[SHA256_DIGITS + 1];
};

struct repo_file {
    char *path;
    uint64_t size;
    char digest[SHA256_DIGITS + 1]; /* a SHA-256, a git blob's SHA-1, or "" if unknown */
};

/* Starts zeroed. */
struct listing {
    struct repo_file *files;
    size_t count, capacity;
    bool whole; /* all that the repository has, not only what is on this machine */
};

bool is_commit(const char *text);
bool is_digest(const char *text);

/* Whether every system takes the path for that of an ordinary file. Windows gives a meaning to a
 * colon, and to the names of its devices in any folder and with any extension. */
bool is_portable_path(const char *path);

/* Leaves out a path that could lead out of its folder, and forgets a digest that is not one.
 * Either may be NULL. */
int listing_add(struct listing *listing, const char *path, uint64_t size, const char *digest,
                struct trit_error *err);
const struct repo_file *listing_find(const struct listing *listing, const char *path);
uint64_t listing_bytes(const struct listing *listing);
void listing_free(struct listing *listing);

#endif
