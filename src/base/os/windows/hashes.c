/* Hashes, random bytes and certificates, from the system. */
#include "base/os/windows/win32.h"

#include <bcrypt.h>

struct os_hash {
    BCRYPT_ALG_HANDLE algorithm;
    BCRYPT_HASH_HANDLE state;
    ULONG digest_bytes;
};

struct os_hash *os_hash_start(enum os_hash_kind kind)
{
    struct os_hash *hash = calloc(1, sizeof *hash);
    if (!hash)
        return NULL;
    const wchar_t *name = kind == OS_SHA1 ? BCRYPT_SHA1_ALGORITHM : BCRYPT_SHA256_ALGORITHM;
    hash->digest_bytes = kind == OS_SHA1 ? 20 : 32;
    if (!BCryptOpenAlgorithmProvider(&hash->algorithm, name, NULL, 0) &&
        !BCryptCreateHash(hash->algorithm, &hash->state, NULL, 0, NULL, 0, 0))
        return hash;
    os_hash_finish(hash, NULL);
    return NULL;
}

bool os_hash_add(struct os_hash *hash, const void *data, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = min_size(size - done, INT32_MAX);
        if (BCryptHashData(hash->state, (UCHAR *)data + done, (ULONG)part, 0))
            return false;
    }
    return true;
}

bool os_hash_finish(struct os_hash *hash, uint8_t *out)
{
    if (!hash)
        return false;
    const bool done = !out || !BCryptFinishHash(hash->state, out, hash->digest_bytes, 0);
    if (hash->state)
        BCryptDestroyHash(hash->state);
    if (hash->algorithm)
        BCryptCloseAlgorithmProvider(hash->algorithm, 0);
    free(hash);
    return done;
}

int os_random(void *out, size_t size, struct trit_error *err)
{
    const NTSTATUS status =
        BCryptGenRandom(NULL, out, (ULONG)size, BCRYPT_USE_SYSTEM_PREFERRED_RNG);
    return status ? fail(err, TRIT_E_IO, "no random bytes: status 0x%08lx", status) : 0;
}

/* The roots are in the system's store, where Schannel finds them. */
const char *os_root_certificates(void)
{
    return NULL;
}
