#include "server/models/budget.h"

#include "base/system.h"
#include "server/models/model_cost.h"

enum {
    MIB = 1 << 20,
    MAX_MARGIN = 128 * MIB, /* for the program itself */
    /* The requests' ledger can count on a sixteenth of the memory, within these bounds. The least
     * is a part of the margin. */
    MIN_FOR_REQUESTS = 4 * MIB,
    MAX_FOR_REQUESTS = 128 * MIB,
    TYPICAL_TOKENS = 4096,
};

static const double HOST_SECONDS = 0.25;

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t excess(uint64_t a, uint64_t b)
{
    return a - least(a, b);
}

void budget_init(struct budget *b, const struct server_settings *settings,
                 struct model_entry *const *models)
{
    *b = (struct budget){.settings = settings, .models = models};
    ledger_init(&b->requests, MIN_FOR_REQUESTS);
}

void budget_destroy(struct budget *b)
{
    ledger_destroy(&b->requests);
}

/* One model */

static uint64_t fixed_in(const struct budget *b, const struct model_entry *m, bool images,
                         enum memory_kind memory)
{
    struct model_cost cost = model_cost_in(m, memory, b->gpu.memory.own, 0, images);
    return cost.weights + cost.working;
}

static uint64_t sequence_in(const struct budget *b, const struct model_entry *m, size_t tokens,
                            enum memory_kind memory)
{
    struct model_cost cost = model_cost_in(m, memory, b->gpu.memory.own, tokens, false);
    return cost.state + cost.kv;
}

uint64_t budget_sequence(const struct model_entry *m, size_t tokens)
{
    struct model_cost cost = model_cost_in(m, MEMORY_HOST, false, tokens, false);
    return cost.state + cost.kv;
}

uint64_t budget_model(const struct budget *b, const struct model_entry *m)
{
    return fixed_in(b, m, m->has_tower,
                    m->plan.gpu_layers && b->gpu.memory.own ? MEMORY_GPU : MEMORY_HOST);
}

/* An engine counts its sequences in both memories together. This is the part that lies in one. */
static double part_in(const struct budget *b, const struct model_entry *m, enum memory_kind memory)
{
    return (double)sequence_in(b, m, TYPICAL_TOKENS, memory) /
           (double)budget_sequence(m, TYPICAL_TOKENS);
}

void budget_add_demand(const struct budget *b, struct model_entry *m, size_t tokens, bool images)
{
    struct demand *d = &m->demand;
    bool runs = d->count++ < b->settings->engine.parallel;
    for (enum memory_kind memory = 0; runs && memory < MEMORY_KINDS; memory++)
        d->running[memory] += sequence_in(b, m, tokens, memory);
    d->longest = max_size(d->longest, tokens);
    d->images |= images;
}

/* It leaves the figures of the whole server 0. */
static struct budget_figures figures_of(const struct budget *b, const struct model_entry *m,
                                        enum memory_kind memory)
{
    const struct demand *d = &m->demand;
    struct budget_figures f = {.least = d->count ? sequence_in(b, m, d->longest, memory) : 0};
    f.most = most(f.least, d->running[memory]);
    if (d->count || m->residence != MODEL_UNLOADED)
        f.fixed = fixed_in(b, m, m->has_tower || d->images, memory);
    if (m->residence == MODEL_LOADED)
        f.held = (uint64_t)((double)engine_stats(m->weights).bytes * part_in(b, m, memory));
    return f;
}

/* All of them */

/* What other programs hold is not ours to take. Asking costs hundreds of system calls, and the
 * answer does not move with our own use, so it is kept for a moment. */
static uint64_t host_total(struct budget *b, uint64_t ours)
{
    if (clock_seconds() >= b->host_expires) {
        b->host_bytes = least(memory_limit(), ours + memory_available());
        b->host_expires = clock_seconds() + HOST_SECONDS;
    }
    uint64_t system = b->host_bytes - least(b->host_bytes / 8, MAX_MARGIN);
    return b->settings->memory_limit ? least(b->settings->memory_limit, system) : system;
}

