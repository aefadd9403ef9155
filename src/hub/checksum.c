#include "hub/checksum.h"

#include <inttypes.h>

#include "base/digest.h"
#include "base/file.h"

int checksum_file(struct blob_name *out, const char *path, const char *expected,
                  const struct trit_progress *progress, struct trit_error *err)
{
    struct file file = {0};
    int rc = file_open(&file, path, err);
    if (rc)
        return rc;
    const bool git = strlen(expected) == SHA1_DIGITS;
    struct hasher h = {.sha1 = git};
    char header[32]; /* Git hashes this, with its NUL, before the content. */
    const int size = snprintf(header, sizeof header, "blob %" PRIu64, file.size) + 1;
    hasher_add(&h, header, git ? (size_t)size : 0);
    rc = hasher_add_file(&h, &file, progress, err);
    struct digest digest = {0};
    const int finished = hasher_finish(&h, &digest, rc ? NULL : err);
    snprintf(out->hex, sizeof out->hex, "%.*s", git ? SHA1_DIGITS : SHA256_DIGITS,
             digest_hex(&digest).text);
    file_close(&file);
    return rc ? rc : finished;
}
