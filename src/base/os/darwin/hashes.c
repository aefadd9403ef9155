/* Hashes, from CommonCrypto. */
#include <CommonCrypto/CommonDigest.h>
#include <stdlib.h>

#include "base/os/os.h"

struct os_hash {
    enum os_hash_kind kind;
    union {
        CC_SHA256_CTX sha256;
        CC_SHA1_CTX sha1;
    };
};

struct os_hash *os_hash_start(enum os_hash_kind kind)
{
    struct os_hash *hash = malloc(sizeof *hash);
    if (!hash)
        return NULL;
    hash->kind = kind;
    if (kind == OS_SHA1)
        CC_SHA1_Init(&hash->sha1);
    else
        CC_SHA256_Init(&hash->sha256);
    return hash;
}

/* CommonCrypto counts bytes in 32 bits, and none of its calls can fail. */
bool os_hash_add(struct os_hash *hash, const void *data, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = min_size(size - done, INT32_MAX);
        if (hash->kind == OS_SHA1)
            CC_SHA1_Update(&hash->sha1, (const char *)data + done, (CC_LONG)part);
        else
            CC_SHA256_Update(&hash->sha256, (const char *)data + done, (CC_LONG)part);
    }
    return true;
}

bool os_hash_finish(struct os_hash *hash, uint8_t *out)
{
    if (!hash)
        return false;
    if (out && hash->kind == OS_SHA1)
        CC_SHA1_Final(out, &hash->sha1);
    else if (out)
        CC_SHA256_Final(out, &hash->sha256);
    free(hash);
    return true;
}