static struct budget_figures figures_in(struct budget *b, enum memory_kind memory)
{
    struct budget_figures sum = {.total = b->gpu.memory.bytes};
    uint64_t ours = 0;
    for (const struct model_entry *m = *b->models; m; m = m->next) {
        struct budget_figures f = figures_of(b, m, memory);
        sum.fixed += f.fixed;
        sum.held += f.held;
        sum.least += f.least;
        sum.most += f.most;
        if (m->residence != MODEL_UNLOADED)
            ours += fixed_in(b, m, m->has_tower, memory) + f.held;
    }
    if (memory == MEMORY_HOST) {
        sum.requests = excess(ledger_totals(&b->requests).used, MIN_FOR_REQUESTS);
        sum.total = host_total(b, ours);
        sum.apart = excess(least(sum.total / 16, MAX_FOR_REQUESTS), MIN_FOR_REQUESTS);
    }
    return sum;
}

struct budget_figures budget_now(struct budget *b)
{
    struct budget_figures host = figures_in(b, MEMORY_HOST), gpu = figures_in(b, MEMORY_GPU);
    return gpu.fixed && (b->gpu.memory.own || gpu.total < host.total) ? gpu : host;
}

static bool holds(struct budget *b, bool all_at_once)
{
    for (enum memory_kind memory = 0; memory < MEMORY_KINDS; memory++) {
        struct budget_figures f = figures_in(b, memory);
        if (f.fixed + f.apart + (all_at_once ? f.most : f.least) > f.total)
            return false;
    }
    return true;
}

bool budget_fits(struct budget *b)
{
    return holds(b, false);
}

bool budget_is_ample(struct budget *b)
{
    return holds(b, true);
}

/* A model that is there alone may try, so that it is the loader that says what is wrong. */
bool budget_can_load(struct budget *b, const struct model_entry *m)
{
    struct budget_figures all = figures_in(b, MEMORY_GPU);
    uint64_t others = all.fixed - figures_of(b, m, MEMORY_GPU).fixed;
    uint64_t wanted = footprint_bytes(&m->plan.on[MEMORY_GPU], budget_context(b, m));
    return !m->plan.gpu_layers || !others || others + all.held + wanted <= all.total;
}

/* Sharing */

/* Requests may take whatever the running sequences leave. They get it once the caches have given it
 * up, and until then it is kept from the engines. Returns what the engines must leave them. */
static uint64_t share_with_requests(struct budget *b, const struct budget_figures *host)
{
    uint64_t spare = excess(host->total, host->fixed + most(host->most, host->held));
    ledger_set_limit(&b->requests, MIN_FOR_REQUESTS + most(spare, host->apart));
    struct ledger_totals asked = ledger_totals(&b->requests);
    uint64_t wanted = asked.shortfall ? asked.limit + asked.shortfall - MIN_FOR_REQUESTS : 0;
    uint64_t affordable = least(wanted, excess(host->total, host->fixed + host->most));
    return most(most(host->apart, host->requests), affordable);
}

/* An idle model's cache may keep an equal part of what the replies leave over. The busy models
 * divide the rest, on top of what each cannot do without. */
struct shares {
    uint64_t idle, busy;
};

static struct shares shares_of(struct budget *b, const struct budget_figures *sum, uint64_t taken,
                               enum memory_kind memory)
{
    size_t n_models = 0, n_busy = 0;
    for (const struct model_entry *m = *b->models; m; m = m->next)
        n_models += m->residence != MODEL_UNLOADED && part_in(b, m, memory) > 0;
    uint64_t part = excess(sum->total, taken + sum->fixed + sum->most) / max_size(n_models, 1);
    uint64_t rest = excess(sum->total, taken + sum->fixed + sum->least);
    for (const struct model_entry *m = *b->models; m; m = m->next) {
        struct budget_figures f = figures_of(b, m, memory);
        n_busy += f.least > 0;
        rest = excess(rest, f.least ? 0 : least(f.held, part));
    }
    return (struct shares){part, rest / max_size(n_busy, 1)};
}

/* A reply's reservation follows its tokens, and the engine may need the next page first. So a busy
 * engine always has that page, even when the memory is full. */
