#include "engine/cache/tenant.h"

int tenant_make(struct tenant *out, struct span key, struct span salt, struct trit_error *err)
{
    *out = (struct tenant){0};
    if (!key.size && !salt.size)
        return 0;
    /* The sizes come first, so that no salt can pass for the end of a key. */
    const uint64_t sizes[] = {key.size, salt.size};
    struct hasher h = {0};
    hasher_add(&h, sizes, sizeof sizes);
    hasher_add(&h, key.data, key.size);
    hasher_add(&h, salt.data, salt.size);
    return hasher_finish(&h, &out->digest, err);
}
