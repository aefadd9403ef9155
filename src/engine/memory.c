/* Who gives way when memory is short. A session that is set aside keeps its tokens, and is admitted
 * again like a prompt; since the bits are the same however they are computed, its owner sees only a
 * delay. */
#include <inttypes.h>

#include "engine/core.h"

void memory_publish(struct trit_session *s, const float *logits)
{
    if (s->cacheable && !s->uncacheable)
        tree_insert(&s->engine->tree, s->keys, &s->sequence, logits, s->request);
}

void memory_release(struct trit_session *s)
{
    struct model *m = s->engine->model;
    memory_publish(s, NULL);
    sequence_free(m, &s->sequence);
    page_drop(&m->pool, &s->log);
    encoding_free(s->encoding);
    s->encoding = NULL;
    s->resident = s->tentative = false;
}

static bool fits(const struct engine *e, uint64_t bytes)
{
    return e->model->pool.bytes + e->tree.logit_bytes + bytes <= e->memory_limit;
}

bool memory_spare(struct engine *e, uint64_t bytes)
{
    const uint64_t live = e->model->pool.bytes - e->model->pool.cached;
    while (!fits(e, bytes) && live + bytes <= e->memory_limit && tree_evict(&e->tree))
        continue;
    return fits(e, bytes);
}

static uint64_t cost_of(const struct trit_session *s)
{
    return sequence_reserve_cost(s->engine->model, &s->sequence, session_remaining(s));
}

/* Each of the others is allowed a page to grow by, or the newcomer would soon be out again. */
bool memory_could_admit(const struct trit_session *s)
{
    const struct engine *e = s->engine;
    uint64_t others = 0;
    for (const struct trit_session *p = e->roster; p; p = p->next)
        if (p != s && session_is_active(p))
            others += sequence_share(&p->sequence) + page_share(p->log) + e->model->page_bytes;
    return !others || others + sequence_share(&s->sequence) + cost_of(s) <= e->memory_limit;
}

static void set_aside(struct trit_session *s)
{
    memory_release(s);
    s->engine->stats.set_aside++;
}

/* The idle session that has waited longest, else the youngest, which may be `s`. NULL if no other
 * session holds memory. */
static struct trit_session *choose_victim(struct engine *e, const struct trit_session *s)
{
    struct trit_session *idle = NULL, *youngest = NULL;
    bool others = false;
    for (struct trit_session *p = e->roster; p; p = p->next) {
        if (!p->resident)
            continue;
        others |= p != s;
        if (!session_is_active(p) && (!idle || p->ticket < idle->ticket))
            idle = p;
        if (!youngest || p->request > youngest->request)
            youngest = p;
    }
    return idle ? idle : others ? youngest : NULL;
}

/* What a session holds only to be faster. */
static bool shed_extras(struct trit_session *s)
{
    struct model *m = s->engine->model;
    const uint64_t before = m->pool.bytes;
    page_drop(&m->pool, &s->log);
    sequence_draft_restart(m, &s->sequence, s->sequence.length);
    return m->pool.bytes < before;
}

static int refuse(struct trit_session *s)
{
    const struct model *m = s->engine->model;
    return fail(&s->work.error, TRIT_E_NOMEM,
                "out of memory: %zu tokens need %" PRIu64 " KiB of cache, and %" PRIu64
                " are allowed; shorten the prompt, or quantise the cache with -ctk and -ctv",
                s->length, engine_session_bytes(&m->checkpoint->hp, m->kv, s->length) >> 10,
                s->engine->memory_limit >> 10);
}

/* The cost is asked anew each time, as a page that the tree lets go need no longer be copied. A GPU
 * may run out well within the limit. */
static int take_pages(struct trit_session *s)
{
    struct engine *e = s->engine;
    return fits(e, cost_of(s))
               ? sequence_reserve(e->model, &s->sequence, session_remaining(s), &s->work.error)
               : refuse(s);
}

bool memory_reserve(struct trit_session *s)
{
    struct engine *e = s->engine;
    const bool possible =
        engine_session_bytes(&e->model->checkpoint->hp, e->model->kv, s->length) <= e->memory_limit;
    int rc = possible ? take_pages(s) : refuse(s);
    for (; rc && possible; rc = take_pages(s)) {
        if (tree_evict(&e->tree))
            continue;
        struct trit_session *victim = choose_victim(e, s);
        if (victim)
            set_aside(victim);
        if (victim == s)
            return false;
        if (!victim && !shed_extras(s))
            break;
    }
    if (rc) {
        table_trim(&e->model->pool, &s->sequence.kv, 0, s->sequence.length);
        work_finish(s, rc);
    }
    return !rc;
}

uint64_t engine_session_bytes(const struct hparams *hp, struct kv_format format, size_t tokens)
{
    return (uint64_t)round_up(tokens, KV_PAGE) * hparams_kv_bytes_per_token(hp, format) +
           hparams_state_bytes(hp);
}

void engine_limit_memory(struct trit_model *model, uint64_t bytes)
{
    struct engine *e = engine_of(model);
    monitor_enter(&e->monitor);
    e->memory_limit = bytes;
    e->stalled = false;
    const bool over = e->shown.bytes > bytes;
    monitor_leave(&e->monitor);
    if (!over)
        return;
    turn_take(e, NULL);
    while (!fits(e, 0) && tree_evict(&e->tree))
        continue;
    turn_give(e);
}
