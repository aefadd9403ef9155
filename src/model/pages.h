/* Back-end memory that sequences share. A page is counted by its holders and copied before a write
 * if it has several. None of this is safe to call from two threads at once. */
#ifndef TRIT_MODEL_PAGES_H
#define TRIT_MODEL_PAGES_H

#include "compute/backend.h"

struct page_pool {
    struct backend *backend;
    uint64_t bytes;  /* of all pages */
    uint64_t cached; /* of those that a cache has marked */
};

struct page {
    struct buffer *buffer;
    size_t bytes;
    unsigned holders, marks;
};

/* These ignore NULL. */
struct page *page_hold(struct page *page);
void page_drop(struct page_pool *pool, struct page **page);
/* Enters the page in pool->cached, once however often it is marked, or takes a mark back. */
void page_mark(struct page_pool *pool, struct page *page, bool mark);
/* For one of the holders that have not marked it: its part of the size. */
size_t page_share(const struct page *page);

/* Makes *page the caller's own to write: zeros if it was NULL, and a copy if it was shared. */
bool page_own(struct page_pool *pool, struct page **page, size_t bytes);
/* The memory that this would take. */
size_t page_own_cost(const struct page *page, size_t bytes);

/* A page as the host sees it: its layers, in order. Only the page's one holder may write it. */
void page_read(struct page_pool *pool, const struct page *page, size_t offset, void *to,
               size_t bytes);
void page_write(struct page_pool *pool, struct page *page, size_t offset, const void *from,
                size_t bytes);
/* The two pages have the same size. */
void page_copy(struct page_pool *pool, struct page *to, const struct page *from);

/* A page for each KV_PAGE positions, or NULL where there is none. Starts zeroed. */
struct page_table {
    struct page **pages;
    struct buffer **buffers; /* theirs, as a segment wants them */
    size_t count, capacity;
};

/* page_own, and its cost, for the pages of the positions from `begin` to `end`. */
bool table_own(struct page_pool *pool, struct page_table *t, size_t begin, size_t end,
               size_t bytes);
uint64_t table_own_cost(const struct page_table *t, size_t begin, size_t end, size_t bytes);
/* Makes `to` share the pages of the first `length` positions. After a failure it is unchanged. */
bool table_share(struct page_pool *pool, struct page_table *to, const struct page_table *from,
                 size_t length);
/* Drops the pages that hold no position from `begin` to `end`. */
void table_trim(struct page_pool *pool, struct page_table *t, size_t begin, size_t end);
void table_free(struct page_pool *pool, struct page_table *t);

#endif
