#include "base/digest.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/os/os.h"

enum { CHUNK = 1 << 20 };

void hasher_add(struct hasher *h, const void *data, size_t size)
{
    if (!h->hash && !h->failed)
        h->hash = os_hash_start(h->sha1 ? OS_SHA1 : OS_SHA256);
    h->failed = h->failed || !h->hash || !os_hash_add(h->hash, data, size);
}

int hasher_add_file(struct hasher *h, const struct file *file, const struct trit_progress *progress,
                    struct trit_error *err)
{
    char *chunk = malloc(CHUNK);
    int rc = chunk ? 0 : fail_nomem(err);
    for (uint64_t done = 0; !rc && done < file->size;) {
        const size_t size = file->size - done < CHUNK ? (size_t)(file->size - done) : CHUNK;
        rc = file_read_at(file, done, chunk, size, err);
        if (rc)
            break;
        hasher_add(h, chunk, size);
        done += size;
        rc = progress_report(progress, done, file->size, err);
    }
    free(chunk);
    return rc;
}

int hasher_finish(struct hasher *h, struct digest *out, struct trit_error *err)
{
    hasher_add(h, "", 0);
    const bool done = os_hash_finish(h->hash, out->bytes) && !h->failed;
    *h = (struct hasher){0};
    return done ? 0 : fail_nomem(err);
}

bool digest_equals(const struct digest *a, const struct digest *b)
{
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return !difference;
}

int digest_bytes(struct digest *out, const void *data, size_t size, struct trit_error *err)
{
    struct hasher h = {0};
    hasher_add(&h, data, size);
    return hasher_finish(&h, out, err);
}

int digest_open_file(struct digest *out, const struct file *file,
                     const struct trit_progress *progress, struct trit_error *err)
{
    struct hasher h = {0};
    const int rc = hasher_add_file(&h, file, progress, err);
    const int finished = hasher_finish(&h, out, rc ? NULL : err);
    return rc ? rc : finished;
}

int digest_file(struct digest *out, const char *path, const struct trit_progress *progress,
                struct trit_error *err)
{
    struct file file = {0};
    int rc = file_open(&file, path, err);
    if (!rc)
        rc = digest_open_file(out, &file, progress, err);
    file_close(&file);
    return rc;
}

struct digest_text digest_hex(const struct digest *digest)
{
    struct digest_text hex;
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        snprintf(hex.text + 2 * i, 3, "%02x", digest->bytes[i]);
    return hex;
}
