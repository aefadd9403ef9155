/* A tenant is the party to whom a cached prompt belongs. No tenant can match, restore or evict by
 * command what another has cached. Tenants do compete for the same room, in memory and on disk. */
#ifndef TRIT_ENGINE_CACHE_TENANT_H
#define TRIT_ENGINE_CACHE_TENANT_H

#include <string.h>

#include "base/bytes.h"
#include "base/digest.h"

/* A zeroed one is the empty tenant. */
struct tenant {
    struct digest digest;
};

/* Makes the tenant of an API key and a cache salt. Either may be empty, and if both are, the
 * result is the empty tenant. */
int tenant_make(struct tenant *out, struct span key, struct span salt, struct trit_error *err);

static inline bool tenant_equal(const struct tenant *a, const struct tenant *b)
{
    return !memcmp(a, b, sizeof *a);
}

static inline bool tenant_is_empty(const struct tenant *t)
{
    return tenant_equal(t, &(struct tenant){0});
}

#endif
