#include "model/sequence.h"

static struct buffer *buffer_of(const struct page *page)
{
    return page ? page->buffer : NULL;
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
    struct sequence fork = {
        .length = length,
        .state = length == from->length ? page_hold(from->state) : NULL,
        .carry = page_hold(from->carry),
        .draft_start = min_size(from->draft_start, length),
        .carry_start = from->carry_start,
    };
    bool shared = table_share(&m->pool, &fork.kv, &from->kv, length) &&
                  table_share(&m->pool, &fork.draft, &from->draft, length);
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
    for (size_t i = 0; i < s->kv.count; i++)
        page_mark(&m->pool, s->kv.pages[i], mark);
    for (size_t i = 0; i < s->draft.count; i++)
        page_mark(&m->pool, s->draft.pages[i], mark);
    page_mark(&m->pool, s->state, mark);
    page_mark(&m->pool, s->carry, mark);
}

uint64_t sequence_share(const struct sequence *s)
{
    uint64_t bytes = page_share(s->state) + page_share(s->carry);
    for (size_t i = 0; i < s->kv.count; i++)
        bytes += page_share(s->kv.pages[i]);
    for (size_t i = 0; i < s->draft.count; i++)
        bytes += page_share(s->draft.pages[i]);
    return bytes;
}

uint64_t sequence_reserve_cost(const struct model *m, const struct sequence *s, size_t count)
{
    return table_own_cost(&s->kv, s->length, s->length + count, m->page_bytes) +
           page_own_cost(s->state, m->state_bytes);
}

int sequence_reserve(struct model *m, struct sequence *s, size_t count, struct trit_error *err)
{
    if (table_own(&m->pool, &s->kv, s->length, s->length + count, m->page_bytes) &&
        page_own(&m->pool, &s->state, m->state_bytes))
        return 0;
    return fail(err, TRIT_E_NOMEM, "out of memory for the KV cache at %zu tokens",
                s->length + count);
}

struct segment sequence_segment(const struct sequence *s, size_t row, size_t count)
{
    return (struct segment){.row = row,
                            .count = count,
                            .position = s->length,
                            .pages = s->kv.buffers,
                            .state = buffer_of(s->state)};
}

uint64_t sequence_draft_cost(const struct sequence *s, const struct drafter *d, size_t count)
{
    return table_own_cost(&s->draft, s->length, s->length + count, d->page_bytes) +
           page_own_cost(s->carry, d->carry_bytes);
}

int sequence_draft_reserve(struct model *m, struct sequence *s, const struct drafter *d,
                           size_t count, struct trit_error *err)
{
    if (d->window && s->length > s->draft_start + d->window)
        s->draft_start = s->length - d->window;
    table_trim(&m->pool, &s->draft, s->draft_start, s->draft.count * KV_PAGE);
    bool owned = table_own(&m->pool, &s->draft, s->length, s->length + count, d->page_bytes) &&
                 page_own(&m->pool, &s->carry, d->carry_bytes);
    return owned ? 0 : fail_nomem(err);
}

struct draft_memory sequence_draft_memory(struct sequence *s, size_t row, size_t count)
{
    const struct segment segment = {.row = row,
                                    .count = count,
                                    .position = s->length,
                                    .start = s->draft_start,
                                    .pages = s->draft.buffers,
                                    .state = buffer_of(s->carry)};
    return (struct draft_memory){segment, &s->carry_start};
}

void sequence_draft_restart(struct model *m, struct sequence *s, size_t start)
{
    table_free(&m->pool, &s->draft);
    page_drop(&m->pool, &s->carry);
    s->draft_start = s->carry_start = start;
}
