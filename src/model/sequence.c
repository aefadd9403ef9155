#include "model/sequence.h"

#include <assert.h>

static bool is_sound(const struct model *m, const struct sequence *s)
{
    const size_t n_pages = m->page_bytes ? ceil_div(s->length, KV_PAGE) : 0;
    return s->draft_start <= s->length && s->kv.count >= n_pages &&
           (!n_pages || (s->kv.pages[0] && s->kv.pages[n_pages - 1]));
}

void sequence_free(struct model *m, struct sequence *s)
{
    table_free(&m->pool, &s->kv);
    page_drop(&m->pool, &s->state);
    sequence_draft_restart(m, s, 0);
    s->length = 0;
}

int sequence_fork(struct model *m, struct sequence *to, const struct sequence *from, size_t length,
                  struct trit_error *err)
{
    assert(length <= from->length && is_sound(m, from));
    struct sequence fork = {
        .length = length,
        .state = length == from->length ? page_hold(from->state) : NULL,
        .carry = page_hold(from->carry),
        .draft_start = min_size(from->draft_start, length),
        .near_start = min_size(from->near_start, length),
        .carry_start = from->carry_start,
    };
    bool shared = table_share(&m->pool, &fork.kv, &from->kv, length) &&
                  table_share(&m->pool, &fork.draft, &from->draft, length) &&
                  table_share(&m->pool, &fork.near, &from->near, length);
    sequence_free(m, to);
    *to = fork;
    if (!shared)
        sequence_free(m, to);
    return shared ? 0 : fail_nomem(err);
}

bool sequence_can_resume(const struct model *m, const struct sequence *s)
{
    return s->state || !s->length || !m->state_bytes;
}

void sequence_mark(struct model *m, const struct sequence *s, bool mark)
{
    const struct page_table *const tables[] = {&s->kv, &s->draft, &s->near};
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (size_t i = 0; i < tables[t]->count; i++)
            page_mark(&m->pool, tables[t]->pages[i], mark);
    page_mark(&m->pool, s->state, mark);
    page_mark(&m->pool, s->carry, mark);
}

uint64_t sequence_share(const struct sequence *s)
{
    const struct page_table *const tables[] = {&s->kv, &s->draft, &s->near};
    uint64_t bytes = page_share(s->state) + page_share(s->carry);
    for (size_t t = 0; t < COUNT_OF(tables); t++)
        for (size_t i = 0; i < tables[t]->count; i++)
            bytes += page_share(tables[t]->pages[i]);
    return bytes;
}

uint64_t sequence_reserve_cost(const struct model *m, const struct sequence *s, size_t count)
{
    return table_own_cost(&s->kv, s->length, s->length + count, m->page_size) +
           page_own_cost(s->state, m->state_size);
}

int sequence_reserve(struct model *m, struct sequence *s, size_t count, struct trit_error *err)
{
    if (table_own(&m->pool, &s->kv, s->length, s->length + count, m->page_size) &&
        page_own(&m->pool, &s->state, m->state_size))
        return 0;
    return fail(err, TRIT_E_NOMEM, "out of memory for the KV cache at %zu tokens",
                s->length + count);
}

struct segment sequence_segment(const struct sequence *s, size_t row, size_t count)
{
    return (struct segment){.row = row, .count = count, .position = s->length, .sequence = s};
}

size_t sequence_log_cost(const struct model *m, const struct page *log)
{
    return page_own_cost(log, m->log_size);
}

bool sequence_log_reserve(struct model *m, struct page **log)
{
    return page_own(&m->pool, log, m->log_size);
}

bool sequence_commit(struct model *m, struct sequence *s, const struct page *log, size_t count)
{
    assert(count <= MAX_TENTATIVE && (!m->state_bytes || (log && s->state)));
    if (!page_own(&m->pool, &s->state, m->state_size))
        return false;
    if (m->state_bytes)
        model_replay(m, s->state, log, count);
    s->length += count;
    return true;
}

/* A drafter's memory is all on the main stage. */
static struct page_size draft_size(size_t bytes)
{
    return (struct page_size){.parts[STAGE_MAIN] = bytes};
}

uint64_t sequence_draft_cost(const struct sequence *s, const struct drafter *d, size_t count)
{
    const size_t end = s->length + count;
    return table_own_cost(&s->draft, s->length, end, draft_size(d->page_bytes)) +
           table_own_cost(&s->near, s->length, end, draft_size(d->near_page_bytes)) +
           page_own_cost(s->carry, draft_size(d->carry_bytes));
}

/* Moves *start up to a window before `length`, and drops the pages that it passes. */
static void slide(struct model *m, struct page_table *t, size_t *start, size_t window,
                  size_t length)
{
    if (window && length > *start + window)
        *start = length - window;
    table_trim(&m->pool, t, *start, t->count * KV_PAGE);
}

int sequence_draft_reserve(struct model *m, struct sequence *s, const struct drafter *d,
                           size_t count, struct trit_error *err)
{
    const size_t end = s->length + count;
    slide(m, &s->draft, &s->draft_start, d->window, s->length);
    slide(m, &s->near, &s->near_start, d->near_window, s->length);
    bool owned = table_own(&m->pool, &s->draft, s->length, end, draft_size(d->page_bytes)) &&
                 page_own(&m->pool, &s->carry, draft_size(d->carry_bytes));
    if (owned && d->near_page_bytes)
        owned = table_own(&m->pool, &s->near, s->length, end, draft_size(d->near_page_bytes));
    return owned ? 0 : fail_nomem(err);
}

struct draft_memory sequence_draft_memory(struct sequence *s, size_t row, size_t count)
{
    const struct segment segment = {.row = row,
                                    .count = count,
                                    .position = s->length,
                                    .start = s->draft_start,
                                    .pages = s->draft.buffers[STAGE_MAIN],
                                    .state = page_buffer(s->carry, STAGE_MAIN)};
    return (struct draft_memory){segment, &s->carry_start, s->near.buffers[STAGE_MAIN],
                                 s->near_start};
}

void sequence_draft_restart(struct model *m, struct sequence *s, size_t start)
{
    table_free(&m->pool, &s->draft);
    table_free(&m->pool, &s->near);
    page_drop(&m->pool, &s->carry);
    s->draft_start = s->near_start = s->carry_start = start;
}