static uint64_t engine_limit(const struct budget *b, const struct model_entry *m,
                             const struct shares shares[MEMORY_KINDS])
{
    const struct demand *d = &m->demand;
    uint64_t share = UINT64_MAX;
    for (enum memory_kind memory = 0; memory < MEMORY_KINDS; memory++) {
        double part = part_in(b, m, memory);
        uint64_t bytes = d->count ? shares[memory].busy : shares[memory].idle;
        if (part > 0)
            share = least(share, (uint64_t)((double)bytes / part));
    }
    if (!d->count)
        return share;
    return most(budget_sequence(m, d->longest) + share, budget_sequence(m, d->longest + KV_PAGE));
}

uint64_t budget_share(struct budget *b)
{
    const struct budget_figures host = figures_in(b, MEMORY_HOST), gpu = figures_in(b, MEMORY_GPU);
    const struct shares shares[MEMORY_KINDS] = {
        [MEMORY_HOST] = shares_of(b, &host, share_with_requests(b, &host), MEMORY_HOST),
        [MEMORY_GPU] = shares_of(b, &gpu, 0, MEMORY_GPU),
    };
    for (const struct model_entry *m = *b->models; m; m = m->next)
        if (m->residence == MODEL_LOADED)
            engine_limit_memory(m->weights, engine_limit(b, m, shares));
    return MIN_FOR_REQUESTS + most(excess(host.total, host.fixed), host.apart);
}

/* One model alone */

struct room {
    enum memory_kind memory;
    uint64_t total, apart;
    size_t tokens;
};

static struct room room_in(struct budget *b, const struct model_entry *m, bool images,
                           enum memory_kind memory)
{
    const struct budget_figures all = figures_in(b, memory);
    struct room room = {memory, all.total, all.apart, 0};
    uint64_t fixed = all.apart + fixed_in(b, m, images, memory);
    for (size_t step = (size_t)1 << 30; step >= KV_PAGE; step /= 2)
        if (fixed + sequence_in(b, m, room.tokens + step, memory) <= room.total)
            room.tokens += step;
    return room;
}

static struct room tightest_room(struct budget *b, const struct model_entry *m, bool images)
{
    struct room host = room_in(b, m, images, MEMORY_HOST), gpu = room_in(b, m, images, MEMORY_GPU);
    return gpu.tokens < host.tokens ? gpu : host;
}

size_t budget_room(struct budget *b, const struct model_entry *m, bool images)
{
    return tightest_room(b, m, images).tokens;
}

size_t budget_context(struct budget *b, const struct model_entry *m)
{
    size_t full = m->checkpoint->hp.context, asked = b->settings->engine.context;
    size_t fitted = asked ? asked : budget_room(b, m, false);
    return fitted ? min_size(fitted, full) : full;
}

static double in_mib(uint64_t bytes)
{
    return (double)bytes / MIB;
}

static const char *remedy(const struct budget *b, struct room room)
{
    if (room.memory == MEMORY_GPU)
        return "use quantised KV or --device cpu";
    return room.total == b->settings->memory_limit ? "raise --memory-limit" : "free some memory";
}

int budget_refuse(struct budget *b, const struct model_entry *m, size_t tokens, bool images,
                  struct trit_error *err)
{
    const struct room room = tightest_room(b, m, images);
    struct model_cost cost = model_cost_in(m, room.memory, b->gpu.memory.own, tokens, images);
    cost.working += room.apart;
    return fail(
        err, TRIT_E_NOMEM,
        "%s: needs %.1f MiB (weights %.1f, working space %.1f, state and checkpoints %.1f, KV "
        "%.1f for %zu tokens), and the server may use %.1f MiB%s; %s, or %s",
        m->id, in_mib(cost.weights + cost.working + cost.state + cost.kv), in_mib(cost.weights),
        in_mib(cost.working), in_mib(cost.state), in_mib(cost.kv), round_up(tokens, KV_PAGE),
        in_mib(room.total), room.memory == MEMORY_GPU ? " of the GPU's" : "",
        tokens > KV_PAGE ? "shorten the prompt" : "choose a smaller model", remedy(b, room));
}
