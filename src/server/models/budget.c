/* What models and requests take, worked out before it is taken, and each engine's share.
 *
 * There are two memories, the host's and the GPU's, and both must hold what is in them. A model on
 * a card is in the second alone, but for its tables. One on a GPU that shares the host's memory is
 * in both, since the driver offers only a part of that. */
#include <stdlib.h>

#include "base/os/os.h"
#include "base/system.h"
#include "server/models/models.h"

enum {
    MIB = 1 << 20,
    MAX_MARGIN = 256 * MIB, /* for the program, and the requests that it holds */
    BYTES_PER_ENTRY = 512,  /* of the vocabulary: tokenizers, the token index and the sampler */
};

static const double HOST_SECONDS = 0.25;

enum memory { HOST, GPU, MEMORIES };

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t excess(uint64_t a, uint64_t b)
{
    return a - least(a, b);
}

/* One model */

void budget_place(struct models *all, struct model_entry *m)
{
    const struct trit_model_options options = model_entry_options(all, m);
    monitor_enter(&all->monitor);
    if (!all->surveyed)
        all->gpu = device_survey(&options);
    all->surveyed = true;
    monitor_leave(&all->monitor);
    const struct memory_plan plan = memory_plan_place(m->checkpoint, &options, &all->gpu);
    m->gpu = plan.on[MEMORY_GPU];
    m->on_gpu = plan.gpu_layers;
}

/* Whether the model's weights and sequences count against that memory. */
static bool is_in(const struct models *all, const struct model_entry *m, enum memory memory)
{
    return memory == GPU ? m->on_gpu : !(m->on_gpu && all->gpu.own);
}

/* An upper estimate of the activations, their quantised copies and the vocabulary's tables. */
static uint64_t working_bytes(const struct models *all, const struct model_entry *m,
                              enum memory memory)
{
    const struct hparams *hp = &m->checkpoint->hp;
    uint64_t on_device = m->on_gpu && is_in(all, m, memory) ? m->gpu.working : 0;
    if (memory == GPU)
        return on_device;
    uint64_t batch = all->settings->engine.batch ? all->settings->engine.batch : DEFAULT_BATCH;
    uint64_t floats = batch * (8 * hp->embd + 4 * hp->ff) + LOGIT_ROWS * hp->vocabulary;
    return (m->on_gpu ? on_device + all->gpu.host_bytes : floats * sizeof(float)) +
           BYTES_PER_ENTRY * hp->vocabulary;
}

static uint64_t weight_bytes(const struct models *all, const struct model_entry *m, bool images,
                             enum memory memory)
{
    uint64_t text = m->on_gpu ? m->gpu.weights : m->checkpoint->memory_bytes + m->drafter_bytes;
    return is_in(all, m, memory) ? text + (images ? m->tower_bytes : 0) : 0;
}

static uint64_t fixed_bytes(const struct models *all, const struct model_entry *m, bool images,
                            enum memory memory)
{
    return weight_bytes(all, m, images, memory) + working_bytes(all, m, memory);
}

