/* Hashes, from OpenSSL. */
#include <openssl/evp.h>

#include "base/os/os.h"

struct os_hash *os_hash_start(enum os_hash_kind kind)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (context && EVP_DigestInit_ex(context, kind == OS_SHA1 ? EVP_sha1() : EVP_sha256(), NULL))
        return (struct os_hash *)context;
    EVP_MD_CTX_free(context);
    return NULL;
}

bool os_hash_add(struct os_hash *hash, const void *data, size_t size)
{
    return EVP_DigestUpdate((EVP_MD_CTX *)hash, data, size);
}

bool os_hash_finish(struct os_hash *hash, uint8_t *out)
{
    const bool done = hash && (!out || EVP_DigestFinal_ex((EVP_MD_CTX *)hash, out, NULL));
    EVP_MD_CTX_free((EVP_MD_CTX *)hash);
    return done;
}
