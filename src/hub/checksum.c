#include "hub/checksum.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

int checksum_start(struct checksum *c, const char *expected, uint64_t size, struct trit_error *err)
{
    char header[32]; /* git hashes this, with its NUL, before the content */
    int length = snprintf(header, sizeof header, "blob %" PRIu64, size) + 1;
    bool git = strlen(expected) == SHA1_DIGITS;
    if (!c->context && !(c->context = EVP_MD_CTX_new()))
        return fail_nomem(err);
    if (!EVP_DigestInit_ex(c->context, git ? EVP_sha1() : EVP_sha256(), NULL))
        return fail(err, TRIT_E_UNSUPPORTED, "OpenSSL cannot compute the checksum");
    checksum_add(c, (struct span){header, git ? (size_t)length : 0});
    return 0;
}

void checksum_add(struct checksum *c, struct span data)
{
    EVP_DigestUpdate(c->context, data.data, data.size);
}

int checksum_add_file(struct checksum *c, const struct file *file,
                      const struct trit_progress *progress, struct trit_error *err)
{
    char chunk[1 << 16];
    int rc = 0;
    for (uint64_t at = 0; !rc && at < file->size; at += sizeof chunk) {
        size_t size = min_size(sizeof chunk, file->size - at);
        rc = file_read_at(file, at, chunk, size, err);
        if (rc)
            break;
        checksum_add(c, (struct span){chunk, size});
        rc = progress_report(progress, at + size, file->size, err);
    }
    return rc;
}

struct blob_name checksum_finish(struct checksum *c)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    struct blob_name name = {""};
    EVP_DigestFinal_ex(c->context, digest, &size);
    for (size_t i = 0; i < size; i++)
        snprintf(name.hex + 2 * i, 3, "%02x", digest[i]);
    return name;
}

void checksum_free(struct checksum *c)
{
    EVP_MD_CTX_free(c->context);
    c->context = NULL;
}