uint64_t budget_model(const struct models *all, const struct model_entry *m, bool images)
{
    return fixed_bytes(all, m, images, is_in(all, m, HOST) ? HOST : GPU);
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

uint64_t budget_sequence(const struct models *all, const struct model_entry *m, size_t tokens)
{
    const struct hparams *hp = &m->checkpoint->hp;
    return state_bytes(hp) + round_up(tokens, KV_PAGE) * token_bytes(all, hp);
}

/* Leaves `total` 0. */
static struct budget claim_of(const struct models *all, const struct model_entry *m,
                              const struct ticket *joining, enum memory memory)
{
    struct budget b = {0};
    bool images = m->has_tower;
    size_t count = 0;
    for (const struct ticket *t = all->tickets; t; t = t->next) {
        if (t->model != m || !(t->holding || t == joining))
            continue;
        uint64_t bytes = is_in(all, m, memory) ? budget_sequence(all, m, t->reserved) : 0;
        b.least += excess(bytes, b.least);
        b.most += count++ < all->settings->engine.parallel ? bytes : 0;
        images |= t->has_images;
    }
    b.most += excess(b.least, b.most);
    if (count || m->residence != MODEL_UNLOADED)
        b.fixed = fixed_bytes(all, m, images, memory);
    if (m->residence == MODEL_LOADED && is_in(all, m, memory))
        b.held = engine_stats(m->weights).bytes;
    return b;
}

/* All of them */

/* What other programs hold is not ours to take. Asking costs hundreds of system calls, and the
 * answer does not move with our own use, so it is kept for a moment. */
static uint64_t host_total(struct models *all, uint64_t ours)
{
    if (clock_seconds() >= all->host_expires) {
        all->host_bytes = least(memory_limit(), ours + memory_available());
        all->host_expires = clock_seconds() + HOST_SECONDS;
    }
    uint64_t system = all->host_bytes;
    system -= least(system / 8, MAX_MARGIN);
    return all->settings->memory_limit ? least(all->settings->memory_limit, system) : system;
}

static struct budget budget_of(struct models *all, const struct ticket *joining, enum memory memory)
{
    struct budget sum = {0};
    uint64_t ours = 0;
    for (const struct model_entry *m = all->open; m; m = m->next) {
        struct budget b = claim_of(all, m, joining, memory);
        sum.fixed += b.fixed;
        sum.held += b.held;
        sum.least += b.least;
        sum.most += b.most;
        if (m->residence != MODEL_UNLOADED)
            ours += fixed_bytes(all, m, m->has_tower, memory) + b.held;
    }
    sum.total = memory == GPU ? all->gpu.bytes : host_total(all, ours);
    return sum;
}

struct budget budget_now(struct models *all)
{
    struct budget host = budget_of(all, NULL, HOST), gpu = budget_of(all, NULL, GPU);
    return gpu.fixed && (all->gpu.own || gpu.total < host.total) ? gpu : host;
}

/* Loading asks the driver for room for the whole context, beside all that other models hold. A
 * model that is there alone may try, so that it is the loader that says what is wrong. */
static bool gpu_can_load(struct models *all, const struct model_entry *m)
{
    struct budget others = budget_of(all, NULL, GPU);
    return !others.fixed ||
           others.fixed + others.held + footprint_bytes(&m->gpu, m->context) <= others.total;
}

bool budget_fits(struct models *all, const struct ticket *joining)
{
    for (enum memory memory = HOST; memory < MEMORIES; memory++) {
        struct budget b = budget_of(all, joining, memory);
        if (b.fixed + b.least > b.total)
            return false;
    }
    const struct model_entry *m = joining->model;
    return !m->on_gpu || m->residence != MODEL_UNLOADED || gpu_can_load(all, m);
}

bool budget_is_ample(struct models *all)
{
    struct budget host = budget_of(all, NULL, HOST), gpu = budget_of(all, NULL, GPU);
    return host.fixed + host.most <= host.total && gpu.fixed + gpu.most <= gpu.total;
}

/* An idle model's cache may keep an equal part of what the requests leave over. The busy models
 * divide the rest, on top of what each cannot do without. */
struct shares {
    uint64_t idle, busy;
};

static struct shares shares_of(struct models *all, enum memory memory)
{
    struct budget sum = budget_of(all, NULL, memory);
    size_t n_models = 0, n_busy = 0;
    for (const struct model_entry *m = all->open; m; m = m->next)
        n_models += m->residence != MODEL_UNLOADED && is_in(all, m, memory);
    uint64_t part = excess(sum.total, sum.fixed + sum.most) / max_size(n_models, 1);
    uint64_t rest = excess(sum.total, sum.fixed + sum.least);
    for (const struct model_entry *m = all->open; m; m = m->next) {
        struct budget b = claim_of(all, m, NULL, memory);
        n_busy += b.least > 0;
        rest = excess(rest, b.least ? 0 : least(b.held, part));
    }
    return (struct shares){part, rest / max_size(n_busy, 1)};
}

void budget_share(struct models *all)
{
    const struct shares shares[MEMORIES] = {shares_of(all, HOST), shares_of(all, GPU)};
    for (const struct model_entry *m = all->open; m; m = m->next) {
        uint64_t limit = UINT64_MAX;
        for (enum memory memory = HOST; memory < MEMORIES; memory++) {
            uint64_t needed = claim_of(all, m, NULL, memory).least;
            if (is_in(all, m, memory))
                limit = least(limit, needed ? needed + shares[memory].busy : shares[memory].idle);
        }
        if (m->residence == MODEL_LOADED)
            engine_limit_memory(m->weights, limit);
    }
}

/* One model alone */

struct room {
    enum memory memory;
    uint64_t total;
    size_t tokens;
};

static struct room room_in(struct models *all, const struct model_entry *m, bool images,
                           enum memory memory)
{
    const struct hparams *hp = &m->checkpoint->hp;
    monitor_enter(&all->monitor);
    struct room room = {memory, budget_of(all, NULL, memory).total, 0};
    monitor_leave(&all->monitor);
    uint64_t fixed = fixed_bytes(all, m, images, memory);
    if (is_in(all, m, memory))
        room.tokens =
            excess(room.total, fixed + state_bytes(hp)) / token_bytes(all, hp) / KV_PAGE * KV_PAGE;
    else if (fixed <= room.total)
        room.tokens = SIZE_MAX;
    if (memory == GPU && m->on_gpu)
        room.tokens = min_size(room.tokens, footprint_tokens(&m->gpu, room.total));
    return room;
}

static struct room tightest_room(struct models *all, const struct model_entry *m, bool images)
{
    struct room host = room_in(all, m, images, HOST), gpu = room_in(all, m, images, GPU);
    return gpu.tokens < host.tokens ? gpu : host;
}

size_t budget_room(struct models *all, const struct model_entry *m, bool images)
{
    return tightest_room(all, m, images).tokens;
}

static double in_mib(uint64_t bytes)
{
    return (double)bytes / MIB;
}

static const char *remedy(const struct models *all, struct room room)
{
    if (room.memory == GPU)
        return "use quantised KV or --device cpu";
    return room.total == all->settings->memory_limit ? "raise --memory-limit" : "free some memory";
}

int budget_refuse(struct models *all, const struct model_entry *m, size_t tokens, bool images,
                  struct trit_error *err)
{
    const struct room room = tightest_room(all, m, images);
    uint64_t weights = weight_bytes(all, m, images, room.memory);
    uint64_t working = working_bytes(all, m, room.memory), state = 0, kv = 0;
    if (is_in(all, m, room.memory)) {
        state = state_bytes(&m->checkpoint->hp);
        kv = budget_sequence(all, m, tokens) - state;
    }
    if (room.memory == GPU) /* the plan also has the drafter's KV, and a tower that is not in use */
        working += excess(footprint_bytes(&m->gpu, tokens), weights + working + state + kv);
    return fail(
        err, TRIT_E_NOMEM,
        "%s: needs %.1f MiB (weights %.1f, working space %.1f, state and checkpoints %.1f, KV "
        "%.1f for %zu tokens), and the server may use %.1f MiB%s; %s, or %s",
        m->id, in_mib(weights + working + state + kv), in_mib(weights), in_mib(working),
        in_mib(state), in_mib(kv), round_up(tokens, KV_PAGE), in_mib(room.total),
        room.memory == GPU ? " of the GPU's" : "",
        tokens > KV_PAGE ? "shorten the prompt" : "choose a smaller model", remedy(all, room));
}
