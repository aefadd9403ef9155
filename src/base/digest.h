/* SHA-256. */
#ifndef TRIT_BASE_DIGEST_H
#define TRIT_BASE_DIGEST_H

#include "base/error.h"

struct file;

enum { DIGEST_BYTES = 32 };

struct digest {
    uint8_t bytes[DIGEST_BYTES];
};

/* Starts zeroed. A failure is remembered, so a caller checks once, at the end. */
struct hasher {
    struct os_hash *hash;
    bool failed;
    bool sha1; /* Set this first to get SHA-1, which fills only 20 bytes of a digest. */
};

void hasher_add(struct hasher *h, const void *data, size_t size);
/* Adds all of a file. `progress` counts bytes, and may be NULL. */
int hasher_add_file(struct hasher *h, const struct file *file, const struct trit_progress *progress,
                    struct trit_error *err);
/* Must follow hasher_add(), and leaves the hasher as new. */
int hasher_finish(struct hasher *h, struct digest *out, struct trit_error *err);

/* Takes as long wherever the two differ, so it may compare the digests of secrets. */
bool digest_equals(const struct digest *a, const struct digest *b);

int digest_bytes(struct digest *out, const void *data, size_t size, struct trit_error *err);
/* `progress` counts bytes, and may be NULL. */
int digest_file(struct digest *out, const char *path, const struct trit_progress *progress,
                struct trit_error *err);
struct file;
int digest_open_file(struct digest *out, const struct file *file,
                     const struct trit_progress *progress, struct trit_error *err);

struct digest_text {
    char text[2 * DIGEST_BYTES + 1];
};

struct digest_text digest_hex(const struct digest *digest);

#endif
