/* What models and slots take, worked out before it is taken. */
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/system.h"
#include "model/model.h"
#include "server/models/models.h"

enum {
    MIB = 1 << 20,
    MAX_MARGIN = 256 * MIB, /* for the program, and the requests that it holds */
    BYTES_PER_ENTRY = 512,  /* of the vocabulary: tokenizers, the token index and the sampler */
};

/* An upper estimate of the activations, their quantised copies and the vocabulary's tables. */
static uint64_t working_bytes(const struct models *all, const struct hparams *hp)
{
    uint64_t batch = all->settings->engine.batch ? all->settings->engine.batch : DEFAULT_BATCH;
    uint64_t floats = batch * (8 * hp->embd + 4 * hp->ff) + LOGIT_ROWS * hp->vocabulary;
    return floats * sizeof(float) + BYTES_PER_ENTRY * hp->vocabulary;
}

uint64_t budget_model(const struct models *all, const struct served *m)
{
    return m->checkpoint->memory_bytes + working_bytes(all, &m->checkpoint->hp);
}

/* The recurrent state and its two snapshots, and the logits. */
static uint64_t state_bytes(const struct hparams *hp)
{
    return 3 * hparams_state_bytes(hp) + hp->vocabulary * sizeof(float);
}

/* The KV, and the id in the session and in the slot. */
static uint64_t token_bytes(const struct hparams *hp)
{
    return hparams_kv_bytes_per_token(hp, (struct kv_format){0}) + 2 * sizeof(int32_t);
}

uint64_t budget_slot(const struct served *m, size_t tokens)
{
    const struct hparams *hp = &m->checkpoint->hp;
    return tokens ? state_bytes(hp) + round_up(tokens, KV_PAGE) * token_bytes(hp) : 0;
}

uint64_t budget_used(struct models *all)
{
    uint64_t used = 0;
    monitor_enter(&all->monitor);
    for (const struct served *m = all->open; m; m = m->next) {
        used += m->residence == MODEL_UNLOADED ? 0 : budget_model(all, m);
        for (size_t i = 0; i < all->settings->slots; i++)
            used += budget_slot(m, m->slots[i].reserved);
    }
    monitor_leave(&all->monitor);
    return used;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* What other programs hold is not ours to take. */
uint64_t budget_total(struct models *all)
{
    uint64_t system = least(memory_limit(), budget_used(all) + memory_available());
    system -= least(system / 8, MAX_MARGIN);
    return all->settings->memory_limit ? least(all->settings->memory_limit, system) : system;
}

size_t budget_room(struct models *all, const struct served *m)
{
    const struct hparams *hp = &m->checkpoint->hp;
    uint64_t total = budget_total(all), fixed = budget_model(all, m) + state_bytes(hp);
    return total < fixed ? 0 : (total - fixed) / token_bytes(hp) / KV_PAGE * KV_PAGE;
}

static double in_mib(uint64_t bytes)
{
    return (double)bytes / MIB;
}

int budget_refuse(struct models *all, const struct served *m, size_t tokens, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    uint64_t slot = budget_slot(m, tokens), total = budget_total(all);
    return fail(
        err, TRIT_E_NOMEM,
        "%s: needs %.1f MiB (weights %.1f, working space %.1f, state and snapshots %.1f, KV "
        "%.1f for %zu tokens), and the server may use %.1f MiB; %s, or %s",
        m->id, in_mib(budget_model(all, m) + slot), in_mib(m->checkpoint->memory_bytes),
        in_mib(working_bytes(all, hp)), in_mib(state_bytes(hp)), in_mib(slot - state_bytes(hp)),
        round_up(tokens, KV_PAGE), in_mib(total),
        tokens > KV_PAGE ? "shorten the prompt" : "choose a smaller model",
        total == all->settings->memory_limit ? "raise --memory-limit" : "free some memory");
}

void budget_return_freed(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
