/* What models and requests take, worked out before it is taken, and each engine's share. */
#include <stdlib.h>

#include "base/system.h"
#include "server/models/models.h"

enum {
    MIB = 1 << 20,
    MAX_MARGIN = 256 * MIB, /* for the program, and the requests that it holds */
    BYTES_PER_ENTRY = 512,  /* of the vocabulary: tokenizers, the token index and the sampler */
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t excess(uint64_t a, uint64_t b)
{
    return a - least(a, b);
}

/* One model */

/* An upper estimate of the activations, their quantised copies and the vocabulary's tables. */
static uint64_t working_bytes(const struct models *all, const struct hparams *hp)
{
    uint64_t batch = all->settings->engine.batch ? all->settings->engine.batch : DEFAULT_BATCH;
    uint64_t floats = batch * (8 * hp->embd + 4 * hp->ff) + LOGIT_ROWS * hp->vocabulary;
    return floats * sizeof(float) + BYTES_PER_ENTRY * hp->vocabulary;
}

static uint64_t weight_bytes(const struct served *m, bool images)
{
    return m->checkpoint->memory_bytes + m->drafter_bytes + (images ? m->tower_bytes : 0);
}

uint64_t budget_model(const struct models *all, const struct served *m, bool images)
{
    return weight_bytes(m, images) + working_bytes(all, &m->checkpoint->hp);
}

/* The recurrent state and two checkpoints of it, and the logits. */
static uint64_t state_bytes(const struct hparams *hp)
{
    return 3 * hparams_state_bytes(hp) + hp->vocabulary * sizeof(float);
}

/* The KV, the id, and the key in the session and in the cache. */
static uint64_t token_bytes(const struct models *all, const struct hparams *hp)
{
    const struct trit_model_options *o = &all->settings->engine;
    return hparams_kv_bytes_per_token(hp, (struct kv_format){o->key_type, o->value_type}) +
           sizeof(int32_t) + 2 * sizeof(uint64_t);
}

uint64_t budget_sequence(const struct models *all, const struct served *m, size_t tokens)
{
    const struct hparams *hp = &m->checkpoint->hp;
    return state_bytes(hp) + round_up(tokens, KV_PAGE) * token_bytes(all, hp);
}

/* Leaves `total` 0. */
static struct budget claim_of(const struct models *all, const struct served *m,
                              const struct ticket *joining)
{
    struct budget b = {0};
    bool images = m->has_tower;
    size_t count = 0;
    for (const struct ticket *t = all->tickets; t; t = t->next) {
        if (t->model != m || !(t->holding || t == joining))
            continue;
        uint64_t bytes = budget_sequence(all, m, t->reserved);
        b.least += excess(bytes, b.least);
        b.most += count++ < all->settings->engine.parallel ? bytes : 0;
        images |= t->has_images;
    }
    b.most += excess(b.least, b.most);
    if (count || m->residence != MODEL_UNLOADED)
        b.fixed = budget_model(all, m, images);
    if (m->residence == MODEL_LOADED)
        b.held = engine_stats(m->weights).bytes;
    return b;
}

/* All of them */

/* What other programs hold is not ours to take. */
static uint64_t total_bytes(const struct models *all, uint64_t ours)
{
    uint64_t system = least(memory_limit(), ours + memory_available());
    system -= least(system / 8, MAX_MARGIN);
    return all->settings->memory_limit ? least(all->settings->memory_limit, system) : system;
}

struct budget budget_now(const struct models *all, const struct ticket *joining)
{
    struct budget sum = {0};
    uint64_t ours = 0;
    for (const struct served *m = all->open; m; m = m->next) {
        struct budget b = claim_of(all, m, joining);
        sum.fixed += b.fixed;
        sum.held += b.held;
        sum.least += b.least;
        sum.most += b.most;
        ours += m->residence == MODEL_UNLOADED ? 0 : budget_model(all, m, m->has_tower) + b.held;
    }
    sum.total = total_bytes(all, ours);
    return sum;
}

/* An idle model's cache may keep an equal part of what the requests leave over. The busy models
 * divide the rest, on top of what each cannot do without. */
void budget_share(const struct models *all)
{
    struct budget sum = budget_now(all, NULL);
    size_t n_models = 0, n_busy = 0;
    for (const struct served *m = all->open; m; m = m->next)
        n_models += m->residence != MODEL_UNLOADED;
    uint64_t part = excess(sum.total, sum.fixed + sum.most) / max_size(n_models, 1);
    uint64_t rest = excess(sum.total, sum.fixed + sum.least);
    for (const struct served *m = all->open; m; m = m->next) {
        struct budget b = claim_of(all, m, NULL);
        n_busy += b.least > 0;
        rest = excess(rest, b.least ? 0 : least(b.held, part));
    }
    for (const struct served *m = all->open; m; m = m->next) {
        uint64_t needed = claim_of(all, m, NULL).least;
        if (m->residence == MODEL_LOADED)
            engine_limit_memory(m->weights, needed ? needed + rest / max_size(n_busy, 1) : part);
    }
}

static uint64_t current_total(struct models *all)
{
    monitor_enter(&all->monitor);
    uint64_t total = budget_now(all, NULL).total;
    monitor_leave(&all->monitor);
    return total;
}

size_t budget_room(struct models *all, const struct served *m, bool images)
{
    const struct hparams *hp = &m->checkpoint->hp;
    uint64_t left = excess(current_total(all), budget_model(all, m, images) + state_bytes(hp));
    return left / token_bytes(all, hp) / KV_PAGE * KV_PAGE;
}

static double in_mib(uint64_t bytes)
{
    return (double)bytes / MIB;
}

int budget_refuse(struct models *all, const struct served *m, size_t tokens, bool images,
                  struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    uint64_t sequence = budget_sequence(all, m, tokens), total = current_total(all);
    return fail(
        err, TRIT_E_NOMEM,
        "%s: needs %.1f MiB (weights %.1f, working space %.1f, state and checkpoints %.1f, KV "
        "%.1f for %zu tokens), and the server may use %.1f MiB; %s, or %s",
        m->id, in_mib(budget_model(all, m, images) + sequence), in_mib(weight_bytes(m, images)),
        in_mib(working_bytes(all, hp)), in_mib(state_bytes(hp)), in_mib(sequence - state_bytes(hp)),
        round_up(tokens, KV_PAGE), in_mib(total),
        tokens > KV_PAGE ? "shorten the prompt" : "choose a smaller model",
        total == all->settings->memory_limit ? "raise --memory-limit" : "free some memory");
}
