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

static bool name_note(struct bytes *out, const struct os_info *file)
{
    const int64_t stamp[] = {(int64_t)file->device, (int64_t)file->node,    (int64_t)file->size,
                             file->modified.tv_sec, file->modified.tv_nsec, file->changed.tv_sec,
                             file->changed.tv_nsec};
    struct digest name;
    if (digest_bytes(&name, stamp, sizeof stamp, NULL) || !os_user_folder(out, OS_CACHE))
        return false;
    bytes_printf(out, "/trit/checksums/%s", digest_hex(&name).text);
    return !out->failed;
}

void checksum_remember(const struct os_info *then, const char *sha256)
{
    const struct span text = span_of(sha256);
    struct bytes note = {0};
    if (name_note(&note, then) && !os_make_parents(note.data, OS_PRIVATE))
        os_write_file(note.data, &text, 1, OS_SWEEP);
    bytes_free(&note);
}

struct blob_name checksum_recall(const char *path)
{
    struct blob_name sum = {""};
    struct bytes note = {0}, text = {0};
    struct os_info info;
    if (!os_path_info(path, &info) && name_note(&note, &info) &&
        !file_read(note.data, SHA256_DIGITS, &text, NULL) && text.size == SHA256_DIGITS)
        memcpy(sum.hex, text.data, SHA256_DIGITS);
    bytes_free(&note);
    bytes_free(&text);
    return sum;
}
