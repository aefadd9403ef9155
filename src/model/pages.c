#include "model/pages.h"

#include <assert.h>
#include <stdlib.h>

struct page *page_hold(struct page *page)
{
    if (page) {
        assert(page->holders);
        page->holders++;
    }
    return page;
}

static void page_free(struct page_pool *pool, struct page *page)
{
    for (size_t i = 0; i < MAX_STAGES; i++)
        if (page->buffers[i])
            pool->backends[i]->buffer_free(pool->backends[i], page->buffers[i]);
    free(page);
}

void page_drop(struct page_pool *pool, struct page **page)
{
    struct page *p = *page;
    *page = NULL;
    if (!p)
        return;
    assert(p->holders > p->marks); /* a holder takes its mark back first */
    if (--p->holders)
        return;
    assert(pool->bytes >= pool->cached + page_size_total(p->size));
    pool->bytes -= page_size_total(p->size);
    page_free(pool, p);
}

void page_mark(struct page_pool *pool, struct page *page, bool mark)
{
    if (!page)
        return;
    assert(mark ? page->marks < page->holders : page->marks > 0);
    if (mark && !page->marks++)
        pool->cached += page_size_total(page->size);
    if (!mark && !--page->marks)
        pool->cached -= page_size_total(page->size);
    assert(pool->cached <= pool->bytes);
}

size_t page_share(const struct page *page)
{
    assert(!page || page->holders > page->marks);
    return page ? ceil_div(page_size_total(page->size), page->holders - page->marks) : 0;
}

struct buffer *page_buffer(const struct page *page, size_t stage)
{
    return page ? page->buffers[stage] : NULL;
}

/* The bytes of a range of a page that lie in one part. */
struct overlap {
    size_t in_part, in_range, bytes;
};

static struct overlap overlap_of(const struct page *page, size_t stage, size_t offset, size_t bytes)
{
    assert(!bytes || offset + bytes <= page_size_total(page->size));
    if (!bytes)
        return (struct overlap){0};
    const size_t start = stage == STAGE_MAIN ? page->size.parts[STAGE_FRONT] : 0,
                 begin = max_size(offset, start);
    const size_t end = min_size(offset + bytes, start + page->size.parts[stage]);
    return (struct overlap){begin - start, begin - offset, end > begin ? end - begin : 0};
}

void page_read(struct page_pool *pool, const struct page *page, size_t offset, void *to,
               size_t bytes)
{
    for (size_t i = 0; i < MAX_STAGES; i++) {
        const struct overlap o = overlap_of(page, i, offset, bytes);
        struct backend *b = pool->backends[i];
        if (o.bytes)
            b->read(b, (char *)to + o.in_range, page->buffers[i], o.in_part, o.bytes);
    }
}

void page_write(struct page_pool *pool, struct page *page, size_t offset, const void *from,
                size_t bytes)
{
    assert(!bytes || page->holders == 1);
    for (size_t i = 0; i < MAX_STAGES; i++) {
        const struct overlap o = overlap_of(page, i, offset, bytes);
        struct backend *b = pool->backends[i];
        if (o.bytes)
            b->write(b, page->buffers[i], o.in_part, (const char *)from + o.in_range, o.bytes);
    }
}

void page_copy(struct page_pool *pool, struct page *to, const struct page *from)
{
    assert(to->holders == 1);
    for (size_t i = 0; i < MAX_STAGES; i++) {
        struct backend *b = pool->backends[i];
        assert(to->size.parts[i] == from->size.parts[i]);
        if (to->buffers[i])
            b->copy(b, to->buffers[i], 0, from->buffers[i], 0, from->size.parts[i]);
    }
}

size_t page_own_cost(const struct page *page, struct page_size size)
{
    return page && page->holders == 1 ? 0 : page_size_total(size);
}

static struct page *page_new(struct page_pool *pool, struct page_size size)
{
    struct page *page = malloc(sizeof *page);
    if (!page)
        return NULL;
    *page = (struct page){.size = size, .holders = 1};
    for (size_t i = 0; i < MAX_STAGES; i++) {
        struct backend *b = pool->backends[i];
        if (size.parts[i] && !(page->buffers[i] = b->buffer_new(b, size.parts[i]))) {
            page_free(pool, page);
            return NULL;
        }
    }
    pool->bytes += page_size_total(size);
    return page;
}

bool page_own(struct page_pool *pool, struct page **page, struct page_size size)
{
    if (!page_own_cost(*page, size))
        return true;
    struct page *own = page_new(pool, size);
    if (!own)
        return false;
    if (*page)
        page_copy(pool, own, *page);
    page_drop(pool, page);
    *page = own;
    return true;
}

static void table_refresh(struct page_table *t, size_t i)
{
    for (size_t stage = 0; stage < MAX_STAGES; stage++)
        t->buffers[stage][i] = page_buffer(t->pages[i], stage);
}

static bool table_make_room(struct page_table *t, size_t capacity)
{
    struct page **pages = realloc(t->pages, capacity * sizeof(struct page *));
    if (!pages)
        return false;
    t->pages = pages;
    for (size_t stage = 0; stage < MAX_STAGES; stage++) {
        struct buffer **buffers = realloc(t->buffers[stage], capacity * sizeof(struct buffer *));
        if (!buffers)
            return false;
        t->buffers[stage] = buffers;
    }
    t->capacity = capacity;
    return true;
}

/* New entries are NULL. */
static bool table_grow(struct page_table *t, size_t count)
{
    if (count > t->capacity && !table_make_room(t, max_size(count, 2 * t->capacity)))
        return false;
    for (; t->count < count; t->count++) {
        t->pages[t->count] = NULL;
        table_refresh(t, t->count);
    }
    return true;
}

bool table_own(struct page_pool *pool, struct page_table *t, size_t begin, size_t end,
               struct page_size size)
{
    if (!table_grow(t, ceil_div(end, KV_PAGE)))
        return false;
    for (size_t i = begin / KV_PAGE; begin < end && i * KV_PAGE < end; i++) {
        if (!page_own(pool, &t->pages[i], size))
            return false;
        table_refresh(t, i);
    }
    return true;
}

uint64_t table_own_cost(const struct page_table *t, size_t begin, size_t end, struct page_size size)
{
    uint64_t cost = 0;
    for (size_t i = begin / KV_PAGE; begin < end && i * KV_PAGE < end; i++)
        cost += page_own_cost(i < t->count ? t->pages[i] : NULL, size);
    return cost;
}

bool table_share(struct page_pool *pool, struct page_table *to, const struct page_table *from,
                 size_t length)
{
    const size_t count = min_size(from->count, ceil_div(length, KV_PAGE));
    if (!table_grow(to, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct page *page = page_hold(from->pages[i]);
        page_drop(pool, &to->pages[i]);
        to->pages[i] = page;
        table_refresh(to, i);
    }
    table_trim(pool, to, 0, count * KV_PAGE);
    return true;
}

void table_trim(struct page_pool *pool, struct page_table *t, size_t begin, size_t end)
{
    while (t->count > ceil_div(end, KV_PAGE))
        page_drop(pool, &t->pages[--t->count]);
    for (size_t i = 0; i < min_size(t->count, begin / KV_PAGE); i++) {
        page_drop(pool, &t->pages[i]);
        table_refresh(t, i);
    }
}

void table_free(struct page_pool *pool, struct page_table *t)
{
    table_trim(pool, t, 0, 0);
    free(t->pages);
    for (size_t stage = 0; stage < MAX_STAGES; stage++)
        free(t->buffers[stage]);
    *t = (struct page_table){0};
}
