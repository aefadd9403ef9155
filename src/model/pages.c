#include "model/pages.h"

#include <stdlib.h>

struct page *page_hold(struct page *page)
{
    if (page)
        page->holders++;
    return page;
}

void page_drop(struct page_pool *pool, struct page **page)
{
    struct page *p = *page;
    *page = NULL;
    if (!p || --p->holders)
        return;
    pool->bytes -= p->bytes;
    pool->backend->buffer_free(pool->backend, p->buffer);
    free(p);
}

void page_mark(struct page_pool *pool, struct page *page, bool mark)
{
    if (page && mark && !page->marks++)
        pool->cached += page->bytes;
    if (page && !mark && !--page->marks)
        pool->cached -= page->bytes;
}

size_t page_share(const struct page *page)
{
    return page ? ceil_div(page->bytes, page->holders - page->marks) : 0;
}

void page_read(struct page_pool *pool, const struct page *page, size_t offset, void *to,
               size_t bytes)
{
    pool->backend->read(pool->backend, to, page->buffer, offset, bytes);
}

void page_write(struct page_pool *pool, struct page *page, size_t offset, const void *from,
                size_t bytes)
{
    pool->backend->write(pool->backend, page->buffer, offset, from, bytes);
}

void page_copy(struct page_pool *pool, struct page *to, const struct page *from)
{
    pool->backend->copy(pool->backend, to->buffer, 0, from->buffer, 0, from->bytes);
}

size_t page_own_cost(const struct page *page, size_t bytes)
{
    return page && page->holders == 1 ? 0 : bytes;
}

bool page_own(struct page_pool *pool, struct page **page, size_t bytes)
{
    struct backend *b = pool->backend;
    if (!page_own_cost(*page, bytes))
        return true;
    struct page *own = malloc(sizeof *own);
    struct buffer *buffer = own ? b->buffer_new(b, bytes) : NULL;
    if (!buffer) {
        free(own);
        return false;
    }
    *own = (struct page){.buffer = buffer, .bytes = bytes, .holders = 1};
    pool->bytes += bytes;
    if (*page)
        page_copy(pool, own, *page);
    page_drop(pool, page);
    *page = own;
    return true;
}

/* New entries are NULL. */
static bool table_grow(struct page_table *t, size_t count)
{
    if (count > t->capacity) {
        const size_t capacity = max_size(count, 2 * t->capacity);
        struct page **pages = realloc(t->pages, capacity * sizeof(struct page *));
        if (!pages)
            return false;
        t->pages = pages;
        struct buffer **buffers = realloc(t->buffers, capacity * sizeof(struct buffer *));
        if (!buffers)
            return false;
        t->buffers = buffers;
        t->capacity = capacity;
    }
    for (; t->count < count; t->count++) {
        t->pages[t->count] = NULL;
        t->buffers[t->count] = NULL;
    }
    return true;
}

static void table_refresh(struct page_table *t, size_t i)
{
    t->buffers[i] = t->pages[i] ? t->pages[i]->buffer : NULL;
}

bool table_own(struct page_pool *pool, struct page_table *t, size_t begin, size_t end, size_t bytes)
{
    if (!table_grow(t, ceil_div(end, KV_PAGE)))
        return false;
    for (size_t i = begin / KV_PAGE; begin < end && i * KV_PAGE < end; i++) {
        if (!page_own(pool, &t->pages[i], bytes))
            return false;
        table_refresh(t, i);
    }
    return true;
}

uint64_t table_own_cost(const struct page_table *t, size_t begin, size_t end, size_t bytes)
{
    uint64_t cost = 0;
    for (size_t i = begin / KV_PAGE; begin < end && i * KV_PAGE < end; i++)
        cost += page_own_cost(i < t->count ? t->pages[i] : NULL, bytes);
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
    free(t->buffers);
    *t = (struct page_table){0};
}
