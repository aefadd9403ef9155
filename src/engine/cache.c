/* Emptying the cache on command. */
#include <stdlib.h>

#include "engine/core.h"

/* A session that holds the prefix goes on, but would put it back. */
static void bar_sessions(struct engine *e, struct keys prefix)
{
    for (struct trit_session *s = e->roster; s; s = s->next) {
        const struct keys held = {s->keys, s->working ? s->length : s->sequence.length};
        if (held.count && keys_common(held, prefix) == prefix.count)
            s->uncacheable = true;
    }
}

static size_t evict(struct engine *e, struct keys prefix)
{
    turn_take(e, NULL);
    bar_sessions(e, prefix);
    const size_t in_memory = tree_remove(&e->tree, prefix);
    const size_t on_disk = e->disk ? disk_remove(e->disk, prefix) : 0;
    turn_give(e);
    return in_memory ? in_memory : on_disk;
}

int trit_cache_evict(struct trit_model *model, const struct trit_prompt *prefix, size_t *freed,
                     struct trit_error *err)
{
    struct engine *e = engine_of(model);
    struct placed_images placed_images = {0};
    uint64_t *keys = calloc(prefix->count + 1, sizeof *keys);
    if (!keys)
        return fail_nomem(err);
    for (size_t i = 0; i < prefix->count; i++)
        keys[i] = (uint32_t)prefix->tokens[i];
    int rc = images_check(&e->vision_encoder, prefix->images, prefix->n_images, prefix->count, err);
    for (size_t i = 0; !rc && i < prefix->n_images; i++)
        rc = placed_images_add(&placed_images, &prefix->images[i], keys, err);
    const size_t tokens = rc ? 0 : evict(e, (struct keys){keys, prefix->count});
    if (freed)
        *freed = tokens;
    placed_images_cut(&placed_images, 0);
    free(keys);
    return rc;
}

void engine_reset_cache(struct trit_model *model, size_t tokens, size_t parallel)
{
    struct engine *e = engine_of(model);
    turn_take(e, NULL);
    tree_remove(&e->tree, (struct keys){0});
    e->tree.token_limit = tokens ? tokens : SIZE_MAX;
    e->parallel = parallel ? parallel : SIZE_MAX;
    turn_give(e);
}
