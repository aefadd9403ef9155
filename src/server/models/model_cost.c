#include "server/models/model_cost.h"

#include "engine/cache/cache.h"

enum {
    BYTES_PER_ENTRY = 512, /* of the vocabulary: tokenizers, the token index and the sampler */
    STATES = 3,            /* a sequence's own, and two checkpoints */
    /* A token has an id, and a key in its sequence and in the cache. */
    HOST_BYTES_PER_TOKEN = sizeof(int32_t) + 2 * sizeof(uint64_t),
};

static void add_footprint(struct model_cost *cost, const struct model_entry *m,
                          enum memory_kind memory, size_t tokens, bool images)
{
    const struct footprint *f = &m->plan.on[memory];
    cost->weights += f->weights + (images && f->tower ? f->tower + m->tower_working : 0);
    cost->working += f->working;
    cost->state += STATES * f->state;
    cost->kv += footprint_sequence(f, tokens) - f->state;
}

struct model_cost model_cost_in(const struct model_entry *m, enum memory_kind memory,
                                bool gpu_is_own, size_t tokens, bool images)
{
    struct model_cost cost = {0};
    if (memory == MEMORY_GPU || !gpu_is_own)
        add_footprint(&cost, m, MEMORY_GPU, tokens, images);
    if (memory == MEMORY_GPU)
        return cost;
    add_footprint(&cost, m, MEMORY_HOST, tokens, images);
    const size_t vocabulary = m->checkpoint->hp.vocabulary;
    cost.working += BYTES_PER_ENTRY * vocabulary;
    if (m->options.cache_dir)
        cost.working += cache_transfer_bytes(&m->plan, vocabulary,
                                             m->options.context ? m->options.context
                                                                : m->checkpoint->hp.context);
    cost.state += vocabulary * sizeof(float); /* the logits that the cache keeps */
    cost.kv += round_up(tokens, KV_PAGE) * HOST_BYTES_PER_TOKEN;
    return cost;
}
